"""Real Postfix in front of the daemon, by each way in, and real Dovecot behind it."""

from contextlib import contextmanager

from tests.support.dovecot import Dovecot
from tests.support.instances import free_port, give_to_owner
from tests.support.postfix import Postfix

WAYS = ("lmtp", "proxy", "filter", "milter")

FILTER_TRANSPORT = "filter unix - - n - - smtp -o smtp_send_xforward_command=yes\n"


def lmtp_transport(port):
    return f"virtual_transport = lmtp:inet:127.0.0.1:{port}\n"


@contextmanager
def mail_system(site, way, users, workers=1):
    """Configure `site` for the way, and run all but the daemon. Yields Postfix and Dovecot."""
    with Dovecot(site.root, users, settings="maildir_very_dirty_syncs = yes") as dovecot:
        give_to_owner(site.root / "mail")
        main, master = lmtp_transport(dovecot.lmtp_port), ""
        hops = {"proxy_to": dovecot.lmtp_port} if way == "proxy" else {}
        if way in ("lmtp", "proxy"):
            main = lmtp_transport(site.lmtp)
        elif way == "milter":
            main += f"smtpd_milters = inet:127.0.0.1:{site.milter}\n"
            main += "milter_default_action = tempfail\n"
        else:
            hops["filter_to"] = back = free_port()
            main += f"content_filter = filter:[127.0.0.1]:{site.smtp}\n"
            main += "filter_destination_recipient_limit = 1\n"
            master = FILTER_TRANSPORT + (
                f"127.0.0.1:{back} inet n - n - - smtpd -o content_filter="
                " -o smtpd_authorized_xforward_hosts=127.0.0.1\n"
            )
        main += "lmtp_destination_concurrency_limit = 6\n"
        site.configure(daemon=f"workers = {workers}", **hops)
        with Postfix(site.root, main=main, master=master) as postfix:
            yield postfix, dovecot
