"""Boost.Test."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from valgrind_lsp.model.case import Declaration, Member, matches
from valgrind_lsp.model.status import CaseStatus
from valgrind_lsp.testing.frameworks.framework import (
    Args,
    Arguments,
    Ask,
    Framework,
    line_at_offset,
)
from valgrind_lsp.testing.frameworks.logs import CaseLog, LineLog

_DECLARATION = re.compile(
    r"(?m)^[ \t]*BOOST_(?:AUTO|FIXTURE|DATA)_TEST_(SUITE_END|SUITE|CASE_F|CASE_TEMPLATE|CASE)"
    r"\s*\(\s*(\w*)(?:\s*,\s*(\w+))?"
)
_FILTER = "--run_test="
_SIMPLE_FILTER = re.compile(r"[^!@+,]+")
_OURS = re.compile(r"--(log_level|report_level|color_output|no_color_output)\b")
_HARMLESS = re.compile(r"--(catch_system_errors?|random|build_info|detect_\w+|result_code)=?")
_UNIT = re.compile(r'(?m)^tu(\d+)\[.*color=(\w+),label="(.*?)(?:\|(.*?)\((\d+)\)(.*))?"\];')
_FIRST_CASE = 65536  # Suites have lower numbers.

_STEP = re.compile(r'(Entering|Leaving) test (suite|case) "(.*?)"(;|$)')
_ERROR = re.compile(r'(?:(.*)\((\d{1,9})\): )?(?:fatal )?error: in "(.*?)": (.*)')
_CHECKPOINT = re.compile(r"(.*)\((\d{1,9})\): last checkpoint")
_RESULT = re.compile(
    r'Test case "(.*?)" (has passed|has failed|was aborted|was skipped|is skipped)'
)
_FATAL = re.compile(r"memory access violation|signal: |illegal instruction")


class BoostTest(Framework):
    name = "Boost.Test"
    symbol = b"_ZN5boost9unit_test9ut_detail24auto_test_unit_registrar"
    variables = re.compile(r"BOOST_TEST_(RUN_FILTERS|LOGGER|(LOG|REPORT)_(FORMAT|SINK))")
    body = re.compile(r"::(test_method|_impl)\b|_invoker\(")

    def declarations(self, path: Path, text: str) -> Iterator[Declaration]:
        suites: list[str] = []
        for match in _DECLARATION.finditer(text):
            if match[1] == "SUITE":
                suites.append(match[2])
            elif match[1] == "SUITE_END":
                del suites[-1:]
            else:
                name = "/".join([*suites, match[3] if match[1] == "CASE_F" else match[2]])
                globs = (f"{name}<*",) if match[1] == "CASE_TEMPLATE" else (name, f"{name}/*")
                yield Declaration(name, line_at_offset(text, match.start()), globs)

    def parsed(self, args: Args) -> Arguments | None:
        filters = [word.removeprefix(_FILTER) for word in args if word.startswith(_FILTER)]
        others = [word for word in args if not (word.startswith(_FILTER) or _OURS.match(word))]
        is_plain = all(map(_SIMPLE_FILTER.fullmatch, filters)) and all(map(_HARMLESS.match, others))
        return Arguments(tuple(others), tuple(filters)) if is_plain else None

    async def members(self, args: Args, ask: Ask) -> list[Member]:
        """Its listing takes no notice of a filter."""
        filters = (word.removeprefix(_FILTER) for word in args if word.startswith(_FILTER))
        globs = [glob for each in filters for glob in each.split(":")]
        graph = await ask(("--list_content=DOT",))
        parents = {
            child: parent for parent, child in re.findall(r"(?m)^tu(\d+) -> tu(\d+);", graph)
        }
        names: dict[str, str] = {}
        members, has_alarm = [], "|timeout=" in graph
        depends = bool(re.search(r"(?m)^tu\d+ -> tu\d+\[", graph))
        for number, colour, own, file, line, _ in _UNIT.findall(graph):
            above = names.get(parents.get(number, ""))
            name = names[number] = "" if above is None else f"{above}/{own}".lstrip("/")
            is_within = not globs or matches(name, [*globs, *(f"{each}/*" for each in globs)])
            if int(number) >= _FIRST_CASE and is_within and (colour == "green" or name in globs):
                members.append(Member(name, file, int(line or 0), has_alarm, brings_others=depends))
        return members

    def choosing(self, names: Sequence[str]) -> Args:
        return (_FILTER + ":".join(names),)

    def choosing_declared(self, test: Declaration) -> Args:
        return self.choosing(test.globs[:1])

    def logging(self, file: Path) -> Args:
        return "--log_level=test_suite", "--report_level=detailed"

    def new_log(self) -> CaseLog:
        return _Log()


class _Log(LineLog):
    def __init__(self) -> None:
        super().__init__()
        self._suites: list[str] = []
        self._has_failed = False

    def _take(self, line: str) -> None:
        if (step := _STEP.search(line)) and not self._has_crashed:
            self._take_step(step[1] == "Entering", step[2], step[3])
        elif error := _ERROR.search(line):
            self._has_failed = True
            self._has_crashed |= bool(_FATAL.match(error[4]))
            self._fail(error[1] or "", error[2], error[3]).add(error[4])
        elif (place := _CHECKPOINT.match(line)) and self._failures and not self._failures[-1].line:
            self._failures[-1].file, self._failures[-1].line = place[1], int(place[2])
        elif (result := _RESULT.search(line)) and "because disabled" not in line:
            # Only the closing report tells whether a failure was expected.
            if result[2] == "has passed" and result[1] in self.statuses:
                self.statuses[result[1]] = CaseStatus.PASSED
            elif result[2] == "is skipped" and not self._has_crashed:
                self.statuses[result[1]] = CaseStatus.SKIPPED

    def _take_step(self, enters: bool, kind: str, name: str) -> None:
        if kind == "suite":
            self._suites = [*self._suites, name] if enters else self._suites[:-1]
        elif enters:
            self._has_failed = False
            self._start("/".join([*self._suites, name]))
        else:
            self._end(CaseStatus.FAILED if self._has_failed else CaseStatus.PASSED)
