"""A next hop that keeps what it is sent, byte for byte, and fails as it is told to."""

import socket
import socketserver
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from tests.support.instances import Instance, free_port

EXTENSIONS = ("PIPELINING", "SIZE", "8BITMIME", "SMTPUTF8", "DSN", "XFORWARD NAME ADDR PROTO HELO")


class Received(NamedTuple):
    mail: str
    """What followed `MAIL FROM:`."""
    recipients: list[str]
    """What followed each accepted `RCPT TO:`."""
    content: bytes
    xforward: list[str]


def address_in(argument):
    return argument[1 : argument.rindex(">")]


class Sink(Instance):
    """Speaks SMTP or LMTP, as it is greeted. Like a lax server, it ends DATA at LF.LF too."""

    def __init__(self, extensions=EXTENSIONS):
        self.port = free_port()
        self.extensions = extensions
        self.received = []
        self.refuse = {}  # A sender's or recipient's address -> the reply to MAIL or RCPT.
        self.refuse_data = {}  # A recipient's address -> the reply after DATA.
        self.delay = 0  # Seconds before the reply to DATA. A client that gives up leaves nothing.
        self.connections = []
        self._server = None

    def to(self, address):
        """The messages taken for one recipient."""
        return [m.content for m in self.received if address in map(address_in, m.recipients)]

    def start(self):
        self._server = _Server(("127.0.0.1", self.port), _Session)
        self._server.sink = self
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 200


class _Session(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        self.sink = self.server.sink
        self.sink.connections.append(self.connection)
        self.lmtp = False
        self._reset()
        with suppress(OSError):
            self.wfile.write(b"220 sink.test\r\n")
            for line in self.rfile:
                reply = self._answer(line.decode(errors="surrogateescape").rstrip("\r\n"))
                self.wfile.write(reply.encode() + b"\r\n")
                if reply.startswith(("221", "421")):
                    break

    def _reset(self):
        self.mail, self.recipients, self.xforward = None, [], []

    def _answer(self, line):
        verb, argument = line[:4].upper(), line.partition(":")[2]
        reply = "250 2.0.0 Ok"
        if verb in ("EHLO", "LHLO"):
            self.lmtp = verb == "LHLO"
            names = ["sink.test", *self.sink.extensions]
            reply = "".join(f"250-{name}\r\n" for name in names[:-1]) + f"250 {names[-1]}"
        elif verb == "XFOR":
            self.xforward += line.split()[1:]
        elif verb in ("MAIL", "RCPT"):
            if (verb == "MAIL") != (self.mail is None):
                return "503 5.5.1 Out of order"
            if refusal := self.sink.refuse.get(address_in(argument)):
                return refusal
            if verb == "MAIL":
                self.mail = argument
            else:
                self.recipients.append(argument)
        elif verb == "DATA":
            reply = self._data() if self.recipients else "554 5.5.1 No recipients"
        elif verb == "RSET":
            self._reset()
        elif verb == "QUIT":
            reply = "221 2.0.0 Bye"
        else:
            reply = "500 5.5.2 Unknown command"
        return reply

    def _data(self):
        self.wfile.write(b"354 Go on\r\n")
        lines = []
        while (line := self.rfile.readline()).rstrip(b"\r\n") != b".":
            if not line:
                raise ConnectionError
            lines.append(line.removeprefix(b"."))
        if self.sink.delay:
            time.sleep(self.sink.delay)
            with suppress(BlockingIOError):
                if not self.connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT):
                    raise ConnectionError
        replies = [self.sink.refuse_data.get(address_in(each)) for each in self.recipients]
        taken = [each for each, no in zip(self.recipients, replies, strict=True) if not no]
        if not self.lmtp:
            replies = [next(filter(None, replies), None)]
        if None in replies:
            self.sink.received.append(Received(self.mail, taken, b"".join(lines), self.xforward))
        self._reset()
        return "\r\n".join(reply or "250 2.0.0 Taken" for reply in replies)
