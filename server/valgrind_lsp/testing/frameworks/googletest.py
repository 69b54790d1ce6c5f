"""GoogleTest."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from valgrind_lsp.model.case import Declaration, Member
from valgrind_lsp.model.stack import Frame
from valgrind_lsp.model.status import CaseStatus
from valgrind_lsp.testing.frameworks.framework import (
    Args,
    Arguments,
    Ask,
    Framework,
    line_at_offset,
)
from valgrind_lsp.testing.frameworks.logs import CaseLog, Failure, LineLog

_DECLARATION = re.compile(
    r"(?m)^[ \t]*(TEST|TEST_F|TEST_P|TYPED_TEST|TYPED_TEST_P)\s*\(\s*(\w+)\s*,\s*(\w+)\s*\)"
)
_GLOBS = {
    "TEST_P": ("*/{}.{}/*", "{}.{}/*"),
    "TYPED_TEST": ("{}/*.{}",),
    "TYPED_TEST_P": ("*/{}/*.{}",),
}
_FILTER, _WITH_DISABLED = "--gtest_filter=", "--gtest_also_run_disabled_tests"
_REPORT = "--gtest_output"
_DOES_MORE = re.compile(r"--gtest_(repeat|list_tests|flagfile|brief)")
_EVENT = re.compile(r"\[ +(RUN|OK|FAILED|SKIPPED) +\] (.+?)(?:, where .*| \(\d+ ms\))?$")
_FAILURE = re.compile(r"(?:unknown file|(\S.*):(\d{1,9})): Failure$")
_STATUSES = {"OK": CaseStatus.PASSED, "FAILED": CaseStatus.FAILED, "SKIPPED": CaseStatus.SKIPPED}


class GoogleTest(Framework):
    name = "GoogleTest"
    symbol = b"_ZN7testing8UnitTest3RunEv"
    variables = re.compile(r"GTEST_(TOTAL_SHARDS|REPEAT|FLAGFILE|BRIEF|ALSO_RUN_DISABLED_TESTS)")
    body = re.compile(r"(\w+)_Test(?:<.*>)?::(?:TestBody|~?\1_Test)\b")

    def is_in(self, symbols: bytes) -> bool:
        # `main` may be in a shared library, and then only the cases name the framework.
        return super().is_in(symbols) or b"_Test8TestBodyEv" in symbols

    def declarations(self, path: Path, text: str) -> Iterator[Declaration]:
        for match in _DECLARATION.finditer(text):
            globs = (each.format(match[2], match[3]) for each in _GLOBS.get(match[1], ["{}.{}"]))
            line = line_at_offset(text, match.start())
            yield Declaration(f"{match[2]}.{match[3]}", line, tuple(globs))

    def parsed(self, args: Args) -> Arguments | None:
        if any(map(_DOES_MORE.match, args)):
            return None
        filters = [word.removeprefix(_FILTER) for word in args if word.startswith(_FILTER)]
        # A part of the cases must not replace the report of the project's last run.
        others = (word for word in args if not word.startswith((_FILTER, _REPORT)))
        return Arguments(tuple(others), tuple(filters[-1:]))

    async def members(self, args: Args, ask: Ask) -> list[Member]:
        quiet = (word for word in args if not word.startswith(_REPORT))
        suite, names = "", []
        for line in (await ask((*quiet, "--gtest_list_tests"))).split("\n"):
            if found := re.match(r"(\w+(?:/.*?)?\.)(  # .*)?\r?$", line):
                suite = found[1]
            elif suite and (found := re.match(r"  (\S+?)(  # .*)?\r?$", line)):
                names.append(suite + found[1])
        is_disabled = re.compile(r"(^|[./])DISABLED_").search
        runs_all = any(re.fullmatch(f"{_WITH_DISABLED}(=[^0fF].*)?", word) for word in args)
        return [Member(each) for each in names if runs_all or not is_disabled(each)]

    def choosing(self, names: Sequence[str]) -> Args:
        return (_FILTER + ":".join(re.sub("[:-]", "?", name) for name in names),)

    def choosing_declared(self, test: Declaration) -> Args:
        return *self.choosing(test.globs), _WITH_DISABLED

    def logging(self, file: Path) -> Args:
        return ()  # Its usual output does.

    def new_log(self) -> CaseLog:
        return _Log()

    def members_in(self, frame: Frame, members: Sequence[Member]) -> list[Member]:
        if not (body := self.body.search(frame.function or "")):
            return []
        return [each for each in members if body[1] in _classes_of(each.name)]


def _classes_of(name: str) -> list[str]:
    """`All/Widths.Pads/8` is made from `Widths_Pads`, and `Lists/0.Grow` from `Lists_Grow`."""
    suite, _, test = name.partition(".")
    return [f"{each}_{test.partition('/')[0]}" for each in suite.split("/")]


class _Log(LineLog):
    _failure: Failure | None = None

    def _take(self, line: str) -> None:
        if event := _EVENT.search(line):
            if event[1] == "FAILED" and self._failure and self.running is None:
                self._start(event[2])  # With `--gtest_brief`, a case is named only as it fails.
                for failure in self._failures:
                    failure.case = failure.case or event[2]
            self._failure = None
            # A test may print such lines itself, as when it starts another test program.
            if event[1] == "RUN" and self.running is None:
                self._start(event[2])
            elif event[1] != "RUN" and event[2] == self.running:
                self._end(_STATUSES[event[1]])
        elif line.startswith(("[-----", "[=====")):
            self._failure = None
        elif place := _FAILURE.match(line):
            self._failure = self._fail(place[1] or "", place[2])
        elif self._failure:
            self._failure.add(line)
