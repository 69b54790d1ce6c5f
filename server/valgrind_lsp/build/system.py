"""What every build system has to tell us: its programs, how to build them, and their tests."""

import asyncio
import os
import random
import re
from abc import ABC, abstractmethod
from collections.abc import (
    AsyncIterator,
    Callable,
    Collection,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
    Set,
)
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import ClassVar, Self, TypeVar

import msgspec

from valgrind_lsp.build.errors import build_failed
from valgrind_lsp.model.case import Test
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.notes import Note
from valgrind_lsp.model.problem import BuildFailed, Cancelled, Problem, Question
from valgrind_lsp.model.result import Build
from valgrind_lsp.source.languages import Language, is_code, source_language
from valgrind_lsp.system import records
from valgrind_lsp.system.cache import cache_subfolder, turn
from valgrind_lsp.system.process import Command, Outcome, Runner
from valgrind_lsp.system.sandbox.confinement import Confinement
from valgrind_lsp.system.sandbox.writable import Writable
from valgrind_lsp.workspace.config import CONFIG_NAME, TargetSettings
from valgrind_lsp.workspace.files import walk
from valgrind_lsp.workspace.folders import digest
from valgrind_lsp.workspace.memo import until_changed
from valgrind_lsp.workspace.workspace import THIRD_PARTY_FOLDERS, Workspace, source_text

T = TypeVar("T")

Rules = Iterable[tuple[Path, Iterable[Path]]]  # Each product, with what it is made from.

SEARCH_DEPTH = 3  # For build folders.
TWIN, BUILD_TWIN, NO_TWIN = "twin", "Build one in the cache", "No"
SANITIZED, BUILD_SANITIZED = "sanitized twin", "Yes, build one"
HOST = "host"  # The topic of the question about what loads a library.


@dataclass(frozen=True, slots=True)
class Artifact:
    """An executable or a shared library."""

    name: str
    path: Path
    sources: frozenset[Path]  # Its own, and those of the project's libraries that it links.
    libraries: tuple[Path, ...] = ()  # The project's shared libraries that it loads.
    include_folders: tuple[Path, ...] = ()  # Of all those sources.
    prebuilt_inputs: tuple[Path, ...] = ()  # Libraries that it links, and that no rule makes.
    defined_names: frozenset[str] = frozenset()  # Of the files whose paths it gets by `-D`.
    is_library: bool = False
    is_test: bool = False
    is_tested: bool = False  # It need be no test program, but some of the tests may run it.
    stand_in: Path | None = None  # A script that starts it, and that tests name in its place.
    is_optional: bool = False  # The usual build leaves it out, so it is never the obvious choice.
    is_prebuilt: bool = False  # We cannot build it, so it may be older than its source.


@dataclass(frozen=True, slots=True)
class BuildContext:
    """Runs a project's build system. Create one only once the user has consented."""

    runner: Runner
    answers: Mapping[str, Sequence[str]] = field(default_factory=dict)  # By topic.
    # The target's settings, in which `env` holds what `setup` gave too.
    settings: TargetSettings = field(default_factory=TargetSettings)
    optimised: bool = False  # A profile wants an optimised build; a check wants a debug build.
    sanitizers: str | None = None  # For `-fsanitize=`. Such a build is always a twin.
    writable: Writable = field(default_factory=Writable)
    confinement: Confinement | None = None  # For a build that is confined even when not on save.
    prefers_tests: bool = False  # Where several programs fit, take the tests without asking.
    differences: tuple[str, ...] = ()  # From the user's own build, for the message if it fails.

    def answer(self, question: Question) -> str:
        for given in self.answers.get(question.topic, ()):
            if question.is_open or given in question.choices:
                return given
        raise question

    @property
    def is_confined(self) -> bool:
        return self.runner.confinement is not None

    @property
    def variables(self) -> dict[str, str]:
        # A generator that the build makes and runs must not fail for its own leaks.
        lenient = {"ASAN_OPTIONS": "detect_leaks=0:halt_on_error=0"} if self.sanitizers else {}
        return {**lenient, **self.settings.env}

    def with_settings(self, workspace: Workspace, settings: TargetSettings) -> "BuildContext":
        writable = Writable.of(workspace.root, settings.writable)
        return replace(self, settings=settings, writable=writable)

    def with_variables(self, env: Mapping[str, str]) -> "BuildContext":
        """The user's own settings still win."""
        settings = msgspec.structs.replace(self.settings, env={**env, **self.settings.env})
        return replace(self, settings=settings)

    async def run(self, words: Sequence[str], cwd: Path, what: str, writes: Iterable[Path]) -> str:
        """On save, it can write only below `writes`, which must exist, and to `writable` paths."""
        with self._command(words, cwd, writes) as command:
            outcome = await self.runner.run_to_end(command)
        await self._raise_if_failed(what, command, outcome)
        return outcome.output

    async def read(self, words: Sequence[str], cwd: Path, what: str, writes: Iterable[Path]) -> str:
        """As `run`, for a command whose standard output is data."""
        with self._command(words, cwd, writes) as command:
            data, outcome = await self.runner.read(command)
        await self._raise_if_failed(what, command, outcome)
        return data

    @contextmanager
    def _command(
        self, words: Sequence[str], cwd: Path, writes: Iterable[Path]
    ) -> Iterator[Command]:
        env, is_sanitized = self.variables, bool(self.sanitizers)
        # A killed linker leaves a partial file, which `make` would think up to date.
        command = Command(words, cwd, env, must_finish=True, has_fixed_addresses=is_sanitized)
        if (confinement := self.confinement or self.runner.confinement) is None:
            yield command
            return
        with self.writable.paths() as writable:
            yield replace(command, confinement=confinement.allowing([*writes, *writable]))

    async def _raise_if_failed(self, what: str, command: Command, outcome: Outcome) -> None:
        if outcome.exit_code:
            added = [f"with -fsanitize={self.sanitizers}"] if self.sanitizers else []
            differences = [*self.differences, *added]
            raise await asyncio.to_thread(build_failed, what, command, outcome, differences)


@dataclass(frozen=True)
class BuildFolder(ABC):
    path: Path
    origin: str
    artifacts: tuple[Artifact, ...]
    notes: tuple[Note, ...] = ()
    description: Build | None = None  # What every result from it says about its build.

    # A static library's member that nothing calls is left out, and only the binary can tell.
    may_omit_sources: ClassVar[bool] = True

    @property
    def programs(self) -> list[Artifact]:
        return [each for each in self.artifacts if not each.is_library]

    @property
    def run_by_tests(self) -> list[Artifact]:
        return [each for each in self.programs if each.is_test or each.is_tested]

    def holding(self, files: Set[Path]) -> list[Artifact]:
        return [each for each in self.artifacts if not each.sources.isdisjoint(files)]

    @abstractmethod
    async def build(self, artifacts: Sequence[Artifact], context: BuildContext) -> list[Artifact]:
        """Build the artifacts, and return them with the paths that they were written to."""

    async def tests(self, built: Sequence[Artifact], context: BuildContext) -> list[Test]:
        """All of the project's tests. By default, each test program is one."""
        paths = {artifact.name: artifact.path for artifact in built}
        return [
            Test(each.name, (str(paths[each.name]),) if each.name in paths else (), self.cwd(each))
            for each in self.artifacts
            if each.is_test
        ]

    async def build_for_tests(
        self, tests: Sequence[Test], context: BuildContext, *, everything: bool, built: Set[Path]
    ) -> None:
        """Make their `inputs`. With `everything`, also all that a script may expect to find.

        The programs in `built` have just been made.
        """
        return

    async def rules(self, files: Collection[Path], context: BuildContext) -> Rules:
        """At least those that have one of `files` as an input, or all if there are none."""
        return ()

    async def note_dates(self, products: Sequence[Path], context: BuildContext) -> None:
        """We have given them older ones, which matters if it keeps dates of its own."""
        return

    @property
    def trusts_dates(self) -> bool:
        """Those of the user's own files. A mirror dates its copies by their content."""
        return False

    def described(self, artifact: Artifact) -> Build | None:
        """The build's name, and whether it is optimised. Call it after building."""
        return self.description

    def cwd(self, test: Artifact) -> Path:
        return test.path.parent

    def environment(self, artifact: Artifact) -> dict[str, str]:
        return {}


class ListedFolder(BuildFolder):
    """Enough is known to name its programs, but not to build them."""

    async def build(self, artifacts: Sequence[Artifact], context: BuildContext) -> list[Artifact]:
        raise Problem(f"{self.origin} has yet to be asked how it builds. Name the program to run.")


@dataclass(frozen=True)
class BuildSystem(ABC):
    """One project's. Its programs and tests come from one of its `BuildFolder`s."""

    workspace: Workspace
    root: Path
    choice: Note | None = field(default=None, compare=False)  # Why it, and not another here.

    name: ClassVar[str]
    can_sanitize: ClassVar[bool] = False
    # The names of the files that give it its flags and its tests, as a regular expression.
    input_names: ClassVar[str]
    settings_files: ClassVar[tuple[str, ...]] = ()  # More of those, in a build folder.
    choices: ClassVar[tuple[str, ...]] = ()  # The keys of a target that choose among its builds.

    @classmethod
    @abstractmethod
    def is_root(cls, folder: Path) -> bool: ...

    @classmethod
    def stands_alone(cls, folder: Path) -> bool:
        """Whether the folder can be built by itself, and not only as a part of the one above."""
        return cls.is_root(folder)

    @classmethod
    def compiles(cls, path: Path) -> bool:
        return source_language(path) is not Language.RUST

    def has_tests(self) -> bool:
        """By the text of its files, as nothing may run yet. It only decides among several."""
        return False

    @abstractmethod
    def is_set_up(self) -> bool:
        """Whether the user has a build folder for it."""

    @abstractmethod
    async def known(self) -> BuildFolder | None:
        """What can be learned without executing anything."""

    @abstractmethod
    async def prepared(self, context: BuildContext, files: Set[Path]) -> BuildFolder | None:
        """A build folder with debug information, preferably for `files`. None if none suits."""

    async def listed(self) -> BuildFolder | None:
        """As `known`, but it need only name its programs."""
        return await self.known()

    def takes_note_of(self, failure: BuildFailed) -> bool:
        """True if `prepared` now gives a folder in which the build may work."""
        return False

    def other_inputs(self, folder: Path) -> list[Path]:
        """What a build in this folder reads, and a walk of the workspace may not find."""
        files = [folder / name for name in self.settings_files]
        if files and not folder.is_relative_to(self.workspace.root):  # It may generate code there.
            files += filter(is_code, (top / n for top, _, names in walk(folder) for n in names))
        return files

    def is_chosen_by(self, settings: TargetSettings) -> bool:
        """Whether their `build_folder`, `preset` or `features` can mean this project."""
        return False

    @property
    def users(self) -> Self:
        """The user's own project, if this one is in a copy of their workspace."""
        original = self.workspace.users
        root = original.root / self.root.relative_to(self.workspace.root)
        return replace(self, workspace=original, root=root) if self.workspace.original else self

    @property
    def twin(self) -> Path:
        """Our own build folder."""
        return self.twin_for(optimised=False)

    def twin_for(
        self, *, optimised: bool, choice: str | None = None, sanitizers: str | None = None
    ) -> Path:
        """Each kind of build has its own, as does each folder or preset that the user chooses."""
        # A release with other records has other twins.
        name = f"{self.root.name[:40]}-{digest(self.root, self.name, records.FORMAT)}"
        if choice:
            name += f"-{digest(choice)}"
        if optimised:
            name += "-optimised"
        if sanitizers:
            name += f"-{sanitizers.partition(',')[0]}"
        if (folder := cache_subfolder("twins") / name).is_file():  # Damage.
            folder.unlink()
        return folder

    def may_build_in(self, folder: Path, context: BuildContext) -> bool:
        """A save can write all of its build folder, so that must not hold the source."""
        return not (context.is_confined and self.root.is_relative_to(folder))

    def agree_to_twin(self, context: BuildContext, command: str, lacks: str | None = None) -> None:
        if context.optimised or context.sanitizers:  # Asking for such a tool is consent.
            return
        lacks = lacks or ("only an optimised build" if self.is_set_up() else "no build folder")
        state = f"This {self.name} project has {lacks}, and Valgrind needs one with `-g`."
        advice = f"{state} Make one with `{command}`."
        offer = f"{state} Build one in the cache folder? Your own folders stay as they are."
        if context.answer(Question(advice, TWIN, offer, [BUILD_TWIN, NO_TWIN])) == NO_TWIN:
            raise Problem(advice)

    def not_a_build_folder(self, name: str, command: str) -> Problem:
        return Problem(
            f"`build_folder` is {name}, which is not a build folder of the {self.name} project "
            f"in {self.root}. Correct it in {CONFIG_NAME}, or make it with `{command}`."
        )

    def origin_of(self, folder: Path) -> str:
        return f"{self.name}, in {self.place_of(folder)}"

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


def files_named(name: str, root: Path) -> Iterator[Path]:
    own = (
        each
        for each in walk(root)
        if THIRD_PARTY_FOLDERS.isdisjoint(each[0].parts[len(root.parts) :])
    )
    return (folder / name for folder, _, names in own if name in names)


def has_program(folder: BuildFolder | None, files: Set[Path]) -> bool:
    programs = folder.programs if folder else ()
    return any(not files or not program.sources.isdisjoint(files) for program in programs)


def how_to_describe(build: str, program: str) -> str:
    """Advice for a build system that we do not drive, with its words for a program named `app`."""
    return (
        f'Put two lines such as `build = "{build}"` and `program = "{program}"` under '
        f"[targets.app] in {CONFIG_NAME}, and have that build use `-g`."
    )


def mentions(files: Iterable[Path], pattern: str) -> bool:
    return any(re.search(pattern, _text_of(file)) for file in filter(Path.is_file, files))


@until_changed(most=10_000)
def _text_of(file: Path) -> str:
    with suppress(OSError):
        return re.sub(r"(?m)^\s*#.*", "", source_text(file) or "")
    return ""


def search_path(variable: str, libraries: Iterable[Path]) -> str:
    """The libraries' folders, then what the variable holds already."""
    folders = dict.fromkeys(str(library.parent) for library in libraries)
    return os.pathsep.join(filter(None, [*folders, os.environ.get(variable)]))


@asynccontextmanager
async def turn_to_build(workspace: Workspace, runner: Runner) -> AsyncIterator[None]:
    """Build systems take no lock, and would trust a file that another is still writing."""
    for tries in count():
        with turn(workspace.root) as is_ours:
            if is_ours:
                yield
                return
        if runner.is_stopping:
            raise Cancelled
        if not tries:
            runner.tell(Step(f"Waiting for another build in {workspace.root.name}"))
        await asyncio.sleep(random.uniform(0.02, 0.1))  # So that two who wait do not stay in step.
