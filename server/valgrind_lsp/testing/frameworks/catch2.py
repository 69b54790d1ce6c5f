"""Catch2, in versions 2 and 3."""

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
from valgrind_lsp.testing.frameworks.logs import (
    MAX_PRINTED,
    CaseLog,
    Element,
    XmlLog,
    elements_of,
    text_of,
)

_SWITCHES = ("-s", "--success", "-e", "--nothrow", "-i", "--invisibles", "--skip-benchmarks")
_OPTIONS = ("--order", "--rng-seed", "-d", "--durations", "-w", "--warn", "--colour-mode")
_OLD_LISTING = re.compile(r'(?m)^(?:"(#.*)"|(.*))\t@(.*):(\d{1,9})\r?$')
_ALL_SKIPPED = 4  # An exit status.


class Catch2(Framework):
    name = "Catch2"
    symbol = b"_ZN5Catch7AutoRegC"
    body = re.compile(r"C_A_T_C_H_T_E_|CATCH2_INTERNAL_TE")
    logs_to_file = True

    def declarations(self, path: Path, text: str) -> Iterable[Declaration]:
        return cases_named_by_strings(text)

    def parsed(self, args: Args) -> Arguments | None:
        others, filters, words = [], [], iter(args)
        for word in words:
            if word in _OPTIONS:
                others += [word, next(words, "")]
            elif word in _SWITCHES or word.partition("=")[0] in _OPTIONS:
                others.append(word)
            elif word.startswith("-"):
                return None
            else:
                filters.append(word)
        return Arguments(tuple(others), tuple(filters))

    async def members(self, args: Args, ask: Ask) -> list[Member]:
        order = () if any(word.startswith("--order") for word in args) else ("--order", "decl")
        listing = await ask((*args, *order, "--list-tests", "--reporter", "xml"))
        if "<MatchingTests" in listing:
            return list(map(_member, elements_of(listing, "TestCase")))
        listing = await ask((*args, "--list-test-names-only", "--verbosity", "high"))
        rows = _OLD_LISTING.findall(listing)
        return [Member((quoted or n).strip(), file, int(line)) for quoted, n, file, line in rows]

    def choosing(self, names: Sequence[str]) -> Args:
        return (",".join(re.sub(r'([\\,\[\]"~]|^-)', r"\\\1", name) for name in names),)

    def choosing_declared(self, test: Declaration) -> Args:
        return self.choosing(test.globs)

    def logging(self, file: Path) -> Args:
        return "--reporter", "xml", "--out", str(file)

    def new_log(self) -> CaseLog:
        return _Log()


def _member(listed: Element) -> Member:
    file, line = (listed.findtext(f"SourceInfo/{tag}", "") for tag in ("File", "Line"))
    return Member(text_of(listed.find("Name")), file, int(line) if line.isdecimal() else 0)


class _Log(XmlLog):
    def excuses(self, exit_code: int) -> bool:
        return exit_code == _ALL_SKIPPED and set(self.statuses.values()) == {CaseStatus.SKIPPED}

    def _take(self, element: Element) -> None:
        parent = element.getparent()
        match element.tag:
            case "Expression" if element.get("success") == "false":
                remarks = [element.find("Exception"), *_infos_before(element)]
                self._fail_expression(element, list(map(text_of, remarks)))
            case "Failure":
                self._fail_at(element, text_of(element))
            case "Exception" if parent is not None and parent.tag != "Expression":
                self._fail_at(element, "An exception left it:", text_of(element))
            case "FatalErrorCondition":
                self._has_crashed = True
            case "StdOut" | "StdErr":
                self.printed = f"{self.printed}{text_of(element)}\n"[-MAX_PRINTED:]
            case "OverallResult" if not self._has_crashed:
                has_skipped = element.get("skips", "0") != "0"
                passed = CaseStatus.SKIPPED if has_skipped else CaseStatus.PASSED
                self._end(passed if element.get("success") == "true" else CaseStatus.FAILED)


def _infos_before(element: Element) -> list[Element]:
    before = element.getprevious()
    return [*_infos_before(before), before] if before is not None and before.tag == "Info" else []
