"""What the servers' benchmarks set up: users with models from a corpus, and the peers."""

import grp
import os
import shutil
import subprocess
from contextlib import contextmanager

from benchmarks import load
from benchmarks.harness import MAILFILTER, peer, timed
from mailfilter.mailboxes.names import to_utf7
from tests.support.instances import OWNER, free_port, give_to_owner, is_listening, wait_for

_RSPAMD = """
options {{
  pidfile = "{folder}/pid"; tempdir = "{folder}"; hs_cache_dir = "{folder}"; filters = "";
  dns {{ nameserver = ["127.0.0.1:{unused}"]; }}
}}
logging {{ type = "file"; filename = "{folder}/log"; level = "error"; }}
actions {{ reject = 15; }}
group "statistics" {{ symbols {{ BAYES_SPAM {{ weight = 5; }} BAYES_HAM {{ weight = -3; }} }} }}
classifier "bayes" {{
  tokenizer {{ name = "osb"; }}
  backend = "redis"; servers = "127.0.0.1:{redis}"; new_schema = true;
  min_tokens = 11; min_learns = 100;
  statfile {{ symbol = "BAYES_HAM"; spam = false; }}
  statfile {{ symbol = "BAYES_SPAM"; spam = true; }}
}}
worker "normal" {{ bind_socket = "127.0.0.1:{scanner}"; count = 2; }}
worker "controller" {{ bind_socket = "127.0.0.1:{controller}"; secure_ip = "127.0.0.1"; }}
"""

_PROCMAILRC = """
SHELL=/bin/sh
:0
* ? {classify}
{folder}/spam/
:0
{folder}/ham/
"""


def train(folder, messages):
    """A model of (folder name, path) pairs. Returns its path and the folders' names."""
    for name, path in messages:
        (folder / "mail" / name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / "mail" / name)
    command = [MAILFILTER, "train", "--mailbox", folder / "mail", "--model", folder / "model"]
    environment = os.environ | {"XDG_STATE_HOME": str(folder), "XDG_CONFIG_HOME": str(folder)}
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=environment)
    return folder / "model", {name for name, _ in messages}


def add_user(site, address, model, folders):
    """A user with a copy of the model, and its folders."""
    for name in ("", *(f".{to_utf7(name)}" for name in folders)):
        for part in ("cur", "new", "tmp"):
            (site.maildir(address) / name / part).mkdir(parents=True)
    site.model(address).parent.mkdir(parents=True)
    shutil.copy(model, site.model(address))
    give_to_owner(site.maildir(address).parent)
    give_to_owner(site.model(address).parent)
    return address


@contextmanager
def running(command, port):
    """A peer's server, which listens on `port`."""
    process = subprocess.Popen(map(str, command), stdout=subprocess.DEVNULL)
    try:
        wait_for(lambda: is_listening(port), command[0], 60)
        yield process
    finally:
        process.terminate()
        process.wait()


def smtp_sink(port):
    """Postfix's server that throws mail away."""
    user = ["-u", OWNER.pw_name] if os.geteuid() == 0 else []
    return running([peer("smtp-sink"), *user, f"127.0.0.1:{port}", 100], port)


@contextmanager
def rspamd(folder, training):
    """rspamd with Bayes alone, trained. Yields its port, and its and Redis's process ids."""
    folder.mkdir()
    ports = {name: free_port() for name in ("redis", "scanner", "controller", "unused")}
    (folder / "rspamd.conf").write_text(_RSPAMD.format(folder=folder, **ports))
    give_to_owner(folder)
    store = [peer("redis-server"), "--bind", "127.0.0.1", "--port", ports["redis"], "--save", ""]
    scan = [peer("rspamd"), "-f", "-c", folder / "rspamd.conf", f"--var=DBDIR={folder}"]
    if os.geteuid() == 0:
        scan += ["-u", OWNER.pw_name, "-g", grp.getgrgid(OWNER.pw_gid).gr_name]
    with (
        running([*store, "--dir", folder], ports["redis"]) as redis,
        running(scan, ports["scanner"]) as scanner,
    ):
        for label in ("ham", "spam"):
            learn = load.Http(f"/learn{label}")
            jobs = [learn.encode(path.read_bytes(), "a@b") for to, path in training if to == label]
            load.drive(learn, ports["controller"], jobs, connections=2)
        yield ports["scanner"], [redis.pid, scanner.pid]


def procmail_with_dbacl(folder, trained_on, paths):
    """A function that delivers the files, 8 at a time. `trained_on` holds ham/ and spam/."""
    folder.mkdir()
    dbacl = peer("dbacl")
    for label in ("ham", "spam"):
        timed(f"{dbacl} -T email -l {folder}/{label}.db {trained_on}/{label} 2>/dev/null")
    # It exits with 1 for the first category and 2 for the second.
    classify = f"{dbacl} -T email -m -c {folder}/ham.db -c {folder}/spam.db; test $? = 2"
    (folder / "rc").write_text(_PROCMAILRC.format(classify=classify, folder=folder))
    loops = []
    for number in range(load.CONNECTIONS):
        (folder / f"list{number}").write_text("".join(f"{p}\n" for p in paths[number::8]))
        deliver = f'{peer("procmail")} -m {folder}/rc <"$f"'
        loops.append(f"while read f; do {deliver}; done <{folder}/list{number} &")

    def deliver_all():
        timing = timed(" ".join([*loops, "wait"]))
        assert all(any((folder / label / "new").iterdir()) for label in ("ham", "spam"))
        return load.Run(timing.wall, timing.cpu, [0.0] * len(paths))

    return deliver_all
