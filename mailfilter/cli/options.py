"""The flags that commands share, and the one way in which they get a configuration and a user.

A site names `--config FILE` and `--user ADDRESS`. One person names `--mailbox PATH`, `--model FILE`
or both, or keeps a personal configuration. Without `--config`, the personal configuration is read
if there is one; then the site's, unless the flags already name a mailbox or a model.
"""

import os
import pwd
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mailfilter.config.loading import load_config
from mailfilter.config.location import absolute
from mailfilter.config.site import SITE_CONFIG, Config, personal_config, personal_state
from mailfilter.errors import MailfilterError
from mailfilter.sorting.users import Recipient, User, Users, personal_user


def add_config_option(parser: ArgumentParser) -> None:
    """Add `--config`."""
    parser.add_argument(
        "--config",
        metavar="FILE",
        help=f"the configuration (default: ~/.config/mailfilter/{SITE_CONFIG.name}, or else"
        f" {SITE_CONFIG})",
    )


def add_user_options(parser: ArgumentParser, *, everyone: bool = False) -> None:
    """Add `--config`, `--user`, `--mailbox`, `--inbox`, `--model`, and with `everyone`, `--all`."""
    add_config_option(parser)
    whose = parser.add_mutually_exclusive_group()
    whose.add_argument("--user", metavar="ADDRESS", help="one of the configuration's users")
    if everyone:
        whose.add_argument("--all", action="store_true", help="all of the configuration's users")
    whose.add_argument("--mailbox", metavar="PATH", help="a mailbox; it needs no configuration")
    parser.add_argument("--inbox", metavar="PATH", help="its INBOX, if that lies elsewhere")
    parser.add_argument("--model", metavar="FILE", help="the model (default: the user's own)")


def chosen_config(arguments: Namespace) -> Config:
    """The configuration that the flags name or imply."""
    if arguments.config is not None:
        return load_config(os.path.expanduser(arguments.config))
    if os.path.exists(personal_config()):
        return load_config(personal_config())
    flags = vars(arguments)
    if (flags.get("mailbox") or flags.get("model")) and not (flags["user"] or flags.get("all")):
        return Config(state_dir=personal_state())
    if os.path.exists(SITE_CONFIG):
        return load_config(SITE_CONFIG)
    flag = "--mailbox PATH or --config FILE" if "mailbox" in flags else "--config FILE"
    raise MailfilterError(f"give {flag}, or write a configuration with 'mailfilter init'")


def chosen_recipient(
    arguments: Namespace, config: Config, *, needs_mailbox: bool = True, storing: bool = False
) -> Recipient:
    """The user that the flags name, with the tag in `--user`.

    With `storing`, an unknown address raises as `Users.for_delivery` does.
    """
    recipient = _recipient(arguments, config, needs_mailbox, storing)
    user = recipient.user
    if arguments.model:
        user = replace(user, model=Path(absolute(arguments.model)))
    if arguments.inbox:
        user = replace(user, inbox=absolute(arguments.inbox))
    return recipient._replace(user=user)


def chosen_user(arguments: Namespace, *, needs_mailbox: bool = True) -> tuple[Config, User]:
    """Without `needs_mailbox`, `--model` alone will do, and the user's mailbox is then empty."""
    config = chosen_config(arguments)
    return config, chosen_recipient(arguments, config, needs_mailbox=needs_mailbox).user


def chosen_users(
    arguments: Namespace, *, all_by_default: bool = False
) -> tuple[Config, list[User]]:
    """Like `chosen_user`, for a command that can serve everyone."""
    config = chosen_config(arguments)
    named = arguments.user or arguments.mailbox or arguments.model or arguments.inbox
    if getattr(arguments, "all", False) or (all_by_default and not named):
        if named:
            raise MailfilterError("--model and --inbox are for one user, not for --all")
        return config, Users(config).all()
    return config, [chosen_recipient(arguments, config, needs_mailbox=not all_by_default).user]


def _recipient(
    arguments: Namespace, config: Config, needs_mailbox: bool, storing: bool
) -> Recipient:
    if arguments.mailbox:
        return Recipient(personal_user(config, absolute(arguments.mailbox)))
    users = Users(config)
    address = arguments.user
    if address is None and config.mailbox:
        return Recipient(users.all()[0])
    if address is None and config.users.system and os.geteuid() != 0:
        with suppress(KeyError):
            address = pwd.getpwuid(os.geteuid()).pw_name
        # An account that asks for itself is a user, however low its uid.
        users = Users(replace(config, users=replace(config.users, first_uid=1)))
    if address is None:
        if arguments.model and not needs_mailbox:
            return Recipient(personal_user(config, ""))
        others = " or --all" if "all" in arguments else ""
        flag = f"--user ADDRESS{others}, or --mailbox PATH" if config.path else "--mailbox PATH"
        raise MailfilterError(f"say whose mail this is: give {flag}")
    if storing:
        return users.for_delivery(address)
    if recipient := users.find(address):
        return recipient
    raise MailfilterError(
        f"{address!r} is not a user in {config.path}: 'mailfilter status' lists those who are"
    )
