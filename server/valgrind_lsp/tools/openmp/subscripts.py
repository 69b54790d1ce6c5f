"""What the subscripts in a loop say about the dependences between its iterations."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from valgrind_lsp.tools.openmp.clauses import place_assigned_by, statements_in
from valgrind_lsp.tools.openmp.directives import code_lines

# In C or Fortran: a name and its subscripts, which hold at most one more level of brackets.
_ELEMENT = re.compile(r"(?=\b([A-Za-z_]\w*)((?:[(\[](?:[^()\[\]]|[(\[][^()\[\]]*[)\]])*[)\]])+))")
_BRANCH = re.compile(r"(?i)\b(if|switch|select|while)\b|\?")
_UNEVEN = re.compile(r"[/%&^]|>>|\w\s*[(\[]")  # In a subscript.
_FAR = 1 << 20  # Stands for an offset that is not a number.


@dataclass(frozen=True, slots=True)
class _Use:
    array: str
    offset: int  # From the counter.
    moment: tuple[int, bool]  # Its statement, and whether it writes, which comes after the reads.


def is_regular(path: Path, text: str, loop: range) -> bool:
    """Whether all iterations do alike, so that any dependence also crosses the end of a chunk."""
    code = " ".join(code_lines(path, text)[loop.start - 1 : loop.stop - 1])
    elements = (each for line in statements_in(path, text, loop) for each in _ELEMENT.findall(line))
    return not _BRANCH.search(code) and not any(_UNEVEN.search(each) for _, each in elements)


def has_only_forward_dependences(path: Path, text: str, loop: range) -> bool:
    """Among those that subscripts of the form `i + offset` show. False if they show none.

    A `simd` loop keeps those that run forward in the text: in `a[i] = a[i + 1]`, all lanes read
    before any writes. Threads that stand for its lanes would not.
    """
    statements = [re.sub(r"\s", "", each) for each in statements_in(path, text, loop)]
    heading = statements_in(path, text, range(loop.start, loop.start + 1))
    if not (heading and (counter := re.search(r"(\w+)\s*=", heading[0]))):
        return False
    direction = -1 if re.search(r"--|-=|,.*,\s*-", " ".join(heading)) else 1
    uses = [use for each in enumerate(statements) for use in _uses(*each, counter[1])]
    are_forward = {
        source.moment < sink.moment
        for source, sink in product(uses, uses)
        if source.array == sink.array
        and (source.moment[1] or sink.moment[1])
        and (source.offset - sink.offset) * direction > 0  # The source gets there first.
    }
    return are_forward == {True}


def _uses(index: int, statement: str, counter: str) -> Iterator[_Use]:
    place = place_assigned_by(statement) or ""
    for element in _ELEMENT.finditer(statement):
        if shift := re.search(rf"\b{counter}\b(?:([-+])(\w+))?", element[2]):
            sign, amount = shift[1] or "+", shift[2] or "0"
            offset = int(f"{sign}{amount if amount.isdecimal() else _FAR}")
            writes = element.start() < len(place)
            yield _Use(element[1], offset, (index, writes))
