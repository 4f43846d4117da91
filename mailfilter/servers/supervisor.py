"""The daemon's first process: opens the sockets, gives up root, and keeps the workers running.

It handles no mail. A worker that dies or freezes is replaced. SIGHUP starts new workers with the
configuration as it is now, or changes nothing if that is wrong. No connection is refused meanwhile.
"""

import gc
import os
import resource
import select
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from mailfilter import __version__
from mailfilter.config.site import Config
from mailfilter.errors import MailfilterError, describe
from mailfilter.parallel import cores
from mailfilter.servers import log, systemd
from mailfilter.servers.listening import Sockets, sections
from mailfilter.servers.metrics import ROWS, SUPERVISOR, Metrics
from mailfilter.servers.worker import SIGNALS, Generation, work
from mailfilter.sorting.ownership import become, daemon_owner
from mailfilter.sorting.preloading import preload
from mailfilter.sorting.users import Users

_NEEDED_LATER = ("difflib", "mailfilter.sorting.identity", "mailfilter.sorting.rules")
_FROZEN_SECONDS = 120
_RESTART_SECONDS = 0.2  # Between two starts in one place, should a worker die at once.
_HANDOVER_SECONDS = 10
_GRACE_SECONDS = 2  # Past stop_timeout, before SIGKILL.


def serve(load: Callable[[], Config]) -> None:
    """Run the daemon until SIGTERM or SIGINT. `load` reads the configuration."""
    _Supervisor(load).run()


class _Supervisor:
    def __init__(self, load: Callable[[], Config]) -> None:
        self._load = load
        self._sockets = Sockets(systemd.passed_sockets())
        self._metrics = Metrics()
        self._counts = self._metrics.row(SUPERVISOR)
        self._workers: dict[int, int] = {}  # Each process's row, retiring ones included.
        self._started: dict[int, float] = {}
        self._lifeline, self._held_end = os.pipe()
        self._signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup)
        for number in (*SIGNALS, signal.SIGCHLD):
            signal.signal(number, lambda *_: None)
        self._generation = self._prepare()

    def run(self) -> None:
        try:
            self._take_up_post()
            self._start_generation()
            while not (signals := self._wait()) & {signal.SIGTERM, signal.SIGINT}:
                if signal.SIGHUP in signals:
                    self._reload()
                self._look_after_workers()
                if systemd.wants_watchdog():
                    systemd.notify("WATCHDOG=1")
        finally:
            self._stop()

    def _prepare(self) -> Generation:
        config = self._load()
        Users(config)  # Raises for what only it can check.
        free = [row for row in range(1, ROWS) if row not in self._workers.values()]
        count = config.daemon.workers or cores()
        if count > len(free) // 2:
            raise MailfilterError(f"workers can be at most {len(free) // 2}")
        follower = ["mailfilter.sorting.postgres_follower"] if config.store.postgres else []
        preload(config, *_NEEDED_LATER, *follower)
        return Generation(config, self._sockets.open(sections(config)), free[:count])

    def _take_up_post(self) -> None:
        log.capture_libraries()
        with suppress(OSError, ValueError):
            most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        if os.geteuid() == 0:
            become(daemon_owner(self._generation.config))
        if os.geteuid() == 0:
            log.warning("running as root, who owns the mailboxes and state: set user in [daemon]")
        os.umask(0o007)  # Stored mail is as open as its directory, and no more.

    def _start_generation(self, retiring: tuple[int, ...] = ()) -> None:
        generation = self._generation
        self._sockets.keep_only(list(generation.sockets.values()))
        self._counts["rows"] = max(self._counts["rows"], *generation.rows)
        gc.collect()
        gc.freeze()  # Collections would copy the pages that workers share.
        self._started.clear()
        new = [self._metrics.row(row) for row in generation.rows]
        self._until(lambda: all(row["workers"] for row in new), self._look_after_workers)
        old = [self._metrics.row(self._workers[pid]) for pid in retiring if pid in self._workers]
        self._signal(retiring, signal.SIGHUP)
        self._until(lambda: not any(row["workers"] for row in old), self._look_after_workers)
        places = (f"{name} on {each.listen}" for name, each in sections(generation.config).items())
        status = f"{', '.join(places)}; {len(generation.rows)} workers as uid {os.geteuid()}"
        log.info(f"mailfilter {__version__} is ready: {status}")
        systemd.notify("READY=1", f"STATUS={status}")

    def _reload(self) -> None:
        systemd.notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            self._generation = self._prepare()
        except Exception as error:
            self._counts.add("reload_failures_total")
            log.warning(f"not reloaded, so the old configuration stays: {describe(error)}")
            systemd.notify("READY=1")
        else:
            self._start_generation(retiring=tuple(self._workers))

    def _stop(self) -> None:
        systemd.notify("STOPPING=1")
        self._sockets.keep_only([])
        self._signal(tuple(self._workers), signal.SIGTERM)
        seconds = self._generation.config.daemon.stop_timeout + _GRACE_SECONDS
        self._until(lambda: not self._workers, lambda: self._reap(expected=True), seconds)
        self._signal(tuple(self._workers), signal.SIGKILL)

    def _wait(self) -> set[int]:
        is_complete = set(self._generation.rows) <= set(self._workers.values())
        ready = select.select([self._signals], [], [], 1 if is_complete else _RESTART_SECONDS)[0]
        return set(os.read(self._signals, 1024)) if ready else set()

    def _until(
        self, done: Callable[[], bool], step: Callable[[], None], seconds: float = _HANDOVER_SECONDS
    ) -> None:
        deadline = time.monotonic() + seconds
        while not done() and time.monotonic() < deadline:
            step()
            time.sleep(0.005)

    def _signal(self, pids: tuple[int, ...], number: int) -> None:
        for pid in pids:
            if pid in self._workers:
                os.kill(pid, number)

    def _reap(self, expected: bool = False) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = ended
                if (row := self._workers.pop(pid, None)) is None:
                    continue  # As a container's first process, we inherit orphaned judges.
                counts = self._metrics.row(row)
                counts["workers"] = counts["connections"] = 0
                if row in self._generation.rows and not expected:
                    code = os.waitstatus_to_exitcode(status)
                    how = f"signal {-code}" if code < 0 else f"status {code}"
                    log.warning(f"worker {pid} ended with {how}, and is being replaced")
                    self._counts.add("worker_restarts_total")

    def _look_after_workers(self) -> None:
        self._reap()
        now = time.monotonic()
        for pid, row in self._workers.items():
            if now - self._metrics.row(row)["heartbeat"] > _FROZEN_SECONDS:
                os.kill(pid, signal.SIGKILL)
        for row in set(self._generation.rows) - set(self._workers.values()):
            if now - self._started.get(row, -_RESTART_SECONDS) >= _RESTART_SECONDS:
                self._started[row] = self._metrics.row(row)["heartbeat"] = now
                self._start_worker(row)

    def _start_worker(self, row: int) -> None:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        try:
            self._workers[os.fork() or self._be_worker(row)] = row
        except OSError as error:
            log.warning(f"cannot start a worker: {describe(error)}")
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _be_worker(self, row: int) -> NoReturn:
        try:
            os.close(self._held_end)
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            work(self._generation, self._metrics, row, self._lifeline)
            os._exit(0)
        except BaseException as error:
            log.fault(error)
        finally:
            os._exit(1)
