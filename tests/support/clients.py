"""Clients that send exactly the bytes that they are given."""

import re
import socket
import struct


def crlf(raw):
    return re.sub(rb"\r?\n", b"\r\n", raw)


def as_data(raw):
    """A message with any line ends as it goes after DATA."""
    lines = crlf(raw if raw.endswith(b"\n") or not raw else raw + b"\n")
    return (b"\n" + lines).replace(b"\n.", b"\n..")[1:] + b".\r\n"


def milter_packet(command, data=b""):
    return struct.pack(">I", len(data) + 1) + command + data


def milter_message(raw, recipients, sender="sam@sender.test", leading_space=True):
    """The packets in which an MTA shows a message, up to but not including its end."""
    head, _, body = raw.replace(b"\r\n", b"\n").partition(b"\n\n")
    packets = [milter_packet(b"M", f"<{sender}>\0".encode())]
    packets += [milter_packet(b"R", f"<{each}>\0".encode()) for each in recipients]
    for name, value in re.findall(rb"(?m)^([!-9;-~]+)[ \t]*:(.*(?:\n[ \t].*)*)", head):
        value = value if leading_space else value.lstrip()
        packets.append(milter_packet(b"L", b"%b\0%b\0" % (name, value)))
    body = crlf(body)
    return packets + [milter_packet(b"B", body[i : i + 65535]) for i in range(0, len(body), 65535)]


class Connection:
    """To a port on loopback, or to a Unix socket."""

    def __init__(self, address):
        is_port = isinstance(address, int)
        self.socket = socket.socket(socket.AF_INET if is_port else socket.AF_UNIX)
        self.socket.settimeout(60)
        try:
            self.socket.connect(("127.0.0.1", address) if is_port else str(address))
        except OSError:
            self.socket.close()
            raise
        if is_port:
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = self.socket.makefile("rb")
        self.write = self.socket.sendall

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.file.close()
        self.socket.close()


class Client(Connection):
    """For LMTP or SMTP. Without `greeting`, it stops at the banner."""

    def __init__(self, address, greeting="LHLO"):
        super().__init__(address)
        self.lmtp = greeting == "LHLO"
        self.banner = self.reply()
        if greeting and self.banner.startswith("220"):
            self.extensions = [x[4:] for x in self.say(f"{greeting} client.test").split("\n")[1:]]

    def reply(self):
        """The next reply, which is empty if the server has closed the connection."""
        try:
            line = self.file.readline().decode().removesuffix("\r\n")
        except ConnectionResetError:
            return ""
        return f"{line}\n{self.reply()}" if line[3:4] == "-" else line

    def say(self, command):
        self.write(command.encode(errors="surrogateescape") + b"\r\n")
        return self.reply()

    def begin(self, recipients, sender="sam@sender.test"):
        """Pipeline the commands up to DATA, and return the replies to RCPT."""
        commands = [f"MAIL FROM:<{sender}>", *(f"RCPT TO:<{each}>" for each in recipients), "DATA"]
        self.write("\r\n".join([*commands, ""]).encode(errors="surrogateescape"))
        _, *replies, data = (self.reply() for _ in commands)
        self.accepted = sum(reply.startswith("250") for reply in replies)
        if not self.accepted:
            self.say("RSET")
        assert data.startswith("354") == bool(self.accepted), data
        return replies

    def end(self, data):
        """Send what follows DATA, and return the replies."""
        self.write(data)
        return [self.reply() for _ in range(self.accepted if self.lmtp else 1)]

    def send(self, raw, *recipients, sender="sam@sender.test"):
        """Each recipient's reply code, whether it came at RCPT or after DATA."""
        replies = self.begin(recipients, sender)
        final = self.end(as_data(raw)) if self.accepted else []
        final = iter(final if self.lmtp else final * self.accepted)
        return [(next(final) if reply.startswith("250") else reply)[:3] for reply in replies]


class MilterClient(Connection):
    """Plays an MTA that offers everything in version 6, or nothing in version 2."""

    def __init__(self, address, version=6):
        super().__init__(address)
        self.modern = version == 6
        offer = (6, 0x1FF, 0x1FFFFF) if self.modern else (version, 0x3F, 0)
        self.write(milter_packet(b"O", struct.pack(">III", *offer)))
        self.options = struct.unpack(">III", self.packet()[1:])

    def packet(self):
        """The next packet's command and data, which is empty if the connection was closed."""
        try:
            length = self.file.read(4)
        except ConnectionResetError:
            return b""
        return length and self.file.read(*struct.unpack(">I", length))

    def send(self, raw, *recipients):
        """The changes asked for, each as (command, index, name, value)."""
        for packet in milter_message(raw, recipients, leading_space=self.modern):
            self.write(packet)
            assert self.modern or self.packet() == b"c"
        self.write(milter_packet(b"E"))
        changes = []
        while (packet := self.packet()) != b"c":
            start = 1 if packet[:1] == b"h" else 5
            index = int.from_bytes(packet[1:start], "big")
            changes.append((chr(packet[0]), index, *packet[start:].decode().split("\0")[:2]))
        return changes
