from hypothesis import given
from hypothesis import strategies as st

from valgrind_lsp.source.line_map import line_map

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
