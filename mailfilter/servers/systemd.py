"""The service manager's two protocols: sd_notify(3) and sd_listen_fds(3)."""

import os
import socket
from contextlib import suppress

_FIRST_PASSED = 3


def notify(*lines: str) -> None:
    """Tell the service manager, if there is one."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            target = "\0" + address[1:] if address.startswith("@") else address
            manager.sendto("\n".join(lines).encode(), socket.MSG_DONTWAIT, target)


def wants_watchdog() -> bool:
    """Whether the unit has WatchdogSec."""
    return "WATCHDOG_USEC" in os.environ


def passed_sockets() -> list[tuple[str, socket.socket]]:
    """The sockets that were opened for us, with their names."""
    if os.environ.get("LISTEN_PID") != str(os.getpid()):
        return []
    names = dict(enumerate(os.environ.get("LISTEN_FDNAMES", "").split(":")))
    return [
        (names.get(index, ""), socket.socket(fileno=_FIRST_PASSED + index))
        for index in range(int(os.environ.get("LISTEN_FDS", "0")))
    ]
