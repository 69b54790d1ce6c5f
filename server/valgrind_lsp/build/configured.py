"""Programs that the user's own tools build: configured targets, executables and scripts."""

import asyncio
import re
import shlex
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from valgrind_lsp.build.environment import hosted, is_shared_library
from valgrind_lsp.build.errors import build_failed
from valgrind_lsp.build.sources import named_sources, sources_of, with_includes
from valgrind_lsp.build.system import turn_to_build
from valgrind_lsp.build.target import Target, Unrelated, Variant
from valgrind_lsp.model.case import Built
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Build
from valgrind_lsp.source.includes import Includes, always_included, folder_of, without_comments
from valgrind_lsp.source.languages import is_code, is_fortran
from valgrind_lsp.system.binary import is_unoptimised
from valgrind_lsp.system.cache import cache_subfolder
from valgrind_lsp.system.process import Command, Runner
from valgrind_lsp.system.records import read_record, write_record
from valgrind_lsp.workspace.config import CONFIG_NAME, words
from valgrind_lsp.workspace.files import changed, modified
from valgrind_lsp.workspace.folders import digest
from valgrind_lsp.workspace.memo import Stamp, stamp_of
from valgrind_lsp.workspace.workspace import Workspace

_SECOND = 10**9


class _Seen(msgspec.Struct):
    stamp: Stamp | None  # The program's.
    code: dict[Path, str]  # A digest of each source.


@dataclass(frozen=True)
class ConfiguredProgram(Target):
    @property
    def origin(self) -> str:
        return f"[targets] of {CONFIG_NAME}"

    @property
    def program(self) -> Path:
        name = self.settings.program or ""
        here = self.workspace.root / name
        on_path = (
            None
            if "/" in name or here.exists()
            else shutil.which(name, path=self.settings.env.get("PATH"))
        )
        return Path(on_path).absolute() if on_path else here

    @property
    def needs_host(self) -> bool:
        return is_shared_library(self.program)

    def variant_like(self, wanted: Variant) -> Variant:
        return Variant()

    async def build(
        self, runner: Runner, variant: Variant, containing: Path | None = None
    ) -> Built:
        command = words(self.settings.build)
        before = await self._texts()
        if containing and (text := self.workspace.read_source(containing)) is not None:
            before[containing] = text
        if command:
            runner.tell(Step(f"Building {self.name}"))
            # A killed linker leaves a partial file, which `make` would think up to date.
            root, env = self.workspace.root, self.settings.env
            building = Command(command, root, env, must_finish=True, is_trusted=True)
            if self.workspace.original and runner.confinement:  # It may name the user's own files.
                confinement = runner.confinement.allowing([root])
                building = replace(building, is_trusted=False, confinement=confinement)
            async with turn_to_build(self.workspace, runner):
                outcome = await runner.run_to_end(building)
            if outcome.exit_code:
                raise await asyncio.to_thread(build_failed, self.name, building, outcome)
        after = await self._texts() if command else before
        if containing and self.settings.sources is None and after and containing not in after:
            raise Unrelated
        # Text read before the build is never newer than what was compiled.
        build = await asyncio.to_thread(self._description, command)
        texts = after | before
        is_outdated = await asyncio.to_thread(self._was_built_from_other_code, texts)
        built = Built(
            self.program, texts, is_fresh=bool(command), is_outdated=is_outdated, build=build
        )
        if not self.needs_host:
            return built
        if not self.settings.host:
            raise Problem(
                f"{self.program.name} is a shared library. Give the command that loads it, such "
                "as `python3 -m pytest`, after `--` on the command line or as its `host`."
            )
        return await hosted(built, self, runner)

    def _was_built_from_other_code(self, texts: Mapping[Path, str]) -> bool:
        """By content, if we have seen this very file before."""
        file = cache_subfolder("built-from") / f"{digest(self.program)}.record"
        last, stamp = read_record(file, _Seen), stamp_of(self.program)
        code = {path: _code_digest(path, texts[path]) for path in self._surely_compiled(texts)}
        if last and last.stamp == stamp:
            return any(last.code.get(path, each) != each for path, each in code.items())
        # One that was put back after the link has a date that any build command is fooled by.
        linked, restored = changed(self.program), filter(_was_put_there, code)
        is_hidden = any(changed(path) >= linked > modified(path) for path in restored)
        if is_hidden and not _was_put_there(self.program):
            return True
        write_record(file, _Seen(stamp, code))
        return False

    def _surely_compiled(self, texts: Mapping[Path, str]) -> Iterator[Path]:
        """Debug information names neither a header of macros nor one whose `#if` is off."""
        named = {Path(name).name for name in named_sources(self.program)}
        named |= {Path(name).name for text in texts.values() for name in always_included(text)}
        return (path for path in texts if path.name in named)

    def _description(self, command: list[str]) -> Build:
        name = f"made by `{shlex.join(command)}`" if command else "used as it is"
        has_lines = bool(named_sources(self.program))
        optimised = not is_unoptimised(self.program) if has_lines else None
        return Build(f"{self.workspace.label(self.program)}, {name}", optimised)

    async def _texts(self) -> dict[Path, str]:
        """The workspace's files that the debug information names, and what they include."""
        (named,) = (await sources_of(self.workspace, [self.program])).values()
        return await asyncio.to_thread(
            with_includes, self.workspace, sorted(named), _include_folders(named)
        )


@dataclass(frozen=True)
class Executable(ConfiguredProgram):
    """A program or script given by its path. It runs in the user's current folder."""

    started_in: Path

    @property
    def origin(self) -> str:
        return "an executable"

    @property
    def cwd(self) -> Path:
        return super().cwd if self.settings.cwd else self.started_in


async def that_may_contain(
    workspace: Workspace, targets: Sequence[ConfiguredProgram], path: Path
) -> Iterator[Target]:
    """Targets that may contain the file, quickest to check first. Iterate in a thread."""
    without_globs = [each for each in targets if each.settings.sources is None and is_code(path)]
    programs = {each.name: each.program for each in without_globs}
    sources = await sources_of(workspace, list(programs.values()))

    def holders() -> Iterator[Target]:
        undecided = []
        for target in targets:
            settings = target.settings
            if target.name not in programs:
                if workspace.matches(path, settings.sources or []):
                    yield target
            elif path in (named := sources[programs[target.name]]):
                yield target
            elif named:
                undecided.append((target, named))
            elif settings.build and not (workspace.root / (settings.program or "")).exists():
                yield target  # The build shows whether it contains the file.
        includes = Includes(workspace)
        for target, named in undecided:
            if path in includes.reached_from(named, _include_folders(named)):
                yield target

    return holders()


def _code_digest(path: Path, text: str) -> str:
    code = re.sub(r"!(?!\$).*", "", text) if is_fortran(path) else without_comments(text)
    return digest(*code.split())


def _was_put_there(file: Path) -> bool:
    """As by `mv`, `cp -p` or `tar x`, long after it was written."""
    return changed(file) - modified(file) > _SECOND


def _include_folders(sources: Collection[Path]) -> list[str]:
    """The include path is unknown, so use every folder that has a file of the program."""
    return sorted(set(map(folder_of, sources)))
