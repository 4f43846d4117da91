import codecs
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailfilter.config.loading import MAX_BYTES, keys_of, load_config, parse_config
from mailfilter.config.site import Config
from mailfilter.errors import MailfilterError
from mailfilter.mailboxes.mailbox import Role

SITE = """\
state_dir = "state"
[users]
mailbox = "/var/vmail/{domain}/{local}/Maildir"
[lmtp]
listen = "127.0.0.1:2424"
[sorting]
threshold = 1
thresholds = { "Büro" = 0.8, Work = 0.7 }
roles = { Werbung = "junk" }
[[sorting.rules]]
folder = "Site"
tag = "a"
[user."ann@example.org"]
mode = "tag"
thresholds = { Work = 0.6 }
rules = [{ folder = "Own", tag = "a" }]
"""


def parse(text):
    return parse_config(text, Path("/etc/mailfilter/mailfilter.toml"))


def test_a_site():
    config = parse(SITE)
    assert config.state_dir == Path("/etc/mailfilter/state")
    assert config.lmtp.listen == "127.0.0.1:2424"
    assert config.smtp is None
    assert config.sorting.roles["Werbung"] is Role.JUNK


def test_a_users_section_builds_on_the_sites():
    sorting = parse(SITE).user["ann@example.org"].sorting
    assert (sorting.mode, sorting.threshold) == ("tag", 1.0)
    assert sorting.thresholds == {"Büro": 0.8, "Work": 0.6}
    assert [rule.folder for rule in sorting.rules] == ["Own", "Site"]


def test_a_personal_configuration_stays_in_the_home_directory(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    config = parse('mailbox = "~/Maildir/"')
    assert config.mailbox == "/home/ann/Maildir"
    assert config.state_dir == Path("/home/ann/.local/state/mailfilter")


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + SITE.encode(),
        SITE.replace("\n", "\r\n").encode(),
        SITE.replace("\n", "\r").encode(),
        SITE.replace("\n", "\r\n").encode("utf-16"),
        SITE.replace("ü", "u\u0308").encode(),
        SITE.rstrip().encode(),
    ],
    ids=["bom", "crlf", "cr", "utf-16", "nfd", "no-final-newline"],
)
def test_files_as_people_save_them(tmp_path, saved):
    path = tmp_path / "mailfilter.toml"
    path.write_bytes(saved)
    assert load_config(path) == parse_config(SITE, path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[sorting]\ntreshold = 0.5", "'treshold' in [sorting]; did you mean threshold?"),
        ("[lmpt]", "unknown section 'lmpt'; did you mean lmtp?"),
        ("[LMTP]", "did you mean lmtp?"),
        ("threshold = 0.5", "it belongs in [sorting]"),
        ('[users]\nstate_dir = "/x"', "it belongs at the top of the file"),
        ('[user]\nmailbox = "/x/{local}"', "did you mean [users]?"),
        ('[sorting]\nthreshold = "0.5"', "sorting.threshold must be a number, not text"),
        ("[sorting]\nthreshold = true", "must be a number, not true or false"),
        ("[sorting]\nthreshold = 90", "at most 1, not 90"),
        ("[sorting]\nthreshold = nan", "not nan"),
        ("[sorting]\nthreshold = " + "9" * 400, "too large"),
        ('[sorting]\nmode = "tags"', "did you mean tag?"),
        ('[users]\ndomains = "example.org"', "must be a list"),
        ('[[sorting.rules]]\ntag = "a"', "[sorting.rules[1]] needs the key folder"),
        ('[users]\nmailbox = "/m/{user}"', "but not {user}"),
        ('[users]\nmailbox = "/m/%d/%n"', "shared by several users"),
        ('[users]\nmailbox = "{home}/Maildir"', "only with system = true"),
        ('[user."a@example.org"]\nmode = "off"', "needs a mailbox"),
        ('[user."a@example.org"]\nmod = "off"', "did you mean mode?"),
        ('mailbox = "/m"\n[users]\nsystem = true', "for one person"),
        ('state_dir = ""', "must be a path"),
        ("state_dir = “/x”", "straight quotes"),
        ("[users", "not valid TOML"),
        ("a = " + "[" * 5000, "too deeply nested"),
    ],
    ids=lambda text: text[:30],
)
def test_a_fault_is_named(text, expected):
    with pytest.raises(MailfilterError) as caught:
        parse(text)
    assert str(caught.value).startswith("/etc/mailfilter/mailfilter.toml: ")
    assert expected in str(caught.value)


def test_a_missing_or_huge_file(tmp_path):
    with pytest.raises(MailfilterError, match="cannot read the configuration"):
        load_config(tmp_path / "file")
    with open(tmp_path / "file", "wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(MailfilterError, match="at most 16 MB"):
        load_config(tmp_path / "file")


PLACES = [
    (section, key)
    for section, kind in keys_of(Config).items()
    if hasattr(kind, "__dataclass_fields__")
    for key in keys_of(kind)
]
VALUES = ["0", "-1", "1.5", "inf", "true", '""', '"x"', '":"', '"\\u0000"', "[]", '["x"]', "[{}]"]
VALUES += ["{}", "{ a = 1 }", "2020-01-01", '"[::1"', '"a:²"', "[[1]]"]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.sampled_from(PLACES), st.sampled_from(VALUES))
def test_any_value_loads_or_is_explained(place, value):
    try:
        assert isinstance(parse("[{}]\n{} = {}".format(*place, value)), Config)
    except MailfilterError as error:
        assert place[0] in str(error)
