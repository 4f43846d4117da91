"""A light client for the servers' benchmarks: several connections, each waiting for its reply."""

import asyncio
import os
import struct
import time
from pathlib import Path
from typing import NamedTuple

import uvloop

from tests.support.clients import as_data, milter_message, milter_packet
from tests.support.instances import descendants

CONNECTIONS = 8


class Run(NamedTuple):
    wall: float
    cpu: float  # The server's processes only.
    latencies: list[float]

    @property
    def rate(self):
        return len(self.latencies) / self.wall

    @property
    def p99(self):
        return sorted(self.latencies)[len(self.latencies) * 99 // 100]


class Mail:
    """LMTP or SMTP, pipelined as Postfix does it."""

    def __init__(self, greeting):
        self.greeting = greeting

    def encode(self, raw, recipient):
        envelope = f"MAIL FROM:<sam@sender.test>\r\nRCPT TO:<{recipient}>\r\nDATA\r\n"
        return envelope.encode(), as_data(raw)

    async def open(self, reader, writer):
        await reader.readline()
        writer.write(self.greeting + b" load.test\r\n")
        while (await reader.readline())[3:4] == b"-":
            pass

    async def send(self, reader, writer, job):
        writer.write(job[0])
        replies = [await reader.readline() for _ in range(3)]
        assert replies[2].startswith(b"354"), replies
        writer.write(job[1])
        reply = await reader.readline()
        assert reply.startswith(b"250"), reply


class Milter:
    """For a milter that needs no reply before the end of a message."""

    def encode(self, raw, recipient):
        return b"".join([*milter_message(raw, [recipient]), milter_packet(b"E")])

    async def open(self, reader, writer):
        writer.write(milter_packet(b"O", struct.pack(">III", 6, 0x1FF, 0x1FFFFF)))
        await reader.readexactly(17)

    async def send(self, reader, writer, job):
        writer.write(job)
        changes = 0
        while await reader.readexactly(*struct.unpack(">I", await reader.readexactly(4))) != b"c":
            changes += 1
        assert changes


class Http:
    """rspamd's own protocol, which is its quickest."""

    def __init__(self, path):
        self.path = path

    def encode(self, raw, recipient):
        head = f"POST {self.path} HTTP/1.1\r\nConnection: keep-alive\r\nRcpt: {recipient}\r\n"
        return f"{head}Content-Length: {len(raw)}\r\n\r\n".encode() + raw

    async def open(self, reader, writer):
        pass

    async def send(self, reader, writer, job):
        """Returns True if the server closes the connection."""
        writer.write(job)
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        self.body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
        return b"connection: close" in head


LMTP, SMTP, MILTER = Mail(b"LHLO"), Mail(b"EHLO"), Milter()


def cpu_seconds(pid):
    """Of a process and all below it, living or not."""
    ticks = 0
    for each in (pid, *descendants(pid)):
        try:
            ticks += sum(
                map(int, Path(f"/proc/{each}/stat").read_text().split(") ")[1].split()[11:15])
            )
        except OSError:
            continue
    return ticks / os.sysconf("SC_CLK_TCK")


def drive(protocol, port, jobs, pids=(), connections=CONNECTIONS):
    """Send the encoded `jobs`. `pids` are the server's first processes."""
    waiting, latencies = iter(jobs), []

    async def client():
        closed = True
        for job in waiting:
            if closed:
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
                await protocol.open(reader, writer)
            start = time.perf_counter()
            if closed := await protocol.send(reader, writer, job):
                writer.close()
            latencies.append(time.perf_counter() - start)
        return None if closed else writer

    async def clients():
        cpu, start = sum(map(cpu_seconds, pids)), time.perf_counter()
        writers = await asyncio.gather(*(client() for _ in range(connections)))
        result = Run(time.perf_counter() - start, sum(map(cpu_seconds, pids)) - cpu, latencies)
        for writer in filter(None, writers):
            writer.close()
        return result

    return uvloop.run(clients())


def median_runs(rounds, contenders, key=lambda run: run.rate):
    """Call each of {name: function returning a Run} in turn, for the middle run of each."""
    runs = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            os.sync()
            runs[name].append(contender())
    return {name: sorted(each, key=key)[len(each) // 2] for name, each in runs.items()}
