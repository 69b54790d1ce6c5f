"""A run that could not check the program says why, and is never clean."""

import shutil

import pytest

from support.programs import require
from support.project import CLEAN, LEAK, valgrind_version


def refusal(ran, status):
    assert (ran.code, ran.json["status"]) == (2, status), ran.out
    assert ran.json["notes"][0] in ran.err
    return ran.json["notes"][0]


def path_with(tmp_path, *programs):
    folder = tmp_path / "bin"
    folder.mkdir()
    for program in programs:
        (folder / program).symlink_to(shutil.which(program))
    return {"PATH": str(folder)}


def test_valgrind_is_missing(project, tmp_path):
    project.write("main.c", CLEAN)
    env = path_with(tmp_path, "cc")
    assert "`valgrind` was not found. Install" in refusal(project.run("main.c", env=env), "failed")
    doctor = project.cli("doctor", env=env)
    assert doctor.code == 2
    assert "missing  Valgrind" in doctor.out


def test_the_compiler_is_missing(project, tmp_path):
    project.write("main.c", CLEAN)
    ran = project.run("main.c", env=path_with(tmp_path, "valgrind"))
    assert "No C compiler was found. Install" in refusal(ran, "failed")


def test_a_compile_error(project):
    project.write("main.c", "int main(void) {\n  return missing;\n}\n")
    assert "main.c:2:10: error" in refusal(project.run("main.c"), "failed")


def test_a_bad_configuration(project):
    project.write("main.c", CLEAN)
    project.write("valgrind-lsp.toml", "[defaults]\n\ntimout = 3\n")
    message = refusal(project.run("main.c"), "failed")
    assert "valgrind-lsp.toml:3: Unknown key `timout`. Did you mean `timeout`?" in message


@pytest.mark.parametrize("name", ["absent", "notes.txt", "folder", "library.c"])
def test_something_that_is_no_program(project, name):
    project.write("notes.txt", "text", executable=True)
    project.write("folder/x", "")
    project.write("library.c", "int f(void) { return 0; }")
    assert name in refusal(project.run(name), "failed")


@pytest.mark.valgrind
def test_a_flag_that_valgrind_refuses(project):
    project.write("main.c", CLEAN)
    project.write("valgrind-lsp.toml", 'defaults.valgrind_args = "--nonsense"')
    assert "--nonsense" in refusal(project.run("main.c"), "failed")


@pytest.mark.valgrind
@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize(
    ("flag", "words"), [("-fsanitize=address", "sanitizer"), ("-static", "statically linked")]
)
def test_a_program_that_valgrind_cannot_see_into(project, flag, words, wrapped):
    project.write("main.c", LEAK)
    project.tool("cc", "-g", flag, "main.c", "-o", "app")
    project.write("start", "#!/bin/sh\n./app\ntrue\n", executable=True)
    assert words in refusal(project.run("./start" if wrapped else "./app"), "blind")


@pytest.mark.valgrind
def test_without_debug_information_findings_are_still_listed(project):
    project.write("leak.c", LEAK)
    project.write("clean.c", CLEAN)
    project.tool("cc", "leak.c", "-o", "leak")
    project.tool("cc", "clean.c", "-o", "clean")
    ran = project.run("./leak")
    assert (ran.code, ran.marks) == (1, [("", None, "Leak_DefinitelyLost")])
    assert "Build it with `-g`" in ran.notes
    assert "by main" in project.cli("run", "./leak").out
    assert "Build it with `-g`" in refusal(project.run("./clean"), "blind")


@pytest.mark.valgrind
@pytest.mark.parametrize("tool", ["memcheck", "helgrind", "cachegrind"])
def test_an_instruction_that_valgrind_does_not_know(project, tool):
    project.write("main.c", 'int main(void) { __asm__("vpxord %zmm0, %zmm0, %zmm0"); }')
    assert "AVX-512" in refusal(project.run("--tool", tool, "main.c"), "blind")


@pytest.mark.valgrind
def test_debug_information_newer_than_valgrind(project):
    project.write("main.c", LEAK)
    project.write("other.c", "int other(int n) { return n; }")
    project.tool(require("clang"), "-gdwarf-5", "main.c", "other.c", "-o", "app")
    ran = project.run("./app")
    if valgrind_version() < (3, 20):
        assert "-gdwarf-4" in refusal(ran, "blind")
    else:
        assert ran.marks == [("main.c", 3, "Leak_DefinitelyLost")]


@pytest.mark.valgrind
def test_a_program_that_exits_non_zero_was_probably_not_exercised(check):
    ran = check("""
        #include <stdio.h>
        int main(int argc, char **argv) { //! warning: NonZeroExit `main` "status 64"
            return argc < 2 ? 64 : 0;
        }
    """)
    assert "probably not exercised" in ran.notes
    assert "`args`" in ran.notes


@pytest.mark.valgrind
def test_wanting_input_and_having_none_is_a_note(project):
    project.write("main.c", "#include <stdio.h>\nint main(void) { getchar(); }")
    starved = project.run("main.c")
    assert starved.code == 0
    assert "read standard input and was given none" in starved.notes
    assert "given none" not in project.run("main.c", stdin="x").notes


def test_a_clean_result_says_what_ran_and_what_the_tool_cannot_see(project):
    project.write("main.c", CLEAN)
    ran = project.cli("run", "main.c")
    assert ran.code == 0
    assert "does not see overruns" in ran.out
    assert ran.out.splitlines()[-1].startswith("memcheck on main.c: no findings.")
    assert "given none" not in ran.out
