"""For each parser of ours: what must hold on any bytes, and some sound input to start from."""

import decimal
import os
import re
import struct
import tempfile
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

from mailfilter import arrayfile
from mailfilter.dbacl import risk
from mailfilter.errors import MailfilterError
from mailfilter.mailboxes import maildir_writer, mbox_format, mbox_writer, names
from mailfilter.mailboxes.places import folder_path
from mailfilter.message import splicing
from mailfilter.message.reading import read_message
from mailfilter.servers import milter_wire, wire
from mailfilter.sorting.model import Model
from tests.support import sample_site
from tests.support.clients import crlf, milter_message

_NESTED = (
    b"Subject: =?gbk?b?1tDOxA==?=\nContent-Type: multipart/mixed; boundary=b\n\n"
    b"--b\nContent-Type: text/html; charset=koi8-r\nContent-Transfer-Encoding: quoted-printable\n\n"
    b"<p style=3D'display:none'>=F0=D2=C9</p><a href=3D//a.test>&amp;\n"
    b"--b\nContent-Type: image/png; name=a.png\nContent-Transfer-Encoding: base64\n\nAAAA\n"
    b"--b\nContent-Type: message/rfc822\n\n%b\n--b--\n"
)


@cache
def _scratch():
    folder = tempfile.TemporaryDirectory()
    return folder, Path(folder.name)


def _file(data):
    path = _scratch()[1] / "input"
    path.unlink(missing_ok=True)
    path.write_bytes(data)
    return path


def _in_chunks(data):
    size = data[0] + 1 if data else 1
    return [data[at : at + size] for at in range(0, len(data), size)]


def commands(data):
    text = data.decode(errors="surrogateescape")
    with suppress(wire.Refusal):
        path = wire.parse_path(text, "FROM:", wire.MAIL_PARAMETERS)
        sent = " ".join([f"FROM:<{path.address}>", *path.parameters.values()])
        assert wire.parse_path(sent, "FROM:", wire.MAIL_PARAMETERS) == path
    with suppress(wire.Refusal):
        assert not re.search(r"[\r\n ]", "".join(wire.parse_xforward(text).values()))
    if reply := wire.parse_reply_line(data):
        assert wire.relayed(reply[0], [reply[2]]).isprintable()


def data_stream(data):
    decoder, pieces = wire.DataDecoder(), []
    for chunk in _in_chunks(data + b"\r\n.\r\n"):
        piece, after = decoder.feed(chunk)
        pieces.append(piece)
        if after is not None:
            break
    lines = (data + b"\r\n.\r\n").split(b"\r\n")
    message = b"".join(line.removeprefix(b".") + b"\r\n" for line in lines[: lines.index(b".")])
    assert b"".join(pieces) == message
    assert wire.DataDecoder().feed(b"".join(wire.encode_data(pieces))) == (crlf(message), b"")


def milter_packets(data):
    decoder = milter_wire.PacketDecoder()
    with suppress(milter_wire.ProtocolError):
        packets = [packet for chunk in _in_chunks(data) for packet in decoder.feed(chunk)]
        assert data.startswith(b"".join(milter_wire.packet(*packet) for packet in packets))
        milter_wire.parse_options(data)


def header_splicing(data):
    clean = splicing.strip_ours(data)
    assert not re.search(rb"(?i)(^|[\r\n])x-mailfilter-", clean[: splicing.header_end(clean)])
    value = data[:60].decode(errors="replace")
    assert splicing.strip_ours(splicing.splice(clean, [("X-Mailfilter-Folder", value)])) == clean
    splicing.tag_subject(clean, "[SPAM]")


def _messages_in(path):
    with open(path, "rb") as file:
        spans = mbox_format.spans(file.fileno())
        stored = [(mbox_format.read_span(file.fileno(), span, None), span[2]) for span in spans]
    for text, _ in stored:
        mbox_format.date_of(text)
    return [mbox_format.unwrap(text, None, quoted) for text, quoted in stored]


def mbox(data):
    """Any file can be read, and no message can split itself in two or swallow the next."""
    _messages_in(_file(data))
    path, last = _file(b""), b"Subject: last\n\ntext\n"
    for raw in (b"Subject: first\n" + data, last):
        mbox_writer.append(str(path), _in_chunks(raw))
    assert _messages_in(path)[1:] == [last]


def folder_names(data):
    stored = os.fsdecode(data)
    assert not re.search(r"[\0-\x1f]", names.shown(stored))
    name = data.decode(errors="replace")
    assert names.from_utf7(names.to_utf7(name)) == name
    root = _scratch()[1]
    if not (root / "Maildir").exists():
        for folder in ("Other", "Maildir", "Maildir/.Work"):
            maildir_writer.create(root / folder)
        (root / "Maildir/.Link").symlink_to(root / "Other")
    if path := folder_path(f"{root}/Maildir", name):
        assert Path(path).resolve().is_relative_to(root.resolve() / "Maildir")


def model_files(data):
    """Half of the inputs get a right checksum, to reach what lies behind it."""
    head = arrayfile._HEAD
    if len(data) > head.size and zlib.crc32(data) % 2:
        fields = list(head.unpack_from(data))
        fields[2], fields[4] = zlib.crc32(data[head.size :]), len(data)
        data = head.pack(*fields) + data[head.size :]
    with suppress(MailfilterError):
        Model.load(_file(data))


def risk_files(data):
    with suppress(MailfilterError):
        for row in risk.parse(data.decode(errors="replace"), "risk").rows:
            for formula in row.losses:
                with suppress(decimal.InvalidOperation):
                    risk.evaluate(formula, {})


def messages(data):
    read_message(data).text.decode(errors="replace")


def _model():
    with tempfile.TemporaryDirectory() as folder:
        sample_site.furnish(Path(folder, "Maildir"), Path(folder, "model"))
        return Path(folder, "model").read_bytes()


def targets():
    """{name: (check, sound inputs)}"""
    plain = sample_site.FORGED + sample_site.message("Bücher")
    mail = [plain, sample_site.message("Junk"), _NESTED % plain]
    separator = b"From sam Mon Jan  1 00:00:00 2024\n"
    losses = b'categories { a, b }\nprior { 1, 2 }\nloss_matrix {\n"" a [ 0, exp(2^$1) ]\n'
    seeds = {
        commands: [b'FROM:<"a b"@c> SIZE=1 RET=FULL', b"NAME=a ADDR=b", b"250-2.0.0 Ok\r\n"],
        data_stream: [b"a\r\n..b\n.\nc\r\n.\r\nQUIT"],
        milter_packets: [b"".join(milter_message(plain, ["a@b"])), struct.pack(">III", 6, 1, 1)],
        header_splicing: [plain, b"\xef\xbb\xbf" + separator + crlf(plain)],
        mbox: [(separator + b"Content-Length: 9\n\n>From me\n\n") * 2, b"\n" + separator + plain],
        folder_names: [b"Work", b"Link", b"../Other", b"B&APw-cher", "Bücher/\\2e".encode()],
        model_files: [_model()],
        risk_files: [losses + b'"" b [ (1 + complexity) / 2, -log(3) * 1.5 ]\n}\n'],
        messages: mail,
    }
    return {check.__name__: (check, inputs) for check, inputs in seeds.items()}
