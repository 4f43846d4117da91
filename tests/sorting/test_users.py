import os
import pwd
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailfilter.config.loading import parse_config
from mailfilter.errors import MailfilterError
from mailfilter.sorting.ownership import daemon_owner, prepare_state
from mailfilter.sorting.users import NoMailbox, NoSuchUser, Users
from tests.support.programs import require_root

TEMPLATE = '[users]\nmailbox = "mail/{domain}/{local}/Maildir"\ndelimiters = "+-"\n'


def users_of(root, text):
    return Users(parse_config('state_dir = "state"\n' + text, root / "mailfilter.toml"))


def addresses(users):
    return [user.address for user in users.all()]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("site")
    for name in ("ann", "mary-jane", "mary", "jörg", "two words"):
        (root / "mail/example.org" / name / "Maildir").mkdir(parents=True)
    (root / "mail/example.org/new").mkdir()
    (root / "mail/xn--bcher-kva.example/ann/Maildir").mkdir(parents=True)
    return root


@pytest.mark.parametrize(
    ("address", "home", "tag"),
    [
        ("ann@example.org", "example.org/ann", None),
        ("<Ann@Example.ORG.>", "example.org/ann", None),
        ("ann+Shop@example.org", "example.org/ann", "shop"),
        ("ann-a+b@example.org", "example.org/ann", "a+b"),
        ("ann+../../x@example.org", "example.org/ann", "../../x"),
        ("mary-jane@example.org", "example.org/mary-jane", None),
        ('"a\\nn"@example.org', "example.org/ann", None),
        ('"Two Words"@example.org', "example.org/two words", None),
        ("JO\u0308RG@example.org", "example.org/jörg", None),
        ("ann@Bücher.example", "xn--bcher-kva.example/ann", None),
        ("ann@xn--bcher-kva.example", "xn--bcher-kva.example/ann", None),
        ("new@example.org", "example.org/new", None),
    ],
)
def test_an_address_reaches_its_mailbox(site, address, home, tag):
    recipient = users_of(site, TEMPLATE).for_delivery(address)
    assert (recipient.user.mailbox, recipient.tag) == (f"{site}/mail/{home}/Maildir", tag)


@pytest.mark.parametrize(
    "address",
    [
        *("bob@example.org", "ann@example.net", "ann", "", "@example.org", "..@example.org"),
        *("../example.org/ann@example.org", "example.org@.", "mail@..", "ann\0@example.org"),
        *("=?utf-8?q?ann?=@example.org", "a" * 999 + "@example.org", "\udcff@example.org"),
    ],
    ids=ascii,
)
def test_a_missing_directory_is_temporary(site, address):
    users = users_of(site, TEMPLATE)
    assert users.find(address) is None
    with pytest.raises(NoMailbox):
        users.for_delivery(address)


PIECES = ["ann", "example.org", "..", ".", "/", "@", '"', "\\", "+", "\0", "\n", "{local}", "xn--"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=5).map("".join), st.text(max_size=3))
def test_no_address_leads_outside(site, local, extra):
    users = users_of(site, TEMPLATE)
    for address in (f"{local}@example.org", f"ann@{local}", f"{local}{extra}@{local}"):
        if found := users.find(address):
            assert Path(found.user.home).resolve().parent.parent == site / "mail"
            assert found.user.state_dir.resolve().parent == site / "state/users"


def test_all_lists_those_with_a_mailbox(site):
    names = ["ann", "jörg", "mary-jane", "mary", "two words"]
    expected = ["ann@bücher.example", *(f"{name}@example.org" for name in names)]
    assert addresses(users_of(site, TEMPLATE)) == expected
    assert addresses(users_of(site, TEMPLATE + 'domains = ["example.org"]')) == expected[1:]


def test_a_user_whose_disk_is_gone_is_still_listed_but_gets_no_mail(tmp_path):
    (tmp_path / "state/users/ann@example.org").mkdir(parents=True)
    users = users_of(tmp_path, TEMPLATE)
    assert addresses(users) == ["ann@example.org"]
    with pytest.raises(NoMailbox):
        users.for_delivery("ann@example.org")


def test_a_template_without_a_domain_takes_only_our_domains(tmp_path):
    (tmp_path / "ann.box").mkdir()
    users = users_of(tmp_path, '[users]\nmailbox = "{local}.box"\ndomains = ["example.org"]')
    assert users.find("ann@example.org") == users.find("ann") is not None
    assert users.find("ann@example.net") is None
    assert addresses(users) == ["ann"]


def test_an_explicit_map(tmp_path):
    users = users_of(
        tmp_path,
        '[user."Ann@example.org"]\nmailbox = "a"\naliases = ["info@example.net"]\nmode = "tag"\n'
        '[user."bob@example.org"]\nmailbox = "unmounted/b"',
    )
    ann, tag = users.for_delivery("info+x@example.net")
    assert (ann.mailbox, ann.sorting.mode, tag) == (f"{tmp_path}/a", "tag", "x")
    assert addresses(users) == ["ann@example.org", "bob@example.org"]
    with pytest.raises(NoMailbox):
        users.for_delivery("bob@example.org")
    with pytest.raises(NoSuchUser):
        users.for_delivery("eve@example.org")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('[user."a@example.org"]\n[user."A@example.org"]', "named twice"),
        ("[user.ann]", "not an address"),
    ],
)
def test_a_section_that_cannot_apply_is_refused(tmp_path, text, expected):
    with pytest.raises(MailfilterError, match=expected):
        users_of(tmp_path, TEMPLATE + text)


def test_system_accounts(tmp_path, monkeypatch):
    accounts = {
        name: pwd.struct_passwd((name, "x", uid, 100, "", f"{tmp_path}/{name}", "/bin/sh"))
        for name, uid in (("daemon", 1), ("ann", 1000), ("bob", 1001))
    }
    monkeypatch.setattr(pwd, "getpwnam", accounts.__getitem__)
    monkeypatch.setattr(pwd, "getpwall", accounts.values)
    os.makedirs(tmp_path / "ann/Maildir")
    os.makedirs(tmp_path / "daemon/Maildir")
    users = users_of(tmp_path, '[users]\nsystem = true\ndomains = ["example.org"]')
    ann = users.for_delivery("Ann+x@example.org").user
    assert (ann.address, ann.uid, ann.mailbox) == ("ann", 1000, f"{tmp_path}/ann/Maildir")
    assert users.find("ann@example.net") is None
    assert addresses(users) == ["ann"]
    with pytest.raises(NoMailbox):
        users.for_delivery("bob@example.org")
    for address in ("eve@example.org", "daemon@example.org"):
        with pytest.raises(NoSuchUser):
            users.for_delivery(address)


def test_an_address_stays_text_in_a_url(tmp_path):
    text = '[users]\nmailbox = "imaps://{address}@imap.example.org"\ndomains = ["example.org"]'
    users = users_of(tmp_path, text)
    found = users.find("a:b?@example.org")
    assert found.user.mailbox == "imaps://a%3Ab%3F%40example.org@imap.example.org"
    assert users.find("a@example.net") is None


def test_state_made_by_root_goes_to_the_owner_of_the_mail(tmp_path):
    require_root()
    maildir = tmp_path / "mail/ann/Maildir"
    maildir.mkdir(parents=True)
    os.chown(maildir, 5000, 5001)
    text = 'state_dir = "lib/state"\n[users]\nmailbox = "mail/{local}/Maildir"'
    config = parse_config(text, tmp_path / "mailfilter.toml")
    assert prepare_state(config, Users(config).find("ann").user) == (5000, 5001)
    assert config.state_dir.stat().st_uid == 5000


def test_a_daemon_user_who_does_not_exist_is_named(tmp_path):
    config = parse_config('[daemon]\nuser = "no-such-account"', tmp_path / "mailfilter.toml")
    with pytest.raises(MailfilterError, match="no account named 'no-such-account'"):
        daemon_owner(config)
