"""The file container and the worker pool that everything else stands on."""

import os
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter import arrayfile
from mailfilter.parallel import parallel_map

ARRAYS = {"table": np.arange(12, dtype="f4").reshape(3, 4), "none": np.zeros((0, 2), "u8")}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("arrays") / "file"
    arrayfile.write(path, "model", 2, {"name": "Büro"}, ARRAYS)
    return path


def test_round_trip(stored):
    meta, arrays = arrayfile.read(stored, "model", 2)
    assert meta == {"name": "Büro"}
    assert all(np.array_equal(arrays[name], ARRAYS[name]) for name in ARRAYS)
    assert stored.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("kind", "version", "cause"), [("model", 1, "newer"), ("cache", 2, "not a")]
)
def test_other_kinds_and_newer_versions_are_named(stored, kind, version, cause):
    with pytest.raises(arrayfile.UnreadableFile, match=cause):
        arrayfile.read(stored, kind, version)


@given(st.data())
def test_any_damage_is_noticed(stored, data):
    raw = bytearray(stored.read_bytes())
    at = data.draw(st.integers(0, len(raw) - 1))
    if data.draw(st.booleans()):
        del raw[at:]
    else:
        raw[at] ^= data.draw(st.integers(1, 255))
    stored.with_name("damaged").write_bytes(raw)
    with pytest.raises(arrayfile.UnreadableFile):
        arrayfile.read(stored.with_name("damaged"), "model", 2)


def test_results_keep_their_order_past_a_crash_and_a_hang():
    def square(number):
        if number == 3:
            os._exit(1)
        if number == 7:
            time.sleep(600)
        return number * number

    results = parallel_map(square, range(20), rescue=lambda number: -number, timeout=2)
    assert list(results) == [-n if n in (3, 7) else n * n for n in range(20)]


def test_an_error_is_raised_in_its_turn():
    results = parallel_map(lambda number: 6 // number, [3, 0, 1])
    assert next(results) == 2
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_a_process_for_each_task():
    assert len(set(parallel_map(lambda _: os.getpid(), range(9), reuse=False))) == 9
