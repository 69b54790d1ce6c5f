"""Each view of a profile adds up to Valgrind's total, and each of its rest rows can be opened."""

import re
from collections import Counter
from random import Random

import pytest

from formats.showing import workspace_in
from support.corpus import CORPUS, cases
from support.profiles import simulated
from valgrind_lsp.engine.reports import show
from valgrind_lsp.tools.profile.call_tree import CallTrees
from valgrind_lsp.tools.profile.changes import Comparison
from valgrind_lsp.tools.profile.costs import cost_table
from valgrind_lsp.tools.profile.page import profile_section
from valgrind_lsp.tools.profile.page.trees import Row
from valgrind_lsp.tools.profile.text import tables


def check_tables(result, event, total):
    """The unindented rows of each table in the terminal."""
    for top in (3, 30):
        sums = []
        for line in (each.plain for each in tables(result, result.profile, event, top)):
            if re.search("Function, by|Line|File, function|program's function", line):
                sums.append(0)
            elif row := re.match(r" *([-+\d,]+)(?> +[-+<\d,.%]+(?=  ))*+  (\S.*)", line):
                sums[-1] += 0 if row[2] == "whole program" else int(row[1].replace(",", ""))
        assert set(sums) == {total}


def check_files(rows, event, total):
    listed = rows.first(len(rows))
    assert sum(row.cost[event] for row in listed) == total
    for row in listed[:5]:
        if row.children:
            check_files(row.children(), event, row.cost[event])


def check_trees(profile, event, total):
    trees = CallTrees(profile, profile.graph, event)
    for waiting, step in ((trees.tops(), trees.below), (trees.bottoms(), trees.callers)):
        assert sum(each.cost for each in waiting) == total
        for _ in range(200):
            if not waiting:
                break
            branch = waiting.pop(0)
            below = step(branch)
            held = sum(each.cost for each in below)
            assert held == branch.cost if branch.more else held <= branch.cost
            waiting += below


def check_page(result, event, total):
    data = profile_section(result, result.profile, event, None).data
    column = [each["code"] for each in data["events"]].index(event)
    lines = zip(data["lines"]["file"], data["lines"]["cost"][column], strict=True)
    listed = [
        c for file, c in lines if data["files"][file]["path"] or not data["areLibrariesCharged"]
    ]
    assert sum(listed) + sum(data["elsewhere"]["cost"][column]) == total
    assert sum(data["costs"]["own"][column]) == sum(data["costs"]["files"][column]) == total
    for rows in data["trees"][column].values():
        assert sum(row.cost for row in map(Row._make, rows) if row.parent < 0) == total
    names = data["functions"]["name"]
    assert [name for name, count in Counter(names).items() if count > 1] == []


def check(result, event, total):
    profile = result.profile
    check_tables(result, event, total)
    check_files(cost_table(profile, event, result.root), event, total)
    check_page(result, event, total)
    if profile.graph:
        check_trees(profile, event, total)


@pytest.mark.parametrize("expected", cases("callgrind", "cachegrind"))
def test_in_other_peoples_profiles(tmp_path, expected):
    ((event, total),) = expected["totals"].items()
    result = show(workspace_in(tmp_path), [CORPUS / expected["file"]])
    if total:
        check(result, event, total)
    same = Comparison(result, result.profile, result, result.profile)
    assert len(same.by_function(event)) == len(same.by_place(event)) == 0


@pytest.mark.parametrize("has_source", [True, False])
def test_in_simulated_programs(tmp_path, has_source):
    workspace, earlier = workspace_in(tmp_path), None
    if not has_source:
        (workspace.root / "main.c").unlink()
    for seed in range(25):
        data, own = simulated(Random(seed))
        (path := workspace.root / "report").write_bytes(data)
        result, total = show(workspace, [path]), sum(n for (_, e), n in own.items() if e == "Ir")
        if total:
            check(result, "Ir", total)
        if earlier:
            both = Comparison(result, result.profile, earlier[0], earlier[0].profile)
            for changes in (both.by_function("Ir"), both.by_place("Ir")):
                assert changes.sum.after - changes.sum.before == total - earlier[1]
        earlier = result, total
