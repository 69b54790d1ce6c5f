"""A Make project's twin: a mirror of the workspace, in which `make` builds through our wrappers."""

import asyncio
import os
import re
import shlex
import shutil
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count, groupby
from pathlib import Path

from valgrind_lsp.build.make.autotools import Autotools
from valgrind_lsp.build.make.commands import is_script
from valgrind_lsp.build.make.dry_run import plan_by_dry_run
from valgrind_lsp.build.make.plan import (
    Chore,
    Goal,
    Invocation,
    Kind,
    Plan,
    Step,
    is_shared_library,
)
from valgrind_lsp.build.mirror import Mirror
from valgrind_lsp.build.mirror.built_binaries import LIBTOOL_FOLDER, linkage_of
from valgrind_lsp.build.mirror.wrapper_script import HELD
from valgrind_lsp.build.mirror.wrappers import Wrappers
from valgrind_lsp.build.sources import named_sources
from valgrind_lsp.build.system import BuildContext
from valgrind_lsp.build.twins import remove_damaged, sealing
from valgrind_lsp.model import events
from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.source.languages import C_FAMILY_SUFFIXES, Language, is_code, source_language
from valgrind_lsp.system.cache import remove, run_folder
from valgrind_lsp.system.installation import require
from valgrind_lsp.system.records import read_record, write_record
from valgrind_lsp.workspace.files import MAX_FILES, modified, walk
from valgrind_lsp.workspace.folders import digest
from valgrind_lsp.workspace.memo import until_changed

MAX_WIDENINGS = 4  # After this many, the whole tree is copied.

_BY_HAND = "valgrind-lsp-step"
_BUILD_FILE = re.compile(r"(GNUm|M|m)akefile.*|configure.*|config\.status")
_BY_PRODUCT = re.compile(rf".*\.(d|lo|la|gch|s?mod|gcda|gcno)|{re.escape(LIBTOOL_FOLDER)}")
_FLAGS = re.compile(r"[CF]C|CXX|\w*(FLAGS|LIBS)")
_VARIES = {"PWD", "OLDPWD", "SHLVL", "TERM", "_"}  # Between an editor and a terminal.
_EDITORS_OWN = re.compile(r"\..*\.sw.|.*~|\.?#.*")  # These change at every save.
# Errors which show that `make PROGRAM` needs something that a goal such as `all` does first.
_LACKS_A_PREREQUISITE = re.compile(
    r"(?i)no such file|no rule to make|undefined reference|cannot (find|open)|can't create"
    r"|file not found|unable to open"
)


@dataclass(frozen=True, slots=True)
class _Saved:
    plan: Plan
    sources: frozenset[Path]  # The code that the mirror held then.
    basis: str  # A digest of all that the plan came from.


@dataclass(frozen=True)
class Twin:
    root: Path  # The user's folder with the top Makefile, or with `configure.ac`.
    wrappers: Wrappers
    autotools: Autotools | None

    @property
    def mirror(self) -> Mirror:
        return self.wrappers.mirror

    @property
    def folder(self) -> Path:
        """Where the top `make` runs."""
        return self.mirror.copy_of(self.autotools.build_folder if self.autotools else self.root)

    def last_plan(self) -> Plan | None:
        saved = self._saved()
        return saved.plan if saved else None

    async def updated_plan(self, context: BuildContext) -> Plan:
        """Bring the mirror up to date. Make is asked again only if its answer may have changed."""
        return await self._with_enough_mirrored(partial(self._updated_plan, context))

    async def build(self, known: Plan, outputs: Sequence[Path], context: BuildContext) -> Plan:
        """`known` may have steps for programs that the user has built, and no dry run shows."""

        async def attempt() -> Plan:
            plan = await self._updated_plan(context)
            unplanned = {each: known.steps[each] for each in outputs if each not in plan.steps}
            plan = replace(plan, steps=plan.steps | unplanned)
            await asyncio.to_thread(remove_damaged, self.mirror.home)
            objects = (o for o, step in plan.steps.items() if step.action.kind is Kind.OBJECT)
            made = [*plan.steps, *(each.with_suffix(".d") for each in objects)]
            async with sealing(self.mirror.home, partial(filter, self.mirror.owns, made)):
                await self._build(plan, outputs, context)
            read = await asyncio.to_thread(self.wrappers.inputs) if self.mirror.has_links else ()
            self.mirror.want(file.parent for file in read)
            return plan

        return await self._with_enough_mirrored(attempt)

    async def prepare_tests(self, plan: Plan, context: BuildContext) -> None:
        for goal in _joined_goals(plan.preparations):
            with suppress(BuildFailed):  # It may be the manual. A test will say what it lacks.
                await self.make(plan, goal, context, ["--keep-going"])

    async def _with_enough_mirrored(self, work: Callable[[], Awaitable[Plan]]) -> Plan:
        """In a huge tree, work that turns out to use a folder that is only linked is done again."""
        for tries in count():
            if tries == MAX_WIDENINGS:
                self.mirror.want_all()
            before = self.mirror.wanted()
            try:
                plan = await work()
            except BuildFailed as failure:
                # From within a linked folder, `..` is the user's, which lacks what we generate.
                is_lacking = _LACKS_A_PREREQUISITE.search(failure.first_error)
                if self.mirror.wanted() == before and is_lacking and "../" in failure.first_error:
                    self.mirror.want_all()
                if self.mirror.wanted() == before:
                    raise
            else:
                if self.mirror.wanted() == before:
                    break
        return plan

    async def _updated_plan(self, context: BuildContext) -> Plan:
        home, saved = self.mirror.home, self._saved()
        if saved is None and any(chain(home.glob("plan.*"), home.glob("compiled.*"))):
            # Without its plan we cannot tell what was built, and a dry run would leave that out.
            await asyncio.to_thread(remove, home)
        known = saved.plan if saved else None
        files = await asyncio.to_thread(self._update_mirror, known, with_binaries=bool(saved))
        if self.autotools:
            await self.autotools.configure(self.wrappers, context)
        sources = frozenset(filter(is_code, files))
        if saved and saved.basis == await asyncio.to_thread(
            self._basis, saved.plan, files, context
        ):
            return saved.plan

        context.runner.tell(events.Step(f"Asking Make what {self.root.name} builds"))
        if saved:
            self._forget_renamed_headers(saved.sources, sources)
            # The user may have built what the old plan lacks. A dry run would leave that out.
            await asyncio.to_thread(self._update_mirror, saved.plan, with_binaries=False)
        with _set_aside(known, self.mirror) as put_back:
            plan = await plan_by_dry_run(self.folder, self.wrappers, context)
            # A file is kept only if the command that made it is still the same.
            put_back.update((output, step.action) for output, step in plan.steps.items())
        files = await asyncio.to_thread(self._update_mirror, plan)
        basis = await asyncio.to_thread(self._basis, plan, files, context)
        write_record(self._plan_file, _Saved(plan, sources, basis))
        if self.mirror.has_links:
            # A script may go into any folder below its own, and `..` must lead back from there.
            scripts = (file for test in plan.tests for file in test.originals if is_script(file))
            tops = {self.mirror.original_of(each.parent) for each in scripts}
            tops = set(filter(lambda top: top.is_relative_to(self.mirror.original), tops))
            self.mirror.want([*plan.folders(), *(f for top in tops for f, _, _ in walk(top))])
        return plan

    async def _build(self, plan: Plan, outputs: Sequence[Path], context: BuildContext) -> None:
        steps = _inputs_first(plan.steps_for(outputs))
        self._put_back_held(plan)  # In case the last build was killed.
        await asyncio.to_thread(self._delete_stale, steps, self._unrecorded(steps))
        done = await self._do_chores(plan, (), context)
        if await self._regenerate(plan, context) or done:
            await asyncio.to_thread(self._delete_stale, steps, set())
        try:
            await self._make_steps(plan, steps, context)
        except BuildFailed as failure:
            if not _LACKS_A_PREREQUISITE.search(failure.first_error):
                raise
            await self._make_with_prerequisites(plan, steps, outputs, context)
        await self._do_chores(plan, done, context)
        # The build may have changed a generated header or a Fortran module that no rule mentions.
        rounds: list[set[Path]] = []
        while stale := await asyncio.to_thread(self._delete_stale, steps, set()):
            await self._make_steps(plan, steps, context)
            if stale in rounds:  # Every build regenerates it, as with a time stamp.
                break
            rounds.append(stale)

    async def make(
        self, plan: Plan, goal: Goal, context: BuildContext, options: Sequence[str] = ()
    ) -> None:
        invocation = goal.invocation
        env = self.wrappers.environment(context.settings.env, plan.compilers)
        words = [require("make", "make"), *invocation.arguments, *options]
        words += [*self._redirected_compilers(plan, invocation), "--", *goal.names]
        held = [output for output, step in plan.steps.items() if step.is_run_at_once]
        env |= {**dict(invocation.env), "VALGRIND_LSP_HELD": "\n".join(map(str, held))}
        # One that has a rule would then look out of date to Make for ever.
        rewritten = {name for chore in plan.chores for name in chore.names}
        rewritten -= {path.name for path in plan.generated}
        try:
            await self.wrappers.run(context, words, invocation.cwd, env, rewritten)
        except BuildFailed:
            # A recipe that checks what its program prints fails on the wrapper's stand-in.
            own = [Path(f"{each}{HELD}") for each in held if plan.steps[each].goal == goal]
            if not own or not all(map(Path.exists, own)):
                raise
        finally:
            self._put_back_held(plan)

    def _put_back_held(self, plan: Plan) -> None:
        for program, step in plan.steps.items():
            if step.is_run_at_once and self.mirror.owns(program):
                with suppress(FileNotFoundError):
                    Path(f"{program}{HELD}").replace(program)

    async def _do_chores(
        self, plan: Plan, done: Collection[Chore], context: BuildContext
    ) -> list[Chore]:
        """Those that mention a file which the compiler has read, as `make` would do them first."""
        if not (left := [chore for chore in plan.chores if chore not in done]):
            return []
        inputs = await asyncio.to_thread(self.wrappers.inputs)
        read = {path.name for path in inputs if path.is_relative_to(self.mirror.top)}
        due = [chore for chore in left if chore.names & read]
        for goal in _joined_goals(chore.goal for chore in due):
            await self.make(plan, goal, context)
        return due

    async def _make_with_prerequisites(
        self, plan: Plan, steps: Sequence[Step], outputs: Sequence[Path], context: BuildContext
    ) -> None:
        may_borrow = True
        for goal in dict.fromkeys(s.wider_goal for s in steps if s.action.output in outputs):
            try:
                await self.make(plan, goal, context)
            except BuildFailed as failure:  # It may fail later, in a part that we do not need.
                # An old library must not stand in for one that no longer compiles.
                if not _LACKS_A_PREREQUISITE.search(failure.first_error):
                    may_borrow = False
        try:
            await self._make_steps(plan, steps, context)
        except BuildFailed:
            if not (may_borrow and self._borrow_missing_inputs(plan, steps)):
                raise
            await self._make_steps(plan, steps, context)

    def _borrow_missing_inputs(self, plan: Plan, steps: Sequence[Step]) -> bool:
        """Link in the inputs that no rule makes, such as a dependency built with CMake."""
        wanted = set()
        for step in steps:
            wanted |= {*step.include_folders, *step.action.inputs}
        for library in list(filter(is_shared_library, wanted)):  # The loader uses another name.
            versions = f"{library.name.partition('.so')[0]}.so*"
            found = self.mirror.original_of(library.parent).glob(versions)
            wanted |= {library.with_name(each.name) for each in found}
        made = {path for output in plan.steps for path in (output, *output.parents)}
        to_come = {path for path in made if not path.exists()}  # A link would be in their way.
        free = (path for path in sorted(wanted - made) if to_come.isdisjoint(path.parents))
        borrowed = [path for path in free if self.mirror.borrow(path)]
        return bool(borrowed)

    async def _regenerate(self, plan: Plan, context: BuildContext) -> bool:
        """Update generated code that only a wider goal may ask for, as with `BUILT_SOURCES`."""
        existing = {path: goal for path, goal in plan.generated.items() if path.exists()}
        if not existing:
            return False
        read = await asyncio.to_thread(self.wrappers.inputs)
        for goal in _joined_goals(goal for path, goal in existing.items() if path in read):
            await self.make(plan, goal, context)
        for goal in _joined_goals(goal for path, goal in existing.items() if path not in read):
            with suppress(BuildFailed):  # Only another program may need this file.
                await self.make(plan, goal, context, ["--keep-going"])
        return True

    async def _make_steps(self, plan: Plan, steps: Sequence[Step], context: BuildContext) -> None:
        """Only compilers run side by side, as many Makefiles are not safe to run in parallel."""
        missing = [s for s in steps if _is_independent(s, plan) and not s.action.output.exists()]
        if len(missing) > 1:
            for goal in _joined_goals(step.goal for step in missing):
                await self.make(plan, goal, context, [f"--jobs={os.cpu_count() or 1}"])
        # Make is asked even for a program that is there, as it may know of inputs that we do not.
        rest = [
            s for s in steps if s.action.kind is not Kind.OBJECT or not s.action.output.exists()
        ]
        for (is_by_hand, is_alone), group in groupby(
            rest, lambda s: (bool(s.by_hand_in), s.is_run_at_once)
        ):
            if is_by_hand:
                await self._make_by_hand(plan, group, context)
                continue
            goals = dict.fromkeys(step.goal for step in group)
            for goal in goals if is_alone else _joined_goals(goals):
                await self.make(plan, goal, context)
        # A parent's loop may go on after an error, and then only the child's `make` tells of it.
        lacking = [s for s in steps if s.own_goal and not s.action.output.exists()]
        if any(s.action.kind is Kind.PROGRAM for s in lacking) and (own := lacking[0].own_goal):
            await self.make(plan, own, context)

    async def _make_by_hand(self, plan: Plan, steps: Iterable[Step], context: BuildContext) -> None:
        """Through a rule of our own, so that the command gets what the Makefile exports."""
        for step in (each for each in steps if not each.action.output.exists()):
            action, wrapper = step.action, self.wrappers.wrapper_for
            words = [str(wrapper(w)) if w == action.compiler else w for w in action.words]
            if self.mirror.owns(action.output):
                action.output.parent.mkdir(parents=True, exist_ok=True)
            command = f"cd {shlex.quote(str(step.by_hand_in))} && {shlex.join(words)}"
            own = context.with_variables({"VALGRIND_LSP_COMMAND": command})
            rule = f'--eval={_BY_HAND}: ; @eval "$$VALGRIND_LSP_COMMAND"'
            await self.make(plan, Goal(step.goal.invocation, (_BY_HAND,)), own, [rule])

    def _redirected_compilers(self, plan: Plan, invocation: Invocation) -> list[str]:
        steps = plan.steps.values()
        folder = next((s.folder for s in steps if s.goal.invocation == invocation), self.folder)
        assignments = []
        for name, value in plan.compiler_variables.get(folder, {}).items():
            compiler, _, flags = value.partition(" ")
            if compiler in plan.compilers:
                wrapper = shlex.quote(str(self.wrappers.wrapper_for(compiler)))
                assignments.append(f"{name}={wrapper} {flags}")
        return assignments

    def _unrecorded(self, steps: Sequence[Step]) -> set[Path]:
        """The objects whose headers no wrapper recorded. Libtool tracks its own."""
        compiled = (s.action for s in steps if any(map(source_language, s.action.inputs)))
        outputs = {action.output for action in compiled if action.output.suffix != ".lo"}
        return outputs - self.wrappers.optimisation().keys()

    def _delete_stale(self, steps: Sequence[Step], also: set[Path]) -> set[Path]:
        """Delete what has to be made again, and all that these steps make from it."""
        stale = also | set(self.wrappers.delete_stale())
        for action in (step.action for step in steps):
            made = modified(action.output)
            is_behind = any(each in stale or 0 < made < modified(each) for each in action.inputs)
            if is_behind and not action.output.is_symlink():
                stale.add(action.output)
            if action.output in stale and self.mirror.owns(action.output):
                remove(action.output)
        return stale & {step.action.output for step in steps}

    def _update_mirror(self, plan: Plan | None, *, with_binaries: bool = True) -> list[Path]:
        """Gives the files that it holds. Those that the user's own builds made are left out."""

        def leaves_out(path: Path) -> bool:
            if self.autotools and self.autotools.is_made_by_configure(path):
                return True
            if is_code(path):
                return False
            if _BY_PRODUCT.fullmatch(path.name):
                return path.name == LIBTOOL_FOLDER or (path.is_file() and not _is_data(path))
            if plan and self.mirror.copy_of(path) in plan.steps:
                return True
            linkage = linkage_of(path)
            if linkage and self._is_built_from_the_workspace(path):
                return True
            # A library or an object that no rule makes is an input, such as a vendor's.
            return not with_binaries and (path.suffix in (".o", ".a") or linkage is not None)

        return self.mirror.update(leaves_out, needs=_BUILD_FILE)

    def _is_built_from_the_workspace(self, binary: Path) -> bool:
        names = named_sources(binary)
        return any(Path(name).is_relative_to(self.mirror.original) for name in names)

    def _forget_renamed_headers(self, before: frozenset[Path], now: frozenset[Path]) -> None:
        self.wrappers.delete_stale(new_files=now - before)
        if before - now:  # A list of dependencies that names a removed header stops `make`.
            for folder, _, names in os.walk(self.mirror.copy_of(self.root)):
                for name in (name for name in names if name.endswith(".d")):
                    Path(folder, name).unlink()

    def _basis(self, plan: Plan, files: Sequence[Path], context: BuildContext) -> str:
        makefiles = [self.mirror.original_of(file) for file in sorted(plan.makefiles)]
        templates = [file.with_name(f"{file.name}.am") for file in makefiles]
        candidates = [*makefiles, *templates, self.root / "configure.ac", self.root / "GNUmakefile"]
        own = (self.mirror.copy_of(file) for file in candidates if file.exists())
        times = [(file, modified(file)) for file in own if file.suffix != ".d"]
        mentioned = {word for file in makefiles if file.suffix != ".d" for word in _words_in(file)}
        flags = {
            name: value
            for name, value in os.environ.items()
            if _FLAGS.fullmatch(name) or (name in mentioned and name not in _VARIES)
        }
        configured = modified(self.folder / "config.status")
        env = context.settings.env, sorted(flags.items())
        return digest(times, env, configured, self._readable_by_make(files), self._linked_files())

    def _linked_files(self) -> list[object]:
        """As `_readable_by_make`, for the folders that are only linked."""
        if (copied := self.mirror.wanted()) is None:
            return []
        return [
            name if name.endswith(C_FAMILY_SUFFIXES) else (name, modified(folder / name))
            for folder, _, names in walk(self.mirror.original)
            if folder not in copied
            for name in names
        ]

    def _readable_by_make(self, files: Sequence[Path]) -> list[tuple[Path, int]]:
        """What may change the plan: the names of code files, and the content of other files."""
        originals = (self.mirror.original_of(file) for file in sorted(files, key=str))
        return [
            (file, 0 if is_code(file) or file.is_dir() else modified(file))
            for file in originals
            if not _EDITORS_OWN.fullmatch(file.name)
        ]

    @property
    def _plan_file(self) -> Path:
        return self.mirror.home / "plan.record"

    def _saved(self) -> _Saved | None:
        return read_record(self._plan_file, _Saved)


@contextmanager
def _set_aside(plan: Plan | None, mirror: Mirror) -> Iterator[dict[Path, object]]:
    """Hide what the plan has built, as a dry run lists only what is still to do.

    The caller fills in the actions of the new plan. A file whose action is unchanged comes back.
    """
    new_actions: dict[Path, object] = {}
    actions = [step.action for step in plan.steps.values()] if plan else []
    built = [each for each in actions if os.path.lexists(each.output) and mirror.owns(each.output)]
    with run_folder() as folder:
        for index, action in enumerate(built):
            shutil.move(action.output, folder / str(index))
        yield new_actions
        for index, action in enumerate(built):
            if new_actions.get(action.output) == action:
                shutil.move(folder / str(index), action.output)


@until_changed(most=MAX_FILES)
def _is_data(file: Path) -> bool:
    """A test's input may have the suffix of a by-product."""
    if file.suffix not in (".d", ".mod"):
        return False
    with suppress(OSError), file.open("rb") as stream:
        # A list of dependencies; a Fortran module, which is binary or says what it is.
        return not re.match(rb"(?s)[^\n]*\.\w*[od]\b[^\n]*:|.*\0|.{0,3}!mod\$", stream.read(512))
    return False


@until_changed(most=1000)
def _words_in(makefile: Path) -> set[str]:
    """Any of them may be a variable that it takes from the environment."""
    with suppress(OSError):
        return set(re.findall(r"\w+", makefile.read_text(errors="replace")))
    return set()


def _is_independent(step: Step, plan: Plan) -> bool:
    """A Fortran source may need the modules of others, whether or not the Makefile says so."""
    action = step.action
    is_fortran = Language.FORTRAN in map(source_language, action.inputs)
    is_own_target = bool(step.goal.names) and Path(step.goal.names[0]).name == action.output.name
    is_from_sources = action.kind is Kind.PROGRAM and plan.steps.keys().isdisjoint(action.inputs)
    only_compiles = action.kind is Kind.OBJECT or (is_from_sources and not step.is_run_at_once)
    needs_its_turn = is_fortran or step.by_hand_in or step.may_disturb
    return only_compiles and is_own_target and not needs_its_turn


def _inputs_first(steps: Sequence[Step]) -> list[Step]:
    by_output, ordered = {step.action.output: step for step in steps}, list[Step]()

    def visit(output: Path) -> None:
        if step := by_output.pop(output, None):
            for each in step.action.inputs:
                visit(each)
            ordered.append(step)

    for step in steps:
        visit(step.action.output)
    return ordered


def _joined_goals(separate: Iterable[Goal]) -> Iterator[Goal]:
    for _, group in groupby(separate, lambda goal: goal.invocation):
        goals = list(group)
        yield replace(goals[0], names=tuple(dict.fromkeys(n for goal in goals for n in goal.names)))
