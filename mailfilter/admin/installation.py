"""The files that `init` writes beside a configuration, and the commands that put them to work.

Nothing outside the configuration's folder and `state_dir` is changed: the rest is printed.
"""

import os
import pwd
import re
from collections.abc import Iterator
from pathlib import Path
from shlex import quote

from mailfilter.admin import pieces, postfix, programs
from mailfilter.admin.setup import PASSWORD_FILE, SERVERS, Setup, Way
from mailfilter.config.location import is_url
from mailfilter.config.servers import parse_address
from mailfilter.config.site import SITE_CONFIG, SITE_STATE
from mailfilter.durable import replacing
from mailfilter.errors import MailfilterError
from mailfilter.sorting.ownership import create_state_dir

_PROGRAM = "/usr/local/bin/mailfilter"
_TRAINERS = ("mailfilter-train.service", "mailfilter-watch.service")
_RECIPES = {
    Way.DELIVER: ("forward", "~/.forward"),
    Way.PROCMAIL: ("procmailrc", "~/.procmailrc"),
    Way.MAILDROP: ("maildroprc", "~/.mailfilter"),
}
_MAIN_CF = {Way.PROXY: "lmtp"}
_MASTER_CF = {Way.CONTENT_FILTER: ("content-filter", "bounces"), Way.MILTER: ("bounces",)}
# Postfix, Dovecot, systemd, cron and procmail each quote in their own way. These need no quoting.
_PLAIN = re.compile(r"[\w/.+@-]+")


def _plain(path: object) -> str:
    if not _PLAIN.fullmatch(str(path)):
        raise MailfilterError(
            f"{str(path)!r} cannot stand in a mail server's settings: use only letters, digits"
            " and / . + @ - _"
        )
    return str(path)


class Installation:
    """The shipped pieces, fitted to one completed `Setup`."""

    def __init__(self, setup: Setup) -> None:
        assert setup.way and setup.path
        self._setup, self._way, self._path = setup, setup.way, setup.path
        self._config = setup.config()
        self._folder = setup.path.parent
        self._program = _plain(programs.own_path())
        self._flag = f" --config {_plain(setup.path)}"

    def write(self, overwrite: bool) -> list[Path]:
        """Write the configuration and its pieces. Without `overwrite`, no file is changed."""
        files = {self._folder / name: text for name, text in self._files()}
        for path, text in files.items():
            if not overwrite and path.exists() and path.read_bytes() != text.encode():
                raise MailfilterError(f"{path} exists and differs: --force replaces it")
        umask = os.umask(0o022)  # The daemon and the mail servers read these as other users.
        try:
            for path, text in files.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(path, 0o644) as file:
                    file.write(text.encode())
        finally:
            os.umask(umask)
        if not (self._setup.personal or self._lacks_account() or self._config.state_dir.exists()):
            create_state_dir(self._config)
        return list(files)

    def steps(self) -> str:
        """What is left to do, as shell commands under numbered comments."""
        steps = self._personal_steps() if self._setup.personal else self._site_steps()
        return "\n\n".join(
            "\n".join([f"# {number}. {title}", *lines])
            for number, (title, *lines) in enumerate(steps, 1)
        )

    def _files(self) -> Iterator[tuple[str, str]]:
        yield self._path.name, self._setup.text()
        if self._way in _RECIPES and (self._setup.personal or self._way is not Way.DELIVER):
            name = _RECIPES[self._way][0]
            commands = {
                f"{_PROGRAM} {command}": f"{self._program} {command}{self._flag}"
                for command in ("deliver", "filter")
            }
            yield name, pieces.fitted(f"config/pipe/{name}", commands)
        if self._setup.personal:
            return
        yield "cron", self._fitted("config/cron")
        if not self._setup.exim:
            yield "header_checks", self._fitted("config/postfix/header_checks")
        units = [*_TRAINERS, "mailfilter-train.timer"]
        if self._way in SERVERS:
            units += ["mailfilter.service", "mailfilter.socket"]
        for unit in units:
            yield f"systemd/{unit}", self._fitted(f"systemd/{unit}")
        for unit in _TRAINERS if self._setup.system else ():
            yield f"systemd/{unit}.d/accounts.conf", self._fitted("systemd/system-accounts.conf")
        if self._way in SERVERS and self._way is not Way.LMTP:
            new = (programs.output_of("dovecot", "--version") or "").startswith("2.4")
            yield "dovecot.conf", self._fitted(f"config/dovecot/dovecot-2.{4 if new else 3}.conf")
            yield "mailfilter.sieve", self._fitted("config/dovecot/mailfilter.sieve")

    def _fitted(self, piece: str) -> str:
        setup = self._setup
        # Only a daemon that stores mail may write to the mailboxes.
        stored = [setup.mailbox, setup.inbox] if self._way is Way.LMTP else []
        roots = [os.path.dirname(template.partition("{")[0]) for template in stored if template]
        changes = {
            _PROGRAM: self._program,
            str(SITE_CONFIG): _plain(self._path),
            str(SITE_CONFIG.parent): _plain(self._folder),
            str(SITE_STATE): _plain(self._config.state_dir),
            "ReadWritePaths=-/var/vmail\n": "".join(
                f"ReadWritePaths=-{_plain(r)}\n" for r in roots
            ),
            "vmail": _plain(setup.daemon_user or "root"),
        }
        if setup.system:
            changes["virtual_transport"] = "mailbox_transport"
        if setup.listen:
            host, port = parse_address(setup.listen)  # type: ignore[str-unpack]
            plain = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
            changes |= {
                "127.0.0.1:2424": plain,
                "127.0.0.1:11332": plain,
                "[127.0.0.1]:10025": f"[{host}]:{port}",
                "127.0.0.1:10026": setup.next_hop or "",
                "hosts = 127.0.0.1": f"hosts = <; {host}",
                "port = 2424": f"port = {port}",
            }
        return pieces.fitted(piece, changes)

    def _command(self, name: str, *flags: str) -> str:
        return " ".join([f"{self._program} {name}{self._flag}", *flags])

    def _lacks_account(self) -> bool:
        try:
            pwd.getpwnam(self._setup.daemon_user or "root")
        except KeyError:
            return True
        return False

    def _password_steps(self) -> Iterator[list[str]]:
        if is_url(self._setup.mailbox or ""):
            path = quote(str(self._folder / PASSWORD_FILE))
            owner = f" -o {self._setup.daemon_user}" if self._setup.daemon_user else ""
            yield [
                "Put the IMAP password in this file. docs/imap.md has the other ways to log in.",
                f"test -e {path} || install -m 600{owner} /dev/null {path}",
                f"${{EDITOR:-vi}} {path}",
            ]

    def _personal_steps(self) -> Iterator[list[str]]:
        yield from self._password_steps()
        yield ["Learn from your folders.", self._command("train"), self._command("check")]
        if self._way is Way.IMAP:
            yield ["Sort new mail, and learn from your moves.", self._command("watch")]
            return
        yield self._recipe_step()
        yield [
            "Learn again every night: add this line with 'crontab -e'.",
            f"#   17 3 * * * {self._command('train')} >/dev/null",
        ]

    def _recipe_step(self) -> list[str]:
        name, target = _RECIPES[self._way]
        source = quote(str(self._folder / name))
        who = "" if self._setup.personal else "As each user: "
        return [
            f"{who}Pass new mail through mailfilter. If {target} exists, merge the two by hand.",
            f"test -e {target} || install -m 600 {source} {target}",
        ]

    def _site_steps(self) -> Iterator[list[str]]:
        folder = self._folder
        if self._lacks_account():
            yield [
                "Make the daemon's account.",
                "useradd --system --user-group --home-dir /nonexistent --shell /usr/sbin/nologin "
                + str(self._setup.daemon_user),
                f"install -d -m 755 -o {self._setup.daemon_user} -g {self._setup.daemon_user}"
                f" {self._config.state_dir}",
            ]
        yield from self._password_steps()
        yield ["Learn from everyone's folders.", self._command("train", "--all")]
        daemon = "mailfilter.service " if self._way in SERVERS else ""
        yield [
            f"Start the services. Without systemd, copy {folder}/cron to /etc/cron.d/mailfilter.",
            f"cp -r {folder}/systemd/. /etc/systemd/system/",
            "systemctl daemon-reload",
            f"systemctl enable --now {daemon}mailfilter-watch.service mailfilter-train.timer",
        ]
        if self._way in SERVERS and self._way is not Way.LMTP:
            yield [
                "Have Dovecot file the mail.",
                f"cp {folder}/dovecot.conf /etc/dovecot/conf.d/95-mailfilter.conf",
                "doveadm reload",
                f"sievec {folder}/mailfilter.sieve",
            ]
        if self._setup.exim:
            lines = self._fitted("config/exim/transport.conf").splitlines()
            yield [
                "Add these lines to Exim's configuration, and restart it.",
                *(f"#   {line}" for line in lines),
            ]
        elif self._way in (Way.PROCMAIL, Way.MAILDROP):
            yield ["Have Postfix drop forged headers.", *self._postfix_commands("forged")]
            yield self._recipe_step()
        else:
            own = _MAIN_CF.get(self._way, self._way)
            yield ["Have Postfix pass mail to mailfilter.", *self._postfix_commands("forged", own)]
        yield ["See that all is well.", self._command("check")]

    def _postfix_commands(self, *names: str) -> Iterator[str]:
        for name in _MASTER_CF.get(self._way, ()):
            yield from postfix.master_commands(self._fitted(f"config/postfix/{name}.master.cf"))
        main = "".join(self._fitted(f"config/postfix/{name}.main.cf") for name in names)
        yield from postfix.main_commands(main, postfix.settings())
        yield "postfix reload"
