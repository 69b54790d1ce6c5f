"""An object that we compiled is used again only while all that it came from is the same."""

import os

import pytest

from support.programs import require

MAIN = """
    #include <stdlib.h>
    {include}
    int main(void) {{ char *volatile lost = malloc(SIZE); lost = 0; }}
"""
OPTIONAL = '#if __has_include("local.h")\n#include "local.h"\n#else\n#define SIZE 16\n#endif'
BEFORE, AFTER = "#define SIZE 16\n", "#define SIZE 8\n"

# How `main.c` gets its size, the other files, and the file that then changes or appears.
CHANGES = {
    "system header": (
        "#include <size.h>",
        {"compile_flags.txt": "-isystem\ninclude\n", "include/size.h": BEFORE},
        ("include/size.h", AFTER),
    ),
    "shadow in a new folder": (
        "#include <size.h>",
        {"compile_flags.txt": "-Ia/first\n-Isecond\n", "a/note": "", "second/size.h": BEFORE},
        ("a/first/size.h", AFTER),
    ),
    "shadow in a subfolder": (
        '#include "net/size.def"',
        {"compile_flags.txt": "-Ilib\n", "net/note": "", "lib/net/size.def": BEFORE},
        ("net/size.def", AFTER),
    ),
    "optional header": (OPTIONAL, {}, ("local.h", AFTER)),
    "nested response file": (
        "",
        {"compile_flags.txt": "@a.rsp\n", "a.rsp": "-Wall '@b c.rsp'", "b c.rsp": "-DSIZE=16"},
        ("b c.rsp", "-DSIZE=8"),
    ),
}


def leaked(project, **how):
    return project.run("main.c", **how).findings[0]["bytes"]


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_any_input_is_compiled(project, change):
    include, files, changed = CHANGES[change]
    project.write("main.c", MAIN.format(include=include))
    for name, text in files.items():
        project.write(name, text)
    assert leaked(project) == 16
    os.utime(project.write(*changed), (1, 1))
    assert leaked(project) == 8


def test_a_changed_search_path_in_the_environment_is_compiled(project):
    project.write("main.c", MAIN.format(include="#include <size.h>"))
    assert leaked(project, env={"CPATH": str(project.write("a/size.h", BEFORE).parent)}) == 16
    assert leaked(project, env={"CPATH": str(project.write("b/size.h", AFTER).parent)}) == 8


def test_the_compiler_runs_only_for_changed_content(project, tmp_path):
    log = tmp_path / "log"
    script = f'#!/bin/sh\necho "$*" >>{log}\nexec cc "$@"\n'
    env = {"CC": str(project.write("tools/cc", script, executable=True))}

    def calls_for(text):
        log.write_text("")
        project.write("main.c", MAIN.format(include=text))
        project.run("main.c", env=env)
        return [line for line in log.read_text().splitlines() if "-O0" in line]

    calls_for(BEFORE)
    project.write("results.txt", "")
    assert calls_for(BEFORE) == []
    assert len(calls_for(AFTER)) == 1


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    ("cwd", "seen"),
    [("src", "main.c ../include/a.h"), (".", "src/main.c include/a.h")],
)
def test_the_file_macro_is_relative_to_where_the_program_runs(project, compiler, cwd, seen):
    project.write("valgrind-lsp.toml", f"[defaults]\ncflags = '-Iinclude'\ncwd = '{cwd}'")
    project.write("include/a.h", "#include <stdio.h>\nconst char *header = __FILE__;\n")
    text = MAIN.format(include='#include "a.h"').replace(
        "SIZE", 'printf("<%s %s>", __FILE__, header)'
    )
    main = project.write("src/main.c", text)
    ran = project.run("src/main.c", env={"CC": require(compiler)})
    assert f"<{seen}>" in ran.err
    assert ran.findings[0]["path"] == str(main)


def test_the_file_macro_is_relative_in_fortran_too(project):
    require("gfortran")
    project.write("src/size.inc", "integer, parameter :: n = 5\n")
    main = project.write(
        "src/main.F90",
        """
        program main
          include "size.inc"
          integer, pointer :: cells(:)
          allocate(cells(n))
          nullify(cells)
          print *, "<" // __FILE__ // ">"
        end program
        """,
    )
    ran = project.run("src/main.F90")
    assert "<main.F90>" in ran.err
    assert [(f["path"], f["line"]) for f in ran.findings] == [(str(main), 4)]
