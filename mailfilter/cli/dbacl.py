"""`mailfilter dbacl`: the `dbacl` command under another name."""

from mailfilter.dbacl.command import run as main

__all__ = ["main"]
