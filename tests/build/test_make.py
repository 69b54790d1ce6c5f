"""Make and Autotools build in a twin: with `-g`, never stale, and only what is needed."""

import os
import re

import pytest

from support import projects
from support.editor import Squiggle
from support.files import snapshot
from support.programs import require
from support.project import CLEAN, LEAK
from support.projects import write_library

BUFFER = {
    "buffer.h": "#define SIZE 16\nchar *buffer_new(void);\n",
    "buffer.c": '#include <stdlib.h>\n#include "buffer.h"\nchar *buffer_new(void) { return malloc(SIZE); }\n',
    "spare.c": "int spare(void) { return 0; }\n",
    "main.c": """
        #include <stdlib.h>
        char *buffer_new(void);
        int main(void) {
            char *volatile buffer = buffer_new();
            buffer[12] = 1;
            return 0;
        }
    """,
}
PLAIN = "app: main.o buffer.o spare.o\n\t$(CC) -o $@ $^\n"
MAIN_LEAKS = [("main.c", 3, "Leak_DefinitelyLost")]


def write(project, files):
    for name, text in files.items():
        project.write(name, text.encode() if "Makefile" in name else text)


def compiled(output):
    return sorted(set(re.findall(r"-c\b.* (\w+\.c)\b", output)))


async def test_no_debug_flag_and_no_header_rules(editor, project):
    write(project, {**BUFFER, "Makefile": PLAIN})
    await editor.start()
    await editor.check("buffer.c")
    leak = Squiggle(4, "Leak_DefinitelyLost", "buffer_new()")
    assert editor.squiggles("main.c") == [leak]
    earlier = len(editor.log)
    await editor.check("buffer.h", BUFFER["buffer.h"].replace("16", "8"))
    assert editor.squiggles("main.c") == [leak, Squiggle(5, "InvalidWrite", "buffer[12]")]
    assert compiled(editor.log[earlier:]) == ["buffer.c"]
    assert project.files() == sorted([*BUFFER, "Makefile"])


def test_the_users_stale_objects_are_not_trusted(project):
    write(project, {**BUFFER, "Makefile": f"CFLAGS = -g\n{PLAIN}"})
    project.tool("make")
    header = project.write("buffer.h", BUFFER["buffer.h"].replace("16", "8"))
    os.utime(header, (1, 1))
    before = snapshot(project.root)
    assert ("main.c", 5, "InvalidWrite") in project.run("main.c").marks
    os.utime(project.write("buffer.h", BUFFER["buffer.h"].replace("16", "32")), (1, 1))
    assert ("main.c", 5, "InvalidWrite") not in project.run("main.c").marks
    assert snapshot(project.root).keys() == before.keys()


def test_a_file_that_a_rule_could_regenerate_keeps_the_users_edit(project):
    rules = "app: main.c config.h\n\t$(CC) -o $@ main.c\nconfig.h:\n\tcp config.def.h $@\n"
    main = '#include <stdio.h>\n#include "config.h"\n#include "util.h"\nint main(void) { printf("width %d\\n", WIDTH); }\n'
    write(
        project,
        {"Makefile": rules, "main.c": main, "util.h": "", "config.h": "#define WIDTH 132\n"},
    )
    project.write("config.def.h", "#define WIDTH 80\n")
    project.run("main.c")
    project.write("util.h", "// Edited.\n")
    assert "width 132" in project.run("main.c").err
    assert project.read("config.h") == "#define WIDTH 132\n"


def test_the_default_goal_is_not_built_for_its_own_sake(project):
    rules = "all: app broken\n\t@echo the default goal ran\napp: main.c\n\tcc -o $@ $<\nbroken: broken.c\n\tcc -o $@ $<\n"
    write(project, {"Makefile": rules, "main.c": LEAK, "broken.c": "not C\n"})
    ran = project.run("main.c")
    assert ran.marks == MAIN_LEAKS
    assert "default goal" not in ran.err and "broken" not in ran.err


@pytest.mark.parametrize(
    "rules",
    [
        "all:\n\tgcc -Wall *.c -o app\n",
        "all:\n\t@gcc main.c\n",
        "app: main.o\n\t$(CC) -s -Wl,--strip-all,-O1 -o $@ $^\n\tstrip $@\nCFLAGS = -g0\n",
        "CC = /usr/bin/gcc\napp: main.o\n\t$(CC) -o $@ $^\n",
        "CC = clang\napp: main.o\n\t$(CC) -o $@ $^\n",
        "all: folders out/app\nfolders:\n\tmkdir -p out\nout/app: main.c\n\tcc -o $@ $(CURDIR)/$<\n",
        "CFLAGS = -MMD -MP\napp: main.o\n\tcc -o $@ $^\n-include main.d\n",
        "app: main.o libx.a\n\tcc -static -o $@ $< -L. -lx\nlibx.a: main.o\n\tar rcs $@ $<\n",
        "help:\n\t@echo nothing\napp: main.c\n\tcc -o $@ $<\n",
        "all:\n\tcc -c main.c && cc main.o -o draft && mv draft app\n",
    ],
)
def test_makefiles_as_people_write_them(project, rules):
    require("clang")
    write(project, {"Makefile": rules, "main.c": LEAK})
    ran = project.run("main.c")
    assert ran.marks == MAIN_LEAKS, ran.brief
    assert ran.findings[0]["path"] == str(project.root / "main.c")
    assert "Make" in ran.json["build"]["name"]
    project.write("main.c", CLEAN)
    assert project.run("main.c").code == 0
    assert project.files() == ["Makefile", "main.c"]


@pytest.mark.parametrize("make", ["$(MAKE) -C {0} EXTRA=-DTWICE", "cd {0} && make EXTRA=-DTWICE"])
def test_recursive_makefiles_keep_what_their_parent_passes_down(project, make):
    write_library(project)
    project.write("include/store.h", "#if TWICE\n#define SIZE 48\n#endif\nvoid store_open(void);\n")
    top = "export CFLAGS = -I$(CURDIR)/include\nall:\n"
    top += "".join(f"\t{make.format(f)}\n" for f in ("lib", "app"))
    library = "libstore.so: store.c\n\t$(CC) $(CFLAGS) $(EXTRA) -fPIC -shared -o $@ $<\n"
    program = "app: app.o ../lib/libstore.so\n\t$(CC) -o $@ app.o -L../lib -lstore\n"
    write(project, {"Makefile": top, "lib/Makefile": library, "app/Makefile": program})
    ran = project.run("lib/store.c")
    assert (ran.json["target"], ran.marks) == ("app/app", [projects.LEAK])
    assert ran.findings[0]["bytes"] == 48


def test_an_archive_of_objects_with_a_suffix_of_their_own(project):
    rules = "app: main.c libb.a\n\tcc -o $@ $< -L. -lb\nlibb.a: buffer.od\n\tar -rcs $@ $^\n"
    write(project, {**BUFFER, "Makefile": rules + "%.od: %.c\n\tcc -c -o $@ $<\n"})
    assert project.run("buffer.c").json["target"] == "app"


def test_a_function_of_one_line_is_not_put_in_the_file_before(project):
    project.write("lib.c", "#include <stdlib.h>\nint work(void) { return !malloc(8); }\n")
    project.write("main.c", "int work(void);\nint main(void) { return work(); }\n")
    write(project, {"Makefile": "app: main.c lib.c\n\tcc -o $@ $^\n"})
    assert project.run("main.c").marks == [("lib.c", 2, "Leak_DefinitelyLost")]


def test_a_changed_flag_a_new_source_and_a_header_that_hides_another(project):
    main = '#include <stdlib.h>\n#include "size.h"\nint main(void) { char *volatile p = malloc(SIZE + MORE); p = 0; }\n'
    rules = "CFLAGS = -Ifirst -Isecond\nmain.o: CFLAGS += -DMORE={}\napp: $(patsubst %.c,%.o,$(wildcard *.c))\n\tcc -o $@ $^\n"
    write(
        project, {"main.c": main, "second/size.h": "#define SIZE 10\n", "spare.c": "int spare;\n"}
    )
    write(project, {"Makefile": rules.format(1)})
    assert project.run("app").findings[0]["bytes"] == 11
    write(project, {"Makefile": rules.format(2)})
    ran = project.run("app")
    assert (ran.findings[0]["bytes"], compiled(ran.err)) == (12, ["main.c"])
    project.write("first/size.h", "#define SIZE 20\n")
    assert project.run("app").findings[0]["bytes"] == 22
    project.write("new.c", "int added;\n")
    assert project.run("new.c").json["target"] == "app"


def test_fortran_modules_that_no_rule_mentions(project):
    require("gfortran")
    main = "program main\n  use sizes\n  integer(1), pointer :: p(:)\n  allocate(p(n))\n  nullify(p)\nend program\n"
    sizes = "module sizes\n  integer, parameter :: n = {}\nend module\n"
    rules = "app: sizes.o main.o\n\tgfortran -o $@ $^\n%.o: %.f90\n\tgfortran -c $<\n"
    write(project, {"Makefile": rules, "main.f90": main})
    for size in (10, 30):
        project.write("sizes.f90", sizes.format(size))
        assert project.run("sizes.f90").findings[0]["bytes"] == size


def test_an_object_that_came_without_its_source_is_linked(project):
    project.write("../given.c", "int given(void) { return 0; }\n")
    project.tool("cc", "-c", "../given.c")
    main = "int given(void);\nint main(void) { return given(); }\n"
    write(project, {"Makefile": "app: main.o given.o\n\tcc -o $@ $^\n", "main.c": main})
    assert project.run("main.c").code == 0


def test_a_program_that_a_script_builds_is_found_once_it_has_been_built(project):
    project.write("build.sh", "#!/bin/sh\ncc -g -DSIZE=7 -o app main.c\n", executable=True)
    write(project, {"Makefile": "all:\n\t./build.sh\n", "main.c": LEAK.replace("40", "SIZE")})
    project.tool("make")
    project.write("main.c", LEAK.replace("40", "SIZE + 1"))
    assert project.run("main.c").findings[0]["bytes"] == 8


def test_tests_are_built_for_the_suite_but_are_not_the_program(project):
    rules = "app: main.c\n\tcc -o $@ $<\ncheck: unit\n\t./unit\nunit: unit.c\n\tcc -o $@ $<\n"
    write(project, {"Makefile": rules, "main.c": CLEAN, "unit.c": LEAK})
    assert project.run().json["target"] == "app"
    assert project.run("--tests").marks == [("unit.c", 3, "Leak_DefinitelyLost")]
    assert [row.split()[0] for row in project.cli("targets").out.splitlines()] == ["app", "unit"]


@pytest.mark.parametrize("recipe", ["$(CC) -MM main.c > $@", "touch $@; $(MAKE) quiet"])
def test_a_makefile_that_remakes_what_it_includes(project, recipe):
    project.write("main.c", LEAK)
    rules = f"app: main.o\n\t$(CC) -o $@ $^\nquiet:\n\tno-makedepend main.c\n.depend: main.c\n\t{recipe}\n-include .depend\n"
    project.write("Makefile", f"{rules}check: app\n\t./app\n".encode())
    assert project.run("main.c").marks == MAIN_LEAKS
    project.write("main.c", CLEAN)
    assert project.run("--tests").code == 0


def test_what_make_runs_among_the_programs_that_it_builds_is_a_test(project):
    project.write("main.c", LEAK)
    project.write("demo.c", CLEAN)
    project.write("gen.c", CLEAN)
    project.write("lib.c", "int shared;\n")
    run = "\n\t$(CC) -o $@ $^\n\t./$@\n"
    rules = f"all: gen smoke demo\ngen: gen.c{run}smoke: main.c lib.c{run}demo: demo.c lib.c\n"
    project.write("Makefile", rules.encode())
    ran = project.run("--tests")
    assert (ran.marks, ran.test_counts["ran"]) == (MAIN_LEAKS, 1)


def test_failures_name_the_users_file(project):
    write(
        project,
        {"Makefile": "app: main.c\n    cc -o $@ $<\n", "main.c": "int main(void) { oops }\n"},
    )
    assert "Makefile:2: *** missing separator" in project.run("main.c").err.splitlines()[-1]
    write(project, {"Makefile": "app: main.c\n\tcc -o $@ $(CURDIR)/$<\n"})
    assert f": {project.root}/main.c:1:" in project.run("main.c").notes


def test_a_profile_is_optimised_unless_its_baseline_was_not(project):
    main = (
        "int main(void) { int sum = 0; for (int i = 0; i < 1000000; i++) sum += i; return !sum; }\n"
    )
    write(project, {"Makefile": "app: main.c\n\tcc -g -o $@ $<\n", "main.c": main})
    optimised = project.run("--tool", "cachegrind", "main.c").json
    assert optimised["build"]["optimised"] and optimised["profile"]["totals"]["Ir"] < 1_000_000
    project.tool("make")
    project.run("--tool", "cachegrind", "./app", "--output", "../before.json")
    gated = project.run("--tool", "cachegrind", "main.c", "--baseline", "../before.json")
    assert gated.json["profile"]["totals"]["Ir"] > 4_000_000
    assert "unoptimised" in gated.notes


@pytest.mark.parametrize("configured", [False, True])
def test_autotools_configured_or_not(project, configured):
    write_library(project)
    for name, text in projects.AUTOTOOLS.items():
        project.write(name, text)
    require("libtoolize")
    if configured:
        project.write("include/store.h", "void store_open(void);\n")
        project.tool(require("autoreconf"), "-i")
        (project.root / "build").mkdir()
        project.tool("../configure", "CFLAGS=-O0 -DSIZE=24", cwd="build")
    before = snapshot(project.root)
    ran = project.run("lib/store.c")
    assert (ran.marks, ran.findings[0]["bytes"]) == ([projects.LEAK], 24), ran.brief
    assert ran.json["target"] == ("build/first" if configured else "first")
    assert snapshot(project.root) == before


def test_a_header_that_every_build_writes_alike_has_nothing_compiled_again(project):
    project.write("version", "4\n")
    project.write("stamp.sh", 'echo "#define SIZE $(cat version)" > info.h\n')
    project.write(
        "make.c", '#include <stdlib.h>\n#include "info.h"\nvoid make(void) { malloc(SIZE); }\n'
    )
    main = "void make(void);\nint main(void) { make(); }\n"
    project.write("main.c", main)
    rules = "all: info app\napp: main.o make.o info\n\t$(CC) -o $@ main.o make.o\n"
    project.write("Makefile", f"{rules}info:\n\tsh stamp.sh\n".encode())
    assert project.run("app").findings[0]["bytes"] == 4
    project.write("main.c", main.replace("make(); }", "make(); make(); }"))
    ran = project.run("app")
    assert (sum(f["bytes"] for f in ran.findings), "make.c" in ran.err) == (8, False), ran.err
    project.write("version", "5\n")
    assert sum(f["bytes"] for f in project.run("app").findings) == 10


def test_a_makefile_for_bsd_make_is_named(project):
    project.write("app.c", CLEAN)
    project.write("Makefile", ".if defined(FAST)\nCFLAGS += -O2\n.endif\napp: app.o\n")
    ran = project.run("app.c")
    assert (ran.code, "for BSD make" in ran.err) == (2, True)


@pytest.mark.parametrize("step", ["(cd $$d; make)", "make -C $$d"])
def test_a_loop_that_runs_a_bare_make_in_each_folder(project, step):
    project.write("Makefile", f"all:\n\tfor d in lib app; do {step}; echo; done\n".encode())
    project.write("lib/Makefile", b"libw.a: w.o\n\tar rc $@ w.o\n")
    project.write("app/Makefile", b"app: app.o\n\t$(CC) -o app app.o -L../lib -lw\n")
    project.write("app/app.c", "int w(void);\nint main(void) { return w(); }\n")
    for size in (3, 5):
        project.write(
            "lib/w.c", f"#include <stdlib.h>\nint w(void) {{ return !malloc({size}); }}\n"
        )
        ran = project.run("lib/w.c")
        assert [each["bytes"] for each in ran.findings] == [size], ran.brief
    project.write("lib/w.c", "int w(void) { return oops; }\n")
    ran = project.run("lib/w.c")
    assert ran.code == 2 and "oops" in ran.notes, ran.brief
