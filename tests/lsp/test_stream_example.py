"""The main job, end to end, on the examples that ship."""

import re
import shlex

import pytest

from support.editor import Squiggle
from support.oracle import cachegrind_costs
from support.project import example, line_of


def stream(pointers, length):
    text = example("stream.c").replace("LENGTH 200000", f"LENGTH {length}")
    if length > 10**6:  # The sweeps have no bearing on a leak, and 80 MB makes them slow.
        text = text.replace("ROUNDS 3", "ROUNDS 0").replace("a[0] == expected && ", "")
    if pointers == "global":
        text = re.sub(r"double \*(\w) = malloc", r"\1 = malloc", text)
        text = text.replace("int main", "static double *a, *b, *c;\nint main")
    return text


@pytest.mark.parametrize(("pointers", "length"), [("local", 1_000_000), ("global", 1_000)])
async def test_a_removed_free_marks_exactly_that_malloc(editor, pointers, length):
    await editor.start()
    text = stream(pointers, length)
    assert "no findings" in await editor.check("stream.c", text)
    assert editor.squiggles("stream.c") == []

    await editor.check("stream.c", text.replace("    free(b);\n", ""))
    (mark,) = editor.squiggles("stream.c")
    assert (mark.line, mark.text) == (line_of(text, "b = malloc"), "malloc(LENGTH * sizeof *b)")
    assert f"{length * 8:,} bytes" in editor.diagnostics("stream.c")[0].message
    assert editor.project.run("stream.c").marks == [("stream.c", mark.line, mark.code)]

    await editor.check("stream.c", text)
    assert editor.squiggles("stream.c") == []


async def test_hints_lenses_and_hovers_have_cachegrinds_own_counts(editor, project):
    raw = project.root / "raw.out"
    flag = shlex.quote(f"--cachegrind:cachegrind-out-file={raw}")
    # A second Valgrind, with the same program and flags, is the oracle.
    await editor.start()
    editor.open("stream.c", example("stream.c"))
    await editor.run("stream.c", tool="cachegrind")
    command = re.search(r"&& (\S*valgrind --tool=cachegrind .*)", editor.log)[1]
    *words, program = (w for w in shlex.split(command) if not re.search("-file=|^--vgdb", w))
    project.tool(*words, *shlex.split(flag), program, env={"OMP_WAIT_POLICY": "passive"})
    costs, _ = cachegrind_costs(raw)
    own = {n: cost for (file, n), cost in costs.items() if file == str(project.root / "stream.c")}

    triad = project.line("stream.c", "left[i] + factor")
    cost = own[triad]
    assert f"{cost['Ir'] / 1e6:.1f}M instructions" in (await editor.hints("stream.c"))[triad]
    lead, table = (await editor.hover("stream.c", triad)).split("\n\n")
    assert f"% of all instructions** ({cost['Ir']:,})." in lead
    assert cost["Dr"] >= 2 * 200_000 * 3
    rows = [re.split(r" +\| +", row.strip("| ")) for row in table.split("\n")[2:]]
    assert [row[:2] for row in rows[:3]] == [
        [name, f"{cost[event]:,}"]
        for name, event in (("Instructions", "Ir"), ("Reads", "Dr"), ("Writes", "Dw"))
    ]
    # Misses vary with where the threads take turns, but each 64-byte line is fetched once.
    assert abs(int(rows[1][2].replace(",", "")) - cost["D1mr"]) < cost["D1mr"] / 100
    assert [len(row) for row in rows] == [4, 4, 4, 2]

    first = project.line("stream.c", "static void triad")
    in_triad = sum(own[line]["Ir"] for line in range(first, first + 5) if line in own)
    titles = [command.title for line, command in await editor.lenses("stream.c") if line == first]
    assert len(titles) == 1 and re.fullmatch(r"\d+% of instructions", titles[0])
    assert f"of all instructions** ({in_triad:,})" in await editor.hover("stream.c", first)
    assert {"hints", "lenses"} <= set(editor.client.refreshes)


async def test_a_racy_counter_marks_both_accesses_and_its_locked_twin_nothing(editor):
    await editor.start()
    text = example("race.c")
    await editor.check("race.c", text)
    lines = line_of(text, "+= 100"), line_of(text, "-= 30")
    assert editor.squiggles("race.c") == [Squiggle(line, "Race", "balance") for line in lines]
    for diagnostic, other in zip(editor.diagnostics("race.c"), lines[::-1], strict=True):
        assert diagnostic.source == "helgrind"
        assert diagnostic.related_information[0].location.range.start.line + 1 == other
    assert "start_thread" not in await editor.hover("race.c", lines[0])
    ran = editor.project.run("--tool", "helgrind", "race.c")
    assert ran.marks == [("race.c", line, "Race") for line in lines]

    locked = "pthread_mutex_lock(&lock); balance -= 30; pthread_mutex_unlock(&lock);"
    assert "helgrind on race.c: no findings" in await editor.check(
        "race.c", text.replace("balance -= 30;", locked)
    )
    assert editor.squiggles("race.c") == []
