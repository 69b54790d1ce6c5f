"""What every build system has to tell us."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, TypeVar

from valgrind_lsp.model.notes import Note
from valgrind_lsp.model.problem import Problem, Question
from valgrind_lsp.model.result import Build
from valgrind_lsp.run.confinement import Confinement
from valgrind_lsp.run.folders import cache_subfolder
from valgrind_lsp.run.process import Command, Runner
from valgrind_lsp.run.writable import Writable
from valgrind_lsp.source.languages import Language, source_language
from valgrind_lsp.targets.build_errors import build_failed
from valgrind_lsp.targets.expectation import Expectation
from valgrind_lsp.workspace.config import CONFIG_NAME, TargetSettings
from valgrind_lsp.workspace.folders import digest
from valgrind_lsp.workspace.workspace import Workspace

T = TypeVar("T")

SEARCH_DEPTH = 3  # For build folders.
TWIN, BUILD_TWIN, NO_TWIN = "twin", "Build one in the cache", "No"
HOST = "host"  # The topic of the question about what loads a library.


@dataclass(frozen=True, slots=True)
class Artifact:
    """An executable or a shared library."""

    name: str
    path: Path
    sources: frozenset[Path]  # Its own, and those of the project's libraries that it links.
    libraries: tuple[Path, ...] = ()  # The project's shared libraries that it loads.
    is_library: bool = False
    is_test: bool = False
    is_optional: bool = False  # The usual build leaves it out, so it is never the obvious choice.
    is_prebuilt: bool = False  # We cannot build it, so it may be older than its source.


@dataclass(frozen=True, slots=True)
class Test:
    name: str
    command: tuple[str, ...]  # Empty if its program is not built yet.
    cwd: Path
    env: Mapping[str, str | None] = field(default_factory=dict)  # None removes a variable.
    expectation: Expectation = field(default_factory=Expectation)
    is_disabled: bool = False
    only_builds: bool = False  # It runs a compiler, which there is no point in checking.
    inputs: tuple[Path, ...] = ()  # What the build system has to make first.
    required_files: tuple[Path, ...] = ()
    after: frozenset[str] = frozenset()  # Tests that go first, if they run at all.
    fixtures: frozenset[str] = frozenset()  # Those that it needs.
    sets_up: frozenset[str] = frozenset()
    cleans_up: frozenset[str] = frozenset()
    locks: frozenset[str] = frozenset()  # Two tests that share one never run at once.
    processors: int = 1
    is_serial: bool = False


@dataclass(frozen=True, slots=True)
class Discovery:
    """Runs a project's build system. Create one only once the user has consented."""

    runner: Runner
    answers: Mapping[str, Sequence[str]] = field(default_factory=dict)  # By topic.
    # The target's settings, in which `env` holds what `setup` gave too.
    settings: TargetSettings = field(default_factory=TargetSettings)
    optimised: bool = False  # A profile wants an optimised build; a check wants a debug build.
    sanitizers: str | None = None  # For `-fsanitize=`. Such a build is always a twin.
    writable: Writable = field(default_factory=Writable)
    confinement: Confinement | None = None  # For a build that is confined even when not on save.

    def answer(self, question: Question) -> str:
        for given in self.answers.get(question.topic, ()):
            if question.is_open or given in question.choices:
                return given
        raise question

    @property
    def is_for_save(self) -> bool:
        return self.runner.confinement is not None

    def with_settings(self, workspace: Workspace, settings: TargetSettings) -> "Discovery":
        writable = Writable.of(workspace.root, settings.writable)
        return replace(self, settings=settings, writable=writable)

    async def run(self, words: Sequence[str], cwd: Path, what: str, writes: Iterable[Path]) -> str:
        """On save, it can write only below `writes`, which must exist, and to `writable` paths."""
        with self._command(words, cwd, writes) as command:
            outcome = await self.runner.run_to_end(command)
        if outcome.exit_code:
            raise await _failure(what, command, outcome.output)
        return outcome.output

    async def read(self, words: Sequence[str], cwd: Path, what: str, writes: Iterable[Path]) -> str:
        """As `run`, for a command whose standard output is data."""
        with self._command(words, cwd, writes) as command:
            data, outcome = await self.runner.read(command)
        if outcome.exit_code:
            raise await _failure(what, command, outcome.output)
        return data

    @contextmanager
    def _command(
        self, words: Sequence[str], cwd: Path, writes: Iterable[Path]
    ) -> Iterator[Command]:
        # A generator that the build makes and runs must not fail for its own leaks.
        lenient = {"ASAN_OPTIONS": "detect_leaks=0:halt_on_error=0"} if self.sanitizers else {}
        env = {**lenient, **self.settings.env}
        # A killed linker leaves a partial file, which `make` would think up to date.
        command = Command(words, cwd, env, must_finish=True)
        if (confinement := self.confinement or self.runner.confinement) is None:
            yield command
            return
        with self.writable.paths() as writable:
            yield replace(command, confinement=confinement.allowing([*writes, *writable]))


async def _failure(what: str, command: Command, output: str) -> Problem:
    is_confined = command.confinement is not None
    return await asyncio.to_thread(build_failed, what, output, is_confined=is_confined)


@dataclass(frozen=True)
class BuildFolder(ABC):
    folder: Path
    origin: str
    artifacts: tuple[Artifact, ...]
    notes: tuple[Note, ...] = ()
    description: Build | None = None  # What every result from it says about its build.

    # A static library's member that nothing calls is left out, and only the binary can tell.
    may_omit_sources: ClassVar[bool] = True

    @property
    def programs(self) -> list[Artifact]:
        return [each for each in self.artifacts if not each.is_library]

    def holding(self, files: Set[Path]) -> list[Artifact]:
        return [each for each in self.artifacts if not each.sources.isdisjoint(files)]

    @abstractmethod
    async def build(self, artifacts: Sequence[Artifact], discovery: Discovery) -> list[Artifact]:
        """Build the artifacts, and return them with the paths that they were written to."""

    async def tests(self, built: Sequence[Artifact], discovery: Discovery) -> list[Test]:
        """All of the project's tests. By default, each test program is one."""
        paths = {artifact.name: artifact.path for artifact in built}
        return [
            Test(each.name, (str(paths[each.name]),) if each.name in paths else (), self.cwd(each))
            for each in self.artifacts
            if each.is_test
        ]

    async def build_for_tests(
        self, tests: Sequence[Test], discovery: Discovery, *, everything: bool
    ) -> None:
        """Make their `inputs`. With `everything`, also all that a script may expect to find."""
        return

    def described(self, artifact: Artifact) -> Build | None:
        """The build's name, and whether it is optimised. Call it after building."""
        return self.description

    def cwd(self, test: Artifact) -> Path:
        return test.path.parent

    def environment(self, artifact: Artifact) -> dict[str, str]:
        return {}


@dataclass(frozen=True)
class Project(ABC):
    workspace: Workspace
    root: Path

    system: ClassVar[str]
    can_sanitize: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def is_root(cls, folder: Path) -> bool: ...

    @classmethod
    def compiles(cls, path: Path) -> bool:
        return source_language(path) is not Language.RUST

    @abstractmethod
    def is_set_up(self) -> bool:
        """Whether the user has a build folder for it."""

    @abstractmethod
    async def known(self) -> BuildFolder | None:
        """What can be learned without executing anything."""

    @abstractmethod
    async def prepared(self, discovery: Discovery, files: Set[Path]) -> BuildFolder | None:
        """A build folder with debug information, preferably for `files`. None if none suits."""

    def is_chosen_by(self, settings: TargetSettings) -> bool:
        """Whether their `build_folder`, `preset` or `features` can mean this project."""
        return False

    @property
    def twin(self) -> Path:
        """Our own build folder."""
        return cache_subfolder("twins") / f"{self.root.name[:40]}-{digest(self.root, self.system)}"

    def twin_for(
        self, *, optimised: bool, choice: str | None = None, sanitizers: str | None = None
    ) -> Path:
        """Each kind of build has its own, as does each folder or preset that the user chooses."""
        name = self.twin.name
        if choice:
            name += f"-{digest(choice)}"
        if optimised:
            name += "-optimised"
        if sanitizers:
            name += f"-{sanitizers.partition(',')[0]}"
        return self.twin.with_name(name)

    def may_build_in(self, folder: Path, discovery: Discovery) -> bool:
        """A save can write all of its build folder, so that must not hold the source."""
        return not (discovery.is_for_save and self.root.is_relative_to(folder))

    def agree_to_twin(self, discovery: Discovery, command: str, lacks: str | None = None) -> None:
        if discovery.optimised or discovery.sanitizers:  # Asking for such a tool is consent.
            return
        lacks = lacks or ("only an optimised build" if self.is_set_up() else "no build folder")
        state = f"This {self.system} project has {lacks}, and Valgrind needs one with `-g`."
        advice = f"{state} Make one with `{command}`."
        offer = f"{state} Build one in the cache folder? Your own folders stay as they are."
        if discovery.answer(Question(advice, TWIN, offer, [BUILD_TWIN, NO_TWIN])) == NO_TWIN:
            raise Problem(advice)

    def not_a_build_folder(self, name: str, command: str) -> Problem:
        return Problem(
            f"`build_folder` is {name}, which is not a build folder of the {self.system} project "
            f"in {self.root}. Correct it in {CONFIG_NAME}, or make it with `{command}`."
        )

    def origin_of(self, folder: Path) -> str:
        return f"{self.system}, in {self.place_of(folder)}"

    def place_of(self, folder: Path) -> str:
        is_twin = folder.parent == self.twin.parent
        return "a separate build in the cache" if is_twin else self.workspace.label(folder)


def reachable(start: T, next_to: Callable[[T], Iterable[T]]) -> list[T]:
    """`start`, and then everything that can be reached from it."""
    found, seen = [start], {start}
    for each in found:
        found += [other for other in dict.fromkeys(next_to(each)) if other not in seen]
        seen.update(found[len(seen) :])
    return found


def search_path(variable: str, libraries: Iterable[Path]) -> str:
    """The libraries' folders, then what the variable holds already."""
    folders = dict.fromkeys(str(library.parent) for library in libraries)
    return os.pathsep.join(filter(None, [*folders, os.environ.get(variable)]))
