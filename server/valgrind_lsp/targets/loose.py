"""Loose C and C++ files: a `main`, and the sources beside it that define what it needs."""

import asyncio
import os
import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.model.events import Step
from valgrind_lsp.model.problem import BuildFailed, Problem
from valgrind_lsp.model.words import listed
from valgrind_lsp.run.folders import cache_subfolder, run_folder
from valgrind_lsp.run.process import Command, Runner
from valgrind_lsp.source.includes import with_includes
from valgrind_lsp.source.languages import Language, is_c_family, is_header, source_language
from valgrind_lsp.source.syntax import Definition, may_define_main, syntax_of
from valgrind_lsp.targets.build_errors import build_failed
from valgrind_lsp.targets.flags import (
    UserFlags,
    compile_flags,
    feature_flags,
    find_compiler,
    manner_of,
)
from valgrind_lsp.targets.linking import needed_objects
from valgrind_lsp.targets.objects import Object, compile_object
from valgrind_lsp.targets.target import Built, Target, Unrelated, Variant
from valgrind_lsp.workspace.folders import digest
from valgrind_lsp.workspace.workspace import Workspace, real_path

MAX_SIBLINGS = 100  # Sources without a `main`; a folder with more has a build system.
MAX_NEARBY_FOLDERS = 50


@dataclass(frozen=True)
class LooseProgram(Target):
    main: Path

    @property
    def origin(self) -> str:
        return "a source file that defines main"

    @property
    def folder(self) -> Path:
        return super().folder if self.settings.cwd else self.main.parent

    @property
    def is_loose(self) -> bool:
        return True

    async def build(self, runner: Runner, variant: Variant, needing: Path | None = None) -> Built:
        return await _Build(self, runner, variant).run(needing)

    def flags(self) -> UserFlags:
        return UserFlags.of(self.workspace, self.settings, self.main.parent)

    def texts_of(self, source: Path) -> dict[Path, str]:
        return with_includes(self.workspace, [source], self.flags().include_folders)

    def siblings(self) -> list[Path]:
        """The sources beside `main` that may be linked with it."""
        return [
            source
            for source in sources_in(self.workspace, self.main.parent)
            if source != self.main
            and is_c_family(source)
            and ((main := main_of(self.workspace, source)) is None or main.conditional)
        ]


def sources_in(workspace: Workspace, folder: Path) -> list[Path]:
    try:
        named = [
            real_path(path)
            for path in folder.iterdir()
            if source_language(path) not in (None, Language.RUST)
        ]
    except OSError:
        return []
    return sorted({p for p in named if workspace.can_read(p) and source_language(p)})


def main_of(workspace: Workspace, source: Path) -> Definition | None:
    text = workspace.read_source(source) or ""
    syntax = syntax_of(source, text) if may_define_main(source, text) else None
    return syntax.main if syntax else None


def mains_in(workspace: Workspace, folder: Path) -> list[Path]:
    return [source for source in sources_in(workspace, folder) if main_of(workspace, source)]


def mains_that_may_use(workspace: Workspace, path: Path) -> list[Path]:
    """A generous guess from the text alone. Building settles it."""
    if source_language(path) is Language.RUST:
        return []
    if source_language(path):
        main = main_of(workspace, path)
        if main and not main.conditional:
            return [path]
        return [m for m in mains_in(workspace, path.parent) if is_c_family(m) == is_c_family(path)]
    if not is_header(path):
        return []
    programs = (
        LooseProgram(workspace, main.name, workspace.config.defaults, main)
        for folder in _folders_near(workspace, path.parent)
        for main in filter(is_c_family, mains_in(workspace, folder))
    )
    return [
        program.main
        for program in programs
        if any(path in program.texts_of(source) for source in (program.main, *program.siblings()))
    ]


def _folders_near(workspace: Workspace, folder: Path) -> list[Path]:
    """Where the users of a header in `include/` or `include/name/` are likely to be."""
    above = [f for f in (folder, *folder.parents[:2]) if f.is_relative_to(workspace.root)]
    beside: list[Path] = []
    for parent in above:
        with suppress(OSError):
            beside += sorted(f for f in parent.iterdir() if f.is_dir() and f.name[0] != ".")
    return list(dict.fromkeys(map(real_path, above + beside)))[:MAX_NEARBY_FOLDERS]


class _Build:
    def __init__(self, program: LooseProgram, runner: Runner, variant: Variant) -> None:
        self._program, self._runner, self._variant = program, runner, variant
        self._flags = program.flags()
        self._texts: dict[Path, dict[Path, str]] = {}  # For each source, read before compiling.
        self._cores = asyncio.Semaphore(os.cpu_count() or 1)

    async def run(self, needing: Path | None) -> Built:
        program = self._program
        siblings = await asyncio.to_thread(self._read_sources)
        self._runner.tell(Step(f"Building {program.name}"))
        main, *others = await asyncio.gather(*map(self._compile, [program.main, *siblings]))
        if isinstance(main, BuildFailed):
            raise main if needing is None or self._is_likely_part(needing) else Unrelated
        if "main" not in main.strong:
            if needing in (None, program.main) and not siblings:
                raise Problem(f"{program.name} does not define `main` with these flags.")
            raise Unrelated
        objects = needed_objects(main, [o for o in others if isinstance(o, Object)], needing)
        broken = {s: o for s, o in zip(siblings, others, strict=True) if isinstance(o, BuildFailed)}
        is_related = needing is None or any(needing in each.inputs for each in objects)
        is_broken = any(needing in self._texts[source] for source in broken)
        if needing and not (is_related or is_broken or self._is_likely_part(needing)):
            raise Unrelated
        try:
            executable = await self._link(objects)
        except BuildFailed as failure:
            # A sibling that does not compile is the likely reason for an undefined symbol.
            likely = [source for source in broken if self._main_refers_to(source)] or list(broken)
            raise (broken[likely[0]] if likely else failure) from None
        if not is_related:
            raise Unrelated
        texts = {p: text for each in objects for p, text in self._texts[each.source].items()}
        return Built(executable, texts, (self._description(objects),))

    def _read_sources(self) -> list[Path]:
        program = self._program
        if program.workspace.read_source(program.main) is None:
            raise Problem(f"Cannot read {program.main}: it is missing, or larger than 16 MB.")
        siblings = program.siblings()
        if len(siblings) > MAX_SIBLINGS:
            raise Problem(
                f"{program.main.parent} holds more than {MAX_SIBLINGS} sources, too many to build "
                "as loose files. Describe the program as a target in valgrind-lsp.toml."
            )
        self._texts = {source: program.texts_of(source) for source in (program.main, *siblings)}
        return [source for source in siblings if source not in self._texts[program.main]]

    def _is_likely_part(self, path: Path) -> bool:
        """For when the build fails, so that the linker cannot tell."""
        program = self._program
        is_only_main = len(mains_in(program.workspace, program.main.parent)) == 1
        return is_only_main or self._main_refers_to(path)

    def _main_refers_to(self, path: Path) -> bool:
        """Whether `main` includes the file, or a header of the same name."""
        return path.stem in {included.stem for included in self._texts[self._program.main]}

    async def _compile(self, source: Path) -> Object | BuildFailed:
        async with self._cores:
            try:
                command = self._compile_command(source)
                return await compile_object(self._runner, source, command, self._program.name)
            except BuildFailed as failure:
                return failure
            except Problem as problem:  # No C++ compiler, say, which a C program can do without.
                if source == self._program.main:
                    raise
                return BuildFailed(problem.message)

    def _compile_command(self, source: Path) -> list[str]:
        language = source_language(source) or Language.C
        compiler = find_compiler(language)
        features = [flag for flag in self._features([source]) if not flag.startswith("-l")]
        flags = compile_flags(compiler, language, self._variant, self._flags)
        return [*compiler.words, *features, *flags]

    def _features(self, sources: Iterable[Path]) -> list[str]:
        return feature_flags(text for source in sources for text in self._texts[source].values())

    async def _link(self, objects: list[Object]) -> Path:
        program = self._program
        sources = [each.source for each in objects]
        has_cpp = Language.CPP in map(source_language, sources)
        linker = find_compiler(Language.CPP if has_cpp else Language.C)
        libraries = [*self._features(sources), *self._flags.for_linking()]
        executable = cache_subfolder("programs", digest(program.main, program.name, self._variant))
        with run_folder() as folder:
            draft = folder / "program"
            words = [*linker.words, *(str(o.path) for o in objects), *libraries, "-o", str(draft)]
            outcome = await self._runner.run_to_end(Command(words, program.main.parent))
            if outcome.exit_code:
                raise build_failed(program.name, outcome.output)
            return draft.replace(executable / program.main.stem)

    def _description(self, objects: list[Object]) -> str:
        compiler, *flags = self._compile_command(self._program.main)
        flags = list(dict.fromkeys(flags + self._features(each.source for each in objects)))
        names = listed(each.source.name for each in objects)
        command = shlex.join([Path(compiler).name, *flags])
        return f"Built {names} {manner_of(flags, self._variant)}: `{command}`."
