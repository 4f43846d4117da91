"""The flags that say where an experiment's results go."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mailfilter.errors import MailfilterError
from mailfilter.evaluation import gnuplot, plots, tables
from mailfilter.evaluation.results import Results


def output_path(text: str) -> Path:
    """The type of a flag that names where to write."""
    return Path(text).expanduser()


def add_result_options(parser: ArgumentParser, *, charts: bool = True) -> None:
    """Add `--json` and `--csv`, and with `charts`, `--plot` and `--gnuplot`."""
    add = parser.add_argument_group("results").add_argument
    add("--json", action="store_true", help="print JSON in place of the tables")
    add("--csv", type=output_path, metavar="DIR", help="write each table to a file in this folder")
    parser.set_defaults(plot=None, gnuplot=None)
    if charts:
        add("--plot", type=output_path, metavar="FILE", help="draw the charts, as .png or .svg")
        add("--gnuplot", type=output_path, metavar="DIR", help="write gnuplot's data and scripts")


def check_output(path: Path) -> None:
    """Refuse a file that could not be written, before the work and not after it."""
    if path.is_dir():
        raise MailfilterError(f"{path} is a folder: name a file")
    if not path.parent.is_dir():
        raise MailfilterError(f"cannot write {path}: there is no folder {path.parent}")


def prepare_results(arguments: Namespace) -> None:
    """Check that the results will have somewhere to go."""
    for folder in filter(None, (arguments.csv, arguments.gnuplot)):
        folder.mkdir(parents=True, exist_ok=True)
    if arguments.plot:
        check_output(arguments.plot)
        plots.check(arguments.plot)


def show_results(arguments: Namespace, results: Results, text: str | None = None) -> None:
    """Write the files that the flags ask for, and print JSON, or `text`, or the digest."""
    for table in results.tables if arguments.csv else ():
        tables.write_csv(table, arguments.csv)
    for chart in results.charts if arguments.gnuplot else ():
        gnuplot.write(chart, arguments.gnuplot)
    if arguments.plot:
        plots.draw(results.charts, arguments.plot)
    if arguments.json:
        print(tables.as_json(results))
    else:
        print(text or "\n\n".join(map(tables.as_text, results.digest)))
