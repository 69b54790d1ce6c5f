"""The tests of a suite come to one result, and each part of it knows how to merge and to move."""

import json
import shutil

import pytest

from support.programs import require
from support.project import CLEAN, example

HOLDS = "#include <stdlib.h>\nint main(void) {{\n    free(malloc({}));\n}}\n"
CALLS = """
    int work(int count);
    int main(void) { return !work(COUNT); }
"""
WORK = """
    int work(int count) {
        volatile int total = 1;
        for (int i = 0; i < count; i++)
            total += i;
        return total;
    }
"""


def suite(project, tests, more=""):
    require("cmake")
    lists = f"cmake_minimum_required(VERSION 3.20)\nproject(p C)\nenable_testing()\n{more}\n"
    for name, text in tests.items():
        project.write(f"{name}.c", text)
        lists += f"add_executable({name} {name}.c)\nadd_test(NAME {name} COMMAND {name})\n"
    project.write("CMakeLists.txt", lists)


def test_the_largest_heap_is_shown_with_its_test(project):
    sizes = {"a_test": 1000, "b_test": 50_000_000, "c_test": 2000}
    suite(project, {name: HOLDS.format(size) for name, size in sizes.items()})
    ran = project.run("--tests", "--tool", "massif")
    heap = ran.json["heap"]
    assert (heap["peak"], heap["sites"][0]["path"]) == (50_000_000, str(project.root / "b_test.c"))
    assert "Each of 3 tests has a heap of its own; this is the largest, of b_test." in ran.notes


@pytest.mark.parametrize("tool", ["cachegrind", "callgrind"])
def test_profiles_add_up_to_valgrinds_totals_however_often_reports_are_kept(project, tool):
    project.write("work.c", WORK)
    tests = {f"t{count}_test": CALLS.replace("COUNT", str(count)) for count in (1000, 3000)}
    suite(project, tests, "add_library(work SHARED work.c)\nlink_libraries(work)")
    for _ in range(2):
        earlier = set(project.root.glob("kept/*.out"))
        ran = project.run("--tests", "--tool", tool, "--keep-reports", "kept")
        files = set(project.root.glob("kept/*.out")) - earlier
        closing = [
            line
            for f in files
            for line in f.read_text().splitlines()
            if line.startswith("totals:" if tool == "callgrind" else "summary:")
        ]
        assert ran.json["profile"]["totals"]["Ir"] == sum(int(line.split()[1]) for line in closing)
        assert ran.notes.count("lies outside your lines") == 1
    if tool == "callgrind":
        (work,) = (each for each in ran.json["profile"]["functions"] if each["name"] == "work")
        (loop,) = ran.json["profile"]["loops"]
        assert (work["calls"], loop["function"], work["inclusive"]) == (2, work["id"], work["self"])
        assert (loop["entries"], loop["iterations"]) == (2, 4000)


def test_openmp_regions_add_up(project):
    loop = "int cells[99];\nvoid fill(void) {\n#pragma omp parallel for\nfor (int i = 0; i < 99; i++) cells[i] = i;\n}\n"
    project.write("fill.c", loop)
    tests = {"once_test": "fill();", "twice_test": "fill(); fill();"}
    more = (
        "add_compile_options(-fopenmp)\nadd_library(fill SHARED fill.c)\nlink_libraries(fill gomp)"
    )
    suite(
        project,
        {n: f"void fill(void);\nint main(void) {{ {body} }}\n" for n, body in tests.items()},
        more,
    )
    (region,) = project.run("--tests", "--tool", "openmp").json["regions"]
    assert (region["line"], region["entries"]) == (3, 3)


def test_a_clean_test_does_not_deny_the_races_of_another(project):
    suite(project, {"clean_test": CLEAN, "racy_test": example("race.c")})
    ran = project.run("--tests", "--tool", "helgrind")
    assert "Race" in [kind for *_, kind in ran.marks] and "No races were seen" not in ran.notes
    assert "No races were seen" in project.run("--tool", "helgrind", "clean_test").notes


@pytest.mark.parametrize("tool", ["massif", "dhat"])
def test_a_stored_heap_follows_the_source_map(project, tool):
    project.write("main.c", HOLDS.format(4000))
    stored = project.run("--tool", tool, "main.c").out.replace(
        f"{project.root}/main.c", "/ci/main.c"
    )
    for folder in ("mapped", "other"):
        shutil.copy(project.root / "main.c", project.write(f"{folder}/main.c", ""))
    project.write("valgrind-lsp.toml", 'source_map = { "/ci" = "mapped" }\n')
    shown = project.show(project.write("result.json", stored))
    assert shown.json["heap"]["sites"][0]["path"] == str(project.root / "mapped/main.c")
    assert "/ci/" not in json.dumps(shown.json["heap"])


@pytest.mark.parametrize(("name", "ranks"), [("pagerank.123.xml", None), ("job.rank3.xml", [3])])
def test_only_the_word_rank_in_a_reports_name_gives_a_rank(project, name, ranks):
    project.write("main.c", HOLDS.format(8).replace("free", ""))
    project.tool("cc", "-g", "main.c")
    project.tool("valgrind", "--xml=yes", f"--xml-file={name}", "./a.out")
    assert project.show(name).findings[0].get("ranks") == ranks


async def test_each_front_end_words_its_own_remedy(editor, project):
    project.write("main.c", "#include <stdio.h>\nint main(void) { getchar(); }\n")
    assert "--stdin FILE" in project.run("main.c").notes
    await editor.start()
    await editor.check("main.c")
    assert "was given none" in editor.pop_ups[0] and "--" not in editor.pop_ups[0]
