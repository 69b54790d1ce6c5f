"""A Make project's tests run as `make check` runs them."""

import os
import platform
import subprocess

import pytest

from support.files import snapshot
from support.programs import require
from support.project import CLEAN, LEAK, source
from valgrind_lsp.build import mirror

# It overruns a block if its first argument, its input or MODE starts with `b`, and fails on an `f`.
TOOL = """
    #include <stdio.h>
    #include <stdlib.h>
    int main(int n, char **v) {
        int asked = n > 1 ? v[1][0] : getenv("MODE") ? getenv("MODE")[0] : getchar();
        char *block = malloc(1);
        block[asked == 'b'] = 0;
        free(block);
        puts("done");
        return asked == 'f' ? 1 : asked == 's' ? 77 : 0;
    }
"""
OVERRUN = [("t.c", 6, "InvalidWrite")]
LINK = "t: t.c\n\t$(CC) -o $@ $<\n"
CONFIGURE = "AC_INIT([p], [1])\nAM_INIT_AUTOMAKE([foreign {}])\nAC_PROG_CC\nAM_CONDITIONAL([NEVER], [false])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n"


def write(project, makefile, name="Makefile"):
    project.write("t.c", TOOL)
    project.write("data/bad.txt", "b")
    project.write(name, makefile.encode())


@pytest.mark.parametrize(
    ("rules", "names"),
    [
        ("check: t\n\t./t good\n\t@./t bad >/dev/null\n", ["t bad", "t good"]),
        ("test: t\n\tMODE=bad ./t\n", ["t"]),
        ("export MODE = bad\ncheck: t\n\tvalgrind -q ./t\n", ["t"]),
        ("check: export MODE = bad\ncheck: t\n\t./t\n\t-./t fails\n", ["t", "t fails"]),
        ("check: t\n\tcd data && ../t < bad.txt\n", ["t < bad.txt"]),
        ("check: t\n\t./t $(shell cat data/bad.txt)\n", ["t b"]),
        (
            'check: t\n\t@n=0; for a in good bad; do echo $$a; if ./t "$$a"; then n=$$((n+1)); fi; done\n',
            ["t bad", "t good"],
        ),
        ("check: t\n\t./t bad | grep -q done\n\t-rm missing\n", ["check"]),
        (
            "export MODE = bad\ncheck: t\n\t./t\n\tprove -v -e ./t good | cat\n",
            ["check", "t"],
        ),
        ("check: t\n\t! ./t fails\n\t./t bad\n", ["check"]),
        ("check: t\n\tsh data/run.sh\n", ["sh data/run.sh"]),
        ("check: t in.txt\n\t./t < in.txt\nin.txt:\n\techo b > $@\n", ["check"]),
        ("check: out.txt\n\tgrep -q done $<\nout.txt: t\n\t./t bad > $@\n", ["out.txt"]),
        ("check:\n\t$(MAKE) inner ARG=bad\ninner: t\n\t./t $(ARG)\n", ["t bad"]),
        ("check: t\n\t$(MAKE) t && ./t bad > log\n", ["check"]),
        ("check: t\n\t./t fails || true\n\t./t fails || ./t bad\n", ["check"]),
        ("check: t\n\tif ./t fails; then :; else ./t bad; fi\n", ["check"]),
        ("check: t\n\tfor p in t; do [ -r $$p ] && ./$$p bad; done; true\n", ["check"]),
        ("check: t\n\t$(shell which valgrind) -q ./t bad | grep done\n", ["check"]),
        ("check: t\n\tsh -c './t bad'\n", ["sh -c './t bad'"]),
        ("check: t\n\techo bad | xargs $(CURDIR)/t\n", ["check"]),
        ("define run\n-./t fails\n./t bad\nendef\ncheck: t\n\t$(run)\n", ["t bad", "t fails"]),
        ("check: t up\n\t./t < in\n.PHONY: up\nup:\n\tprintf b > in\n", ["check"]),
        ("check: t\n\t./t < data/diet.mod\n", ["t < diet.mod"]),
        (
            "check: t\n\tsh data/write.sh\n\tsh data/read.sh\n",
            ["sh data/read.sh", "sh data/write.sh"],
        ),
        (
            "check: t\n\t$(MAKE) run MODE=good\n\t$(MAKE) run MODE=bad\nrun:\n\t./t | grep done\n",
            ["run", "run (2)"],
        ),
        (".ONESHELL:\nSHELL = /bin/bash\ncheck: t\n\tcd data\n\t../t bad\n", ["t bad"]),
    ],
)
def test_recipes_as_people_write_them(project, rules, names):
    write(project, rules + LINK)
    project.write("data/run.sh", "./t bad\n")
    project.write("data/diet.mod", "b")
    project.write("data/write.sh", "sleep 1; ./t good > written\n")
    project.write("data/read.sh", "./t bad; grep done written\n")
    before = snapshot(project.root)
    project.tool("cp", "-r", ".", "../theirs")
    project.tool("make", cwd="../theirs")
    ran = project.run("--tests")
    assert (ran.marks, sorted(ran.json["tests"]["names"])) == (OVERRUN, names), ran.brief
    assert (ran.code, ran.json["tests"]["failed"]) == (1, [])
    assert snapshot(project.root) == before


@pytest.mark.parametrize(
    "recipe",
    [
        "cc -o $@ t.c\n\t./$@ fails",
        "cc -o $@ t.c && ./$@ fails && rm $@",
        "cc -o $@ t.c\n\t./$@ fails | grep -q missing",
    ],
)
def test_a_recipe_that_links_and_runs_fails_as_a_test_and_not_as_a_build(project, recipe):
    write(project, f".PHONY: test\ntest: t.c\n\t{recipe}\n")
    ran = project.run("t.c")
    assert ran.marks == [("t.c", 3, "NonZeroExit")] and ran.json["tests"]["failed"], ran.brief


async def test_a_save_runs_a_tool_as_its_tests_do_but_its_name_runs_it_plainly(editor, project):
    write(project, LINK + "check: t\n\t./t bad\n")
    await editor.start()
    await editor.check("t.c")
    assert [(each.line, each.code) for each in editor.squiggles("t.c")] == [(6, "InvalidWrite")]
    assert project.run("t.c").marks == OVERRUN
    assert project.run("t").marks == project.run("t.c", "--", "good").marks == []


def test_a_command_waits_for_the_one_that_writes_its_file(project):
    packer = """
        #include <stdio.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            if (argc > 2) return access(argv[2], R_OK) != 0;
            sleep(1);
            return fclose(fopen("a.gz", "w"));
        }
    """
    write(project, LINK + "tests: first\n\t./t -l a.gz\nfirst: t\n\t./t a ; ./t -t a.gz\n")
    project.write("t.c", packer)
    tests = project.run("--tests", "--jobs", "3").json["tests"]
    assert (sorted(tests["names"]), tests["failed"]) == (["t -l a.gz", "t -t a.gz", "t a"], [])


async def test_a_save_runs_a_test_that_only_make_check_builds(editor, project):
    rules = "app: app.c lib.c\n\tcc -o $@ $^\nunit: unit.c lib.c\n\tcc -o $@ $^\n"
    project.write("Makefile", rules + "check: unit\n\t./unit\n")
    project.write("lib.c", "#include <stdlib.h>\nvoid lose(void) { malloc(3); }\n")
    project.write("app.c", "int main(void) {}\n")
    project.write("unit.c", "void lose(void);\nint main(void) { lose(); }\n")
    await editor.start()
    await editor.check("lib.c")
    assert [(s.line, s.code) for s in editor.squiggles("lib.c")] == [(2, "Leak_DefinitelyLost")]


def test_the_tests_of_a_project_in_a_subfolder(project):
    project.write("one/t.c", LEAK)
    project.write("one/Makefile", LINK + "check: t\n\t./t\n")
    assert project.run("--tests").json["tests"]["names"] == ["t"]
    project.write("two/Makefile", LINK)
    assert "from one of them: one or two." in project.cli("run", "--tests").err


def test_a_comparison_in_a_target_of_its_own_can_fail(project):
    rules = "check: run compare\nrun: t\n\t./t good > out\ncompare: run\n\tdiff out {}\n"
    for other, status in (("out", 0), ("data/bad.txt", 2)):
        write(project, LINK + rules.format(other) + ".PHONY: run compare\n")
        assert project.run("--tests").code == status


def test_a_variable_from_the_environment_and_a_space_in_the_cache(project, tmp_path):
    write(project, LINK + "ARG ?= good\ncheck: t\n\t./t $(ARG)\n")
    env = {"XDG_CACHE_HOME": tmp_path / "my cache"}
    assert project.run("--tests", env=env).json["tests"]["names"] == ["t good"]
    assert project.run("--tests", env=env | {"ARG": "bad"}).marks == OVERRUN


def test_a_program_that_does_not_build_leaves_its_namesake_and_the_tool(project):
    rules = "check: t a sub/b\n\t./a\n\tsub/b\n\t./t bad\na: main.c\n\tcc -o $@ $<\n"
    write(project, LINK + rules + "sub/b: sub/main.c\n\tcc -o $@ $<\n")
    project.write("main.c", "int main( {\n")
    for text, more in ((LEAK, [("main.c", 3, "Leak_DefinitelyLost")]), ("int main( {\n", [])):
        project.write("sub/main.c", text)
        assert project.run("--tests").marks == more + OVERRUN


def test_a_script_in_a_huge_tree_runs_our_program_and_not_theirs(project):
    for number in range(mirror.MAX_COPIED_AT_ONCE + 1):
        project.write(f"unused/{number // 100}/{number}.txt", b"")
    write(project, LINK + "check: t\n\tsh tests/run.sh\n")
    project.write("tests/run.sh", "cd tests/inner && ../../t bad\n")
    project.write("tests/inner/input", "")
    project.tool("cc", "-g", project.write("old.c", CLEAN), "-o", "t")
    assert project.run("--tests").marks == OVERRUN


@pytest.mark.parametrize("program", ["", 'program = "t.c"'])
def test_a_target_gives_arguments_to_a_projects_program(project, program):
    write(project, LINK)
    project.write("valgrind-lsp.toml", f'[targets.t]\nargs = "bad"\n{program}\n')
    assert project.run("t.c").marks == project.run("t").marks == OVERRUN


def test_a_test_finds_the_program_that_it_starts(project):
    starter = '#include <stdlib.h>\nint main(void) { return !!system("./t bad"); }\n'
    project.write("unit.c", starter)
    write(project, f"all: t unit\n{LINK}check: all\n\t./unit\n")
    assert project.run("unit.c").json["tests"]["failed"] == []
    assert project.run("t.c").marks == OVERRUN
    project.write("unit.c", starter + "does not compile")
    assert project.run("t.c", env={"MODE": "bad"}).marks == OVERRUN


@pytest.mark.parametrize("harness", ["", "serial-tests"])
def test_automakes_harnesses(project, harness):
    require("autoreconf")
    rules = """check_PROGRAMS = t skips fails
t_SOURCES = t.c
TESTS = t skips fails data/run.sh
XFAIL_TESTS = fails
TESTS_ENVIRONMENT = MODE=bad
if NEVER
noinst_PROGRAMS = guitest
endif
"""
    write(project, rules, "Makefile.am")
    project.write("configure.ac", "m4_include([made.m4])\n" + CONFIGURE.format(harness))
    project.write("autogen.sh", "#!/bin/sh\n: > made.m4\nautoreconf -i\n", executable=True)
    project.write("data/run.sh", './t good < "$srcdir/data/bad.txt"\n', executable=True)
    project.write("guitest.c", "#include <windows.h>\n")
    for name, status in (("skips", 77), ("fails", 1)):
        project.write(f"{name}.c", f"int main(void) {{ return {status}; }}\n")
    ran = project.run("--tests")
    assert (ran.marks, ran.test_counts) == (OVERRUN, {"ran": 4, "total": 4, "failed": []}), (
        ran.brief
    )
    assert "skipped themselves: skips" in ran.notes and "guitest" not in ran.err + ran.notes


def test_a_check_of_its_own_in_an_automake_project(project):
    require("autoreconf")
    rules = "check_PROGRAMS = t\ncheck: $(check_PROGRAMS)\n\t./t good\n\t./t bad\n"
    write(project, rules, "Makefile.am")
    project.write("configure.ac", CONFIGURE.format(""))
    ran = project.run("--tests")
    assert (ran.marks, ran.test_counts) == (OVERRUN, {"ran": 2, "total": 2, "failed": []})


@pytest.mark.parametrize("recipe", ['echo "#define SIZE $$(cat size)" > size.h', "sh make-size.sh"])
@pytest.mark.parametrize("has_built", [False, True])
def test_a_header_that_a_phony_rule_writes_is_made_again(project, recipe, has_built):
    project.write("make-size.sh", 'echo "#define SIZE $(cat size)" > size.h\n')
    project.write("main.c", '#include "size.h"\n' + LEAK.replace("40", "SIZE"))
    rules = f"all: config app\n.PHONY: config\nconfig:\n\t{recipe}\napp: main.c\n\tcc -o $@ $<\n"
    project.write("Makefile", rules.encode())
    project.write("size", "4")
    if has_built:
        project.tool("make")
    for size in (5, 6):
        project.write("size", str(size))
        assert project.run("main.c").findings[0]["bytes"] == size


def test_a_huge_tree_is_copied_only_where_the_build_reads_or_writes(project, tmp_path):
    for number in range(mirror.MAX_COPIED_AT_ONCE + 1):
        project.write(f"unused/{number // 100}/{number}.c", b"")
    project.write("include/deep/size.h", '#include "../../made.h"\n')
    project.write("src/main.c", '#include "deep/size.h"\n' + LEAK.replace("40", "SIZE"))
    project.write("logs/kept.txt", "precious")
    project.write("other/spare.c", CLEAN)
    rules = "app: src/main.o\n\techo lost > logs/kept.txt\n\tcc -o $@ $<\nCFLAGS = -Iinclude\n"
    rules += "src/main.o: made.h\nmade.h: Makefile\n\techo '#define SIZE {}' > $@\n"
    for size in (5, 6):
        project.write("Makefile", rules.format(size).encode())
        before = snapshot(project.root)
        ran = project.run("src/main.c")
        assert [each["bytes"] for each in ran.findings] == [size], ran.brief
        assert snapshot(project.root) == before


def test_the_unused_part_of_a_huge_tree_is_not_copied(project, tmp_path):
    for number in range(mirror.MAX_COPIED_AT_ONCE + 1):
        project.write(f"lib/{number // 100}/{number}.c", b"")
    project.write("main.c", LEAK)
    project.write(
        "Makefile", b"app: main.o $(patsubst %.c,%.o,$(wildcard lib/7/new*.c))\n\tcc -o $@ $^\n"
    )
    assert project.run("main.c").code == 1
    project.write("lib/7/new.c", "int added;\n")
    assert project.run("lib/7/new.c").json["target"] == "app"
    copied = [name for name in snapshot(tmp_path / "cache") if name.endswith(".c")]
    assert len([name for name in copied if "/lib/" in name]) == 100 + 1  # Only lib/7.


@pytest.mark.parametrize("others", [0, mirror.MAX_COPIED_AT_ONCE + 1])
def test_an_object_that_the_user_built_first_is_not_taken_for_a_vendors(project, others):
    for number in range(others):
        project.write(f"unused/{number // 100}/{number}.c", b"")
    project.write("main.c", CLEAN)
    rules = "app: main.o $(patsubst %.c,%.o,$(wildcard lib/*.c))\n\tcc -o $@ $^\n"
    project.write("Makefile", rules.encode())
    assert project.run("main.c").code == 0
    early = "__attribute__((constructor)) static void early(void) { *(volatile char *)malloc(1); }"
    project.write("lib/new.c", f"#include <stdlib.h>\n{early}\n")
    subprocess.run(["make"], cwd=project.root, check=True)
    ran = project.run("lib/new.c")
    assert [(each["line"], each["bytes"]) for each in ran.findings] == [(2, 1)], ran.brief


@pytest.mark.parametrize(
    "rules",
    [
        "test: x.o\n\tfor t in s.c t.c; do $(CC) $$t x.o -o $${t%.c}.bin && ./$${t%.c}.bin bad || exit 1; done\n",
        "test: x.o\n\t@for t in [st].c; do n=$$(basename $$t .c); $(CC) -c $$t -o o.o; $(CC) o.o $^ -o run; MODE=bad ./run; done\n",
        "test: x.o\n\t$(CC) s.c x.o\n\t./a.out\n\t$(CC) t.c x.o\n\t./a.out bad\n",
        "test: one two\none: x.o\n\t$(CC) -o run s.c $^ && ./run\ntwo: x.o\n\t$(CC) -o run t.c $^ && ./run bad\n",
    ],
)
def test_a_recipe_that_compiles_and_runs_one_program_after_another(project, rules):
    write(project, rules)
    project.write("s.c", CLEAN)
    project.write("x.c", "int x;\n")
    ran = project.run("--tests")
    assert (ran.marks, ran.test_counts) == (OVERRUN, {"ran": 2, "total": 2, "failed": []}), (
        ran.brief
    )
    project.write("t.c", TOOL.replace("malloc(1)", "malloc(2)"))
    ran = project.run("t.c")
    assert (ran.code, ran.test_counts["ran"]) == (0, 1), ran.brief


@pytest.mark.parametrize(
    "rules",
    [
        "test:\n\tmkdir -p out\n\tfor t in s t; do $(CC) $$t.c -o out/$$t && out/$$t bad | cat; done\n",
        "test:\n\tfor t in $$(ls t*.c); do $(CC) $$t -o ../$${t%.c} && ../$${t%.c} bad; done\n",
        "export CPATH = data\ntest:\n\tfor t in s t; do $(CC) -include x.h $$t.c && ./a.out bad; done\n",
        "test:\n\tcc -c t.c -o o.o; cc o.o -o run; ./run bad\n\tcc -c s.c -o o.o; cc o.o -o run; ./run\n",
        "t:\n\tcc s.c -o t\ntest:\n\tcc t.c -o t\n\tsh data/run.sh\n",
        "t:\n\tcp data/x.h y.h\n\tfor f in t.c; do $(CC) -include y.h -c $$f; done\n\t$(CC) -o t *.o\ntest: t\n\t./t bad\n",
    ],
)
def test_other_recipes_that_build_what_they_run(project, rules):
    write(project, rules)
    project.write("s.c", CLEAN)
    project.write("data/x.h", "")
    project.write("data/run.sh", "./t bad\n")
    ran = project.run("--tests")
    assert ran.marks == OVERRUN, ran.brief


def test_the_flags_that_only_the_goal_of_the_tests_gives(project):
    write(
        project,
        "t: t.o\ntest: CFLAGS += -DTEST\ntest: clean t\n\t./t good\nclean:\n\trm -f t t.o\n",
    )
    project.write("t.c", source(TOOL).replace("asked == 'b'", "N"))
    project.write(
        "t.c", "#ifdef TEST\n#define N 1\n#else\n#define N 0\n#endif\n" + project.read("t.c")
    )
    assert project.run("t.c").marks == [("t.c", 11, "InvalidWrite")]


def test_asan_looks_for_the_leaks_of_a_makefiles_tests(project):
    write(project, LINK + "check: t\n\t./t\n")
    project.write("t.c", LEAK)
    assert project.run("--tests", "--tool", "asan").marks == [("t.c", 3, "Leak_DefinitelyLost")]


async def test_a_save_checks_a_script_that_compiles_its_own_programs(editor, project):
    write(project, "test:\n\tfor t in s t; do $(CC) $$t.c -o run && ./run bad | cat; done\n")
    project.write("s.c", CLEAN)
    await editor.start()
    await editor.check("t.c", TOOL)
    assert [(each.line, each.code) for each in editor.squiggles("t.c")] == [(6, "InvalidWrite")]
    assert not editor.squiggles("s.c")


def test_a_test_that_several_makes_ask_for_runs_once(project):
    rules = "check: own\n\t@$(MAKE) own\n\t@$(MAKE) -s own\nown: t\n\t./t bad | cat >> runs\n"
    write(project, f"{LINK}{rules}\ttest $$(wc -l < runs) = 1\n")
    ran = project.run("--tests")
    assert ran.marks == OVERRUN
    assert [each["name"] for each in ran.json["tests"]["cases"]] == ["own"]


def test_a_program_may_be_named_like_a_compiler(project):
    write(project, "cc: t.c\n\tgcc -o $@ $<\ncheck: cc\n\t./cc bad.txt\n")
    assert project.run("--tests").marks == OVERRUN


def test_programs_with_no_objects_are_compiled_side_by_side(project):
    if os.cpu_count() == 1:
        pytest.skip("needs two cores")
    # Each waits until the other has started.
    wait = "timeout 20 sh -c 'until ls a.started b.started; do sleep .1; done'"
    project.write("meet", f'touch $1.started; shift; {wait} && "$@"\n')
    rules = "a b: t.c\n\tsh meet $@ $(CC) -o $@ $<\ncheck: a b\n\t./a\n\t./b b\n"
    write(project, f"all: a b\n{rules}")
    assert project.run("--tests").marks == OVERRUN


SAYS_MODE = "echo '#define getenv(name) \"$*\"' > mode.h; sleep 1"


@pytest.mark.parametrize(
    "rules",
    [
        f"bad good: %: t.c\n\t{SAYS_MODE}\n\t$(CC) -o $@ $<\n",
        f"bad good: %: %.o\n\t$(CC) -o $@ $<\nbad.o good.o: %.o: t.c\n\t{SAYS_MODE}\n\t$(CC) -c -o $@ $<\n",
        "bad good: %: t.c\n\t$(CC) '-DMODE=\"$*\"' $<\n\tmv a.out $@\n",
    ],
    ids=["programs", "objects", "a.out"],
)
def test_recipes_that_share_a_file_each_make_their_own_program(project, rules):
    write(project, f"all: good bad\n{rules}check: good bad\n\t./good\n\t./bad\n")
    mode = '#include "mode.h"' if "mode.h" in rules else "#define getenv(name) MODE"
    project.write("t.c", source(TOOL).replace("int main", f"{mode}\nint main"))
    ran = project.run("--tests")
    assert ran.marks == [("t.c", 7, "InvalidWrite")]
    assert (ran.findings[0]["tests"], ran.json["tests"]["ran"]) == (["bad"], 2)


def test_only_what_the_tests_can_need_is_built(project):
    others = "lint:\n\tclang --analyze t.c\nt-other: t.c\n\t$(CC) -o $@ $< -lnowhere\n"
    write(project, f"{LINK}check: t\n\t./t bad | cat\n{others}")
    ran = project.run("--tests", "t.c")
    assert (ran.marks, ran.json["status"]) == (OVERRUN, "completed")


def test_each_of_several_objects_gets_the_flags_of_the_tests(project):
    rules = "t: t.o spare.o\n\t$(CC) -o $@ $^\ncheck: CFLAGS += -DTEST\ncheck: t\n\t./t bad\n"
    write(project, rules)
    project.write(
        "t.c",
        source(TOOL).replace("block[", "\n#ifdef TEST\nblock[").replace("free(", "\n#endif\nfree("),
    )
    project.write("spare.c", "int spare;\n")
    assert [kind for _, _, kind in project.run("--tests").marks] == ["InvalidWrite"]


# It may bind a socket, as a server does. With an argument, it overruns a block.
SERVER = """
    #include <stdlib.h>
    #include <sys/socket.h>
    int main(int count, char **words) {
        char *block = malloc(1);
        block[count > 1] = 0;
        return count > 2 ? bind(-1, 0, 0) : (free(block), 0);
    }
"""


def with_scripts(project, **scripts):
    write(project, f"{LINK}check: t\n" + "".join(f"\tsh {name}.sh\n" for name in scripts))
    project.write("t.c", SERVER)
    for name, text in scripts.items():
        project.write(f"{name}.sh", f"{text}\n")


@pytest.mark.parametrize("status", [0, 1])
async def test_a_save_runs_a_server_that_its_tests_do_not_start(editor, project, status):
    with_scripts(project, ask=f"exit {status}")
    await editor.start()
    assert "memcheck on t: 1 error" in await editor.check("t.c", SERVER.replace("> 1", "> 0"))
    assert "t ran by itself, as these tests did not start it" in editor.log
    assert "no findings" in await editor.check("t.c", SERVER)
    assert (editor.messages("t.c"), editor.pop_ups) == ([], [])
    assert project.run("t.c").code == 2  # It has no sandbox, and the program may want arguments.


async def test_a_failing_script_does_not_hide_what_the_tests_have_found(editor, project):
    with_scripts(project, lint="exit 1", use="./t bad")
    await editor.start()
    assert "1 error" in await editor.check("t.c")
    project.write("use.sh", "exit 1\n")
    for _ in range(2):
        assert "no findings" not in await editor.check("t.c")
        assert "InvalidWrite" in [each.code for each in editor.squiggles("t.c")]


def test_a_bootstrap_script_that_writes_configure_ac(project):
    require("autoreconf")
    write(project, "check_PROGRAMS = t\nTESTS = run.sh\n", "Makefile.am")
    project.write("run.sh", "#!/bin/sh\n./t bad\n", executable=True)
    project.write("configure.tpl", CONFIGURE.format(""))
    script = "#!/bin/sh\ncp configure.tpl configure.ac\nautoreconf -i\n"
    project.write("autogen.sh", script, executable=True)
    assert project.run("--tests").marks == OVERRUN


def test_a_rule_that_writes_a_test_is_no_test_itself(project):
    require("autoreconf")
    rules = "check_PROGRAMS = t\nTESTS = check-it\ncheck_SCRIPTS = test-copy\n"
    rules += "test-copy: t\n\t[ -f copy ] || cp t copy\n"
    rules += 'check-it:\n\techo "test -f copy && ./t bad" > check-it\n\tchmod +x check-it\n'
    write(project, rules, "Makefile.am")
    project.write("configure.ac", CONFIGURE.format(""))
    ran = project.run("--tests")
    assert (ran.marks, ran.test_counts) == (OVERRUN, {"ran": 1, "total": 1, "failed": []})


def test_a_program_that_is_meant_not_to_compile(project):
    rules = "all: t\nt: t.c\ncheck: t\n\tsh run.sh\nnever: never.c\n\t$(CC) -o $@ never.c\n"
    write(project, rules)
    project.write("never.c", "int main(void) { return oops; }\n")
    project.write("run.sh", "! make never\n./t bad\n")
    ran = project.run("--tests")
    assert (ran.marks, ran.json["status"]) == (OVERRUN, "completed"), ran.brief
    project.write("run.sh", "./never\n./t good\n")
    ran = project.run("--tests")
    assert ran.code == 2 and "oops" in ran.notes, ran.brief


@pytest.mark.skipif(platform.machine() != "x86_64", reason="AVX-512 is x86's")
def test_a_native_build_leaves_out_the_instructions_that_valgrind_lacks(project):
    write(project, "CFLAGS = -O3 -march=native\nt: t.c\ncheck: t\n\t./t\n")
    zeroes = '__asm__ volatile("vpxorq %zmm0, %zmm0, %zmm0");'
    project.write("t.c", f"int main(void) {{\n#ifdef __AVX512F__\n{zeroes}\n#endif\n}}\n")
    assert project.run("--tests").code == 0
    project.write("t.c", f"int main(void) {{ {zeroes} }}\n")
    ran = project.run("--tests")
    assert (ran.code, ran.marks, ran.test_counts["failed"]) == (2, [], []), ran.brief
    assert "unknown-instruction" in ran.json["note_codes"]
