"""Where a test failed, and in which words, from its framework's log or else from its output."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from valgrind_lsp.findings.ending import file_named
from valgrind_lsp.findings.ownership import Ownership
from valgrind_lsp.formats.text_parts import COLOUR
from valgrind_lsp.model.case import Member, matches
from valgrind_lsp.model.finding import Fault, Severity
from valgrind_lsp.model.stack import Frame, Location
from valgrind_lsp.testing.batches import Batch
from valgrind_lsp.testing.frameworks import declarations, report_in
from valgrind_lsp.testing.frameworks.logs import MAX_WORDS, CaseReport, Failure

MAX_MARKS = 50  # For one batch.

_PLACE = re.compile(r"(?m)([^\s:()\[\]\"']+\.\w{1,4})(?::(\d{1,9})(?::\d+)?|\((\d{1,9})\))(.*)$")
_SAYS_SO = re.compile(r"(?i)fail|error|assert|expect|not ok|:[FE]:")
_SAYS_OTHERWISE = re.compile(r"(?i)\b(pass(ed)?|ok|warning|ignored?)\b|:P:")


def failures_of(
    batch: Batch, report: CaseReport | None, output: str, ownership: Ownership
) -> list[Fault]:
    texts, report = batch.built.texts, report or report_in(output)

    def own(name: str, line: int) -> Location | None:
        if not (name and line):
            return None
        path = ownership.resolve_path(Path(name))
        file = path if path in texts else file_named(name, texts)
        return Location(file, line) if file else None

    members = {case.title: case.member for case in batch.cases}
    told = {each.case for each in report.failures}
    silent = (n for n, status in report.statuses.items() if status.is_failure and n not in told)
    failures = [*report.failures, *map(Failure, silent)]
    faults = []
    for each in (failures or list(_printed(batch.title, COLOUR.sub("", output), texts)))[
        :MAX_MARKS
    ]:
        member = members.get(each.case) or Member(each.case)
        at = own(each.file, each.line) or own(member.file, member.line) or _declared(member, texts)
        if at:
            subject = (
                (each.case or "A set-up or tear-down") if failures else f"The test {each.case}"
            )
            message = f"{subject} fails: {each.words}" if each.words else f"{subject} fails"
            stack, cases = (Frame(None, None, at.path, at.line),), tuple(filter(None, [each.case]))
            faults.append(Fault("NonZeroExit", Severity.WARNING, message, stack, cases=cases))
    return faults


def _declared(member: Member, texts: Mapping[Path, str]) -> Location | None:
    word = max(re.findall(r"\w+", member.name), key=len, default="")
    for path, text in texts.items():
        for each in declarations(path, text) if word in text else ():
            if matches(member.name, each.globs):
                return Location(path, each.line)
    return None


def _printed(test: str, output: str, texts: Mapping[Path, str]) -> Iterator[Failure]:
    """Most harnesses print `file:line: words`. With no word of failure, the last one is why."""
    names = {path.name for path in texts}
    said = [m for m in _PLACE.finditer(output) if m[1].rpartition("/")[2] in names]
    lines = [(m, output[output.rfind("\n", 0, m.start()) + 1 : m.start()] + m[4]) for m in said]
    failed = [m for m, words in lines if _SAYS_SO.search(words) and ":PASS" not in words]
    last = [m for m, words in lines[-1:] if not _SAYS_OTHERWISE.search(words)]
    is_last_word = last and not output[last[0].end() :].strip()
    for match in failed or (last if is_last_word else ()):
        words = " ".join(match[4].strip(":,) \r").split())[:MAX_WORDS]
        yield Failure(test, match[1], int(match[2] or match[3]), words)
