import errno
import os

from mailfilter.servers import log


def test_text_from_outside_stays_in_its_field_and_its_line(capfd):
    log.info(f"folder={log.field('a b=c')} to={log.field(chr(0xDCFF) + chr(10))}")
    assert capfd.readouterr().err.endswith('folder="a b=c" to="\\udcff\\n"\n')


def test_a_log_that_cannot_be_written_raises_nothing(monkeypatch):
    attempts = []

    def full(_, data):
        attempts.append(data)
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", full)
        log.warning("text")
    assert attempts[0].endswith(b"warning: text\n")
