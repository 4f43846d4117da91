"""`mailfilter`, with faults that tests can set off. Run it as a script.

A message's text can make the parser hang in native code, crash, or eat memory. A file named `kill`
in the folder `$FAULTS` makes the next process that syncs a message die instead, and one named
`bug` makes the servers' own code raise. With `impatient`, a frozen worker is noticed in seconds.
"""

import ctypes
import os
import signal
from contextlib import suppress

from mailfilter.cli.main import main

HANG, CRASH, GROW = b"PARSER-HANGS", b"PARSER-CRASHES", b"PARSER-GROWS"


def install(faults):
    from mailfilter.message import reading
    from mailfilter.servers import session, supervisor

    if os.path.exists(f"{faults}/impatient"):
        supervisor._FROZEN_SECONDS = 2
    read_body, fsync, assemble = reading.read_body, os.fsync, session.assemble

    def faulty_read_body(content_type, encoding, data):
        if HANG in data:
            ctypes.PyDLL(None).sleep(600)  # It keeps the interpreter's lock, as parsers do.
        if CRASH in data:
            os.abort()
        if GROW in data:
            bytearray(2 << 30)
        return read_body(content_type, encoding, data)

    def faulty_fsync(descriptor):
        with suppress(FileNotFoundError):
            os.unlink(f"{faults}/kill")
            os.kill(os.getpid(), signal.SIGKILL)
        fsync(descriptor)

    def faulty_assemble(pieces):
        if os.path.exists(f"{faults}/bug"):
            raise ValueError(pieces)
        return assemble(pieces)

    reading.read_body, os.fsync, session.assemble = faulty_read_body, faulty_fsync, faulty_assemble


if __name__ == "__main__":
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    install(os.environ["FAULTS"])
    main()
