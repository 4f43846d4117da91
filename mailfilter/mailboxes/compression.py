"""Compressed mail, known by its first bytes, as Dovecot knows it."""

import io
import os
from collections.abc import Iterator
from typing import IO, Any

from mailfilter.errors import MailfilterError

_GZIP, _XZ, _ZSTD = b"\x1f\x8b\x08", b"\xfd7zXZ\0", b"\x28\xb5\x2f\xfd"
_LZ4 = b"Dovecot-LZ4\x0d\x2a\x9b\xc5"
_BZIP2 = tuple(b"BZh%d1AY&SY" % level for level in range(1, 10))
_STEP = 1 << 16
_MAX_LZ4_CHUNK = 1 << 20  # Dovecot's own limit.

# A compressed mbox may grow to the larger of these. Mail shrinks about fivefold; a bomb, far more.
MAX_EXPANDED_BYTES = 256 << 20
MAX_EXPANSION = 100

MAGIC = (_GZIP, _XZ, _ZSTD, _LZ4, *_BZIP2)
FIRST_BYTES = frozenset(magic[:2] for magic in MAGIC)
"""A quicker first test than `MAGIC`."""


def expand(descriptor: int, name: str) -> Iterator[bytes]:
    """A compressed file's content, in pieces of at most 1 MiB. The caller sets the limit."""
    with open(descriptor, "rb", closefd=False) as file:
        file.seek(0)
        try:
            start = file.peek(len(_LZ4))
            if start.startswith(_LZ4):
                yield from _lz4_chunks(file)
            else:
                stream = _stream(file, start)
                while piece := stream.read(_STEP):
                    yield piece
        except (ImportError, MemoryError):
            raise
        except Exception as error:  # Each library has its own kinds.
            raise MailfilterError(f"{name}: the compressed data is damaged ({error})") from error


def expanded(descriptor: int, name: str) -> IO[bytes]:
    """A nameless temporary file with the content of a compressed one."""
    import tempfile

    limit = max(MAX_EXPANDED_BYTES, MAX_EXPANSION * os.fstat(descriptor).st_size)
    file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        for piece in expand(descriptor, name):
            if file.tell() + len(piece) > limit:
                raise MailfilterError(
                    f"{name} expands to over {limit >> 20} MB: if it is mail, decompress it first"
                )
            file.write(piece)
        file.flush()
    except BaseException:
        file.close()
        raise
    return file


def _stream(file: io.BufferedReader, start: bytes) -> Any:
    if start.startswith(_GZIP):
        import gzip

        return gzip.open(file)
    if start.startswith(_XZ):
        import lzma

        return lzma.open(file)
    if start.startswith(_ZSTD):
        import zstandard

        reader = zstandard.ZstdDecompressor().stream_reader
        return reader(file, read_across_frames=True, closefd=False)
    import bz2

    return bz2.open(file)


def _lz4_chunks(file: IO[bytes]) -> Iterator[bytes]:
    """After the magic: the largest chunk's size, then each chunk's length and its block."""
    import lz4.block

    largest = min(int.from_bytes(file.read(len(_LZ4) + 4)[-4:]), _MAX_LZ4_CHUNK)
    while length := min(int.from_bytes(file.read(4)), 2 * _MAX_LZ4_CHUNK):
        yield lz4.block.decompress(file.read(length), uncompressed_size=largest)
