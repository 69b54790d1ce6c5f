"""Undo what inlining does to a profile.

Valgrind counts inlined code for the function that holds it, its host, and on the lines that it
came from. Here each of the user's inlined functions becomes a function again, one copy for each
host, which is called no times from the line where it was inlined. Inlined library code goes to the
user's line that uses it.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from valgrind_lsp.findings.placing import Texts
from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.stack import Frame, Location, Stack
from valgrind_lsp.source.languages import source_language
from valgrind_lsp.source.syntax import definitions_in, syntax_of
from valgrind_lsp.source.text import split_lines
from valgrind_lsp.system.binary import ReadableBinaries
from valgrind_lsp.tools.profile.definitions import is_defined_by, is_named, is_part_of
from valgrind_lsp.tools.profile.model import Function, Profile, Trace
from valgrind_lsp.tools.profile.recursion import split_name
from valgrind_lsp.tools.profile.table import ADDRESS, CALLEE, FILE, FUNCTION, LINE, Column, Table

Owned = Callable[[Location], Location | None]  # The place in the workspace, if it is the user's.

_DIRECTIVE = re.compile(r"(?i)(pragma\s+|\$)omp\b")
_LAMBDA = re.compile(r"\{(lambda|\{?closure)")


class _Step(NamedTuple):
    file: int
    line: int
    function: int


_Steps = tuple[_Step, ...]  # From the host to the innermost of the user's functions.
_Ways = Mapping[tuple[int, ...], _Steps]  # By file, line, host and address.


def with_inlined_code_reunited(profile: Profile) -> Profile:
    """Cachegrind lists a function again under each header that it inlined code from."""
    paths_by_name: dict[tuple[str, str | None], list[Path]] = defaultdict(list)
    for function in profile.functions:
        if function.path and function.name != "???":
            paths_by_name[function.name, function.object].append(function.path)

    def reunited(function: Function) -> Function:
        paths = paths_by_name.get((function.name, function.object), [])
        # Two sources may each have a static function of this name.
        homes = [path for path in paths if source_language(path)]
        return function._replace(path=homes[0]) if len(homes) == 1 else function

    return replace(profile, functions=tuple(map(reunited, profile.functions))).normalised()


def with_true_homes(
    profile: Profile, trace: Trace, texts: Texts, binaries: ReadableBinaries, owned: Owned
) -> Profile:
    """Callgrind gives a function the file of its first instruction, which may be inlined."""
    functions, count = profile.functions, len(profile.functions)
    files_of = profile.lines.by(FUNCTION, FILE).keys
    has_own_file = np.isin(files_of[:, 1], profile.own_file_ids)
    is_mixed = np.bincount(files_of[:, 0], minlength=count) > 1
    doubtful = np.unique(files_of[has_own_file & is_mixed[files_of[:, 0]], 0]).tolist()

    keys = trace.instructions.keys[trace.instructions.keys[:, ADDRESS] > 0]
    entries = np.full(count, np.iinfo(np.int64).max)
    np.minimum.at(entries, keys[:, FUNCTION], keys[:, ADDRESS])
    by_binary = defaultdict(list)
    for index in doubtful:
        by_binary[functions[index].object].append(index)

    homes: dict[Function, Path] = {}
    for binary, indexes in by_binary.items():
        chains = binaries.inlined_at(binary, entries[indexes].tolist())
        for index in indexes:
            if (chain := chains.get(int(entries[index]))) and (at := chain[-1].location):
                home: Path | None = (owned(at) or at).path
            else:
                home = _file_that_defines(profile, index, texts)
            if home:
                homes[_at_any_level(functions[index])] = home
    if not homes:
        return profile
    moved = (each._replace(path=homes.get(_at_any_level(each), each.path)) for each in functions)
    found = {home for home in homes.values() if owned(Location(home, 1))}
    profile = replace(profile, functions=tuple(moved), own_files=profile.own_files | found)
    return profile.normalised()


def _at_any_level(function: Function) -> Function:
    return function._replace(name=split_name(function.name)[0])


def _file_that_defines(profile: Profile, function: int, texts: Texts) -> Path | None:
    """For when the program is not at hand."""
    name = split_name(profile.functions[function].name)[0]
    rows = profile.lines.where(profile.lines.keys[:, FUNCTION] == function)
    lines_by_file: dict[Path | None, list[int]] = defaultdict(list)
    for file, line, _ in rows.keys[profile.in_own_lines(rows)].tolist():
        lines_by_file[profile.files[file]].append(line)
    for path, lines in lines_by_file.items():
        definitions = definitions_in(path, texts.get(path) or "") if path else ()
        if any(is_defined_by(each, name, lines) for each in definitions):
            return path
    return None


class _Copies:
    """Finds the steps that lead to a row of costs, and adds the functions and files they need."""

    def __init__(self, profile: Profile, texts: Texts, owned: Owned) -> None:
        self._profile, self._owned = profile, cache(owned)
        self._functions = {each: index for index, each in enumerate(profile.functions)}
        self._files = {path: index for index, path in enumerate(profile.files)}
        self._homes: dict[str | None, tuple[Path, int]] = {}
        self._syntax = cache(lambda path: syntax_of(path, texts.get(path) or ""))
        self._is_in_source = cache(lambda host: bool(_file_that_defines(profile, host, texts)))
        self.by_debug_information = cache(self._by_debug_information)
        self.by_source = cache(self._by_source)

    def profile(self, rows: Table, functions: Column) -> Profile:
        """With those of its rows given to these functions."""
        profile, is_moved = self._profile, rows.keys[:, FUNCTION] != functions
        before, after = (
            each.where(is_moved).by(FILE, LINE, FUNCTION)
            for each in (rows, rows.with_column(FUNCTION, functions))
        )
        added = tuple(self._files)[len(profile.files) :]
        return replace(
            profile,
            files=tuple(self._files),
            functions=tuple(self._functions),
            lines=Table.joined([profile.lines.without(before), after]).summed(),
            own_files=profile.own_files.union(
                p for p in added if p and self._owned(Location(p, 1))
            ),
        )

    def _by_debug_information(self, host: int, stack: Stack, row: _Step) -> _Steps:
        """`row` is where Valgrind counted it."""
        places = [frame.location and self._owned(frame.location) for frame in stack]
        if not any(places):
            return (row,)
        names, steps = [stack[-1].function], [self._step(places[-1], host)]
        for frame, at in zip(stack[-2::-1], places[-2::-1], strict=True):
            if at:
                name, path, line = self._named(frame.function or "", at)
                # A function that is inlined into itself is still one function.
                if (key := name if "{" not in name else f"{name}{line}") in names:
                    function = steps[depth := names.index(key)].function
                    del names[depth:], steps[depth:]
                else:
                    function = self._copy(name, path, line, host)
                names.append(key)
                steps.append(self._step(at, function))
        if row.line and self._profile.files[row.file] in self._profile.own_files:
            steps[-1] = row._replace(function=steps[-1].function)
        return tuple(steps)

    def _by_source(self, row: _Step) -> _Steps:
        """Without addresses, a line tells whose it is, but not where it was inlined."""
        profile, host = self._profile, row.function
        path = profile.files[row.file]
        syntax = self._syntax(path) if path in profile.own_files else None
        if not (path and syntax and (definition := syntax.function_at(row.line))):
            return (row,)
        name, first = definition.name, definition.first_line
        if profile.is_own(host):
            symbol = split_name(profile.functions[host].name)[0]
            # A macro may have given the host a name that its source does not show.
            if is_part_of(symbol, definition) or not self._is_in_source(host):
                return (row,)
        if start := syntax.lambda_at(row.line):
            name, first = _lambda_of(name), start
        copy = self._copy(name, path, first, host)
        return self._step(None, host), row._replace(function=copy)

    def to_a_directive(self, steps: _Steps) -> _Steps:
        """GCC gives a call of libgomp the place of the code before it, which may be inlined."""
        functions = list(self._functions)
        while len(steps) > 1:
            _, _, path, line, _ = functions[steps[-1].function]
            syntax = self._syntax(path) if path else None
            definition = syntax.function_at(line) if syntax and line else None
            lines = split_lines(syntax.source.decode()) if syntax else []
            if not definition or any(_DIRECTIVE.search(lines[n - 1]) for n in definition.lines):
                break
            steps = steps[:-1]
        return steps

    def learn(self, frames: Iterable[Frame]) -> None:
        """Where each of these functions is defined."""
        for frame in frames:
            at = frame.location and self._owned(frame.location)
            syntax = self._syntax(at.path) if at else None
            definition = syntax.function_at(at.line) if at and syntax else None
            if at and definition and is_named(definition, frame.function or ""):
                self._homes[frame.function] = at.path, definition.first_line

    def _named(self, symbol: str, at: Location) -> tuple[str, Path, int | None]:
        """An inlined function's name, and the file and first line of its definition."""
        syntax = self._syntax(at.path)
        if not (syntax and (definition := syntax.function_at(at.line))):
            home = self._homes.get(symbol)
            return (symbol, *home) if home else (symbol, at.path, None)
        start = syntax.lambda_at(at.line)
        if start and symbol.startswith("operator()") and definition.name != "operator()":
            return _lambda_of(definition.name), at.path, start
        if start and _LAMBDA.search(short_name(symbol)):
            return symbol, at.path, start
        # An optimiser may give an instruction a line of the function beside it.
        here = at.path, definition.first_line
        return symbol, *(here if is_named(definition, symbol) else self._homes.get(symbol, here))

    def _copy(self, name: str, path: Path, line: int | None, host: int) -> int:
        """It has its host's level of recursion."""
        holder = self._profile.functions[host]
        level = holder.name.removeprefix(split_name(holder.name)[0])
        copy = Function(name + level, holder.object, path, line, _at_any_level(holder))
        return self._functions.setdefault(copy, len(self._functions))

    def _step(self, at: Location | None, function: int) -> _Step:
        """Only a host can be at no line of the user's."""
        if at is None:
            home = self._profile.functions[function].path
            return _Step(self._files.setdefault(home, len(self._files)), 0, function)
        return _Step(self._files.setdefault(at.path, len(self._files)), at.line, function)


def _lambda_of(function: str) -> str:
    return f"{function}::{{lambda}}"


def with_inlined_lines_apart(profile: Profile, texts: Texts, owned: Owned) -> Profile:
    """For a profile that has no calls."""
    copies, rows = (
        _Copies(profile, texts, owned),
        profile.lines.where(profile.in_own_lines(profile.lines)),
    )
    functions = [copies.by_source(_Step(*key))[-1].function for key in rows.keys.tolist()]
    return copies.profile(rows, np.array(functions, np.int64))


def with_inlined_code_apart(
    profile: Profile, trace: Trace, texts: Texts, binaries: ReadableBinaries, owned: Owned
) -> tuple[Profile, Trace]:
    """A caller also gets a row of no cost for each instruction inlined into it, for its loops."""
    copies, instructions = _Copies(profile, texts, owned), trace.instructions
    holds_own_code = profile.are_own.copy()
    holds_own_code[instructions.keys[profile.in_own_lines(instructions), FUNCTION]] = True
    rows = Table.joined([Table(t.keys[:, :CALLEE], t.keys[:, :0]) for t in trace.tables[:2]])
    rows = rows.where(holds_own_code[rows.keys[:, FUNCTION]]).summed()
    ways = dict(_ways(profile, rows, copies, binaries))
    is_openmp = np.array([each.name.startswith("GOMP_") for each in profile.functions], bool)
    for key in trace.calls.keys[is_openmp[trace.calls.keys[:, CALLEE]], :CALLEE].tolist():
        if steps := ways.get(tuple(key)):
            ways[tuple(key)] = copies.to_a_directive(steps)

    def placed(table: Table) -> Table:
        keys = table.keys.copy()
        for row in np.flatnonzero(holds_own_code[keys[:, FUNCTION]]).tolist():
            if steps := ways.get(tuple(keys[row, :CALLEE].tolist())):
                keys[row, :ADDRESS] = steps[-1]
        return Table(keys, table.values)

    own = placed(instructions)
    made = _calls_of_copies(ways, instructions.summed(), trace.calls)
    marks = made.by(FILE, LINE, FUNCTION, ADDRESS).keys
    marked = Table(marks, np.zeros((len(marks), len(profile.events)), np.int64))
    return copies.profile(instructions, own.keys[:, FUNCTION]), Trace(
        Table.joined([own, marked]),
        Table.joined([placed(trace.calls), made.with_column(ADDRESS, 0).summed()]),
        _with_owners(trace.jumps, ways),
        # Callgrind does not say how an instruction's cost is divided among chains of callers.
        trace.chained.where(slice(0)) if len(marks) else placed(trace.chained),
        trace.links,
    )


def _ways(
    profile: Profile, rows: Table, copies: _Copies, binaries: ReadableBinaries
) -> Iterator[tuple[tuple[int, ...], _Steps]]:
    """The key of each row that is not where it belongs, with the steps that lead there."""
    by_binary = defaultdict(list)
    for key, is_own in zip(rows.keys.tolist(), profile.in_own_lines(rows).tolist(), strict=True):
        binary = profile.functions[key[FUNCTION]].object
        if not (is_own and binaries.is_unoptimised(binary)):
            by_binary[binary].append(key)
    for binary, keys in by_binary.items():
        stacks = binaries.inlined_at(binary, sorted({key[ADDRESS] for key in keys} - {0}))
        copies.learn(dict.fromkeys(frame for stack in stacks.values() for frame in stack))
        for key in keys:
            row, stack = _Step(*key[:ADDRESS]), stacks.get(key[ADDRESS])
            if stack and stack[-1].path:
                steps = copies.by_debug_information(row.function, stack, row)
            else:
                steps = copies.by_source(row)
            if steps != (row,):
                yield tuple(key), steps


def _calls_of_copies(ways: _Ways, instructions: Table, calls: Table) -> Table:
    """A row for each instruction at each step, with its cost and that of its calls."""
    costs = Table.joined([instructions, Table(calls.keys[:, :CALLEE], calls.values[:, 1:])])
    made = [
        (*caller, key[ADDRESS], callee.function, row)
        for row, key in enumerate(map(tuple, costs.keys.tolist()))
        for caller, callee in pairwise(ways.get(key, ()))
    ]
    keys = np.array(made, np.int64).reshape(-1, 6)
    return Table(keys[:, :-1], np.pad(costs.values[keys[:, -1]], ((0, 0), (1, 0))))


def _with_owners(jumps: Table, ways: _Ways) -> Table:
    """A jump is that of the innermost function which holds both its ends."""
    inside = {(key[FUNCTION], key[ADDRESS]): [s.function for s in way] for key, way in ways.items()}
    owners = []
    for _, _, host, source, target in jumps.keys.tolist():
        ends = zip(inside.get((host, source), ()), inside.get((host, target), ()), strict=False)
        owners.append([host, *(one for one, other in ends if one == other)][-1])
    return jumps.with_column(FUNCTION, np.array(owners, np.int64))
