"""The packets of Sendmail's milter protocol, versions 2 to 6, with no I/O and no behaviour."""

import struct

# What the MTA sends.
ABORT, BODY, CONNECT, MACROS, END, HELO, NEW_SESSION = (bytes([c]) for c in b"ABCDEHK")
HEADER, MAIL, END_OF_HEADERS, NEGOTIATE, QUIT, RCPT, DATA, UNKNOWN = (
    bytes([c]) for c in b"LMNOQRTU"
)

# What we may do to a message.
ADD_HEADERS = 0x01
CHANGE_HEADERS = 0x10

# How the conversation goes.
SKIPPED = 0x001 | 0x002 | 0x040 | 0x100 | 0x200  # CONNECT, HELO, END_OF_HEADERS, UNKNOWN, DATA
LEADING_SPACE = 0x100000  # A header's value includes the space after the colon.
NO_REPLY = {
    HEADER: 0x80,
    CONNECT: 0x1000,
    HELO: 0x2000,
    MAIL: 0x4000,
    RCPT: 0x8000,
    DATA: 0x10000,
    UNKNOWN: 0x20000,
    END_OF_HEADERS: 0x40000,
    BODY: 0x80000,
}

LARGEST_PACKET = 2 << 20  # The protocol's own largest is 1 MiB, and Postfix cuts headers at 100 KB.

_NUMBER = struct.Struct(">I")
_OPTIONS = struct.Struct(">III")


class ProtocolError(Exception):
    """The peer does not speak the protocol."""


class PacketDecoder:
    """Cuts a stream into packets."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._wanted = 0

    def feed(self, chunk: bytes) -> list[tuple[bytes, bytes]]:
        """The command and data of each packet that is now whole. Raises `ProtocolError`."""
        if self._buffer:
            self._buffer += chunk
            if len(self._buffer) < self._wanted:
                return []
            chunk = bytes(self._buffer)
        packets = []
        at = end = 0
        while len(chunk) - at >= 4:
            (length,) = _NUMBER.unpack_from(chunk, at)
            if not 0 < length <= LARGEST_PACKET:
                raise ProtocolError(f"a packet of {length} bytes")
            end = at + 4 + length
            if end > len(chunk):
                break
            packets.append((chunk[at + 4 : at + 5], chunk[at + 5 : end]))
            at = end
        self._buffer, self._wanted = bytearray(chunk[at:]), end - at
        return packets


def packet(command: bytes, data: bytes = b"") -> bytes:
    """A packet, ready to send."""
    return _NUMBER.pack(len(data) + 1) + command + data


def parse_options(data: bytes) -> tuple[int, int, int]:
    """The version, actions and steps on offer."""
    if len(data) < _OPTIONS.size:
        raise ProtocolError("a short negotiation")
    return _OPTIONS.unpack_from(data)


def options(version: int, actions: int, steps: int) -> bytes:
    """Our side of the negotiation."""
    return packet(NEGOTIATE, _OPTIONS.pack(version, actions, steps))


def add_header(name: bytes, value: bytes, version: int) -> bytes:
    """Add a header: on top, if the protocol is new enough for that."""
    field = b"%b\0%b\0" % (name, value)
    return packet(b"i", _NUMBER.pack(0) + field) if version > 2 else packet(b"h", field)


def change_header(name: bytes, occurrence: int, value: bytes) -> bytes:
    """Replace a header, counted from 1 among those of its name. An empty value deletes it."""
    return packet(b"m", b"%b%b\0%b\0" % (_NUMBER.pack(occurrence), name, value))


CONTINUE = packet(b"c")
