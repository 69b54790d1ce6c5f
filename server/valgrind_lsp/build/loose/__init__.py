"""Loose C and C++ files: a `main`, and the sources near it that define what it needs."""

import asyncio
import os
import shutil
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from valgrind_lsp.build.compiler import (
    Compiler,
    UserFlags,
    compile_flags,
    described,
    feature_flags,
    file_macro_flags,
    find_compiler,
    sanitizer_flags,
)
from valgrind_lsp.build.database import Database
from valgrind_lsp.build.errors import build_failed
from valgrind_lsp.build.loose.mains import Uses, linkable, loose_flags, mains_in, sources_in
from valgrind_lsp.build.loose.objects import Object, compile_object
from valgrind_lsp.build.sources import with_includes
from valgrind_lsp.build.systems import advice_on_another_system
from valgrind_lsp.build.target import Target, Unrelated, Variant
from valgrind_lsp.model.case import Built
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.notes import BuildSystemUnknown, Note, SourcesLeftOut, SourcesNotLinked
from valgrind_lsp.model.problem import BuildFailed, Problem
from valgrind_lsp.model.result import Build
from valgrind_lsp.model.words import listed
from valgrind_lsp.source.languages import Language, source_language
from valgrind_lsp.system.cache import cache_subfolder, place_for, run_folder
from valgrind_lsp.system.process import Command, Runner
from valgrind_lsp.workspace.folders import digest

MAX_SIBLINGS = 100  # Sources without a `main`; a folder with more has a build system.
MAX_LISTED = (
    2000  # The same in a `compile_commands.json`. Each is compiled, to see what it defines.
)

_DESCRIBE_IT = "Describe the program as a target in valgrind-lsp.toml."


def needed_objects(
    wanted: Sequence[Object],
    siblings: Sequence[Object],
    saved: Path | None,
    distant: Collection[Path] = (),
) -> list[Object]:
    """The first of those `wanted` has `main`. A `distant` source is the last resort."""
    chosen, main = list(wanted), wanted[0]
    available = [each for each in siblings if "main" not in each.strong and each not in chosen]
    while True:
        defined = frozenset[str]().union(*(each.strong | each.weak for each in chosen))
        missing = frozenset[str]().union(*(each.undefined for each in chosen)) - defined
        near = [each for each in available if each.source not in distant]
        for candidates in (near, available):
            choices = [
                (symbol, definers)
                for symbol in sorted(missing)
                if (definers := _definers(symbol, candidates, chosen, saved))
            ]
            if choices:
                break
        else:
            return chosen
        # Resolve symbols with one definition first; their objects may define the rest.
        symbol, definers = min(choices, key=lambda choice: len(choice[1]))
        if len(definers) > 1:
            raise BuildFailed(
                f"{main.source.name} needs `{symbol}`, which is defined in "
                f"{listed(each.source.name for each in definers)}. Move all but one of them to "
                "another folder, or describe the program as a target in valgrind-lsp.toml."
            )
        chosen.append(definers[0])
        available.remove(definers[0])


def _only_registers(candidate: Object, program: Sequence[Object]) -> bool:
    """No other program can call it by name, and it shares a header with this one."""
    return not candidate.strong and any(each.inputs & candidate.inputs for each in program)


def _definers(
    symbol: str, available: Sequence[Object], chosen: Collection[Object], saved: Path | None
) -> list[Object]:
    usable = [each for each in available if not any(each.strong & c.strong for c in chosen)]
    definers = [each for each in usable if symbol in each.strong]
    if not definers:
        return [each for each in usable if symbol in each.weak][:1]
    # Between `list.c` and `list_old.c`, the program means the one whose header it includes.
    included = {path.stem for each in chosen for path in each.inputs}
    named = [each for each in definers if each.source.stem in included]
    return named or [each for each in definers if each.source == saved] or definers


@dataclass(frozen=True)
class LooseProgram(Target):
    main: Path
    database: Database | None = field(default=None, compare=False)  # It lists `main`.

    @property
    def origin(self) -> str:
        return (
            f"a main of {self.database.file.name}"
            if self.database
            else "a source file that defines main"
        )

    @property
    def cwd(self) -> Path:
        return super().cwd if self.settings.cwd else self.main.parent

    @property
    def is_loose(self) -> bool:
        return True

    async def build(
        self, runner: Runner, variant: Variant, containing: Path | None = None
    ) -> Built:
        advice = None if self.database else advice_on_another_system(self.workspace, self.main)
        try:
            built = await _Build(self, runner, variant).run(containing)
        except BuildFailed as failure:
            if advice:
                raise BuildFailed(f"{failure.message} {advice}", failure.first_error) from None
            raise
        return replace(built, notes=(*built.notes, BuildSystemUnknown(advice))) if advice else built

    def flags(self, source: Path | None = None) -> UserFlags:
        if not self.database:
            return loose_flags(self.workspace, self.settings, self.main.parent)
        own = UserFlags.of(self.workspace, self.settings, self.main.parent)
        _, theirs = self.database.command_for(source or self.main)
        return UserFlags((*theirs, *own.words))

    def compiler_for(self, source: Path) -> Compiler:
        theirs, _ = self.database.command_for(source) if self.database else (None, [])
        return theirs or find_compiler(source_language(source) or Language.C)

    def siblings(self) -> list[Path]:
        """The sources that may be linked with it."""
        workspace, database = self.workspace, self.database
        sources = (
            database.sources(workspace) if database else sources_in(workspace, self.main.parent)
        )
        siblings = [each for each in linkable(workspace, sources) if each != self.main]
        if len(siblings) > (most := MAX_LISTED if database else MAX_SIBLINGS):
            raise Problem(
                f"{database.file if database else self.main.parent} holds more than {most:,} "
                "sources, too many to build as loose files. "
                + (advice_on_another_system(workspace, self.main) or _DESCRIBE_IT)
            )
        return siblings

    def distant_sources(self, siblings: Sequence[Path]) -> list[Path]:
        """Those of the headers that it uses from other folders, unless they are too many."""
        near, search = {self.main, *siblings}, self.flags().include_folders
        distant = set() if self.database else Uses(self.workspace).sources_for(near, search) - near
        return sorted(distant) if len(distant) <= MAX_SIBLINGS else []

    def texts_of(self, source: Path) -> dict[Path, str]:
        return with_includes(self.workspace, [source], self.flags(source).include_folders)

    async def link(
        self, runner: Runner, command: Command, draft: Path, variant: Variant, told: Sequence[str]
    ) -> Path:
        """Run the command that makes `draft`, and move that to its place in the cache.

        `told` is the command as the user would have typed it.
        """
        outcome = await runner.run_to_end(command)
        if outcome.exit_code:
            command = replace(command, words=told)
            raise await asyncio.to_thread(build_failed, self.name, command, outcome, is_loose=True)
        home = cache_subfolder("programs", digest(self.main, self.name, variant))
        return Path(shutil.move(draft, place_for(home / self.main.stem)))


class _Build:
    def __init__(self, program: LooseProgram, runner: Runner, variant: Variant) -> None:
        self._program, self._runner, self._variant = program, runner, variant
        self._texts: dict[Path, dict[Path, str]] = {}  # For each source, read before compiling.
        self._distant: list[Path] = []
        self._cores = asyncio.Semaphore(os.cpu_count() or 1)

    async def run(self, containing: Path | None) -> Built:
        program = self._program
        siblings = await asyncio.to_thread(self._read_sources)
        self._runner.tell(Step(f"Building {program.name}"))
        main, *others = await asyncio.gather(
            *(self._compile(source, containing) for source in (program.main, *siblings))
        )
        if isinstance(main, BuildFailed):
            raise main if containing is None or self._is_likely_part(containing) else Unrelated
        if "main" not in main.strong:
            if containing in (None, program.main) and not siblings:
                raise Problem(f"{program.name} does not define `main` with these flags.")
            raise Unrelated
        compiled = [each for each in others if isinstance(each, Object)]
        called = needed_objects([main], compiled, containing, self._distant)
        uncalled = self._registering(called, compiled)
        objects = needed_objects([*called, *uncalled], compiled, containing, self._distant)
        broken = {s: o for s, o in zip(siblings, others, strict=True) if isinstance(o, BuildFailed)}
        is_related = containing is None or any(containing in each.inputs for each in objects)
        is_broken = any(containing in self._texts[source] for source in broken)
        if containing and not (is_related or is_broken or self._is_likely_part(containing)):
            raise Unrelated
        try:
            objects, executable, notes = await self._link_what_links(objects, called, containing)
        except BuildFailed as failure:
            # A sibling that does not compile is the likely reason for an undefined symbol.
            likely = [source for source in broken if self._main_refers_to(source)] or list(broken)
            raise (broken[likely[0]] if likely else failure) from None
        if not is_related:
            raise Unrelated
        texts = {p: text for each in objects for p, text in self._texts[each.source].items()}
        return Built(executable, texts, notes, build=self._description(objects))

    async def _link_what_links(
        self, objects: list[Object], called: list[Object], saved: Path | None
    ) -> tuple[list[Object], Path, tuple[Note, ...]]:
        """If the objects that nothing calls are in the way, it does without them."""
        try:
            return objects, await self._link(objects), ()
        except BuildFailed as failure:
            if not (uncalled := [each for each in objects if each not in called]):
                raise
            names, error = tuple(each.source.name for each in uncalled), failure.first_error
        is_needed = any(_only_registers(each, called) or each.source == saved for each in uncalled)
        note = SourcesNotLinked(names, error) if is_needed else SourcesLeftOut(names, error)
        return called, await self._link(called), (note,)

    def _read_sources(self) -> list[Path]:
        program = self._program
        if program.workspace.read_source(program.main) is None:
            raise Problem(f"Cannot read {program.main}: it is missing, or larger than 16 MB.")
        siblings = program.siblings()
        self._distant = program.distant_sources(siblings)
        siblings += self._distant
        self._texts = {source: program.texts_of(source) for source in (program.main, *siblings)}
        return [source for source in siblings if source not in self._texts[program.main]]

    def _is_likely_part(self, path: Path) -> bool:
        """Guess whether the file is in this program, when a failed build cannot tell."""
        return self._is_only_main or self._main_refers_to(path)

    @property
    def _is_only_main(self) -> bool:
        program = self._program
        return len(mains_in(program.workspace, program.main.parent)) == 1

    def _registering(self, called: Sequence[Object], siblings: Sequence[Object]) -> list[Object]:
        """Those that nothing calls, but which run before `main` and seem to belong to it."""
        chosen = list(called)
        for each in (s for s in siblings if s.runs_before_main and s not in called):
            is_beside = each.source.parent == self._program.main.parent
            belongs = is_beside and (self._is_only_main or _only_registers(each, called))
            if belongs and not any(each.strong & other.strong for other in chosen):
                chosen.append(each)
        return chosen[len(called) :]

    def _main_refers_to(self, path: Path) -> bool:
        """Whether `main` includes the file, or a header of the same name."""
        return path.stem in {included.stem for included in self._texts[self._program.main]}

    async def _compile(self, source: Path, containing: Path | None) -> Object | BuildFailed:
        program = self._program
        async with self._cores:
            try:
                compiler, flags = self._compiler_and_flags(source)
                file_macro = file_macro_flags(compiler, program.workspace.root, program.cwd)
                command = [*compiler.words, *file_macro, *flags]
                return await compile_object(
                    program.workspace,
                    self._runner,
                    source,
                    command,
                    program.name,
                    is_being_edited=source == containing,
                )
            except BuildFailed as failure:
                return failure
            except Problem as problem:  # No C++ compiler, say, which a C program can do without.
                if source == program.main:
                    raise
                return BuildFailed(problem.message)

    def _compiler_and_flags(self, source: Path) -> tuple[Compiler, list[str]]:
        language = source_language(source) or Language.C
        compiler = self._program.compiler_for(source)
        features = [flag for flag in self._features([source]) if not flag.startswith("-l")]
        flags = compile_flags(compiler, language, self._variant, self._program.flags(source))
        return compiler, [*features, *flags]

    def _features(self, sources: Iterable[Path]) -> list[str]:
        return feature_flags(text for source in sources for text in self._texts[source].values())

    async def _link(self, objects: list[Object]) -> Path:
        program = self._program
        sources = [each.source for each in objects]
        in_cpp = (each for each in sources if source_language(each) is Language.CPP)
        linker = program.compiler_for(next(in_cpp, program.main))
        libraries = [*self._features(sources), *program.flags().for_linking()]
        libraries += sanitizer_flags(self._variant.sanitizers)
        with run_folder() as folder:
            draft = folder / "program"
            words = [*linker.words, *(str(o.path) for o in objects), *libraries, "-o", str(draft)]
            command = Command(words, program.main.parent)
            told = [*linker.words, *(each.name for each in sources), *libraries]
            return await program.link(self._runner, command, draft, self._variant, told)

    def _description(self, objects: list[Object]) -> Build:
        compiler, flags = self._compiler_and_flags(self._program.main)
        sources = [each.source for each in objects]
        flags = list(dict.fromkeys([*compiler.words[1:], *flags, *self._features(sources)]))
        return described(sources, compiler.words[0], flags, self._variant)
