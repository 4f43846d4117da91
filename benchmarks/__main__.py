"""Run benchmarks: every module here that has a `run(bench)`. See docs/benchmarks.md."""

import argparse
import compileall
import importlib
import pkgutil
import tempfile
from pathlib import Path

import mailfilter
from benchmarks.harness import Bench, Missing


def main():
    found = pkgutil.iter_modules([str(Path(__file__).parent)])
    names = [module.name for module in found if not module.name.startswith("_")]
    modules = {name: importlib.import_module(f"benchmarks.{name}") for name in names}
    modules = {name: module for name, module in modules.items() if hasattr(module, "run")}
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        epilog="\n".join(f"{name:14}{m.__doc__.splitlines()[0]}" for name, m in modules.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("corpora", type=Path, help="the folder that holds the unpacked corpora")
    parser.add_argument("names", nargs="*", help="the benchmarks to run (default: all)")
    parser.add_argument("--scratch", type=Path, help="a folder on a real disk, kept between runs")
    parser.add_argument("--rounds", type=int, default=3, help="timed runs of each side")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.names) - set(modules):
        parser.error(f"no benchmark named {', '.join(sorted(unknown))}")
    compileall.compile_dir(Path(mailfilter.__file__).parent, quiet=1)  # As an install would.
    with tempfile.TemporaryDirectory(prefix="mailfilter-bench-", dir="/var/tmp") as temporary:
        scratch = (arguments.scratch or Path(temporary)).resolve()
        scratch.mkdir(exist_ok=True)
        scratch.chmod(0o755)  # The mail servers run as other users.
        bench = Bench(arguments.corpora.resolve(), scratch, arguments.rounds)
        for name in arguments.names or modules:
            print(f"\n## {name}\n", flush=True)
            try:
                modules[name].run(bench)
            except Missing as missing:
                print(f"Not run: {missing}")


main()
