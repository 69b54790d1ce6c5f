"""Rust's own test harness."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from valgrind_lsp.model.case import Declaration, Member
from valgrind_lsp.model.stack import Frame
from valgrind_lsp.model.status import CaseStatus
from valgrind_lsp.source.languages import Language
from valgrind_lsp.source.syntax import syntax_of
from valgrind_lsp.source.text import line_at, split_lines
from valgrind_lsp.testing.frameworks.framework import Args, Arguments, Ask, Framework
from valgrind_lsp.testing.frameworks.logs import CaseLog, Failure, LineLog

_ATTRIBUTE = re.compile(r"#\[(\w+::)*test\b")
_ONLY_ATTRIBUTES = re.compile(r"\s*#\[.*\]\s*(//.*)?")
_SWITCHES = ("--ignored", "--include-ignored")
_START = re.compile(r"test (\S+)(?: - should panic)? \.\.\. ")
_END = re.compile(r"(ok|FAILED|ignored(?:, .*)?)$")
_HEADING = re.compile(r"---- (\S+) stdout ----")
_PLACE = re.compile(r"(?:panicked|did not panic as expected) at (?:'(.*)', )?(.+):(\d{1,9}):\d+:?$")
_STATUSES = {"ok": CaseStatus.PASSED, "FAILED": CaseStatus.FAILED}
_NOT_ITS_WORDS = ("stack backtrace:", "note: run with")


class Rust(Framework):
    name = "Rust"
    language = Language.RUST
    symbol = b"4test16test_main_static"
    body = re.compile(r"\w+::(.*?)(?:::\{+closure\S*|::h[0-9a-f]{16})*$")

    def declarations(self, path: Path, text: str) -> Iterator[Declaration]:
        syntax = syntax_of(path, text) if _ATTRIBUTE.search(text) else None
        for function in syntax.definitions if syntax else ():
            line = function.first_line
            while _ONLY_ATTRIBUTES.fullmatch(line_at(text, line - 1)):
                line -= 1
            if _ATTRIBUTE.search("".join(split_lines(text)[line - 1 : function.first_line])):
                name = "::".join([*_module_of(path), *function.modules, function.name])
                # With `#[path]` or `include!`, a file's module is not what its path suggests.
                inner = "::".join([*function.modules, function.name])
                yield Declaration(name, line, (name, inner, f"*::{inner}"))

    def parsed(self, args: Args) -> Arguments | None:
        filters = tuple(word for word in args if not word.startswith("-"))
        if not set(args) <= {*filters, *_SWITCHES, "--exact"}:
            return None
        return Arguments(tuple(word for word in args if word in _SWITCHES), filters)

    async def members(self, args: Args, ask: Ask) -> list[Member]:
        listing = await ask((*args, "--list", "--format", "terse"))
        return [Member(name) for name in re.findall(r"(?m)^(\S+): (?:test|bench\w*)$", listing)]

    def choosing(self, names: Sequence[str]) -> Args:
        return "--exact", *names

    def choosing_declared(self, test: Declaration) -> Args:
        return test.globs[1], "--include-ignored"

    def logging(self, file: Path) -> Args:
        return ("--test-threads=1",)  # Only then does it name a case before it runs.

    def new_log(self) -> CaseLog:
        return _Log()

    def members_in(self, frame: Frame, members: Sequence[Member]) -> list[Member]:
        body = self.body.match(frame.function or "")
        return [each for each in members if body and each.name == body[1]]


def _module_of(path: Path) -> list[str]:
    parts = list(path.with_suffix("").parts)
    folders = [at for at, part in enumerate(parts[:-1]) if part in ("src", "tests")]
    # Below `src`, a folder named `tests` is a module like any other.
    homes = (at for at in folders if parts[at] == "src" or "src" not in parts[max(at - 3, 0) : at])
    parts = parts[max(homes, default=-2) :]
    below = parts[3:] if parts[:2] == ["src", "bin"] else parts[1 if parts[0] == "src" else 2 :]
    return below[:-1] if below[-1:] in (["lib"], ["main"], ["mod"]) else below


class _Log(LineLog):
    _failure: Failure | None = None
    _latest: str | None = None

    def _take_unfinished(self, line: str) -> None:
        start = _START.match(line)
        if start and start[1] != self.running and start[1] not in self.statuses:
            self._start(start[1])
            self._latest = start[1]

    def _take(self, line: str) -> None:
        self._take_unfinished(line)
        start = _START.match(line)
        # What a case writes past the harness's capture comes between its name and its end.
        if line == "failures:":
            self._latest = self._failure = None
        elif self._latest and (end := _END.search(line, start.end() if start else 0)):
            self.running = self._latest  # Of all its lines that end so, the harness's is the last.
            self.statuses.pop(self._latest, None)
            self._end(_STATUSES.get(end[1], CaseStatus.SKIPPED))
        elif heading := _HEADING.fullmatch(line):
            self._failure = self._fail("", None, heading[1])
        elif line.startswith(_NOT_ITS_WORDS):
            self._failure = None
        elif (failure := self._failure) and (place := _PLACE.search(line)):
            failure.file, failure.line = place[2], int(place[3])
            failure.words = place[1] or ("" if "panicked" in line else "It did not panic")
        elif failure:
            failure.add(line)
