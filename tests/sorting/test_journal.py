import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.errors import MailfilterError
from mailfilter.sorting.journal import SORT, UNDO, Journal, Placement


def folders(journal):
    return {key: move.folder for key, move in journal.placements().items()}


def test_the_last_move_stands_unless_it_is_undone(tmp_path):
    journal = Journal(tmp_path / "state")
    assert journal.placements() == {}
    journal.record([(1, "Work"), (2, "Work"), (2**64 - 1, "旅行\n")])
    journal.record([(1, "Travel")], SORT, 5.5, {1})
    journal.record([(2, "Work")], UNDO)
    assert folders(journal) == {1: "Travel", 2**64 - 1: "旅行\n"}
    assert journal.placements()[1] == Placement("Travel", SORT, 5.5, True)
    assert journal.path.stat().st_mode & 0o777 == 0o600


def test_a_write_cut_short_anywhere_costs_only_its_own_batch(tmp_path):
    journal = Journal(tmp_path)
    journal.record([(1, "Work")])
    first = journal.path.stat().st_size
    journal.record([(2, "Work")])
    whole = journal.path.read_bytes()
    for size in range(first, len(whole)):
        journal.path.write_bytes(whole[:size])
        journal.record([(3, "Travel")])
        assert folders(journal) == {1: "Work", 3: "Travel"}


ODD = ["[]", '{"version": "x"}', '{"by": 1, "time": 1, "moves": {"A": 1}}', '{"moves": []}']


@given(st.binary() | st.sampled_from(ODD).map(str.encode))
def test_damage_is_passed_over(tmp_path_factory, damage):
    journal = Journal(tmp_path_factory.getbasetemp())
    journal.path.write_bytes(damage + b'\n{"time": 1, "by": "sort", "moves": {"Work": [1]}}')
    assert folders(journal) == {1: "Work"}


def test_a_newer_journal_is_refused(tmp_path):
    (tmp_path / "journal").write_text('{"version": 2}\n')
    with pytest.raises(MailfilterError, match="journal is from a newer mailfilter"):
        Journal(tmp_path).placements()
