"""The daemon between real Postfix and real Dovecot."""

import pytest

from mailfilter.admin import sample
from tests.support.clients import crlf
from tests.support.faulty import HANG
from tests.support.instances import give_to_owner, wait_for
from tests.support.postfix import Postfix
from tests.support.sample_site import FORGED, mailfilter, our_headers
from tests.support.serving import message
from tests.support.sink import Sink
from tests.support.ways import FILTER_TRANSPORT, lmtp_transport, mail_system

pytestmark = pytest.mark.real_servers

SENDER = "sam@sender.test"
THREE = ["ann@example.org", "bob@example.org", "cat@example.org"]


def test_three_recipients_read_one_message_in_three_folders(site):
    folders = dict(zip(THREE, ["Work", "Entw&APw-rfe-alt", "Clients.Acme"], strict=True))
    for address, folder in folders.items():
        sample.write_mailbox(site.maildir(address))
        (site.maildir(address) / ".Work").rename(site.maildir(address) / f".{folder}")
    raw = message("Work") + b".\n..\nFrom here\ncaf\xe9 \n"
    with mail_system(site, "lmtp", THREE) as (postfix, dovecot):
        trained = mailfilter("train", "--config", site.config, "--all")
        assert trained.returncode == 0, trained.stderr
        with site.daemon():
            postfix.send(SENDER, THREE, FORGED + raw)
            postfix.drain()
        for address, folder in folders.items():
            found = dovecot.messages(address)
            copies = [(name, x) for name in found for x in found[name] if x.endswith(crlf(raw))]
            assert [name for name, _ in copies] == [folder]
            assert b"forged" not in copies[0][1]


def test_a_killed_worker_a_hang_and_a_corrupt_model_each_lose_nothing(site):
    ann, bob, cat = map(site.add_user, THREE)
    site.model(cat).write_bytes(b"not a model")
    with mail_system(site, "lmtp", THREE) as (postfix, dovecot):
        site.configure(daemon="workers = 1\nanalysis_timeout = 1")
        with site.daemon():
            (site.faults / "kill").touch()
            postfix.send(SENDER, [ann], message("Work"))
            wait_for(postfix.deliveries)
            postfix.send(SENDER, [bob], message("Work") + HANG + b"\n")
            postfix.send(SENDER, [cat], message("Work"))
            postfix.drain()
        assert postfix.deliveries()[0][::2] == (ann, "deferred")
        counts = [{k: len(v) for k, v in dovecot.messages(each).items()} for each in THREE]
        assert counts == [{"Work": 1}, {"INBOX": 1}, {"INBOX": 1}]


def test_the_proxy_relays_dovecot_s_refusal(site):
    ann, bob, stranger = site.add_user(THREE[0]), site.add_user(THREE[1]), THREE[2]
    with mail_system(site, "proxy", [ann, bob]) as (postfix, dovecot), site.daemon():
        postfix.send("", [ann, stranger, bob], message("Work"))
        postfix.drain()
        statuses = sorted((to, status) for to, _, status in postfix.deliveries())
        assert statuses == [(ann, "sent"), (bob, "sent"), (stranger, "bounced")]
        for each in (ann, bob):
            (text,) = dovecot.messages(each)["INBOX"]
            assert b"X-Mailfilter-Folder: Work" in our_headers(text)


def test_the_milter_edits_headers_as_postfix_counts_them(site):
    ann, bob = site.add_user(THREE[0]), site.add_user(THREE[1])
    raw = message("Junk")
    with mail_system(site, "milter", [ann, bob]) as (postfix, dovecot):
        site.configure(more='[sorting]\nsubject_tag = "[SPAM]"\n')
        with site.daemon():
            for recipients in ([ann], [ann, bob]):
                postfix.send(
                    SENDER, recipients, FORGED + raw.replace(b"\nTo:", b"\n%bTo:" % FORGED)
                )
                postfix.drain()
        alone, shared = dovecot.messages(ann)["INBOX"]
    assert our_headers(alone)[0] == b"X-Mailfilter-Folder: Junk" and len(our_headers(alone)) == 3
    assert alone.endswith(crlf(raw.replace(b"Subject: ", b"Subject: [SPAM] ")))
    assert shared.endswith(crlf(raw)) and not our_headers(shared)


@pytest.mark.parametrize("way", ["proxy", "filter"])
def test_a_next_hop_that_is_down_slow_and_choosy_gets_each_copy_once(site, way):
    ann, bob, cat = site.add_user(THREE[0]), site.add_user(THREE[1], trained=False), THREE[2]
    give_to_owner(site.root / "mail")
    main = lmtp_transport(site.lmtp)
    if way == "filter":
        main += f"content_filter = filter:[127.0.0.1]:{site.smtp}\n"
        main += "filter_destination_recipient_limit = 1\n"
    sink = Sink()
    sink.refuse_data[cat], sink.delay = "554 5.7.1 Not for this one", 1
    site.configure(daemon="workers = 1\nnext_hop_timeout = 0.5", **{f"{way}_to": sink.port})
    with Postfix(site.root, main=main, master=FILTER_TRANSPORT) as postfix, site.daemon() as daemon:
        postfix.send("", THREE, message("Work"))
        wait_for(lambda: len(postfix.deliveries()) >= 3)
        with sink:
            postfix.flush()
            wait_for(lambda: "did not answer in time" in daemon.log())
            sink.delay = 0
            postfix.drain()
        ends = sorted(
            (to, status) for to, _, status in postfix.deliveries() if status != "deferred"
        )
    assert ends == [(ann, "sent"), (bob, "sent"), (cat, "bounced")]
    assert [len(sink.to(each)) for each in THREE] == [1, 1, 0]
