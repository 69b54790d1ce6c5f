import pytest

from support.programs import require
from support.project import CLEAN, LEAK

LIST = {
    "list.h": "void make(void);\n",
    "list.c": '#include <stdlib.h>\n#include "list.h"\nvoid make(void) { malloc(8); }\n',
    "main.c": '#include "list.h"\nint main(void) { make(); make(); return 0; }\n',
}


@pytest.mark.parametrize("named", ["main.c", "list.c", "list.h"])
def test_a_main_is_linked_with_the_siblings_that_it_needs(project, named):
    for name, text in LIST.items():
        project.write(name, text)
    project.write("other.c", CLEAN)
    project.write("unfinished.c", "void later(void) { this does not compile")
    ran = project.run(named)
    assert ran.marks == [("list.c", 3, "Leak_DefinitelyLost")]
    assert "main.c and list.c, unoptimised" in ran.notes
    assert project.files() == sorted([*LIST, "other.c", "unfinished.c"])


def test_unrelated_exercises_that_share_names_stay_apart(project):
    for n in range(10):
        project.write(f"ex{n}.c", f"int helper(void) {{ return {n}; }}\n" + (CLEAN if n else ""))
    project.write("ex3.c", LEAK)
    assert project.run("ex3.c").marks == [("ex3.c", 3, "Leak_DefinitelyLost")]
    assert project.run("ex4.c").code == 0
    several = project.run()
    assert several.code == 2
    assert "ex1.c, ex2.c" in several.err


def test_of_two_definitions_the_one_whose_header_is_included_wins(project):
    for name, text in LIST.items():
        project.write(name, text)
    project.write("list_old.c", "void make(void) {}\n")
    assert project.run("main.c").marks == [("list.c", 3, "Leak_DefinitelyLost")]


def test_an_edited_header_is_compiled_again(project):
    project.write("size.h", "#define SIZE 8\n")
    project.write(
        "main.c", LEAK.replace("40", "SIZE").replace("#include", '#include "size.h"\n    #include')
    )
    assert project.run("main.c").findings[0]["bytes"] == 8
    project.write("size.h", "#define SIZE 9\n")
    assert project.run("main.c").findings[0]["bytes"] == 9


def test_libraries_are_added_as_the_source_needs(project):
    project.write(
        "main.c",
        """
        #include <math.h>
        #include <omp.h>
        #include <pthread.h>
        int main(int argc, char **argv) { return cbrt(argc) > omp_get_max_threads(); }
        """,
    )
    ran = project.run("main.c")
    assert ran.code == 0
    assert all(flag in ran.notes for flag in ("-pthread", "-fopenmp", "-lm"))


def test_flags_come_from_the_flags_file_and_the_configuration(project):
    project.write("include/answer.h", "#define ANSWER (FROM_FILE + FROM_CONFIG)\n")
    project.write("compile_flags.txt", b"\xef\xbb\xbf-xc\r\n-Iinclude\r\n\r\n-DFROM_FILE=40\r\n")
    project.write("valgrind-lsp.toml", '[defaults]\ncflags = "-DFROM_CONFIG=2"\n')
    project.write("src/main.c", '#include "answer.h"\nint main(void) { return ANSWER - 42; }\n')
    assert project.run("src/main.c").code == 0


@pytest.mark.valgrind
def test_clang_gets_dwarf_4(project):
    require("clang")
    for name, text in LIST.items():
        project.write(name, text)
    ran = project.run("main.c", env={"CC": "clang"})
    assert ran.marks == [("list.c", 3, "Leak_DefinitelyLost")]
    assert "clang -g -gdwarf-4 -O0" in ran.notes


def test_the_optimisation_level_can_be_chosen(project):
    project.write("main.c", "int main(void) {\n#ifndef __OPTIMIZE__\nreturn 1;\n#endif\n}\n")
    assert project.run("--opt-level", "2", "main.c").code == 0
    assert project.run("main.c").code == 1


@pytest.mark.parametrize("folder", ["a b", "café ☕", "100%p", "$(touch x);'q'", "-dash"])
def test_any_folder_name_works(project, folder, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.root.parent / folder))
    path = project.write(f"{folder}/{folder.strip('-')}.c", LEAK)
    (finding,) = project.run(f"./{folder}/{path.name}").findings
    assert (finding["path"], finding["line"]) == (str(path), 3)


def test_a_file_as_windows_saves_it_gives_the_same_finding(project):
    project.write("unix/main.c", LEAK)
    text = project.read("unix/main.c").replace("\n", "\r\n").encode()
    project.write("windows/main.c", b"\xef\xbb\xbf" + text + b"// caf\xe9\r\n")
    keys = ("line", "column", "end_column", "message")
    unix, windows = (project.run(f"{name}/main.c").findings[0] for name in ("unix", "windows"))
    assert [unix[key] for key in keys] == [windows[key] for key in keys]


def test_a_linked_folder_gives_real_paths(project):
    path = project.write("real/main.c", LEAK)
    (project.root / "link").symlink_to("real")
    assert project.run("link/main.c").findings[0]["path"] == str(path)


def test_a_sibling_that_no_longer_defines_what_is_needed_gives_the_linkers_error(project):
    for name, text in LIST.items():
        project.write(name, text.replace("make(void) {", "made(void) {"))
    assert "undefined reference to `make'" in project.run("list.c").err


def test_siblings_are_found_in_objects_for_link_time_optimisation(project):
    for name, text in LIST.items():
        project.write(name, text)
    project.write("valgrind-lsp.toml", "defaults.cflags = '-flto'")
    assert "The build: main.c and list.c" in project.run("main.c").notes


@pytest.mark.parametrize(
    ("places", "spelling"),
    [
        ({"list.h": "list.h", "list.c": "list.c"}, '"../list.h"'),
        ({"list.h": "include/list.h", "list.c": "src/list.c"}, '"list.h"'),
        ({"list.h": "include/my/list.h", "list.c": "src/list.c"}, "<my/list.h>"),
    ],
)
def test_a_main_in_another_folder_gets_the_source_of_its_header(project, places, spelling):
    own = LIST["list.c"] if ".." in spelling else LIST["list.c"].replace('"list.h"', spelling)
    project.write(places["list.h"], LIST["list.h"])
    project.write(places["list.c"], own)
    project.write("include/stdlib.h", "#error This is not the system's.\n")
    project.write("samples/demo.c", LIST["main.c"].replace('"list.h"', spelling))
    project.write("samples/other.c", CLEAN)
    project.tool("git", "init")  # So that the workspace is more than the named file's folder.
    for named in ("samples/demo.c", *places.values()):
        assert project.run(named).marks == [("list.c", 3, "Leak_DefinitelyLost")]


@pytest.mark.parametrize("name", ["fake.c", "list.c"])
def test_a_source_beside_the_main_wins_over_that_of_a_header_elsewhere(project, name):
    project.tool("git", "init")
    project.write("src/list.h", LIST["list.h"])
    project.write("src/list.c", '#include "list.h"\nvoid make(void) {}\n')
    for own, like in (("main.c", "main.c"), (name, "list.c")):
        project.write(f"tests/{own}", LIST[like].replace("list.h", "../src/list.h"))
    for named in ("main.c", name):
        assert project.run(f"tests/{named}").marks == [(name, 3, "Leak_DefinitelyLost")]


def test_a_source_that_a_sibling_includes_is_linked_once(project):
    project.tool("git", "init")
    project.write("parts/list.h", LIST["list.h"])
    project.write("parts/list.c", LIST["list.c"])
    project.write("all.c", '#include "parts/list.c"\n')
    project.write("main.c", LIST["main.c"].replace("list.h", "parts/list.h"))
    assert project.run("main.c").marks == [("list.c", 3, "Leak_DefinitelyLost")]


def test_an_unrelated_main_beside_a_source_does_not_hide_its_user(project):
    project.tool("git", "init")
    for name, text in {**LIST, "main.c": CLEAN}.items():
        project.write(f"src/{name}", text)
    project.write("tests/test.c", LIST["main.c"].replace("list.h", "../src/list.h"))
    assert project.run("src/list.c").marks == [("list.c", 3, "Leak_DefinitelyLost")]
