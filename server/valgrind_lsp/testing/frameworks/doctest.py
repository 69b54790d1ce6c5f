"""doctest."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from valgrind_lsp.model.case import Declaration, Member
from valgrind_lsp.model.status import CaseStatus
from valgrind_lsp.testing.frameworks.framework import (
    Args,
    Arguments,
    Ask,
    Framework,
    cases_named_by_strings,
)
from valgrind_lsp.testing.frameworks.logs import CaseLog, Element, XmlLog, elements_of, text_of

_FILTER = re.compile(r"--?(?:dt-)?(?:test-case|tc)=(.*)", re.DOTALL)
_DOES_MORE = re.compile(r"--?(dt-)?(r|reporters|o|out|f|first|l|last|l\w\w?|list-.*|nr|no-run)\b")


class Doctest(Framework):
    name = "doctest"
    symbol = b"_ZN7doctest6detail7regTest"
    body = re.compile(r"_?DOCTEST_ANON_(FUNC|CLASS|TMP)_")
    logs_to_file = True

    def declarations(self, path: Path, text: str) -> Iterable[Declaration]:
        return cases_named_by_strings(text)

    def parsed(self, args: Args) -> Arguments | None:
        # A word that is no flag is the program's own, and it may count them.
        if any(_DOES_MORE.match(word) or not word.startswith("-") for word in args):
            return None
        filters = (found[1] for found in map(_FILTER.match, args) if found)
        return Arguments(tuple(word for word in args if not _FILTER.match(word)), tuple(filters))

    async def members(self, args: Args, ask: Ask) -> list[Member]:
        listing = await ask((*args, "--dt-list-test-cases", "--dt-reporters=xml"))
        return [
            Member(each.get("name", "").strip(), each.get("filename", ""), int(each.get("line", 0)))
            for each in elements_of(listing, "TestCase")
        ]

    def choosing(self, names: Sequence[str]) -> Args:
        # Not every version can escape these. `Scenario:` is listed with spaces before it.
        globs = (re.sub(r"[,\\]", "?", re.sub("^(?=Scenario: )", "*", name)) for name in names)
        return "--dt-case-sensitive", f"--dt-test-case={','.join(globs)}"

    def choosing_declared(self, test: Declaration) -> Args:
        return *self.choosing(test.globs), "--dt-no-skip"

    def logging(self, file: Path) -> Args:
        return "--dt-reporters=xml", f"--dt-out={file}"

    def new_log(self) -> CaseLog:
        return _Log()


class _Log(XmlLog):
    _was_too_slow = False

    def excuses(self, exit_code: int) -> bool:
        return self._was_too_slow and not any(each.is_failure for each in self.statuses.values())

    def _take(self, element: Element) -> None:
        parent = element.getparent()
        match element.tag:
            case "Expression" if element.get("success") == "false":
                remarks = (each for tag in ("Exception", "Info") for each in element.iter(tag))
                self._fail_expression(element, list(map(text_of, remarks)))
            case "Message" if "ERROR" in element.get("type", ""):
                self._fail_at(element, text_of(element))
            case "Exception" if element.get("crash") == "true":
                self._has_crashed = True
            case "Exception" if parent is not None and parent.tag != "Expression":
                self._fail_at(element, "An exception left it:", text_of(element))
            case "OverallResultsAsserts" if self.running and not self._has_crashed:
                self._end(self._status(element))
            case "TestCase" if element.get("skipped") == "true":
                self.running = None  # So is each that the filter leaves out.

    def _status(self, totals: Element) -> CaseStatus:
        case, has_failed = totals.getparent(), totals.get("failures") != "0"
        assert case is not None
        if totals.get("test_case_success", str(not has_failed).lower()) == "true":
            return CaseStatus.PASSED
        has_thrown = next(case.iter("Exception"), None) is not None
        if case.get("timeout") and not (has_failed or has_thrown or case.get("should_fail")):
            self._was_too_slow = True  # Its limit is for a native run.
            return CaseStatus.PASSED
        return CaseStatus.FAILED
