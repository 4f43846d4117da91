"""The daemon's memory and descriptors over many deliveries, each with words never seen before.

python -m tests.trials.memory [--messages 200000]
"""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from mailfilter.admin import sample
from tests.support.clients import Client
from tests.support.daemon import Daemon
from tests.support.instances import IN_MEMORY, descendants, public_folder
from tests.support.serving import Site, anonymous_megabytes

_STAGES = 10
_CLIENTS = 24
_PER_CONNECTION = 25
_ALLOWED_MEGABYTES = 6


def run(messages):
    """(deliveries, megabytes, descriptors) after each tenth."""
    samples = [new.raw for new in sample.new_mail()]
    with public_folder(IN_MEMORY) as root:
        site = Site(root)
        users = [site.add_user() for _ in range(3)]

        def connect(first):
            with Client(site.lmtp) as client:
                for serial in range(first, first + _PER_CONNECTION):
                    words = os.urandom(200).hex(" ", 4).encode()
                    raw = b"Keywords: %b\n%b" % (words, samples[serial % len(samples)])
                    address = users[serial % len(users)].replace("@", f"+{serial}@")
                    assert client.send(raw, address) == ["250"]
                client.say("QUIT")

        with Daemon(site.configure(daemon="workers = 2")) as daemon:
            step, readings = messages // _STAGES, []
            for end in range(step, messages + 1, step):
                with ThreadPoolExecutor(_CLIENTS) as threads:
                    list(threads.map(connect, range(end - step, end, _PER_CONNECTION)))
                stored = list(root.glob("mail/**/new/*"))
                assert len(stored) == step
                for path in stored:
                    path.unlink()
                family = [daemon.process.pid, *descendants(daemon.process.pid)]
                descriptors = sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in family)
                readings.append((end, anonymous_megabytes(family), descriptors))
    return readings


def is_flat(readings):
    """Caches may fill during the first half."""
    _, megabytes, descriptors = readings[len(readings) // 2 - 1]
    _, last_megabytes, last_descriptors = readings[-1]
    return last_megabytes < megabytes + _ALLOWED_MEGABYTES and last_descriptors < descriptors + 10


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--messages", type=int, default=200_000, help="a multiple of 250")
    readings = run(parser.parse_args().messages)
    for deliveries, megabytes, descriptors in readings:
        print(f"{deliveries:>8} deliveries {megabytes:6.1f} MB {descriptors:4} descriptors")
    return 0 if is_flat(readings) else 1


if __name__ == "__main__":
    sys.exit(main())
