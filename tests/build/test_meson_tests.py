"""Tests run and are judged as Meson does it, and `meson test` gives the expected answers."""

import json
import re
import subprocess

import pytest

from support.files import stamps
from support.programs import require
from support.project import LEAK, source

EXITS = """
    #include <stdio.h>
    #include <stdlib.h>
    int main(int argc, char **argv) {
        if (argc > 2) puts(argv[2]);
        if (argv[1][0] == '!') abort();
        return atoi(argv[1]);
    }
"""
PRINTS = """
    #include <stdio.h>
    #include <stdlib.h>
    int main(void) {
        FILE *log = fopen("log", "w");
        for (char name[] = "V_A"; name[2] <= 'D'; name[2]++)
            fprintf(log, "%s ", getenv(name) ? getenv(name) : "unset");
        return fclose(log) || system("ls > /dev/null");
    }
"""


def set_up(project, program, tests):
    project.write("t.c", program)
    project.write("meson.build", "project('p', 'c')\nt = executable('t', 't.c')\n" + source(tests))
    project.tool(require("meson"), "setup", "build")


def require_meson(project, *least):
    version = project.tool(require("meson"), "--version").stdout.split(".")
    if tuple(map(int, version[:2])) < least:
        pytest.skip(f"needs Meson {least}")


def failed_in_meson(project):
    project.tool("meson", "test", "-C", "build", check=False)
    log = map(json.loads, project.read("build/meson-logs/testlog.json").splitlines())
    good = ("OK", "SKIP", "EXPECTEDFAIL")
    return sorted(re.split("[: ]", t["name"])[-1] for t in log if t["result"] not in good)


def test_expected_failures_and_skips_are_clean(project):
    tests = """
        foreach name, status : {'empty': '1', 'garbled': '2', 'aborts': '!'}
          test(name, t, args: status, should_fail: true)
        endforeach
        test('skips', t, args: '77')
    """
    set_up(project, EXITS, tests)
    ran = project.run("--tests")
    assert failed_in_meson(project) == []
    assert (ran.code, ran.findings, ran.json["tests"]["ran"]) == (0, [], 4)


def test_the_tests_that_fail_are_those_that_fail_in_meson(project):
    tests = """
        test('passes-unexpectedly', t, args: '0', should_fail: true)
        test('hard-error', t, args: '99', should_fail: true)
        test('tap-fails', t, args: ['0', '1..1\\nnot ok 1'], protocol: 'tap')
        test('tap-todo', t, args: ['0', '1..1\\nnot ok 1 # TODO'], protocol: 'tap')
        test('excluded', t, args: '1', suite: 'slow')
        add_test_setup('quick', exclude_suites: 'slow', is_default: true)
    """
    set_up(project, EXITS, tests)
    ran = project.run("--tests")
    assert sorted(ran.json["tests"]["failed"]) == failed_in_meson(project)
    assert (ran.code, len(ran.findings)) == (1, 3)


def test_an_expected_exit_code(project):
    require_meson(project, 1, 11)
    tests = """
        test('right', t, args: '3', expected_exitcode: 3)
        test('wrong', t, args: '0', expected_exitcode: 3)
    """
    set_up(project, EXITS, tests)
    assert project.run("--tests").json["tests"]["failed"] == failed_in_meson(project) == ["wrong"]


@pytest.mark.parametrize("last", ["", "env.unset('V_D')"])
def test_the_environment_is_the_one_that_meson_gives(project, last):
    if last:
        require_meson(project, 1, 4)
    tests = f"""
        env = environment()
        env.prepend('PATH', meson.current_build_dir())
        env.prepend('V_A', 'first')
        env.append('V_B', 'last', separator: ',')
        {last}
        test('env', t, env: env)
        add_test_setup('usual', env: {{'V_C': 'setup'}}, is_default: true)
    """
    set_up(project, PRINTS, tests)
    env = {"V_A": "a", "V_B": "b", "V_D": "d"}
    assert project.run("--tests", env=env).code == 0
    ours = project.read("build/log")
    project.tool("meson", "test", "-C", "build", env=env)
    assert ours == project.read("build/log")
    assert ours.startswith("first:a b,last setup")


def test_a_script_has_the_program_inside_it_checked(project):
    project.write("check.sh", '#!/bin/sh\nexec "$PROGRAM"\n', executable=True)
    tests = "test('script', find_program('check.sh'), env: {'PROGRAM': t.full_path()}, depends: t)"
    set_up(project, "#include <stdlib.h>\nint main(void) { return !malloc(3); }\n", tests)
    for what in (["--tests"], ["--tests", "t.c"]):
        ran = project.run(*what)
        assert (ran.marks, ran.json["tests"]["ran"]) == ([("t.c", 2, "Leak_DefinitelyLost")], 1)


@pytest.mark.parametrize("should_fail", ["false", "true"])
def test_a_tap_test_that_reports_less_than_it_planned_fails(project, should_fail):
    require("meson", "ninja")
    project.write("t.c", '#include <stdio.h>\nint main(void) { puts("1..2\\nok 1"); }\n')
    test = f"test('t', executable('t', 't.c'), protocol: 'tap', should_fail: {should_fail})"
    project.write("meson.build", f"project('p', 'c')\n{test}\n")
    project.tool("meson", "setup", "build")
    theirs = subprocess.run(["meson", "test", "-C", project.root / "build"], check=False)
    ran = project.run("--tests")
    assert ran.code == theirs.returncode == 1, ran.brief
    assert "plans 2 results and reports 1" in ran.findings[0]["message"]


async def test_a_save_builds_a_project_that_writes_among_its_sources(editor, project):
    project.write("main.c", '#include "size.h"\n' + source(LEAK).replace("40", "SIZE"))
    project.write("size.in", "#define SIZE 7\n")
    project.write(
        "meson.build",
        """
        project('p', 'c', default_options: ['c_args=-DWANTED'])
        copy = ['sh', '-c', 'cp "$0" "${0%.in}.h" && touch "$1"', '@INPUT@', '@OUTPUT@']
        made = custom_target('size', input: 'size.in', output: 'made.h', command: copy)
        test('t', executable('app', 'main.c', 'wanted.c', made))
        """,
    )
    project.write("wanted.c", "int wanted = WANTED;\n")
    project.tool("meson", "setup", "build")
    before = stamps(project.root, but=[project.root / "build"])
    await editor.start()
    editor.open("main.c")
    editor.saved("main.c")
    await editor.until(lambda: editor.messages("main.c") == ["Leaks 7 bytes in 1 block"])
    assert project.run("--tool", "asan", "app").marks == [("main.c", 4, "Leak_DefinitelyLost")]
    assert stamps(project.root, but=[project.root / "build"]) == before
