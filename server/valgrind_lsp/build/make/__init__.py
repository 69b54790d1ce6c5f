"""Make and Autotools. They build among the sources, so we build in a mirror of the workspace."""

import asyncio
import os
import re
from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from valgrind_lsp.build.building import build_what_builds
from valgrind_lsp.build.compiler import libraries_by_path
from valgrind_lsp.build.make.autotools import Autotools
from valgrind_lsp.build.make.plan import Action, Goal, Invocation, Kind, Plan, Purpose, Step
from valgrind_lsp.build.make.twin import Twin
from valgrind_lsp.build.mirror import Mirror
from valgrind_lsp.build.mirror.built_binaries import (
    LIBTOOL_FOLDER,
    binaries_below,
    built_artifacts,
    is_named_like_a_test,
)
from valgrind_lsp.build.mirror.wrappers import Wrappers
from valgrind_lsp.build.sources import sources_of
from valgrind_lsp.build.system import (
    Artifact,
    BuildContext,
    BuildFolder,
    BuildSystem,
    Rules,
    files_named,
    mentions,
    search_path,
)
from valgrind_lsp.model.case import Test
from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.model.result import Build
from valgrind_lsp.source.includes import string_literals
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.workspace.git import tracked
from valgrind_lsp.workspace.workspace import source_text

# Up to this many programs are built to see which of them link a file from a static library.
MAX_BUILT_TO_TELL = 4

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")


@dataclass(frozen=True, kw_only=True)
class MakeFolder(BuildFolder):
    twin: Twin
    plan: Plan
    outputs: dict[str, Path]  # By the name of the artifact.

    async def rules(self, files: Collection[Path], context: BuildContext) -> Rules:
        return [(self.path, list(await asyncio.to_thread(self.twin.wrappers.inputs)))]

    async def build(self, artifacts: Sequence[Artifact], context: BuildContext) -> list[Artifact]:
        outputs = [self.outputs[artifact.name] for artifact in artifacts]
        current = replace(self, plan=await self.twin.build(self.plan, outputs, context))
        return [current._as_built(artifact) for artifact in artifacts]

    async def tests(self, built: Sequence[Artifact], context: BuildContext) -> list[Test]:
        plan, mirror = await self._latest_plan(), self.twin.mirror
        if not plan.tests:
            return await super().tests(built, context)
        programs, tests = plan.programs(), []
        started = {test.command[0] for test in plan.tests}
        usual = [each for each in programs if plan.steps[each].purpose is Purpose.DEFAULT]
        for test in plan.tests:
            is_direct = Path(test.command[0]) in programs
            # Other tests' programs are no concern of this one. A script may start any program.
            inputs = [each for each in test.inputs if not is_direct or str(each) not in started]
            if not is_direct and programs.keys().isdisjoint(inputs):
                inputs += usual
            # A relative path in `writable` has to mean the user's own file.
            is_at_home = is_direct and context.settings.writable
            home = mirror.original_of(test.cwd)
            tests.append(
                replace(
                    test,
                    cwd=home if is_at_home and home.is_dir() else test.cwd,
                    inputs=tuple(inputs),
                    originals=tuple(map(mirror.original_of, test.originals)),
                )
            )
        return tests

    async def build_for_tests(
        self, tests: Sequence[Test], context: BuildContext, *, everything: bool, built: Set[Path]
    ) -> None:
        plan = await self._latest_plan()
        linked = (Kind.PROGRAM, Kind.SHARED_LIBRARY, Kind.COPY)
        steps = {o: step for o, step in plan.steps.items() if step.action.kind in linked}
        usual = [output for output, step in steps.items() if step.purpose is not Purpose.OTHER]
        mentioned = await asyncio.to_thread(_words_in, plan, tests)
        wanted = [output for output in usual if everything or output.name in mentioned]
        wanted += (each for test in tests for each in test.inputs if each in steps)
        # What does not build is named if a test is known to start it.
        await build_what_builds(
            [each for each in dict.fromkeys(wanted) if each not in built],
            partial(self.twin.build, plan, context=context),
            lambda output: _sources(self.twin, plan.parts_of(output)),
        )
        await self.twin.prepare_tests(plan, context)

    def described(self, artifact: Artifact) -> Build:
        if artifact.is_prebuilt:
            return Build(f"{artifact.name}, used as it is")
        optimisation = self.twin.wrappers.optimisation()
        parts = self.plan.parts_of(self.outputs[artifact.name])
        compiled = [each for part in parts for each in (part, _libtool_object(part))]
        levels = {optimisation[each] for each in compiled if each in optimisation}
        return Build(self.origin, any(levels) if levels else None)

    def environment(self, artifact: Artifact) -> dict[str, str]:
        env = {}
        if artifact.libraries:
            env["LD_LIBRARY_PATH"] = search_path("LD_LIBRARY_PATH", artifact.libraries)
        if (autotools := self.twin.autotools) and artifact.is_test:
            subfolder = os.path.relpath(self.cwd(artifact), autotools.build_folder)
            env["srcdir"] = os.path.relpath(autotools.root / subfolder, self.cwd(artifact))
        return env

    def cwd(self, test: Artifact) -> Path:
        folder = self.twin.mirror.original_of(self.plan.steps[self.outputs[test.name]].folder)
        return folder if folder.is_dir() else self.twin.root

    async def _latest_plan(self) -> Plan:
        """The build that has just ended may have made a new one."""
        return await asyncio.to_thread(self.twin.last_plan) or self.plan

    def _as_built(self, artifact: Artifact) -> Artifact:
        output = self.outputs[artifact.name]
        if (path := self._binary(output)) is None:
            if (own := self.twin.mirror.original_of(output)).is_file():  # It was built by hand.
                return replace(artifact, path=own, is_prebuilt=True)
            raise BuildFailed(
                f"Make ran, but left no {artifact.name}. If its rule moves or deletes that file, "
                "describe the program as a target, with `build` and `program`."
            )
        steps = list(filter(None, map(self.plan.steps.get, self.plan.parts_of(output))))
        shared = (s.action.output for s in steps[1:] if s.action.kind is Kind.SHARED_LIBRARY)
        searched = {each for step in steps for each in step.include_folders}
        return replace(
            artifact,
            path=path,
            stand_in=None if path == output else output,
            libraries=tuple(filter(None, map(self._binary, shared))),
            include_folders=tuple(map(self.twin.mirror.original_of, searched)),
        )

    def _binary(self, output: Path) -> Path | None:
        """Libtool hides the real file, and a rule may move it to another name."""
        name = f"{output.stem}.so" if output.suffix == ".la" else output.name
        actions = (step.action for step in self.plan.steps.values())
        copies = (a.output for a in actions if a.kind is Kind.COPY and output in a.inputs)
        places = [output.parent / LIBTOOL_FOLDER / name, output.with_name(name), *copies]
        return next(filter(Path.is_file, places), None)


class Make(BuildSystem):
    name = "Make"
    can_sanitize = True
    input_names = r"(GNUm|M|m)akefile.*|config(ure|\.status)|.*\.(mk|mak|ac|am)"

    @classmethod
    def is_root(cls, folder: Path) -> bool:
        has_makefile = any((folder / name).is_file() for name in _MAKEFILES)
        is_generated = (folder / "CMakeCache.txt").exists()
        return (has_makefile and not is_generated) or Autotools.at(folder) is not None

    def has_tests(self) -> bool:
        names = (*_MAKEFILES, "Makefile.in")
        if mentions((self.root / name for name in names), r"(?m)^(check|tests?)\b[^=\n]*:(?!=)"):
            return True
        return mentions(files_named("Makefile.am", self.root), r"(?m)^TESTS\b")

    def is_set_up(self) -> bool:
        """A binary that came with the repository is no sign that the user has built anything."""
        binaries = binaries_below(self.root).keys()
        return bool(binaries and binaries - tracked(self.root))

    async def known(self) -> BuildFolder | None:
        twin = self._twin(optimised=False)
        plan = await asyncio.to_thread(twin.last_plan) or Plan({}, frozenset(), {})
        built = await built_artifacts(self.workspace, self.root)
        if not plan.steps and not built:
            return None
        programs = [each for each in built if each.sources and not each.is_library]
        return self._folder(twin, _with_default_goal_for(programs, plan, twin), built)

    async def prepared(self, context: BuildContext, files: Set[Path]) -> BuildFolder | None:
        twin = self._twin(optimised=context.optimised, sanitizers=context.sanitizers)
        plan = await twin.updated_plan(context)
        built = await built_artifacts(self.workspace, self.root)
        folder = await asyncio.to_thread(self._folder, twin, plan, built)
        if folder.holding(files):
            return await self._narrowed(folder, built, files, context)
        # A dry run cannot see into a script. What the user has built shows that there is more.
        unplanned = [each for each in built if each.sources & files or (each.sources and not files)]
        if unplanned and (files or not folder.artifacts):
            await twin.make(plan, Goal(Invocation(twin.folder)), context)
            made = [each for each in unplanned if twin.mirror.has_own_copy_of(each.path)]
            return self._folder(twin, _with_default_goal_for(made, plan, twin), built)
        return folder

    def _twin(self, *, optimised: bool, sanitizers: str | None = None) -> Twin:
        home = self.twin_for(optimised=optimised, sanitizers=sanitizers)
        wrappers = Wrappers(Mirror(self.workspace.root, home), optimised, sanitizers)
        return Twin(self.root, wrappers, Autotools.at(self.root))

    def _folder(self, twin: Twin, plan: Plan, built: Sequence[Artifact]) -> MakeFolder:
        outputs = {
            self.workspace.label(twin.mirror.original_of(output)): output
            for output, step in plan.steps.items()
            if step.action.kind in (Kind.PROGRAM, Kind.SHARED_LIBRARY)
        }
        in_use = {each.name for each in built if not each.is_library} & outputs.keys()
        artifacts, started = [], {Path(test.command[0]) for test in plan.tests}
        has_scripts = not started <= plan.steps.keys()
        # Many programs link the same large library.
        sources_in = cache(lambda part: _sources(twin, plan.parts_of(part)))
        for name, output in outputs.items():
            step = plan.steps[output]
            is_program = step.action.kind is Kind.PROGRAM
            is_likely = is_named_like_a_test(name) and (output in started or not plan.tests)
            is_likely |= step.is_run_at_once and output in started
            is_test = step.purpose is Purpose.TESTS or is_likely
            may_be_started = has_scripts and step.purpose is not Purpose.OTHER
            artifacts.append(
                Artifact(
                    name=name,
                    path=output,
                    sources=frozenset().union(*map(sources_in, step.action.inputs)),
                    prebuilt_inputs=libraries_by_path(
                        str(twin.mirror.original_of(each))
                        for each in step.action.inputs
                        if each not in plan.steps
                    ),
                    is_library=not is_program,
                    is_test=is_program and is_test,
                    is_tested=is_program and (output in started or may_be_started),
                    is_optional=name not in in_use
                    if in_use
                    else step.purpose is not Purpose.DEFAULT,
                )
            )
        origin = f"{'Autotools' if twin.autotools else 'Make'}, in a separate build in the cache"
        home = twin.mirror.copy_of(twin.mirror.original)
        return MakeFolder(home, origin, tuple(artifacts), twin=twin, plan=plan, outputs=outputs)

    async def _narrowed(
        self, folder: MakeFolder, built: Sequence[Artifact], files: Set[Path], context: BuildContext
    ) -> MakeFolder:
        """Leave out the programs that link an archive with one of `files`, but not that member."""
        twin, plan = folder.twin, folder.plan
        holders = [each for each in folder.holding(files) if not each.is_library]
        doubtful = [
            each
            for each in holders
            if files.isdisjoint(_sources(twin, plan.parts_of(each.path, through_archives=False)))
        ]
        if len(holders) < 2 or not doubtful:
            return folder
        linked = {each.name: each.sources for each in built if each.sources}
        unknown = [
            each.path
            for each in doubtful
            if each.name not in linked and not each.is_optional and not each.path.exists()
        ]
        if 0 < len(unknown) <= MAX_BUILT_TO_TELL:
            await twin.build(plan, unknown, context)
        in_twin = await sources_of(self.workspace, [each.path for each in doubtful])
        unrelated = [
            each
            for each in doubtful
            if (held := in_twin[each.path] | linked.get(each.name, frozenset()))
            and files.isdisjoint(held)
        ]
        if len(unrelated) == len(holders):  # The file may be new, and only linking again can tell.
            return folder
        return replace(folder, artifacts=tuple(a for a in folder.artifacts if a not in unrelated))


def _sources(twin: Twin, parts: Sequence[Path]) -> frozenset[Path]:
    return frozenset(twin.mirror.original_of(part) for part in parts if is_code(part))


def _words_in(plan: Plan, tests: Sequence[Test]) -> set[str]:
    """A test may start or load another product, whose name it is given or has in a string."""
    texts = [word for test in tests for word in (*test.command[1:], *map(str, test.env.values()))]
    for test in tests:
        for part in plan.parts_of(Path(test.command[0]), through_archives=False):
            if step := plan.steps.get(part):
                texts += (word for word in step.action.words if word.startswith("-D"))
            elif is_code(part) and part.is_file():
                texts += string_literals(source_text(part) or "")
    return {word for text in texts for word in re.findall(r"[\w.+-]+", text)}


def _libtool_object(part: Path) -> Path:
    return part.parent / LIBTOOL_FOLDER / f"{part.stem}.o" if part.suffix == ".lo" else part


def _with_default_goal_for(artifacts: Sequence[Artifact], plan: Plan, twin: Twin) -> Plan:
    """The plan, and a step for each of the user's binaries that it lacks."""
    steps, goal = dict(plan.steps), Goal(Invocation(twin.folder))
    for each in artifacts:
        kind = Kind.SHARED_LIBRARY if each.is_library else Kind.PROGRAM
        output, inputs = twin.mirror.copy_of(each.path), map(twin.mirror.copy_of, each.sources)
        action = Action(kind, output, tuple(inputs))
        steps.setdefault(output, Step(action, twin.folder, goal, goal, Purpose.DEFAULT))
    return replace(plan, steps=steps)
