"""Resolve a name, a file or no argument to targets. If several fit, ask rather than guess."""

import asyncio
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from valgrind_lsp.build import lookup
from valgrind_lsp.build.environment import with_environment
from valgrind_lsp.build.loose import LooseProgram
from valgrind_lsp.build.named import NamedProgram
from valgrind_lsp.build.planning import Programs
from valgrind_lsp.build.program import ProjectProgram, Scope, prepare, target_for
from valgrind_lsp.build.setuptools import Setuptools
from valgrind_lsp.build.system import Artifact, BuildContext, BuildFolder, BuildSystem
from valgrind_lsp.build.systems import (
    BUILD_SYSTEMS,
    advice_on_another_system,
    project_roots,
    projects_around,
    projects_of_tests,
)
from valgrind_lsp.build.target import Target
from valgrind_lsp.model.case import Declaration
from valgrind_lsp.model.problem import NoProgram, Problem, Question
from valgrind_lsp.model.words import listed
from valgrind_lsp.source.includes import with_includers
from valgrind_lsp.source.languages import is_code, is_header
from valgrind_lsp.workspace.config import CONFIG_NAME
from valgrind_lsp.workspace.files import path_in, real_path
from valgrind_lsp.workspace.workspace import Workspace

PROGRAM = "program"  # The topic of a question.
ALL_TESTS = "All tests that contain this file"


@dataclass(frozen=True, slots=True)
class TargetQuery:
    """The name, file or test case that the user asked to run."""

    workspace: Workspace
    cwd: Path
    file: Path | None = None
    name: str | None = None
    tests: bool = False
    part: Declaration | None = None  # The one test of that file to run.


@dataclass(frozen=True, slots=True)
class Candidates:
    """Never empty. With `containing`, building may yet rule some of them out."""

    targets: list[Target]
    containing: Path | None = None


async def candidates_for(query: TargetQuery, context: BuildContext) -> Candidates:
    found = await _candidates(query, context)
    targets = []
    for target in found.targets:
        if isinstance(target, NamedProgram):
            target = await target.resolved(context)
        targets.append(await with_environment(replace(target, part=query.part), context.runner))
    return replace(found, targets=targets)


async def _candidates(query: TargetQuery, context: BuildContext) -> Candidates:
    workspace = query.workspace
    if query.name and (target := lookup.named_target(workspace, query.name)):
        return Candidates([target])
    if query.name and is_code(Path(query.name)):
        # `targets` lists loose files by their path from the root, so that works from anywhere.
        here = query.name.startswith(".") or (query.cwd / query.name).exists()
        file = _existing(workspace, query.name, query.cwd if here else workspace.root)
        query = replace(query, name=None, file=real_path(file))
    chooser = _Chooser(query, context)
    if query.name:
        return Candidates([await chooser.named(query.name)])
    return await (chooser.containing(query.file) if query.file else chooser.only_program())


def one_of(names: list[str], subject: str = "") -> Question:
    programs = listed((name for name in names if name != ALL_TESTS), "or", 40)
    tests = " Or run the tests with `--tests`." if ALL_TESTS in names else ""
    fact = f"Several programs contain {subject}." if subject else "There are several programs."
    return Question(f"{fact} Name one: {programs}.{tests}", PROGRAM, f"{fact} Run which?", names)


def no_program_contains(workspace: Workspace, source: Path) -> Problem:
    if projects := projects_around(workspace, source):
        cause = f"no executable of the {projects[0].name} project holds its code. Build one"
    elif not workspace.config.targets and (advice := advice_on_another_system(workspace, source)):
        return Problem(advice)
    else:
        cause = "no file near it has a `main` that uses it. Add one"
    name = workspace.label(source)
    return NoProgram(f"No program contains {name}: {cause}, or describe one in {CONFIG_NAME}.")


def nothing_to_run(workspace: Workspace) -> str:
    return advice_on_another_system(workspace, workspace.root) or (
        f"There is nothing to run in {workspace.root}. Name a source file that has a `main`, or "
        f"an executable, or describe a target in {CONFIG_NAME}."
    )


class _Chooser:
    def __init__(self, query: TargetQuery, context: BuildContext) -> None:
        self._query, self._context, self._workspace = query, context, query.workspace
        self._defaults = query.workspace.config.defaults

    async def named(self, name: str) -> Target:
        query = self._query
        is_path = name.startswith(("./", "../", "/"))
        exists = (query.cwd / name).is_file() or shutil.which(name)
        for project in [] if is_path else await self._projects():
            # An existing file can be run without configuring any project.
            folder = await (project.known() if exists else self._prepared(project, frozenset()))
            for artifact in folder.artifacts if folder else ():
                if folder and artifact.name == name:
                    target = self._target(project, folder, [artifact])
                    return replace(target, optimised=False) if exists else target
        return lookup.executable_target(
            self._workspace, _existing(self._workspace, name, query.cwd), query.cwd
        )

    async def only_program(self) -> Candidates:
        query, workspace = self._query, self._workspace
        targets = [] if query.tests else lookup.configured_targets(workspace)
        projects = [] if targets else await self._projects()
        apart = projects_of_tests(workspace, real_path(query.cwd)) if query.tests else []
        for project in (*projects, *apart):
            if targets or (folder := await self._prepared(project, frozenset())) is None:
                break
            if query.tests and not folder.artifacts and apart and project not in apart:
                continue
            if query.tests:
                # Only the test runner knows whether there are scripts among the tests.
                tests = [each for each in folder.programs if each.is_test]
                suite = self._target(project, folder, tests, name="all tests")
                return Candidates([replace(suite, scope=Scope.ALL_TESTS)])
            targets += [self._target(project, folder, [each]) for each in _usual(folder.programs)]
        if query.tests:
            systems = listed((each.name for each in BUILD_SYSTEMS), "or")
            advice = advice_on_another_system(workspace, real_path(query.cwd))
            raise Problem(f"No tests were found. {advice or f'They come from {systems}.'}")
        if not targets:
            targets = list(await asyncio.to_thread(lookup.loose_programs, workspace))
            targets = [each for each in targets if each.cwd == real_path(query.cwd)] or targets
        if not targets:
            raise Problem(nothing_to_run(workspace))
        by_name = {target.name: target for target in targets}
        return Candidates([by_name[self._choose(list(by_name))]])

    async def containing(self, file: Path) -> Candidates:
        workspace, query = self._workspace, self._query
        if not query.tests and (configured := await self._configured_for(file)):
            return Candidates(configured, file)
        projects = await asyncio.to_thread(projects_around, workspace, file)
        apart = projects_of_tests(workspace, file) if is_header(file) else []
        affected = frozenset[Path]()
        if projects or apart:
            affected = await asyncio.to_thread(with_includers, workspace, file)
        projects += (each for each in apart if any(each.root in f.parents for f in affected))
        for project in projects:
            folder = await self._prepared(project, affected)
            if folder and (holders := folder.holding(affected)):
                holders = await asyncio.to_thread(self._with_the_tested, folder, holders)
                target = self._among(project, folder, holders, file)
                return Candidates([replace(target, affected=affected)], file)
        if loose := await asyncio.to_thread(lookup.loose_for, workspace, file):
            return Candidates(loose, file)
        raise no_program_contains(workspace, file)

    async def _configured_for(self, file: Path) -> list[Target]:
        targets = await lookup.configured_for(self._workspace, file)
        configured = lookup.configured_targets(self._workspace)
        loose = [t for t in configured if isinstance(t, LooseProgram) and t.main == file]
        # A project's program for the same source would lack the target's settings.
        if loose:
            projects = await asyncio.to_thread(projects_around, self._workspace, file)
            targets += loose if projects else []
        # Without `sources`, only its build system knows what a named program contains.
        undecided = [
            each
            for each in configured
            if isinstance(each, NamedProgram) and each.settings.sources is None
        ]
        if undecided and is_code(file):
            affected = await asyncio.to_thread(with_includers, self._workspace, file)
            for each in undecided:
                if holder := await each.if_holding(file, affected, self._context):
                    targets.append(holder)
        return targets

    def _with_the_tested(self, folder: BuildFolder, holders: list[Artifact]) -> list[Artifact]:
        """Notes the programs that a test program starts."""
        untested = [h for h in holders if not (h.is_library or h.is_test or h.is_tested)]
        programs = Programs(self._workspace, untested)
        drivers = folder.run_by_tests if untested else []
        started = {each for driver in drivers for each in programs.run_from(driver)}
        return [replace(each, is_tested=True) if each in started else each for each in holders]

    def _among(
        self, project: BuildSystem, folder: BuildFolder, holders: list[Artifact], file: Path
    ) -> ProjectProgram:
        programs = [each for each in holders if not each.is_library]
        tests = [each for each in programs if each.is_test]
        tested = [each for each in programs if each.is_test or each.is_tested]
        if not programs:
            return self._target(project, folder, holders[:1])
        if self._query.part:  # Every test links a Rust library, but only one holds its unit tests.
            smallest = min(tests or programs, key=lambda each: len(each.sources))
            return self._target(project, folder, [smallest])
        usual = _usual(programs)
        if self._context.prefers_tests:  # Most Makefiles build their tests only for `make check`.
            usual += [each for each in tests if each not in usual]
        names = [ALL_TESTS] if tested and len(usual) > 1 else []
        names += [each.name for each in sorted(usual, key=lambda each: (each.is_test, each.name))]
        # A save takes the tests, unless the user has chosen a program for a run of their own.
        has_chosen = not set(names).isdisjoint(self._context.answers.get(PROGRAM, ()))
        is_default = ALL_TESTS in names and self._context.prefers_tests and not has_chosen
        choice = ALL_TESTS if self._query.tests or is_default else self._choose(names, file.name)
        if choice == ALL_TESTS:
            # A program that is no test may still be started by a test's script.
            name = f"the tests of {self._workspace.label(file)}"
            suite = self._target(project, folder, tested or programs, name)
            unasked = one_of(names, file.name) if is_default else None
            return replace(suite, scope=Scope.TESTS, unasked=unasked)
        return self._target(project, folder, [each for each in programs if each.name == choice][:1])

    def _target(
        self, project: BuildSystem, folder: BuildFolder, artifacts: list[Artifact], name: str = ""
    ) -> ProjectProgram:
        name = name or artifacts[0].name
        return target_for(name, self._defaults, project, folder, artifacts, self._context)

    def _choose(self, names: list[str], subject: str = "") -> str:
        return names[0] if len(names) == 1 else self._context.answer(one_of(names, subject))

    async def _projects(self) -> list[BuildSystem]:
        around = await asyncio.to_thread(
            projects_around, self._workspace, real_path(self._query.cwd)
        )
        if self._query.tests and not around:
            around = await asyncio.to_thread(self._project_below)
        return [each for each in around if each is around[0] or not isinstance(each, Setuptools)]

    def _project_below(self) -> list[BuildSystem]:
        """A repository may keep its one project in a subfolder."""
        workspace, here = self._workspace, real_path(self._query.cwd)
        if advice_on_another_system(workspace, here):
            return []
        roots = [root for root in project_roots(workspace) if root.is_relative_to(here)]
        if len(roots) > 1:
            names = listed(map(workspace.label, roots), "or", 40)
            raise Problem(f"There are several projects. Run the tests from one of them: {names}.")
        return projects_around(workspace, roots[0]) if roots else []

    async def _prepared(self, project: BuildSystem, files: frozenset[Path]) -> BuildFolder | None:
        return await prepare(project, self._defaults, self._context, files)


def _usual(programs: list[Artifact]) -> list[Artifact]:
    return [each for each in programs if not each.is_optional] or programs


def _existing(workspace: Workspace, name: str, cwd: Path) -> Path:
    if os.path.lexists(cwd / name):
        return path_in(cwd, name)
    if "/" not in name and (on_path := shutil.which(name)):
        return Path(on_path).absolute()
    raise NoProgram(f"`{name}` is neither a target nor a file. `valgrind-lsp targets` lists them.")
