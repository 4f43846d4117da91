"""Each trial at a small size."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.ways import WAYS
from tests.trials import kills, memory, parsers


@pytest.mark.real_servers
@pytest.mark.parametrize("way", WAYS)
def test_kills_lose_nothing(way):
    result = kills.run(way, messages=60, kills=3)
    assert result.passed(), result


def test_memory_stays_flat():
    readings = memory.run(2000)
    assert memory.is_flat(readings), readings


@settings(max_examples=40)
@given(edits=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 8), st.binary(max_size=8))))
def test_every_parser_holds_on_edited_input(targets, edits):
    for check, seeds in targets.values():
        for seed in map(bytearray, seeds):
            for place, removed, added in edits:
                start = int(place * min(len(seed), 2000))
                seed[start : start + removed] = added
            check(bytes(seed))


@pytest.fixture(scope="module")
def targets():
    return parsers.targets()
