"""Turn on the options of a separate build that add the tests, which many projects leave out."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from valgrind_lsp.build.system import BuildContext, BuildFolder, has_program
from valgrind_lsp.build.twins import Twin, TwinNote
from valgrind_lsp.model.notes import OptionsFailed, OptionsSwitchedOn
from valgrind_lsp.model.problem import BuildFailed

Folder = TypeVar("Folder", bound=BuildFolder)

_IS_FOR_TESTS = re.compile(r"(?i)(^|(^|_)(build|enable|with)[_-]?)(unit[_-]?)?test(s|ing|_?suite)$")
_BUILDS_TESTS = re.compile(r"(?i)(build|enable|compile) (the |all |unit )*test(s|ing| ?suite)\b")
_MAY_ADD_PROGRAMS = re.compile(r"(?i)((?<![a-z])|unit|build)test|sample|example")
_MEANS_OTHERWISE = re.compile(r"(?i)disable|skip|no_|without|install|update|rebase|regen|network")


@dataclass
class Options(Generic[Folder]):
    twin: Twin
    notes: list[TwinNote]  # It adds to them.
    off: Mapping[str, str]  # The description of each option that is off.
    switch: Callable[[Sequence[str], bool], Awaitable[Folder | None]]

    async def with_tests(
        self, found: Folder | None, files: Set[Path], context: BuildContext
    ) -> Folder | None:
        usable = [name for name in self.off if not _MEANS_OTHERWISE.search(name)]
        named = sorted(filter(_IS_FOR_TESTS.search, usable), key=len)
        best = (named or [name for name in usable if _BUILDS_TESTS.match(self.off[name])])[:1]
        if not has_program(found, files):
            rest = [name for name in filter(_MAY_ADD_PROGRAMS.search, usable) if name not in best]
            for names in filter(None, [best, rest]):
                if not has_program(found, files):
                    found = await self._set(names, OptionsSwitchedOn(tuple(names)))
            return found
        has_tests = found and any(each.is_test for each in found.programs)
        # `--tests` names no file, and has nothing to lose by another try.
        has_failed = files and OptionsFailed(tuple(best)) in self.notes
        if best and context.prefers_tests and not (has_tests or has_failed):
            return await self._if_they_build(best, files, context)
        return found

    async def _if_they_build(
        self, names: list[str], files: Set[Path], context: BuildContext
    ) -> Folder | None:
        """Another program holds the files, and must not go unchecked for the tests' sake."""
        switched, failed = OptionsSwitchedOn(tuple(names)), OptionsFailed(tuple(names))
        self.notes[:] = (each for each in self.notes if each != failed)
        is_by_the_edit = False
        try:
            if found := await self._set(names, switched):
                holders = found.holding(files) if files else found.programs
                if tests := [each for each in holders if each.is_test]:
                    await found.build(tests[:1], context)
                if tests or not files:
                    return found
        except BuildFailed as failure:
            is_by_the_edit = any(file.name in failure.first_error for file in files)
        self.notes[:] = (each for each in self.notes if each != switched)
        return await self._set(names, None if is_by_the_edit else failed, is_on=False)

    async def _set(
        self, names: Sequence[str], note: TwinNote | None, *, is_on: bool = True
    ) -> Folder | None:
        self.twin.reopen()
        found = await self.switch(names, is_on)
        self.notes += filter(None, [note])
        self.twin.finish(self.notes)
        return found
