from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from valgrind_lsp.engine.request import Key
from valgrind_lsp.model.finding import Finding, Related, Severity
from valgrind_lsp.model.result import Result, Run
from valgrind_lsp.model.stack import Location, Span
from valgrind_lsp.session.documents import Documents
from valgrind_lsp.session.marks import Marks
from valgrind_lsp.session.results import Results, StoredResult

ROOT = Path("/project")
MAIN, OTHER = ROOT / "main.c", ROOT / "other.c"
LINES = range(1, 13)
EDITS = st.lists(
    st.tuples(
        st.sampled_from([MAIN, OTHER]),
        st.sampled_from(["insert", "delete", "change", "indent", "undo", "close"]),
        st.integers(0, 20),
    ),
    max_size=25,
)


def text_of(buffer):
    return "".join(f"{text}\n" for _, text in buffer)


@given(EDITS)
def test_marks_follow_any_sequence_of_edits(edits):
    """The oracle needs no diff: each line of a buffer carries its first number, until edited."""
    first = [(line, f"  use(v{line});") for line in LINES]
    findings = tuple(
        Finding(
            *(
                str(line),
                f"Kind{line}",
                Severity.ERROR,
                "Bad",
                Location(MAIN, line),
                Span(6, 8),
                (),
            ),
            related=(Related("freed here", Location(OTHER, line)),),
        )
        for line in LINES
    )
    texts = dict.fromkeys((MAIN, OTHER), text_of(first))
    result = Result(Run("memcheck", ROOT, texts=texts)).with_findings(findings)
    results, documents = Results(), Documents()
    results.put(Key(ROOT, "app", "memcheck"), [StoredResult(result, MAIN)])
    marks = Marks(results, documents, lambda _: False)
    histories = {MAIN: [first], OTHER: [first]}

    for serial, (path, edit, position) in enumerate(edits):
        history = histories[path]
        buffer, at = list(history[-1]), position % (len(history[-1]) + 1)
        if edit in ("undo", "close"):
            del history[max(len(history) - 1, 1) if edit == "undo" else 1 :]
        else:
            new = {"delete": [], "indent": [(None, f" {text}") for _, text in buffer[at : at + 1]]}
            buffer[at : at + (edit != "insert")] = new.get(edit, [(None, f"new({serial});")])
            history.append(buffer)
        documents.closed(path) if edit == "close" else documents.edited(path, text_of(history[-1]))

        now = {
            path: {origin: line for line, (origin, _) in enumerate(history[-1], 1)}
            for path, history in histories.items()
        }
        for line, mark in zip(LINES, marks.all(), strict=True):
            ((_, freed),) = mark.related
            assert mark.stale == (line not in now[MAIN])
            assert mark.stale or (mark.place.line, mark.place.span) == (now[MAIN][line], Span(6, 8))
            assert 1 <= mark.place.line <= len(histories[MAIN][-1]) + 1
            assert freed.line == now[OTHER].get(line, freed.line)
