"""-a, which echoes the input indented by a space, and -A, which reads such an echo."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mailfilter.dbacl.inputs import Source, blocks
from mailfilter.dbacl.running import Flags, write


def unindented(text: bytes) -> bytes:
    """The lines that start with a space, without it."""
    return b"".join(line[1:] + b"\n" for line in text.split(b"\n") if line.startswith(b" "))


@contextmanager
def as_flagged(flags: Flags, sources: Sequence[Source]) -> Iterator[Sequence[Source]]:
    """The sources themselves, or with either flag, private copies that have no indentation."""
    if "a" not in flags and "A" not in flags:
        yield sources
        return
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="dbacl-") as folder:
        copies = []
        for number, source in enumerate(sources):
            with open(os.path.join(folder, str(number)), "wb") as copy:
                for block in blocks(source):
                    lines = block.removesuffix(b"\n")
                    if "a" in flags:
                        write(lines if "A" in flags else b" " + lines.replace(b"\n", b"\n "))
                        write(b"\n")
                    copy.write(unindented(lines) if "A" in flags else block)
                copies.append(Source(copy.name, copy.tell()))
        yield copies
