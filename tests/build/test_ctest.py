"""Tests run and are judged as CTest does it. Where it can, a test asks `ctest` for the answer."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from support.programs import require
from support.project import Project, source

HEAD = "cmake_minimum_required(VERSION 3.22)\nproject(p C)\nenable_testing()\n"
LEAKS_ARGUMENTS = """
    #include <stdio.h>
    #include <string.h>
    int main(int argc, char **argv) {
        for (int i = 1; i < argc; i++)
            puts(strdup(argv[i]));
    }
"""
LEAK = ("parse.c", 5, "Leak_DefinitelyLost")
# Prints its second argument, notes it in a log, and exits with its first.
SAYS = """
    #include <stdio.h>
    #include <stdlib.h>
    int main(int argc, char **argv) {
        FILE *log = fopen("log", "a");
        fprintf(log, "%s ", argv[2]);
        fclose(log);
        puts(argv[2]);
        return atoi(argv[1]);
    }
"""


def configure(project, tests, **programs):
    programs = programs or {"parse": LEAKS_ARGUMENTS}
    for name, text in programs.items():
        project.write(f"{name}.c", text)
    executables = "".join(f"add_executable({name} {name}.c)\n" for name in programs)
    project.write("CMakeLists.txt", HEAD + executables + source(tests))
    project.tool(require("cmake"), "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")


def failed_in_ctest(project, *options):
    printed = project.tool("ctest", *options, cwd="build", check=False).stdout
    return re.findall(r"\d+ - (\S+) \(", printed.partition("tests FAILED:")[2])


def taken_log(project):
    log = project.read("build/log")
    (project.root / "build/log").unlink()
    return log.split()


def test_a_fixture_makes_the_input(project):
    project.write("words.txt", "word\n")
    reads = """
        #include <stdio.h>
        #include <string.h>
        int main(void) {
            char line[80];
            FILE *input = fopen("input.txt", "r");
            while (input && fgets(line, sizeof line, input))
                puts(strdup(line));
            return input ? fclose(input) : 0;
        }
    """
    tests = """
        add_test(NAME read COMMAND read)
        add_test(NAME setup COMMAND cp ${CMAKE_SOURCE_DIR}/words.txt input.txt)
        set_tests_properties(setup PROPERTIES FIXTURES_SETUP input)
        set_tests_properties(read PROPERTIES FIXTURES_REQUIRED input)
    """
    configure(project, tests, read=reads)
    ran = project.run("--tests")
    assert (ran.code, ran.marks) == (1, [("read.c", 7, "Leak_DefinitelyLost")])
    assert ran.test_counts == {"ran": 1, "total": 2, "failed": []}
    assert "ran none of the project's code: setup" in ran.notes


def test_a_fixture_with_no_code_of_ours_does_not_hold_up_the_sanitizer(project):
    overruns = "int main(int n, char **v) { volatile char a[1]; a[n] = 0; }\n"
    tests = """
        add_test(NAME unit COMMAND unit)
        add_test(NAME setup COMMAND ${CMAKE_COMMAND} -E touch input)
        set_tests_properties(setup PROPERTIES FIXTURES_SETUP input)
        set_tests_properties(unit PROPERTIES FIXTURES_REQUIRED input)
    """
    configure(project, tests, unit=overruns)
    ran = project.run("--tests", "--tool", "memory")
    assert (ran.code, ran.marks) == (1, [("unit.c", 1, "InvalidWrite")]), ran.brief


def test_a_program_is_checked_by_the_test_program_that_starts_it(project):
    driver = '#include <stdlib.h>\nint main(void) { return !!system("./parse word"); }\n'
    tests = """
        add_test(NAME words COMMAND driver)
        add_test(NAME other COMMAND helper 0 data/parse)
    """
    configure(project, tests, parse=LEAKS_ARGUMENTS, driver=driver, helper=SAYS)
    for name in ("parse.c", "driver.c"):
        (project.root / "build/parse").unlink(missing_ok=True)
        ran = project.run(name)
        assert (ran.marks, ran.test_counts) == ([LEAK], {"ran": 1, "total": 2, "failed": []})


def test_a_program_that_a_test_only_names_gets_no_verdict(project):
    driver = (
        '#include <stdlib.h>\nint main(int n, char **v) { return n > 1 && system("./parse"); }\n'
    )
    configure(project, "add_test(NAME words COMMAND driver)", parse=LEAKS_ARGUMENTS, driver=driver)
    ran = project.run("parse.c")
    assert (ran.code, "No test started parse" in ran.err) == (2, True), ran.brief


FIXTURES = """
    add_test(NAME down COMMAND helper 0 down)
    add_test(NAME second COMMAND unit 0 second)
    add_test(NAME first COMMAND unit 0 first)
    add_test(NAME up COMMAND helper {status} up)
    add_test(NAME base COMMAND helper 0 base)
    add_test(NAME unrelated COMMAND helper 0 unrelated)
    set_tests_properties(base PROPERTIES FIXTURES_SETUP disk)
    set_tests_properties(up PROPERTIES FIXTURES_SETUP db FIXTURES_REQUIRED disk)
    set_tests_properties(down PROPERTIES FIXTURES_CLEANUP db)
    set_tests_properties(first second PROPERTIES FIXTURES_REQUIRED db)
    set_tests_properties(second PROPERTIES DEPENDS "first;unrelated")
"""


def test_the_fixtures_of_the_chosen_tests_are_built_and_run_in_order(project):
    configure(project, FIXTURES.format(status=0), unit=SAYS, helper=SAYS)
    assert project.run("unit.c").test_counts == {"ran": 5, "total": 6, "failed": []}
    ours = taken_log(project)
    assert failed_in_ctest(project, "-R", "first|second") == []
    assert ours == taken_log(project) == ["base", "up", "first", "second", "down"]


def test_a_failed_set_up_stops_its_tests_but_not_the_clean_up(project):
    configure(project, FIXTURES.format(status=1), unit=SAYS, helper=SAYS)
    ran = project.run("unit.c")
    assert (ran.json["status"], ran.json["tests"]["failed"]) == ("incomplete", ["up"])
    assert "its fixture up failed" in ran.err
    ours = taken_log(project)
    failed_in_ctest(project, "-R", "first|second")
    assert ours == taken_log(project) == ["base", "up", "down"]


def test_the_environment_is_the_one_that_ctest_gives(project):
    prints = """
        #include <stdio.h>
        #include <stdlib.h>
        int main(void) {
            FILE *log = fopen("log", "w");
            for (char name[] = "V_A"; name[2] <= 'H'; name[2]++)
                fprintf(log, "%s ", getenv(name) ? getenv(name) : "unset");
            return fclose(log);
        }
    """
    changes = [
        "V_A=set:a:b",
        "V_B=unset:",
        "V_C=path_list_prepend:/first",
        "V_C=path_list_append:/last",
        "V_D=string_append:+",
        "V_D=string_prepend:-",
        "V_E=set:lost",
        "V_E=reset:",
        "V_F=cmake_list_append:two",
        "V_G=path_list_append:/only",
        "V_H=set:",
        "V_H=string_append:anew",
    ]
    tests = f"""
        add_test(NAME env COMMAND prints)
        set_tests_properties(env PROPERTIES ENVIRONMENT "V_D=d;V_E=kept"
                             ENVIRONMENT_MODIFICATION "{";".join(changes)}")
    """
    configure(project, tests, prints=prints)
    env = {"V_B": "b", "V_C": "/mine", "V_F": "one", "V_H": "h"}
    assert project.run("--tests", env=env).code == 0
    ours = taken_log(project)
    project.tool("ctest", cwd="build", env=env)
    assert ours == taken_log(project)
    assert ours[:3] == ["a:b", "unset", "/first:/mine:/last"]


def test_the_tests_that_fail_are_those_that_fail_in_ctest(project):
    cases = {
        "passes_by_text": ("3 good", 'PASS_REGULAR_EXPRESSION "other;^go+d"'),
        "lacks_text": ("0 bad", "PASS_REGULAR_EXPRESSION good"),
        "prints_failure": ("0 ERROR", 'FAIL_REGULAR_EXPRESSION "[A-E]RROR."'),
        "fails_as_wanted": ("1 x", "WILL_FAIL ON"),
        "fails_by_text_as_wanted": ("0 ERROR", "WILL_FAIL ON FAIL_REGULAR_EXPRESSION ERROR"),
        "should_have_failed": ("0 x", "WILL_FAIL ON"),
        "skips_by_text": ("1 later", "SKIP_REGULAR_EXPRESSION later"),
        "skips_by_status": ("9 x", "SKIP_RETURN_CODE 9"),
        "braces_are_plain": ("0 a{2}", 'PASS_REGULAR_EXPRESSION "a{2}"'),
        "end_is_after_newline": ("0 done", 'PASS_REGULAR_EXPRESSION "done$"'),
        "disabled": ("1 x", "DISABLED ON"),
    }
    tests = "".join(
        f"add_test(NAME {name} COMMAND says {args})\nset_tests_properties({name} PROPERTIES {rule})\n"
        for name, (args, rule) in cases.items()
    )
    configure(project, tests, says=SAYS)
    ran = project.run("--tests")
    failed = failed_in_ctest(project)
    assert (ran.code, ran.test_counts) == (1, {"ran": 10, "total": 10, "failed": failed})
    assert sorted(finding["message"].split()[2] for finding in ran.findings) == sorted(failed)
    assert set(ran.marks) == {("says.c", 3, "NonZeroExit")}


def test_a_program_whose_test_is_disabled_is_not_run_bare(project):
    tests = """
        add_test(NAME on COMMAND parse)
        add_test(NAME off COMMAND says 0 ran)
        set_tests_properties(off PROPERTIES DISABLED ON)
    """
    configure(project, tests, parse=LEAKS_ARGUMENTS, says=SAYS)
    ran = project.run("--tests")
    assert (ran.code, ran.json["tests"]["ran"]) == (0, 1)
    assert "disabled: off" in ran.notes
    assert not (project.root / "build/log").exists()


def test_a_missing_required_file_is_no_verdict(project):
    tests = "add_test(NAME t COMMAND parse)\nset_tests_properties(t PROPERTIES REQUIRED_FILES gone)"
    configure(project, tests)
    ran = project.run("--tests")
    assert (ran.code, "build/gone" in ran.err) == (2, True)


def test_arguments_are_kept_when_the_workspace_is_reached_through_a_link(project, tmp_path):
    configure(project, "add_test(NAME parse COMMAND parse word)")
    link = tmp_path / "link"
    link.symlink_to(project.root)
    linked, env = Project(link), {"PWD": str(link)}
    assert linked.run("--tests", env=env).marks == [LEAK]
    linked.tool("cmake", "-B", "build", env=env)
    assert str(link) in project.read("build/CTestTestfile.cmake")
    assert linked.run("--tests", env=env).marks == [LEAK]
    assert linked.run("parse.c", env=env).marks == [LEAK]


def test_a_cmake_script_has_its_program_checked_wherever_cmake_is_installed(project, tmp_path):
    # Outside the system's folders, nothing in its path says that it is only a host.
    installed = Path(require("cmake")).resolve()
    cmake = tmp_path / "tools/bin/cmake"
    cmake.parent.mkdir(parents=True)
    shutil.copy(installed, cmake)
    (tmp_path / "tools/share").symlink_to(installed.parents[1] / "share")
    project.write("check.cmake", "execute_process(COMMAND ${PROGRAM} word)")
    script = "-DPROGRAM=$<TARGET_FILE:parse> -P ${CMAKE_SOURCE_DIR}/check.cmake"
    configure(project, f"add_test(NAME parse COMMAND {cmake} {script})")
    ran = project.run("--tests")
    assert (ran.code, ran.marks, ran.json["tests"]["ran"]) == (1, [LEAK], 1)
    assert "debug information" not in ran.notes
    threads = project.run("--tests", "--tool", "helgrind")
    assert (threads.code, threads.findings) == (0, [])


@pytest.mark.parametrize("what", [["--tests"], ["--tests", "parse.c"]])
def test_a_shell_script_finds_its_program_built(project, what):
    project.write("check.sh", "cd .. && cd build && ./parse word\n")
    command = "sh ${CMAKE_SOURCE_DIR}/check.sh"
    configure(project, f"add_test(NAME script COMMAND {command})")
    assert project.run(*what).marks == [LEAK]
    project.write("parse.c", project.read("parse.c").replace("strdup", ""))
    ran = project.run(*what)
    assert (ran.code, ran.json["tests"]["ran"]) == (0, 1)


def test_arguments_go_to_the_program_and_not_to_its_script(project):
    configure(project, "add_test(NAME script COMMAND env $<TARGET_FILE:parse> word)")
    assert project.run("parse").findings[0]["bytes"] == len("word") + 1
    assert project.run("parse", "--", "ab").findings[0]["bytes"] == len("ab") + 1


def test_a_python_test_that_loads_the_projects_library_counts(project):
    project.write("fast.c", "#include <stdlib.h>\nint work(void) { return !malloc(11); }\n")
    project.write("use.py", "import ctypes\nctypes.CDLL('./libfast.so').work()\n")
    tests = f"""
        add_library(fast SHARED fast.c)
        add_test(NAME use COMMAND {sys.executable} -S ${{CMAKE_SOURCE_DIR}}/use.py)
    """
    configure(project, tests)
    ran = project.run("--tests")
    assert (ran.marks, ran.json["tests"]["ran"]) == ([("fast.c", 2, "Leak_DefinitelyLost")], 1)


@pytest.mark.parametrize(("status", "words"), [(0, "No test ran any"), (3, "with status 3")])
def test_a_script_that_runs_none_of_the_code_is_not_clean(project, status, words):
    configure(project, f'add_test(NAME idle COMMAND sh -c "exit {status}" $<TARGET_FILE:parse>)')
    ran = project.run("--tests")
    assert (ran.code, ran.json["tests"]["ran"], words in ran.err) == (2, 0, True)


def test_a_profile_leaves_out_a_fixture_that_is_not_the_projects(project):
    def total(extra):
        configure(project, "add_test(NAME t COMMAND parse)\n" + extra)
        ran = project.run("--tests", "--tool", "cachegrind", "--keep-reports", "kept")
        return ran.json["profile"]["totals"]["Ir"]

    fixture = """
        add_test(NAME up COMMAND true)
        set_tests_properties(up PROPERTIES FIXTURES_SETUP f)
        set_tests_properties(t PROPERTIES FIXTURES_REQUIRED f)
    """
    assert total("") == pytest.approx(total(fixture), rel=0.01)


def test_a_test_that_the_project_starts_under_valgrind_is_checked_without_it(project):
    configure(project, "add_test(NAME own COMMAND valgrind -q --tool=none $<TARGET_FILE:parse> -x)")
    ran = project.run("--tests")
    assert ran.marks == [LEAK]
    assert ran.test_counts == {"ran": 1, "total": 1, "failed": []}


def test_one_script_for_all_programs_that_starts_valgrind_itself(project):
    project.write("lib.c", "#include <stdlib.h>\nint work(int n) { return n && malloc(3); }\n")
    for name, call in {"first": "work(0)", "second": "work(1)", "third": "work(0)"}.items():
        project.write(f"{name}.c", f"int work(int);\nint main(void) {{ return {call}; }}\n")
    project.write(
        "run.sh",
        """
        valgrind --leak-check=full --log-file="$1.log" "./$(echo "$1" | tr A-Z a-z)" || exit
        grep "ERROR SUMMARY: 0 errors" "$1.log"
        """,
    )
    script = "sh ${CMAKE_SOURCE_DIR}/run.sh"
    tests = f"""
        add_library(lib SHARED lib.c)
        foreach(name first second third)
            add_executable(${{name}} ${{name}}.c)
            target_link_libraries(${{name}} lib)
        endforeach()
        add_test(NAME first COMMAND {script} FIRST)
        add_test(NAME fails COMMAND {script} SECOND)
        add_test(NAME third COMMAND {script} THIRD)
    """
    configure(project, tests)
    ran = project.run("--tests", "lib.c")
    assert ran.test_counts == {"ran": 3, "total": 3, "failed": ["fails"]}
    assert ran.marks == [("lib.c", 2, "Leak_DefinitelyLost"), ("second.c", 2, "NonZeroExit")]


def test_a_program_whose_path_a_test_is_compiled_with_is_built_for_it(project):
    require("cmake")
    project.write("helper.c", "int main(void) { return 0; }\n")
    project.write("unit.c", "#include <stdlib.h>\nint main(void) { return !!system(HELPER); }\n")
    rules = """
        cmake_minimum_required(VERSION 3.16)
        project(p C)
        enable_testing()
        add_executable(helper helper.c)
        add_executable(unit unit.c)
        target_compile_definitions(unit PRIVATE HELPER="'$<TARGET_FILE:helper>'")
        add_test(unit unit)
    """
    project.write("CMakeLists.txt", rules)
    ran = project.run("unit.c")
    assert (ran.code, ran.test_counts) == (0, {"ran": 1, "total": 1, "failed": []})
