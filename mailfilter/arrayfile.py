"""The container for every stored model and cache: a kind, a version, JSON, and arrays.

Reading maps the file and copies nothing. A file that is truncated, damaged, of another kind or
from a newer release raises `UnreadableFile`, which says which of these it is.

    bytes 0-15   "mailfilter", then the kind, padded to 16 bytes
    bytes 16-35  little-endian: version (4), CRC-32 of all that follows byte 35 (4),
                 length of the JSON (4), length of the file (8)
    then         JSON: {"meta": ..., "arrays": {name: [dtype, shape, offset]}}
    then         the arrays, each aligned to 64 bytes; offsets count from the first
"""

import json
import math
import mmap
import os
import struct
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mailfilter.durable import AnyPath, replacing
from mailfilter.errors import MailfilterError

Arrays = Mapping[str, NDArray[Any]]

_HEAD = struct.Struct("<16sIIIQ")
_ALIGNMENT = 64


class UnreadableFile(MailfilterError):
    """The file exists, but is not a whole file of the wanted kind and a known version."""


def _magic(kind: str) -> bytes:
    return f"mailfilter{kind}".encode().ljust(16)[:16]


def _padding(length: int) -> bytes:
    return bytes(-length % _ALIGNMENT)


def write(
    path: AnyPath, kind: str, version: int, meta: Any, arrays: Arrays, mode: int = 0o600
) -> None:
    """Replace `path` atomically."""
    table, offset = {}, 0
    body: list[bytes | memoryview] = []
    for name, array in arrays.items():
        table[name] = [array.dtype.str, array.shape, offset]
        body += [np.ascontiguousarray(array).reshape(-1).view(np.uint8).data]
        body += [_padding(array.nbytes)]
        offset += array.nbytes + len(body[-1])
    text = json.dumps({"meta": meta, "arrays": table}).encode()
    body[:0] = [text, _padding(_HEAD.size + len(text))]
    checksum = 0
    for piece in body:
        checksum = zlib.crc32(piece, checksum)
    size = _HEAD.size + sum(map(len, body))
    with replacing(path, mode) as file:
        file.write(_HEAD.pack(_magic(kind), version, checksum, len(text), size))
        file.writelines(body)


def read(path: AnyPath, kind: str, version: int) -> tuple[Any, Arrays]:
    """The JSON and the read-only arrays of a file no newer than `version`."""
    with open(path, "rb") as file:
        head = file.read(_HEAD.size)
        if len(head) < _HEAD.size or not head.startswith(_magic(kind)):
            raise UnreadableFile(f"{path} is not a mailfilter {kind} file")
        _, found, checksum, length, size = _HEAD.unpack(head)
        if found > version:
            raise UnreadableFile(
                f"{path} is from a newer mailfilter ({kind} format {found}; this reads {version})"
            )
        if os.fstat(file.fileno()).st_size < size:
            raise UnreadableFile(f"{path} is truncated")
        data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    if zlib.crc32(data[_HEAD.size :]) != checksum:
        raise UnreadableFile(f"{path} is damaged: its checksum is wrong")
    end = _HEAD.size + length
    start = end + len(_padding(end))
    try:
        contents = json.loads(bytes(data[_HEAD.size : end]))
        return contents["meta"], {
            name: np.frombuffer(data, dtype, math.prod(shape), start + offset).reshape(shape)
            for name, (dtype, shape, offset) in contents["arrays"].items()
        }
    except (ValueError, TypeError, KeyError) as error:
        raise UnreadableFile(f"{path} is damaged: {error}") from error
