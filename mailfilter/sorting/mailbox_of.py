"""A user's mailbox, wherever it is."""

from mailfilter.config.location import is_url
from mailfilter.config.site import Config
from mailfilter.mailboxes.mailbox import Mailbox
from mailfilter.mailboxes.opening import open_mailbox
from mailfilter.sorting.users import USERS_FOLDER, User


def mailbox_of(config: Config, user: User) -> Mailbox:
    """Open it. In the mailboxes of a site's users, symlinks are not followed."""
    if is_url(user.mailbox):
        # TLS and IMAP are slow to import, and most sites need neither.
        from mailfilter.mailboxes.imap import ImapMailbox
        from mailfilter.sorting.imap_account import account_of

        return ImapMailbox(account_of(config.imap, user), user.sorting.roles)
    confined = user.state_dir.parent.name == USERS_FOLDER
    return open_mailbox(user.mailbox, user.inbox, user.sorting.roles, confined=confined)
