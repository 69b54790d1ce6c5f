"""A test's cases: in which order and batches they run, and what our batching must not change."""

import re

import pytest
from lxml import etree

from support.library import commit
from support.programs import require, require_header
from valgrind_lsp.system.sandbox.confinement import has_guard

HEAD = "cmake_minimum_required(VERSION 3.20)\nproject(p C CXX)\nenable_testing()\n"
WHOLE, ONE_BY_ONE = "add_test(unit unit)", "include(GoogleTest)\ngtest_discover_tests(unit)"
LIBRARY = "#include <stdlib.h>\nint work(void) {{\n    {}\n    return 0;\n}}\nint idle(void) {{ return 0; }}\n"
SPLIT = ("--split", "--jobs", "2")
LEAKS = "if (!malloc(3)) return 1;"


def with_cases(project, bodies, listing=WHOLE, above="", settings=""):
    require_header("gtest/gtest.h")
    cases = "".join(f"TEST(S, {name}) {{ {body} }}\n" for name, body in bodies.items())
    declared = '#include <gtest/gtest.h>\n#include <unistd.h>\nextern "C" int work(), idle();'
    project.write("unit.cpp", f"{declared} {above}\n{cases}")
    project.write("lib.c", LIBRARY.format(""))
    rules = "add_executable(unit unit.cpp lib.c)\ntarget_link_libraries(unit gtest_main gtest)\n"
    project.write("CMakeLists.txt", HEAD + rules + listing)
    project.write("valgrind-lsp.toml", f'on_save = ["memcheck"]\n[defaults]\n{settings}')
    project.write(".gitignore", "build")
    project.tool(require("cmake"), "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")


def statuses(ran):
    return {case["name"]: case["status"] for case in ran.json["tests"]["cases"]}


def failed_in(ran):
    return [name for name, status in statuses(ran).items() if status != "passed"]


def faults_in(ran):
    return [(f["kind"], f["cases"]) for f in ran.findings if f["severity"] != "information"]


def test_cases_that_the_project_runs_apart_end_as_they_do_there(project):
    bodies = {"Sets": "kept = new int;", "SetsAgain": "kept = new int;"}
    bodies |= {f"C{n}": "EXPECT_EQ(++count, 1);" for n in range(2)}
    bodies |= {"Needs": "EXPECT_TRUE(kept);"}
    with_cases(project, bodies, ONE_BY_ONE, above="int count, *kept;")
    ran = project.run("--tests", "--verbose")
    assert filters_in(ran.err)[0] == ":".join(f"S.{name}" for name in bodies)
    assert (failed_in(ran), faults_in(ran)) == (["S.Needs"], [("NonZeroExit", ["S.Needs"])])


@pytest.mark.parametrize(
    ("last", "faults"),
    [
        ("EXPECT_TRUE(is_set);", []),
        ('printf("%d", *cell);', []),
        ("EXPECT_FALSE(is_set);", [("NonZeroExit", ["S.Last"])]),
    ],
    ids=["fails apart", "has a finding apart", "fails together"],
)
def test_cases_that_the_project_runs_together_end_as_they_do_there(project, last, faults):
    bodies = {"First": "is_set = *cell = 1;", **{f"C{n}": "" for n in range(14)}, "Last": last}
    with_cases(project, bodies, above="int is_set, *cell = (int *)malloc(4);")
    ran = project.run("--tests", *SPLIT, "--verbose")
    assert any("Last" in each and "First" not in each for each in filters_in(ran.err))
    assert (faults_in(ran), len(statuses(ran))) == (faults, 16)


@pytest.mark.parametrize(
    ("flags", "first", "last", "kinds"),
    [
        ((), "delete (kept = new int);", "if (kept) *kept = 1;", ["InvalidWrite"]),
        (SPLIT, "kept = new int;\nnew char;", "kept = 0;", ["Leak_DefinitelyLost"] * 2),
        (
            (*SPLIT, "--tool", "asan"),
            "delete (kept = new int);",
            "if (kept) *kept = 1;",
            ["InvalidWrite"],
        ),
        ((*SPLIT, "--timeout", "3"), "kept = &errno;", "if (kept) pause();", ["StoppedHere"]),
    ],
    ids=["whole", "beside a leak of one", "asan", "a hang"],
)
def test_a_fault_that_needs_two_cases(project, flags, first, last, kinds):
    with_cases(
        project,
        {"First": first, **{f"C{n}": "" for n in range(14)}, "Last": last},
        above="int *kept;",
    )
    assert [each["kind"] for each in project.run("--tests", *flags).findings] == kinds


async def test_a_suppressed_leak_has_a_split_test_run_whole_by_only_one_save(editor, project):
    with_cases(project, {"Leaks": "work();", "Too": "work();"})
    project.write("own.supp", "{\nknown\nMemcheck:Leak\nfun:malloc\nfun:work\n}\n")
    project.write("valgrind-lsp.toml", 'on_save = ["memcheck"]\nsuppressions = ["own.supp"]')
    await editor.start()
    for whole_runs, edit in ((1, ""), (0, "idle();")):
        logged = len(editor.log)
        assert "no findings" in await editor.check(
            "lib.c", "int idle(void);\n" + LIBRARY.format(LEAKS + edit)
        )
        log = editor.log[logged:]
        assert len(re.findall(r"(?m)^\$ .* --tool=memcheck .*/unit$", log)) == whole_runs


def test_a_native_run_has_the_tests_own_variables(project):
    bodies = {f"C{n}": 'EXPECT_FALSE(getenv("GONE"));' for n in range(16)}
    unset = "set_tests_properties(unit PROPERTIES ENVIRONMENT_MODIFICATION GONE=unset:)"
    with_cases(project, bodies, f"{WHOLE}\n{unset}")
    ran = project.run("--tests", *SPLIT, "--verbose", env={"GONE": "1"})
    assert (ran.code, len(re.findall("Starting in .* --tool=memcheck", ran.err))) == (0, 2)


def test_a_finding_that_comes_only_once_is_kept(project):
    bodies = {"Fine": "", "Once": 'if (!mkdir("once", 0700)) new int;'}
    with_cases(project, bodies, ONE_BY_ONE)
    assert faults_in(project.run("--tests")) == [("Leak_DefinitelyLost", ["S.Once"])]


def test_only_a_case_that_passes_without_the_tool_is_excused(project):
    bodies = {"Leaks": "new int;", "Wrong": "FAIL();"}
    bodies |= {"Exact": "volatile long double one = 1; EXPECT_GT(one + 1e-18L, one);"}
    with_cases(project, bodies)
    ran = project.run("--tests")
    assert failed_in(ran) == ["S.Wrong"]
    assert faults_in(ran) == [("Leak_DefinitelyLost", ["S.Leaks"]), ("NonZeroExit", ["S.Wrong"])]


def test_a_failed_set_up_and_a_brief_run_have_the_frameworks_words(project):
    suite = "struct F : testing::Test { static void SetUpTestSuite() { FAIL() << 77; } };"
    tests = (
        "add_test(a unit --gtest_filter=F.*)\nadd_test(b unit --gtest_filter=S.* --gtest_brief=1)"
    )
    with_cases(project, {"Fails": "FAIL() << 88;"}, tests, above=suite + "TEST_F(F, T) {}")
    assert [each["message"] for each in project.run("--tests").findings] == [
        "A set-up or tear-down fails: Failed 77",
        "S.Fails fails: Failed 88",
    ]


def test_the_parts_of_a_test_do_not_share_their_temporary_files(project):
    once = 'if (!count++) EXPECT_EQ(mkdir((testing::TempDir() + "/db").c_str(), 0700), 0);'
    with_cases(project, {f"C{n}": once for n in range(16)}, above="int count;")
    ran = project.run("--tests", *SPLIT, "--verbose")
    assert (ran.code, len(filters_in(ran.err)), "FAILED" in ran.err) == (0, 2, False)


def test_an_error_that_is_reported_once_names_all_its_cases(project):
    deep = "".join(f"void f{n + 1}() {{ f{n}(); }} " for n in range(4))
    bodies = {"First": "f4();", "Innocent": "idle();", "Last": "f4();"}
    with_cases(project, bodies, above=f"void f0() {{ work(); }} {deep}")
    project.write("lib.c", LIBRARY.format("char *p = malloc(1); p[1] = 0; free(p);"))
    assert [each["cases"] for each in project.run("--tests").findings] == [["S.First", "S.Last"]]


def test_choosing_and_skipping_cases_and_junit(project):
    bodies = {"Leaks": "new int;", "Fuzz": "abort();", "Fine": "", "Slow": "pause();"}
    with_cases(project, bodies, settings='skip_tests = ["*.Fuzz"]')
    ran = project.run("--tests", "--case", "S.F*")
    assert (ran.code, statuses(ran)) == (0, {"S.Fine": "passed", "S.Fuzz": "skipped"})
    assert "is named S.None" in project.run("--tests", "--case", "S.None").err
    ran = project.run("--tests", "--case", "S.Fine", "--case", "S.None")
    assert (ran.code, "no-such-case" in ran.json["note_codes"]) == (2, True)

    ran = project.cli("run", "--tests", "--timeout", "5", "--format", "junit")
    cases = etree.fromstring(ran.out.encode()).iter("testcase")
    assert {case.get("name"): [each.tag for each in case] for case in cases} == {
        "S.Leaks": ["failure"],
        "S.Fine": [],
        "S.Slow": ["error"],
        "S.Fuzz": ["skipped"],
        "verdict": ["error"],
    }
    assert "unit.cpp:4: error: Leaks 4 bytes" in ran.out


def test_a_death_is_no_finding_but_an_overrun_on_the_way_to_it_is(project):
    bodies = {
        "Null": 'EXPECT_DEATH(*(volatile int *)0 = 1, "");',
        "Exits": 'EXPECT_EXIT(exit(3), testing::ExitedWithCode(3), "");',
        "Overruns": 'EXPECT_DEATH((work(), abort()), "");',
    }
    with_cases(project, bodies)
    project.write("lib.c", LIBRARY.format("char *p = malloc(1); p[1] = 0; free(p);"))
    for tool in ("memcheck", "asan"):
        ran = project.run("--tests", "--tool", tool)
        assert (ran.marks, ran.json["status"]) == ([("lib.c", 3, "InvalidWrite")], "completed")


def filters_in(log):
    return re.findall(r"--tool=memcheck .*--gtest_filter=([\w.:]+)", log)


async def test_the_cheapest_case_that_reaches_the_edit_goes_first(editor, project):
    spins = "for (volatile long n = 0; n < {}; n = n + 1) {{}}"
    bodies = {"Endless": spins.format(10**14), "Longer": spins.format(10**7) + " work();"}
    bodies |= {"Waits": "pause();", **{f"Idle{n}": "idle();" for n in range(5)}, "Late": "work();"}
    with_cases(project, bodies, settings="timeout = 8")
    commit(project)
    await editor.start()
    editor.save("lib.c", LIBRARY.format(LEAKS))
    await editor.until(lambda: editor.diagnostics("lib.c"))
    assert ("S.Late" in filters_in(editor.log)[:2], editor.outcomes) == (True, [])
    assert "(1 of 1 test, 7 cases)" in await editor.outcome(0)
    assert "S.Endless" not in ":".join(filters_in(editor.log))  # Its native run has told.
    assert "too slow for a save: S.Endless and S.Waits." in editor.pop_ups[-1]
    assert "In S.Late and S.Longer." in (await editor.hover("lib.c", 3)).replace("\\", "")
    steps = [
        each.message for reports in editor.client.progress_reports.values() for each in reports
    ]
    assert any(re.search(r": [1-8] of 9", step or "") for step in steps)

    logged = len(editor.log)
    assert "no findings" in await editor.check("lib.c", LIBRARY.format(""))
    assert not re.search("Waits|Endless", ":".join(filters_in(editor.log[logged:])))
    assert editor.diagnostics("lib.c") == []


async def test_a_mended_mark_goes_before_the_other_cases_have_ended(editor, project):
    bodies = {"Quick": "work();", "Waits": 'while (!access(getenv("HOLD"), F_OK)) usleep(9999);'}
    hold = project.root.parent / "cache/valgrind-lsp/hold"
    bodies |= {f"Idle{n}": "idle();" for n in range(30)}
    with_cases(project, bodies, settings=f'env = {{ HOLD = "{hold}" }}')
    await editor.start()
    await editor.check("lib.c", LIBRARY.format(LEAKS))
    assert len(editor.diagnostics("lib.c")) == 1
    hold.touch()
    editor.save("lib.c", "int global;\n" + LIBRARY.format(""))
    await editor.until(lambda: not editor.diagnostics("lib.c"))
    assert len(editor.outcomes) == 1
    hold.unlink()
    assert "no findings" in await editor.outcome(1)


async def test_the_view_of_tests_lists_them_unbuilt_and_then_has_their_results(editor, project):
    with_cases(project, {"Leaks": "work();", "Fine": "", "Other": ""})
    project.write("lib.c", LIBRARY.format(LEAKS))
    await editor.start(plug_in=True)
    rows = await editor.ask("cases")
    assert [(r.group, r.label, r.state) for r in rows] == [
        ("unit.cpp", f"S.{name}", None) for name in ("Leaks", "Fine", "Other")
    ]
    assert not (project.root / "build/unit").exists()
    asked = {"ids": [each.id for each in rows[:2]], "tool": "memory"}
    ran = await editor.client.protocol.send_request_async("valgrind/runCases", asked)
    assert [each.state for each in ran.cases] == ["failed", "passed", None]
    (message,) = ran.cases[0].messages
    assert (message.location.uri, message.location.range.start.line) == (editor.uri("lib.c"), 2)


HARNESS = """
    #include <stdio.h>
    #include <stdlib.h>
    #define FAIL(why) (fprintf(stderr, "%s:%d: %s\\n", __FILE__, __LINE__, why), exit(1))
    static void run(void);
    int main(void) { run(); }
"""


def with_programs(project, **bodies):
    project.write("harness.h", HARNESS)
    for name, body in bodies.items():
        headers = '#include <assert.h>\n#include <string.h>\n#include "harness.h"\n'
        project.write(f"{name}.c", f"{headers}static void run(void) {{ {body} }}\n")
    rules = "".join(f"add_executable({n} {n}.c)\nadd_test({n} {n})\n" for n in bodies)
    project.write("CMakeLists.txt", HEAD + rules)
    require("cmake")


def test_a_test_with_no_framework_is_marked_where_it_says_that_it_fails(project):
    under_valgrind = 'strstr(getenv("LD_PRELOAD") ?: "", "vgpreload")'
    with_programs(
        project,
        sum='FAIL("1 + 2 is not 3");',
        even="assert(3 % 2 == 0);",
        timing=f'if ({under_valgrind}) FAIL("too slow");',
    )
    ran = project.run("--tests")
    assert [(f["line"], f["severity"], f["message"]) for f in ran.findings] == [
        (4, "error", "Fails the assertion `3 % 2 == 0` (SIGABRT)"),
        (4, "warning", "The test sum fails: 1 + 2 is not 3"),
        (4, "information", "Only under memcheck: The test timing fails: too slow"),
    ]
    assert statuses(ran) == {"sum": "failed", "even": "crashed", "timing": "passed"}


MANY_WAYS = """
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    static int seen;
    __attribute__((constructor)) static void start(int count) { seen = count; }
    int main(int count, char **words) {
        char *p = malloc(4);
        if (seen != count || count != 3 || *words[2]) return 9;
        switch (atoi(words[1])) {
        case 1: p = strdup("lost"); return 0;
        case 2: p[4] = 0; break;
        case 3: if (*p) puts("set"); break;
        case 4: abort();
        case 5: free(p); return 1;
        case 6: printf("%.9s", (char *)memset(p, 'a', 4)); break;
        }
        free(p);
    }
"""


@pytest.mark.valgrind
def test_forking_and_the_c_librarys_bare_symbols_give_what_the_plain_way_gives(project):
    project.write("main.c", MANY_WAYS)
    tests = "".join(f'add_test(NAME t{n} COMMAND t {n} "")\n' for n in range(9))
    project.write("CMakeLists.txt", f"{HEAD}add_executable(t main.c)\n{tests}")
    require("cmake")
    quick = project.run("--tests", "--jobs", "1")
    plain = project.run("--tests", "--keep-reports", "../kept")

    def outline(ran):
        keys = ("id", "kind", "line", "message", "cases")
        findings = [[finding[key] for key in keys] for finding in ran.findings]
        return findings, statuses(ran), ran.json["reach"], sorted(ran.json["note_codes"])

    def lines_in_libc(ran):
        frames = (frame for finding in ran.findings for frame in finding["stack"])
        return any("source" in frame for frame in frames if "/libc." in (frame["object"] or ""))

    assert outline(quick) == outline(plain)
    assert {case for each in quick.findings for case in each["cases"]} == {
        f"t{n}" for n in range(1, 7)
    }
    assert set(re.findall(r"Checking memory of (t\d)", quick.err)) == {"t3", "t4", "t5"}
    assert not (lines_in_libc(quick) and has_guard())


@pytest.mark.parametrize("opened", ["data", "/proc/self/cmdline"])
def test_a_program_that_a_fork_would_change_is_not_forked(project, opened):
    early = (
        f'int file; __attribute__((constructor)) void start(void) {{ file = open("{opened}", 0); }}'
    )
    reads = "char text[999]; int size = read(file, text, 999); close(file);"
    body = f"extern int file; {reads} if (size > 1 && text[size - 2] == 'z') malloc(5);"
    project.write("early.c", f"#include <fcntl.h>\n{early}")
    project.write(
        "main.c", f"#include <stdlib.h>\n#include <unistd.h>\nint main(void) {{ {body} }}"
    )
    project.write("data", "z\n")
    tests = "".join(
        f"add_test(NAME t{n} COMMAND t z WORKING_DIRECTORY {project.root})\n" for n in range(3)
    )
    rules = "add_library(e SHARED early.c)\nadd_executable(t main.c)\ntarget_link_libraries(t e)\n"
    project.write("CMakeLists.txt", HEAD + rules + tests)
    require("cmake")
    assert project.run("--tests", "--jobs", "1").findings[0]["cases"] == ["t0", "t1", "t2"]


def test_junit_is_utf_8_in_any_locale(project):
    project.write("main.c", '#error "café"\nint main(void) {}\n')
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "café" in project.cli("run", "main.c", "--format", "junit", env=env).out


async def test_every_case_has_run_before_a_leak_is_traced_to_its_cases(editor, project):
    """Only more runs tell whose set-up leaked."""
    fixture = "struct F : testing::Test { F() { work(); } };"
    with_cases(project, {"Idle": "idle();"}, above=fixture)
    names = [f"F.C{n}" for n in range(6)]
    cases = "".join(f"TEST_F(F, {name[2:]}) {{ usleep(400000); }}\n" for name in names)
    project.write("unit.cpp", project.read("unit.cpp") + cases)
    await editor.start()
    await editor.check("lib.c", LIBRARY.format(LEAKS))
    runs = [name for each in filters_in(editor.log) for name in each.split(":")]
    assert len(runs) > 7
    assert sorted(runs[:7]) == [*names, "S.Idle"]
    assert [each.code for each in editor.squiggles("lib.c")] == ["Leak_DefinitelyLost"]


async def saved_with_asan(editor, project):
    project.write("valgrind-lsp.toml", "[defaults]\ntimeout = 8\n")
    editor.client.answers = ["Yes, build one"]
    await editor.start()
    await editor.check("lib.c")
    await editor.until(lambda: "asan on unit: " in editor.log)


async def test_asan_searches_for_leaks_only_in_the_case_that_memcheck_did_not_end(editor, project):
    bodies = {f"C{n}": "new std::string(99, 'x');" for n in range(3)}
    bodies["Slow"] = "while (RUNNING_ON_VALGRIND) idle();\nnew char[7];"
    with_cases(project, bodies, above="\n#include <valgrind/valgrind.h>")
    await saved_with_asan(editor, project)
    assert "asan on unit: 1 error" in editor.log
    assert any("Leaks 7 bytes" in each for each in editor.messages("unit.cpp"))


async def test_asan_marks_no_case_for_lacking_one_that_memcheck_did_not_end(editor, project):
    bodies = {"Slow": "n = 0; while (RUNNING_ON_VALGRIND) idle();", "Last": "bytes[n] = 1;"}
    above = "\n#include <valgrind/valgrind.h>\nint n = 4; char bytes[4];"
    with_cases(project, bodies, above=above)
    await saved_with_asan(editor, project)
    assert "asan on unit: no findings" in editor.log
