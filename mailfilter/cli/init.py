"""Write a configuration, and print the commands that connect it to your mail system.

The pieces for Postfix, Dovecot and systemd are written beside the configuration. Nothing else
changes until you run the commands.

ways:
  proxy           between Postfix or Exim and Dovecot's LMTP (the default where Dovecot is)
  lmtp            we store the mail of virtual users ourselves
  content-filter  Postfix hands us mail by SMTP, and takes it back tagged
  milter          we tag mail as Postfix receives it
  deliver         one process for each message, with no daemon (the default for one person)
  procmail        the same from ~/.procmailrc
  maildrop        the same from ~/.mailfilter
  imap            one person's account on any IMAP server

examples:
  mailfilter init --mailbox ~/Maildir
  sudo mailfilter init --way proxy --mailbox '/var/vmail/{domain}/{local}/Maildir'
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mailfilter.admin.installation import Installation
from mailfilter.admin.setup import Setup, Way, completed
from mailfilter.config.location import absolute
from mailfilter.config.site import SITE_CONFIG, SITE_STATE


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--way", choices=[str(way) for way in Way], metavar="WAY", help="how mail reaches us")
    add(
        "--mailbox",
        metavar="PATH",
        type=absolute,
        help="one person's mailbox, or a site's with {local} and {domain} in it",
    )
    add("--inbox", metavar="PATH", type=absolute, help="its INBOX, if that lies elsewhere")
    add("--system", action="store_true", help="the users are the machine's accounts")
    add("--domain", action="append", default=[], help="one of the site's domains; repeat it")
    add("--exim", action="store_true", help="print lines for Exim, not Postfix")
    add(
        "--config",
        metavar="FILE",
        type=absolute,
        help=f"the file to write (default: {SITE_CONFIG}, or for one person in ~/.config)",
    )
    add("--state-dir", metavar="DIR", type=absolute, help=f"for models (default: {SITE_STATE})")
    add("--daemon-user", metavar="NAME", help="the daemon's account (default: the mail's owner)")
    add("--listen", metavar="HOST:PORT", help="where the daemon listens")
    add("--next-hop", metavar="ADDRESS", help="where the proxy or content filter sends mail on")
    add("--force", action="store_true", help="replace files that exist and differ")


def run(arguments: Namespace) -> int:
    setup = completed(
        Setup(
            way=arguments.way and Way(arguments.way),
            path=arguments.config and Path(arguments.config),
            mailbox=arguments.mailbox,
            inbox=arguments.inbox,
            system=arguments.system,
            domains=tuple(arguments.domain),
            state_dir=arguments.state_dir,
            daemon_user=arguments.daemon_user,
            listen=arguments.listen,
            next_hop=arguments.next_hop,
            exim=arguments.exim,
        )
    )
    installation = Installation(setup)
    steps = installation.steps()
    config, *pieces = installation.write(arguments.force)
    beside = f", and {len(pieces)} more beside it" if pieces else ""
    print(f"# Wrote {config} (way: {setup.way}){beside}.")
    print(f"# Now run these commands{'' if setup.personal else ' as root'}.\n\n{steps}")
    return 0
