import gzip
import os
import subprocess
import sys

import pytest

from mailfilter.errors import MailfilterError
from mailfilter.mailboxes import batches as module
from mailfilter.mailboxes import mbox_format
from mailfilter.mailboxes.batches import batches
from mailfilter.parallel import parallel_map
from tests.support.stored import SEPARATOR, contents, lay_out, mbox, note

A, B, C = note("a"), note("b"), note("c")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(found, limit=1000):
    return [each for some in parallel_map(lambda b: b.read(limit), found) for each in some]


def test_every_kind_of_path_in_the_order_given():
    lay_out(".", {"one": A, "box": mbox(B, C), "box.gz": gzip.compress(mbox(A, B))})
    lay_out(".", {"kept.eml": mbox(A, B), "piped": SEPARATOR + C, "tree/a/10.eml": B})
    lay_out(".", {"tree/a/9.eml": A, "md/new/2": B, "md/cur/1": A, "md/.Work/cur/3": C})
    found = batches(["one", "box", "tree/", "box.gz", "kept.eml", "./piped", "md", "one"], size=3)
    expected = [
        *[("one", A), ("box:1", B), ("box:2", C), ("tree/a/9.eml", A), ("tree/a/10.eml", B)],
        *[("box.gz:1", A), ("box.gz:2", B), ("kept.eml", mbox(A, B)), ("./piped", C)],
        *[("md/cur/1", A), ("md/new/2", B), ("md/.Work/cur/3", C), ("one", A)],
    ]
    assert read(found) == expected
    assert [len(batch) for batch in found] == [3, 3, 3, 3, 1]
    assert [name for batch in found for name in batch.names] == [name for name, _ in expected]
    assert [single.read(5) for single in found[0].split()] == [
        [(n, m[:5])] for n, m in expected[:3]
    ]


def test_documents_beside_folders_are_judged_too():
    lay_out(".", {"d/letter.txt": b"Dear Ann", "d/saved": A, "d/more/page.html": b"<p>"})
    assert [name for name, _ in read(batches(["d"]))] == [
        "d/letter.txt",
        "d/saved",
        "d/more/page.html",
    ]


def test_a_large_mbox_is_scanned_by_several_processes(monkeypatch):
    monkeypatch.setattr(mbox_format, "_SHARED_BYTES", 0)
    monkeypatch.setattr(mbox_format, "WINDOW", 1000)
    messages = [note(n) for n in range(300)]
    lay_out(".", {"box": mbox(*messages)})
    assert [data for _, data in read(batches(["box"]))] == messages
    assert contents("box") == {"INBOX": messages}


def test_failures_are_named_in_their_turn():
    lay_out(".", {"d/1.eml": A, "d/2.eml": gzip.compress(B)[:20], "d/3.eml": C})
    with pytest.raises(MailfilterError, match="missing: No such file"):
        batches(["d", "missing"])
    found = batches(["d"])
    os.unlink("d/1.eml")
    (name, error), last = read(found)
    assert (name, last) == ("d/2.eml", ("d/3.eml", C))
    assert str(error).startswith("d/2.eml: the compressed data is damaged")


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"", [("-", b"")]),
        (A + bytes(20 << 20), [("-", A)]),
        (SEPARATOR + A, [("-", A)]),
        (mbox(A, B), [("-:1", A), ("-:2", B)]),
        (gzip.compress(mbox(A, B)), [("-:1", A), ("-:2", B)]),
        (gzip.compress(A), [("-", A)]),
    ],
    ids=range(6),
)
def test_standard_input(data, expected):
    script = f"from {module.__name__} import batches; print(batches([])[0].read({len(A)}))"
    output = subprocess.check_output([sys.executable, "-c", script], input=data)
    assert output.decode().strip() == repr(expected)


@pytest.mark.parametrize("path", ["old", "old.gz", "boxes"])
def test_an_mbox_with_bare_carriage_returns_is_refused_by_name(path):
    old = mbox(A, B).replace(b"\n", b"\r")
    lay_out(".", {"old": old, "old.gz": gzip.compress(old)})
    lay_out(".", {"boxes/old": old, "boxes/new": mbox(B, C)})
    with pytest.raises(MailfilterError, match=r"old(\.gz)? is an mbox whose lines end in CR alone"):
        batches([path])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_so_is_one_from_a_pipe(pack):
    reader, writer = os.pipe()
    with open(writer, "wb") as pipe:
        pipe.write(pack(mbox(A, B).replace(b"\n", b"\r")))
    with open(reader), pytest.raises(MailfilterError, match="CR alone"):
        batches([f"/dev/fd/{reader}"])
