"""The listening sockets: opened by the supervisor or passed by systemd, and shared by workers."""

import errno
import grp
import ipaddress
import os
import socket
import stat
import time
from collections.abc import Mapping
from contextlib import suppress

from mailfilter.config.servers import Address, Listener, parse_address
from mailfilter.config.site import Config
from mailfilter.errors import MailfilterError, describe
from mailfilter.servers import log

_BACKLOG = 1024
_HANDOVER_SECONDS = 1  # The workers of a killed supervisor need a moment to let go.


def sections(config: Config) -> dict[str, Listener]:
    """The servers that are configured, by name."""
    if not (config.lmtp or config.smtp or config.milter):
        raise MailfilterError(
            f"{config.path} has no [lmtp], [smtp] or [milter] section, so there is nothing to serve"
        )
    found = {name: getattr(config, name) for name in ("lmtp", "smtp", "milter", "metrics")}
    found = {name: section for name, section in found.items() if section}
    if len({parse_address(section.listen) for section in found.values()}) < len(found):
        raise MailfilterError("two servers have the same listen address")
    return found


class Sockets:
    """Keeps a socket open across reloads for as long as its address is wanted."""

    def __init__(self, passed: list[tuple[str, socket.socket]]) -> None:
        self._passed = passed
        self._own: dict[Address, socket.socket] = {}

    def open(self, wanted: Mapping[str, Listener]) -> dict[str, socket.socket]:
        """A socket for each server. After a failure, those open before still are."""
        before = list(self._own.values())
        try:
            return {name: self._socket(name, section) for name, section in wanted.items()}
        except MailfilterError:
            self.keep_only(before)
            raise

    def keep_only(self, used: list[socket.socket]) -> None:
        """Close our other sockets."""
        for address, each in list(self._own.items()):
            if each not in used:
                self._own.pop(address).close()
                if isinstance(address, str):
                    with suppress(OSError):
                        os.unlink(address)
        for _, each in self._passed:
            if used and each not in used:
                log.warning(f"no section listens on {each.getsockname()}, which systemd passed")

    def _socket(self, name: str, section: Listener) -> socket.socket:
        address = parse_address(section.listen)
        for its_name, passed in self._passed:
            if its_name == name or _is_bound_to(passed, address):
                return passed
        if address not in self._own:
            try:
                self._own[address] = _listen(address, section.socket_group)
            except OSError as error:
                cause = os.strerror(error.errno) if error.errno else describe(error)
                raise MailfilterError(
                    f"[{name}] cannot listen on {section.listen}: {cause}"
                ) from None
        return self._own[address]


def _is_bound_to(each: socket.socket, address: Address) -> bool:
    bound = each.getsockname()
    if isinstance(bound, tuple) and isinstance(address, tuple):
        same_host = ipaddress.ip_address(bound[0]) == ipaddress.ip_address(address[0])
        return bool(same_host and bound[1] == address[1])
    if isinstance(bound, str) and isinstance(address, str):
        return os.path.realpath(bound) == os.path.realpath(address)
    return False


def _listen(address: Address, group: str | None) -> socket.socket:
    deadline = time.monotonic() + _HANDOVER_SECONDS
    while True:
        try:
            if isinstance(address, str):
                return _listen_unix(address, group)
            family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
            return socket.create_server(address, family=family, backlog=_BACKLOG)
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def _listen_unix(path: str, group: str | None) -> socket.socket:
    try:
        gid = grp.getgrnam(group).gr_gid if group else -1
    except KeyError:
        raise MailfilterError(f"socket_group: there is no group named {group!r}") from None
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        if probe.connect_ex(path) == errno.ECONNREFUSED and stat.S_ISSOCK(os.lstat(path).st_mode):
            os.unlink(path)  # Left by a daemon that was killed.
    listener = socket.socket(socket.AF_UNIX)
    # By the umask, since a chmod as root would follow a link that the directory's owner put there.
    umask = os.umask(0o117 if group else 0o111)
    try:
        listener.bind(path)
        os.chown(path, -1, gid, follow_symlinks=False)
        listener.listen(_BACKLOG)
    except OSError:
        listener.close()
        raise
    finally:
        os.umask(umask)
    return listener
