import pytest
from hypothesis import given
from hypothesis import strategies as st

from valgrind_lsp.source.line_map import MovedLine, line_map

EDITS = st.lists(st.tuples(st.sampled_from(["insert", "delete", "change"]), st.integers(0, 40)))


@given(EDITS)
def test_lines_follow_any_sequence_of_edits(edits):
    before = [f"line {number}" for number in range(1, 21)]
    after = list(before)
    for serial, (edit, position) in enumerate(edits):
        at = position % (len(after) + 1)
        after[at : at + (edit != "insert")] = [] if edit == "delete" else [f"new {serial}"]
    moves = line_map("\n".join(before), "\r\n".join(after))
    for number, text in enumerate(before, 1):
        moved = moves[number]
        assert moved.changed == (text not in after)
        assert 1 <= moved.line <= max(len(after), 1)
        assert moved.changed or after[moved.line - 1] == text


def test_an_edited_line_stays_between_its_neighbours():
    moves = line_map("a\nb\nc\nd\ne\nf", "new\na\nB\ne")
    assert [moves[line].line for line in range(1, 8)] == [2, 3, 3, 3, 4, 4, 4]


@pytest.mark.parametrize("step", [199_000, 997])
def test_lines_follow_edits_all_over_a_huge_file(step):
    before = [f"line {number}" if number % 3 else "}" for number in range(200_000)]
    after = list(before)
    for at in reversed(range(1, len(before), step)):
        after[at:at] = ["new"] * (at % 7)
    moves = line_map("\n".join(before), "\n".join(after))
    for number in range(1, len(before), 101):
        assert not moves[number].changed
        assert after[moves[number].line - 1] == before[number - 1]


def test_a_huge_file_that_shares_no_line_is_all_changed():
    before, after = ("\n".join(f"{word} {n}" for n in range(200_000)) for word in ("old", "new"))
    assert line_map(before, after)[150_000] == MovedLine(150_000, changed=True)
