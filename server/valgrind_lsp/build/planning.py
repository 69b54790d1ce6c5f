"""What a test's command starts, and which fixtures it needs in which order."""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from itertools import dropwhile
from pathlib import Path

from valgrind_lsp.build.system import Artifact, reachable
from valgrind_lsp.model.case import Test
from valgrind_lsp.source.includes import string_literals
from valgrind_lsp.workspace.files import MAX_FILES, RealPaths, real_path
from valgrind_lsp.workspace.memo import until_changed
from valgrind_lsp.workspace.workspace import Workspace, source_text

# As in "./app -v", "../bin/app" and "%s/app". A bare "/app" is more often a route or a folder.
_COMMAND = re.compile(r"(?:(?:^|\s)\.[\w./+-]*|%s)/([\w.+-]+)(?=\s|$)")


class Programs:
    """Finds the project's programs in a test's command, through whatever links it names them."""

    def __init__(self, workspace: Workspace, artifacts: Iterable[Artifact]) -> None:
        self._workspace, self._paths = workspace, RealPaths()
        self._by_path = {self._paths.of(each.path): each for each in artifacts}
        self._commands_in = cache(lambda file: _commands_in(file) if workspace.owns(file) else ())
        self.run_from, self._names_in = cache(self._run_from), cache(self._find_names_in)

    def started_by(self, test: Test) -> Artifact | None:
        """None for a wrapper, such as a shell script or `cmake -P`."""
        return self._by_path.get(self._paths.of(program_of(test))) if test.command else None

    def named_by(self, test: Test, *, in_source: bool = True) -> list[Artifact]:
        """The programs that a test's command or variables mention, or its scripts or source."""
        values = [*test.command, *filter(None, test.env.values())]
        paths = [test.cwd / part for value in values for part in _parts(value)]
        named = [self.started_by(test), *(self._by_path.get(self._paths.of(p)) for p in paths)]
        if named[0] is None:
            named += [self._by_path.get(self._paths.of(path)) for path in test.inputs]
            named += self._named_in_scripts(test)
        elif in_source:
            named += self.run_from(named[0])
        return list(dict.fromkeys(filter(None, named)))

    def is_only_built_by(self, test: Test, program: Artifact) -> bool:
        """Whether its script gives it to `make`, and has no path by which to run it."""
        text = "\n".join(self._workspace.read_source(file) or "" for file in test.files)
        name = _whole_word(re.escape(program.path.name))
        return bool(re.search(rf"(?i)\bmake\b.* {name}", text)) and not re.search(f"/{name}", text)

    def _run_from(self, driver: Artifact) -> list[Artifact]:
        """A test program may start another, of which its test runner knows nothing."""
        names = {name for file in driver.sources for name in self._commands_in(file)}
        names |= driver.defined_names
        others = (each for each in self._by_path.values() if each.path.name in names)
        return [each for each in others if not each.is_library]

    def _named_in_scripts(self, test: Test) -> list[Artifact]:
        """This only chooses tests. Whether one did run a program is known afterwards."""
        # One script, under many names, may run the program that it is named after.
        names = {test.name, *(Path(word).stem for word in test.command)}
        names = names.union(*map(self._names_in, test.files))
        return [each for each in self._by_path.values() if each.path.name in names]

    def _find_names_in(self, file: Path) -> set[str]:
        """It may be megabytes of data, in which a plain search is far quicker than a pattern."""
        text = self._workspace.read_source(file) or ""
        likely = {each.path.name for each in self._by_path.values() if each.path.name in text}
        return {name for name in likely if re.search(_whole_word(re.escape(name)), text)}


def _whole_word(word: str) -> str:
    return rf"{word}(?<![\w.+-]{word})(?![\w.+-])"


@until_changed(most=MAX_FILES)
def _commands_in(source: Path) -> set[str]:
    with suppress(OSError):
        strings = string_literals(source_text(source) or "")
        return {name for each in strings for name in _COMMAND.findall(each)}
    return set()


def program_of(test: Test) -> Path:
    """A program can depend on the name that it is called by, so only its folder is resolved."""
    name = test.command[0]
    if "/" not in name:
        name = shutil.which(name, path=test.env.get("PATH")) or name
    path = test.cwd / name
    return real_path(path.parent) / path.name


def without_valgrind(command: tuple[str, ...]) -> tuple[str, ...]:
    """Some projects start their tests under Valgrind, which cannot run under itself."""
    if not command or Path(command[0]).name != "valgrind":
        return command
    return tuple(dropwhile(lambda word: word.startswith("-"), command[1:])) or command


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
            if test.is_bound:
                earlier = [at for at, other in enumerate(tests) if test.waits_for(other)]
                pending += [(at, False) for at in reversed(earlier)]
    return ordered
