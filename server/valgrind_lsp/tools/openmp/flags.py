"""Data that one thread hands to another by an atomic flag, which only the source shows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from valgrind_lsp.findings.placing import Texts
from valgrind_lsp.model.names import outlined_from
from valgrind_lsp.model.stack import Stack
from valgrind_lsp.source.languages import is_fortran
from valgrind_lsp.source.syntax import Definition, definitions_in, function_at
from valgrind_lsp.tools.openmp.directives import (
    Directive,
    closing_bracket,
    code_lines,
    directives_in,
    loops_of,
    outside_brackets,
)

MAX_CALL_DEPTH = 3

_NAME = re.compile(r"[A-Za-z_]\w*")
_CALL = re.compile(r"(?i)\bcall\s+(\w+)|(\w+)\s*\(")
_ORDERS = re.compile(r"(?i)omp\b.*\b(flush|seq_cst|acq_rel|release|acquire)\b")
_OTHER_THREADS = ("section", "parallel", "task")


def atomic_kind(atomic: Directive) -> str:
    return next((kind for kind in ("read", "write", "capture") if atomic.has(kind)), "update")


def atomic_target(path: Path, text: str, atomic: Directive) -> str | None:
    statement = " ".join(code_lines(path, text)[atomic.last_line : atomic.end_line])
    if atomic_kind(atomic) in ("read", "capture") and "{" not in statement:
        statement = re.split(r"(?<![-+*/&|^])=", statement, maxsplit=1)[-1]
    name = _NAME.search(statement)
    return name[0] if name else None


def is_published(earlier: Stack, later: Stack, texts: Texts) -> bool:
    """One thread sets a flag after its access, and the other waits for that flag before its own."""
    before, after = _callers(earlier, texts), _callers(later, texts)
    files = {**texts.known(), **{each.path: each.text for each, _ in (*before, *after)}}
    helpers = {
        function.name: function
        for path, text in files.items()
        if _ORDERS.search(text)
        for function in (_Function(path, text, each) for each in definitions_in(path, text))
    }
    if not helpers:
        return False
    posted = _flags(_steps_from(before, helpers, is_onward=True), "release")
    return not posted.isdisjoint(_flags(_steps_from(after, helpers, is_onward=False), "acquire"))


@dataclass(frozen=True, slots=True)
class _Step:
    """A directive that a thread passes."""

    directive: Directive
    flag: str | None  # An atomic's variable, as the outermost caller so far names it.
    is_repeated: bool  # By a loop that may be waiting.


@dataclass(frozen=True, slots=True)
class _Function:
    path: Path
    text: str
    definition: Definition

    @property
    def name(self) -> str:
        return self.spelt(self.definition.name)

    def spelt(self, name: str) -> str:
        return name.lower() if is_fortran(self.path) else name

    def steps(self, lines: range, helpers: "_Helpers", site: int, depth: int) -> Iterator[_Step]:
        """Those on the lines and in what they call. No loop around `site` waits for it."""
        loops = loops_of(self.path, self.text)
        waits = [each for each in loops if not each.is_divisible and not each.has_in_body(site)]
        directives = {each.line: each for each in directives_in(self.path, self.text)}
        for line in lines:
            is_repeated = any(loop.holds(line) for loop in waits)
            if directive := directives.get(line):
                is_atomic = directive.name == "atomic"
                flag = atomic_target(self.path, self.text, directive) if is_atomic else None
                yield _Step(directive, flag and self.spelt(flag), is_repeated)
            elif depth < MAX_CALL_DEPTH:
                for callee in self._callees(line, helpers):
                    body = callee.definition.lines[:: lines.step]
                    for step in takewhile(_is_own, callee.steps(body, helpers, 0, depth + 1)):
                        passed = self.passed(step, callee, line)
                        yield replace(passed, is_repeated=is_repeated or step.is_repeated)

    def passed(self, step: _Step, callee: "_Function", line: int) -> _Step:
        """If the flag is a parameter of the callee, with the argument that this line passes."""
        parameters = callee.bracketed(callee.name, callee.definition.name_line)
        for parameter, argument in zip(parameters, self.bracketed(callee.name, line), strict=False):
            if argument and step.flag in parameter[-1:]:
                return replace(step, flag=argument[0])
        return step

    def bracketed(self, function: str, line: int) -> list[list[str]]:
        """The names in each argument or parameter that follows the function's name."""
        code = self.spelt(" ".join(code_lines(self.path, self.text)[line - 1 : line + 8]))
        if not (start := re.search(rf"\b{re.escape(function)}\s*\(", code)):
            return []
        inside = code[start.end() : closing_bracket(code, start.end() - 1)]
        return [_NAME.findall(each) for each in outside_brackets(inside).split(",")]

    def _callees(self, line: int, helpers: "_Helpers") -> list["_Function"]:
        calls = _CALL.findall(code_lines(self.path, self.text)[line - 1])
        names = (self.spelt(subroutine or function) for subroutine, function in calls)
        return [helpers[name] for name in names if name in helpers and name != self.name]


_Helpers = dict[str, _Function]


def _callers(stack: Stack, texts: Texts) -> list[tuple[_Function, int]]:
    """With the line that each is on, out to the start of the thread's region or task."""
    found = []
    for frame in stack:
        at = frame.location
        text = texts.get(at.path) if at else None
        if at and text and (definition := function_at(at.path, text, at.line)):
            found.append((_Function(at.path, text, definition), at.line))
        if outlined_from(frame.function or ""):
            break
    return found


def _steps_from(
    callers: Sequence[tuple[_Function, int]], helpers: _Helpers, *, is_onward: bool
) -> Iterable[_Step]:
    """What the thread does after its access, or did before it. The nearest comes first."""
    steps: list[_Step] = []
    callee = None
    for function, line in callers:
        if callee:
            steps = [function.passed(step, callee, line) for step in steps]
        whole = function.definition.lines
        lines = range(line, whole.stop) if is_onward else range(line, whole.start - 1, -1)
        lines = lines[1:] if callee else lines  # A call beside the access may be on either side.
        steps += function.steps(lines, helpers, line, 0)
        callee = function
    return takewhile(_is_own, steps)


def _is_own(step: _Step) -> bool:
    return step.directive.words[0] not in _OTHER_THREADS


def _flags(steps: Iterable[_Step], order: str) -> set[str]:
    """Those that are set with `release` order, or polled with `acquire`."""
    flags, is_flushed = set(), False
    for step in steps:
        is_flushed |= step.directive.name == "flush"
        reads = atomic_kind(step.directive) == "read"
        is_right_way = reads and step.is_repeated if order == "acquire" else not reads
        is_ordered = is_flushed or step.directive.has(order, "acq_rel", "seq_cst")
        if step.flag and is_right_way and is_ordered:
            flags.add(step.flag)
    return flags
