"""Each framework's cases: listed, chosen, followed and judged as it would itself."""

import sys
from pathlib import Path

import pytest

from support.programs import require, require_file, require_header
from support.project import REPOSITORY

PROJECT = "cmake_minimum_required(VERSION 3.20)\nproject(p C CXX)\nenable_testing()\n"
CATCH2_3 = REPOSITORY / ".tools/catch2"

# A comment gives the case's name and status, and the kind of the finding that it has on that line.
GOOGLE = """
    #include <gtest/gtest.h>
    TEST(A, Leaks) { new int; }  // A.Leaks: passed Leak_DefinitelyLost
    TEST(A, Fails) { EXPECT_EQ(1, 2) << "the reason"; }  // A.Fails: failed NonZeroExit
    TEST(A, Crashes) { *(volatile int *)0 = 1; }  // A.Crashes: crashed InvalidWrite
    TEST(A, Skips) { printf("no newline"); GTEST_SKIP(); }  // A.Skips: skipped
    TEST(A, Throws) { throw 1; }  // A.Throws: failed NonZeroExit
    TEST(A, DISABLED_Hidden) { new int; }
    #define DIES(statement) EXPECT_DEATH(statement, "")
    TEST(ADeathTest, Dies) { DIES(abort()); }  // ADeathTest.Dies: passed
    struct P : testing::TestWithParam<int> {};  // All/P.Is/0: passed
    TEST_P(P, Is) { char *p = new char[1]; p[GetParam()] = 0; delete[] p; }  // All/P.Is/1: passed InvalidWrite
    INSTANTIATE_TEST_SUITE_P(All, P, testing::Range(0, 2));
    template <class T> struct Typed : testing::Test {};
    struct Names { template <class T> static std::string GetName(int) { return "a::b c"; } };
    TYPED_TEST_SUITE(Typed, testing::Types<int>, Names);
    TYPED_TEST(Typed, Is) {}  // Typed/a::b c.Is: passed
"""
BY_STRINGS = """
    TEST_CASE("leaks, a [lot]") { new int; }  // leaks, a [lot]: passed Leak_DefinitelyLost
    TEST_CASE("fails") { INFO("the reason"); CHECK(1 == 2); }  // fails: failed NonZeroExit
    TEST_CASE("crashes") { *(volatile int *)0 = 1; }  // crashes: crashed InvalidWrite
    SCENARIO("passes") {}  // Scenario: passes: passed
"""
CATCH = """
    TEST_CASE("Hidden", "[.]") { new int; }
    TEST_CASE("may", "[!shouldfail]") { CHECK(false); }  // may: passed
    TEMPLATE_TEST_CASE("typed", "", int) {}  // typed - int: passed
"""
DOCTEST = """
    TEST_CASE("Hidden" * doctest::skip()) { new int; }
    TEST_CASE("slow" * doctest::timeout(0.1)) { if (getenv("LD_PRELOAD")) usleep(200000); }  // slow: passed
    TEST_CASE_TEMPLATE("typed", T, int) {}  // typed<int>: passed
    TEST_SUITE("a") { TEST_CASE("twice") { new int; } }  // twice: passed Leak_DefinitelyLost
    TEST_SUITE("b") { TEST_CASE("twice") {} }
"""
BOOST = """
    #define BOOST_TEST_MODULE all
    #define BOOST_TEST_DYN_LINK
    #include <boost/test/unit_test.hpp>
    namespace u = boost::unit_test;
    BOOST_AUTO_TEST_SUITE(s)
    BOOST_AUTO_TEST_CASE(leaks) { new int; }  // s/leaks: passed Leak_DefinitelyLost
    BOOST_AUTO_TEST_CASE(fails) { BOOST_TEST(false, "the reason"); }  // s/fails: failed NonZeroExit
    BOOST_AUTO_TEST_CASE(crashes) { *(volatile int *)0 = 1; }  // s/crashes: crashed InvalidWrite
    BOOST_AUTO_TEST_CASE(Hidden, *u::disabled()) { new int; }
    BOOST_AUTO_TEST_CASE(may, *u::expected_failures(1)) { BOOST_CHECK(false); }  // s/may: passed
    BOOST_AUTO_TEST_CASE(slow, *u::timeout(1)) { if (getenv("LD_PRELOAD")) usleep(1100000); }  // s/slow: passed
    BOOST_AUTO_TEST_SUITE_END()
"""
RUST = """
    #[test] fn leaks() { std::mem::forget(Box::new(1)); }  // tests::leaks: passed Leak_DefinitelyLost
    #[test] fn fails() { let _ = std::io::Write::write(&mut std::io::stdout(), b"all ok\\n"); assert!(1 == 2, "the reason"); }  // tests::fails: failed NonZeroExit
    #[test] fn crashes() { unsafe { (8 as *mut u8).write_volatile(1) } }  // tests::crashes: crashed InvalidWrite
    #[test] #[should_panic] fn panics() { panic!() }  // tests::panics: passed
    #[test] #[ignore] fn Hidden() { std::mem::forget(Box::new(2)); }  // tests::Hidden: skipped
"""
SOURCES = {
    "GoogleTest": (GOOGLE, "gtest/gtest.h", "gtest_main gtest"),
    "Catch2 2": (
        f"#include <catch2/catch.hpp>{BY_STRINGS}{CATCH}",
        "catch2/catch.hpp",
        "Catch2WithMain",
    ),
    "Catch2 3": (
        f"#include <catch2/catch_all.hpp>{BY_STRINGS}{CATCH}"
        'TEST_CASE("skips") { SKIP(); }  // skips: skipped',
        CATCH2_3 / "include/catch2/catch_all.hpp",
        f"-L{CATCH2_3}/lib -Wl,-rpath,{CATCH2_3}/lib Catch2Main Catch2",
    ),
    "doctest": (
        "#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN\n#include <doctest/doctest.h>\n"
        f"#include <unistd.h>{BY_STRINGS}{DOCTEST}",
        "doctest/doctest.h",
        "",
    ),
    "Boost.Test": (BOOST, "boost/test/unit_test.hpp", "boost_unit_test_framework"),
}


def write_tests(project, framework):
    """Gives the name of their file."""
    project.write("valgrind-lsp.toml", 'on_save = ["memcheck"]')
    if framework == "Rust":
        require("cargo")
        project.write("Cargo.toml", '[package]\nname = "p"\nversion = "0.1.0"\nedition = "2021"\n')
        project.write("src/lib.rs", "#[cfg(test)]\nmod tests;\n")
        project.write("src/tests/mod.rs", RUST)
        return "src/tests/mod.rs"
    source, header, links = SOURCES[framework]
    require_header(header)
    build = f"add_executable(unit unit.cpp)\ntarget_link_libraries(unit {links})\n"
    if framework == "Catch2 3":
        build += f"target_include_directories(unit SYSTEM PRIVATE {CATCH2_3}/include)\n"
    project.write("CMakeLists.txt", PROJECT + build + "add_test(NAME unit COMMAND unit)\n")
    project.write("unit.cpp", source)
    project.tool(require("cmake"), "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")
    return "unit.cpp"


@pytest.mark.parametrize("framework", [*SOURCES, "Rust"])
async def test_each_case_ends_as_its_framework_says_and_has_its_own_findings(
    editor, project, framework
):
    file, statuses, marks = write_tests(project, framework), {}, []
    for number, line in enumerate(project.read(file).split("\n"), 1):
        name, _, outcome = line.partition("// ")[2].rpartition(": ")
        if name:
            statuses[name], *kinds = outcome.split()
            marks += [(number, kind, [name]) for kind in kinds]
    ran = project.run("--tests")
    assert {c["name"]: c["status"] for c in ran.json["tests"]["cases"]} == statuses, ran.brief
    found = [
        (f["line"], f["kind"], f.get("cases"))
        for f in ran.findings
        if f["severity"] != "information"
    ]
    assert sorted(found) == marks, ran.brief
    assert any("the reason" in finding["message"] for finding in ran.findings)

    await editor.start()
    editor.open(file)
    lenses = {line: command.arguments[0] for line, command in await editor.lenses(file)}
    hidden = project.line(file, "Hidden")
    assert "1 error (1 of 1 test)" in await editor.run(**lenses[hidden])
    assert [mark.line for mark in editor.squiggles(file)] == [hidden]


@pytest.mark.parametrize(
    ("framework", "case", "environment"),
    [
        ("doctest", 'TEST_CASE("{}") {{ {} }}', "A=B"),
        ("Boost.Test", "BOOST_AUTO_TEST_CASE({}) {{ {} }}", "BOOST_TEST_RUN_FILTERS=!manual"),
    ],
    ids=["a name is a pattern", "the environment filters"],
)
def test_splitting_a_test_runs_no_case_twice_and_none_that_it_leaves_out(
    project, framework, case, environment
):
    bodies = {f"c{n}": "" for n in range(20)} | {"c_leaks": "new int;"}
    bodies = {"c*": "", **bodies} if framework == "doctest" else {"manual": "new int;", **bodies}
    file = write_tests(project, framework)
    head = project.read(file).partition(".h")
    cases = "\n".join(case.format(*each) for each in bodies.items())
    project.write(file, head[0] + head[1] + head[2].partition("\n")[0] + "\n" + cases)
    properties = f"set_tests_properties(unit PROPERTIES ENVIRONMENT {environment})"
    project.write("CMakeLists.txt", project.read("CMakeLists.txt") + properties)
    assert [each["bytes"] for each in project.run("--tests", "--jobs", "2").findings] == [4]


def test_a_framework_that_forks_a_worker_for_each_test(project):
    project.write(
        "suite.c",
        """
        #include <check.h>
        #include <stdlib.h>
        #include <unistd.h>
        START_TEST(leaks) { char *volatile p = malloc(5); p = NULL; } END_TEST
        START_TEST(overruns) { char *p = malloc(1); usleep(300000); p[1] = 0; free(p); } END_TEST
        int main(void) {
            Suite *suite = suite_create("all");
            TCase *cases = tcase_create("all");
            tcase_set_timeout(cases, 0.2);
            tcase_add_test(cases, leaks);
            tcase_add_test(cases, overruns);
            suite_add_tcase(suite, cases);
            SRunner *runner = srunner_create(suite);
            srunner_run_all(runner, CK_SILENT);
            srunner_free(runner);
        }
        """,
    )
    project.write(
        "meson.build",
        "project('p', 'c')\ntest('suite', executable('suite', 'suite.c', dependencies: dependency('check')))",
    )
    require("meson")
    require_file(Path("/usr/include/check.h"))
    marks = project.run("--tests").marks
    assert marks == [("suite.c", 4, "Leak_DefinitelyLost"), ("suite.c", 5, "InvalidWrite")]


def write_hosted_library(project):
    project.write("CMakeLists.txt", PROJECT + "add_library(fast SHARED fast.c)\n")
    project.write("fast.c", "#include <stdlib.h>\nint work(void) { return !malloc(11); }\n")
    check = "assert os.environ['PYTHONMALLOC'] == 'malloc'"
    project.write("use.py", f"import ctypes, os\n{check}\nctypes.CDLL('libfast.so').work()\n")
    project.tool(require("cmake"), "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")


def test_a_library_with_no_executable_runs_under_its_host(project):
    write_hosted_library(project)
    assert "python3 -m pytest" in project.run("fast.c").err
    ran = project.run("fast.c", "--", sys.executable, "-S", "use.py")
    assert ran.marks == [("fast.c", 2, "Leak_DefinitelyLost")]


async def test_the_editor_asks_for_the_host_once(editor, project):
    write_hosted_library(project)
    asked = []

    @editor.client.feature("valgrind/input")
    def answer(params):
        asked.append(params.prompt)
        return f"{sys.executable} -S use.py"

    await editor.start(plug_in=True)
    editor.open("fast.c")
    await editor.run("fast.c")
    assert await editor.outcome(1) == "memcheck on fast: 1 error (run with -S use.py)"
    assert len(asked) == 1
