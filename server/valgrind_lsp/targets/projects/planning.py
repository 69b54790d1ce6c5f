"""Which of a project's tests to run, with which fixtures, and in which order."""

import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile, groupby
from pathlib import Path

from valgrind_lsp.targets.projects.project import Artifact, Test, reachable
from valgrind_lsp.targets.target import Rules
from valgrind_lsp.workspace.files import RealPaths, real_path
from valgrind_lsp.workspace.workspace import Workspace

# Beyond this many, a GoogleTest program's cases share one process, as Valgrind starts slowly.
MAX_SEPARATE_CASES = 8

_FILTER = "--gtest_filter="

Batch = tuple[Test, tuple[str, ...]]  # A command to run, and the tests that it stands for.


class Programs:
    """Finds the project's programs in a test's command, through whatever links it names them."""

    def __init__(self, workspace: Workspace, artifacts: Iterable[Artifact]) -> None:
        self._workspace, self._paths = workspace, RealPaths()
        self._by_path = {self._paths.of(each.path): each for each in artifacts}

    def started_by(self, test: Test) -> Artifact | None:
        """None for a wrapper, such as a shell script or `cmake -P`."""
        return self._by_path.get(self._paths.of(program_of(test))) if test.command else None

    def named_by(self, test: Test) -> list[Artifact]:
        """The programs that a test's command or variables mention, or that its scripts do."""
        values = [*test.command, *filter(None, test.env.values())]
        paths = [test.cwd / part for value in values for part in _parts(value)]
        named = [self.started_by(test), *(self._by_path.get(self._paths.of(p)) for p in paths)]
        if named[0] is None:
            named += [self._by_path.get(self._paths.of(path)) for path in test.inputs]
            named += self._named_in_scripts(test)
        return list(dict.fromkeys(filter(None, named)))

    def _named_in_scripts(self, test: Test) -> list[Artifact]:
        """This only chooses tests. Whether one did run a program is known afterwards."""
        texts = (self._workspace.read_source(test.cwd / word) or "" for word in test.command)
        words = {word for text in texts for word in re.findall(r"[\w.+-]+", text)}
        return [each for each in self._by_path.values() if each.path.name in words]


def program_of(test: Test) -> Path:
    """A program can depend on the name that it is called by, so only its folder is resolved."""
    name = test.command[0]
    if "/" not in name:
        name = shutil.which(name, path=test.env.get("PATH")) or name
    path = test.cwd / name
    return real_path(path.parent) / path.name


def without_valgrind(test: Test) -> Test:
    """Some projects start their tests under Valgrind, which cannot run under itself."""
    if not test.command or Path(test.command[0]).name != "valgrind":
        return test
    command = tuple(dropwhile(lambda word: word.startswith("-"), test.command[1:]))
    return replace(test, command=command) if command else test


def with_fixtures(chosen: Sequence[Test], tests: Sequence[Test]) -> list[Test]:
    """`chosen`, and those of `tests` that set up or clean up for them, in the order to run."""
    helpers = defaultdict(list)
    for test in tests:
        for fixture in () if test.is_disabled else test.sets_up | test.cleans_up:
            helpers[fixture].append(test)

    def needed_by(fixture: str) -> set[str]:
        return {other for test in helpers[fixture] for other in test.fixtures}

    direct = {fixture for test in chosen for fixture in test.fixtures}
    fixtures = {each for fixture in direct for each in reachable(fixture, needed_by)}
    names = {test.name for test in chosen}
    added = {t.name: t for each in sorted(fixtures) for t in helpers[each] if t.name not in names}
    return _in_order([*chosen, *added.values()])


def set_up_by(test: Test, plan: Sequence[Test]) -> tuple[str, ...]:
    if not test.fixtures:
        return ()
    return tuple(other.name for other in plan if other.sets_up & test.fixtures)


def rules_for(test: Test, plan: Sequence[Test]) -> Rules:
    is_bound = test.after or test.fixtures or test.cleans_up
    after = (other.name for other in plan if _waits_for(test, other)) if is_bound else ()
    fixtures = with_fixtures([test], plan) if test.fixtures else ()
    return Rules(
        frozenset(after) - {test.name},
        frozenset(each.name for each in fixtures) - {test.name},
        test.locks,
        max(test.processors, 1),
        test.is_serial,
    )


def batched(plan: Sequence[Test]) -> Iterator[Batch]:
    awaited = {name for test in plan for name in test.after}
    for shared, group in groupby(plan, _without_filter):
        alike = list(group)
        names = tuple(test.name for test in alike)
        if shared and len(alike) > MAX_SEPARATE_CASES and awaited.isdisjoint(names):
            yield _joined(alike), names
        else:
            yield from ((test, (test.name,)) for test in alike)


def with_distinct_names(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Two folders, or two of Meson's suites, may each have a test of one name."""
    seen: Counter[str] = Counter()
    for test, cases in batches:
        seen[test.name] += 1
        name = test.name if seen[test.name] == 1 else f"{test.name} ({seen[test.name]})"
        yield replace(test, name=name), cases if len(cases) > 1 else (name,)


def _waits_for(test: Test, other: Test) -> bool:
    return bool(
        other.name in test.after
        or other.sets_up & (test.fixtures | test.cleans_up)
        or other.fixtures & test.cleans_up
    )


def _parts(value: str) -> set[str]:
    """Possible paths inside an argument, as in `-DPROGRAM=/my build/app` or `./app input`."""
    return {value, *re.split(r"[=;:,\"']", value), *re.split(r"[=;:,\"'\s]", value)} - {""}


def _in_order(tests: Sequence[Test]) -> list[Test]:
    """Sort tests so that each follows those that it depends on; otherwise keep the order."""
    ordered: list[Test] = []
    seen: set[int] = set()
    pending = [(index, False) for index in reversed(range(len(tests)))]
    while pending:
        index, is_ready = pending.pop()
        test = tests[index]
        if is_ready:
            ordered.append(test)
        elif index not in seen:
            seen.add(index)
            pending.append((index, True))
            if test.after or test.fixtures or test.cleans_up:
                earlier = [at for at, other in enumerate(tests) if _waits_for(test, other)]
                pending += [(at, False) for at in reversed(earlier)]
    return ordered


def _without_filter(test: Test) -> Test | None:
    """What the cases that can run as one process have in common. None for any other test."""
    rest = tuple(word for word in test.command if not word.startswith(_FILTER))
    expectation = test.expectation
    stands_alone = expectation.should_fail or expectation.pass_patterns or test.sets_up
    if stands_alone or rest == test.command:
        return None
    return replace(test, name="", command=rest)


def _joined(cases: Sequence[Test]) -> Test:
    first = cases[0]
    words = [word for case in cases for word in case.command]
    patterns = ":".join(word.removeprefix(_FILTER) for word in words if word.startswith(_FILTER))
    rest = (word for word in first.command if not word.startswith(_FILTER))
    return replace(
        first,
        name=Path(first.command[0]).name,
        command=(*rest, _FILTER + patterns),
        # One case that is skipped must not hide another that fails.
        expectation=replace(first.expectation, skip_patterns=()),
    )
