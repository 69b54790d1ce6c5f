"""`show` merges the JSON results of `run --tests --shard`."""

import json

from support.library import SOUND, edit, library, make_library
from support.programs import require

LEAKS = "bytes = NULL;"
FIXTURE = """
    set_tests_properties(t2 PROPERTIES FIXTURES_SETUP data)
    set_tests_properties(t0 t1 PROPERTIES FIXTURES_REQUIRED data)
"""


def run_shards(project, parts, *flags):
    files = [f"{part}.json" for part in range(1, parts + 1)]
    for part, file in enumerate(files, 1):
        project.run("--tests", "--shard", f"{part}/{parts}", "--output", file, *flags)
    return files


def test_shards_merge_into_the_result_of_the_whole_suite(project):
    make_library(project, more=FIXTURE)
    project.write("lib.c", library(LEAKS, SOUND, SOUND, SOUND))
    edit(project, "t1.c", "return f1();", "int f0(void);\n    return f0() + f1() + 1;")
    whole = project.run("--tests")
    merged = project.show(*run_shards(project, 4))
    assert json.loads(project.read("2.json"))["tests"]["names"] == ["t2", "t1"]
    assert json.loads(project.read("4.json"))["tests"]["ran"] == 0
    assert (merged.code, merged.json["status"]) == (1, "completed")
    assert merged.json["tests"] == {
        "ran": 3,
        "total": 3,
        "failed": ["t1"],
        "names": ["t0", "t1", "t2"],
        "cases": sorted(whole.json["tests"]["cases"], key=lambda case: case["name"]),
    }
    assert "8 bytes in 2 blocks" in merged.findings[0]["message"]
    assert (merged.marks, merged.json["reach"]) == (whole.marks, whole.json["reach"])


def test_a_change_is_missed_only_if_no_shard_reached_it(project):
    make_library(project, 2)
    project.write("lib.c", library("bytes[0] = 1;", "bytes[1] = 1;", "bytes[2] = 1;"))
    merged = project.show(*run_shards(project, 2, "--since", "HEAD"))
    assert merged.marks == [("lib.c", project.line("lib.c", "bytes[2]"), "NotReached")]
    assert merged.findings[0]["count"] == 1


def test_costs_merge_and_can_be_gated(project):
    make_library(project, 2)
    files = run_shards(project, 3, "--tool", "callgrind")
    first, second = (json.loads(project.read(f))["profile"]["totals"] for f in files[:2])
    merged = project.show(*files)
    assert merged.json["tests"]["costs"] == {"t0": first, "t1": second}
    assert merged.json["profile"]["totals"]["Ir"] == first["Ir"] + second["Ir"]
    assert merged.notes.count("outside") == 1, merged.notes
    project.cli("show", *files, "--format", "baseline", "--output", "known.json")
    gate = ("--baseline=known.json", "--max-increase=0")
    assert project.show(*files, *gate).code == 0
    known = json.loads(project.read("known.json"))
    known["tests"]["costs"]["t1"]["Ir"] -= 1
    project.write("known.json", json.dumps(known))
    assert "test t1 grew" in project.show(*files, *gate).err


def test_shards_that_lack_a_verdict_or_do_not_fit_are_never_clean(project):
    make_library(project, 2)
    assert project.show(*run_shards(project, 2)).code == 0
    alone = project.show("1.json")
    assert (alone.code, alone.json["status"], "2/2" in alone.err) == (2, "incomplete", True)

    second = json.loads(project.read("2.json"))
    for change, complaint in [
        ({"shard": {"part": 1, "parts": 2}}, "more than once"),
        ({"shard": {"part": 2, "parts": 3}}, "not of one run"),
        ({"shard": {"part": 3, "parts": 2}}, "no shard 3/2"),
        ({"tool": "drd"}, "one tool at a time"),
    ]:
        project.write("odd.json", json.dumps(second | change))
        odd = project.show("1.json", "odd.json")
        assert (odd.code, complaint in odd.err) == (2, True)

    project.write("t1.c", "not C\n")
    project.run("--tests", "--shard=2/2", "--output=2.json")
    broken = project.show("1.json", "2.json")
    assert (broken.code, broken.json["status"]) == (2, "incomplete")
    assert (broken.json["tests"]["names"], "t1.c" in broken.err) == (["t0"], True)


def test_a_fixture_that_ran_in_each_shard_counts_once(project):
    project.write("up.c", "#include <stdlib.h>\nint main(void) { return !malloc(100); }\n")
    project.write("ok.c", "int main(void) {}\n")
    rules = """
        cmake_minimum_required(VERSION 3.16)
        project(p C)
        enable_testing()
        add_executable(up up.c)
        add_executable(ok ok.c)
        add_test(up up)
        add_test(a ok)
        add_test(b ok)
        set_tests_properties(up PROPERTIES FIXTURES_SETUP db)
        set_tests_properties(a b PROPERTIES FIXTURES_REQUIRED db)
    """
    project.write("CMakeLists.txt", rules)
    require("cmake")
    files = [
        project.write(f"{k}.json", project.run("--tests", "--shard", f"{k}/2").out) for k in (1, 2)
    ]
    assert [each["bytes"] for each in project.show(*files).findings] == [100]
