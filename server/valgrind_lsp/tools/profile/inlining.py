"""Undo what inlining does to a profile: a function in the wrong file, and cost on no line of it."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from valgrind_lsp.findings.placing import Texts
from valgrind_lsp.model.stack import Location
from valgrind_lsp.source.syntax import definitions_in
from valgrind_lsp.system.binary import ReadableBinaries
from valgrind_lsp.tools.profile.costs import is_defined_by
from valgrind_lsp.tools.profile.model import Function, Profile, Trace
from valgrind_lsp.tools.profile.recursion import split_name
from valgrind_lsp.tools.profile.table import ADDRESS, FILE, FUNCTION, Table

Owned = Callable[[Location], Location | None]  # The place in the workspace, if it is the user's.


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
            if chain := chains.get(int(entries[index])):
                home: Path | None = (owned(chain[-1]) or chain[-1]).path
            else:
                home = _file_that_defines(profile, index, texts)
            if home:
                homes[_at_any_level(functions[index])] = home
    if not homes:
        return profile
    moved = (each._replace(path=homes.get(_at_any_level(each), each.path)) for each in functions)
    found = {home for home in homes.values() if owned(Location(home, 1))}
    return replace(profile, functions=tuple(moved), own_files=profile.own_files | found)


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


def with_inlined_code_rolled_up(
    profile: Profile, trace: Trace, binaries: ReadableBinaries, owned: Owned
) -> tuple[Profile, Trace]:
    """Callgrind bills inlined code to its header; the debug information knows who called it."""
    objects = [f.object if profile.is_own(i) else None for i, f in enumerate(profile.functions)]
    files = {path: index for index, path in enumerate(profile.files)}
    tables = [Table(table.keys.copy(), table.values) for table in trace.tables]
    for binary in set(objects) - {None}:
        is_in_it = np.array([each == binary for each in objects])
        masks = [
            is_in_it[t.keys[:, FUNCTION]] & ~profile.in_own_lines(t) & (t.keys[:, ADDRESS] > 0)
            for t in tables
        ]
        addresses = np.unique(
            np.concatenate([t.keys[mask, ADDRESS] for t, mask in zip(tables, masks, strict=True)])
        )
        places = {}
        for address, chain in binaries.inlined_at(binary, addresses.tolist()).items():
            if caller := next(filter(None, map(owned, chain)), None):
                places[address] = files.setdefault(caller.path, len(files)), caller.line
        for table, mask in zip(tables, masks, strict=True):
            rows = table.keys[mask].tolist()
            moved = [places.get(row[ADDRESS], row[:FUNCTION]) for row in rows]
            table.keys[mask, :FUNCTION] = np.array(moved, np.int64).reshape(-1, 2)
    added = tuple(files)[len(profile.files) :]
    own_files = profile.own_files.union(filter(None, added))
    return replace(profile, files=tuple(files), own_files=own_files), Trace.of(tables, trace.links)
