"""A CMake library under git, whose test number N calls only its function number N."""

from support.programs import require
from support.project import source

SOUND, OVERRUN = "bytes[SIZE - 1] = 0;", "bytes[SIZE] = 0;"
RACE = source("""
    #include <pthread.h>
    static int count;
    static void *add(void *x) { count++; return x; }
    int NAME(void) {
        pthread_t a, b;
        pthread_create(&a, 0, add, 0), pthread_create(&b, 0, add, 0);
        return pthread_join(a, 0) + pthread_join(b, 0);
    }
""")


def function(number, body=SOUND):
    return f"int f{number}(void) {{\n    char *bytes = malloc(SIZE);\n    {body}\n    free(bytes);\n    return 0;\n}}\n"


def library(*bodies):
    head = '#include <stdlib.h>\n#include "size.h"\n'
    return head + "".join(function(number, body) for number, body in enumerate(bodies))


def make_library(project, count=3, more=""):
    """It has one function more than it has tests."""
    project.write("size.h", "#define SIZE 4\n")
    project.write("lib.c", library(*[SOUND] * (count + 1)))
    lists = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nenable_testing()\n"
    lists += "add_library(lib lib.c)\n"
    for n in range(count):
        project.write(f"t{n}.c", f"int f{n}(void);\nint main(void) {{\n    return f{n}();\n}}\n")
        lists += (
            f"add_executable(t{n} t{n}.c)\ntarget_link_libraries(t{n} lib)\nadd_test(t{n} t{n})\n"
        )
    project.write("CMakeLists.txt", lists + source(more))
    project.write(".gitignore", "build\n")
    require("ninja")
    project.tool("cmake", "-B", "build", "-G", "Ninja", "-DCMAKE_BUILD_TYPE=Debug")
    commit(project)


def commit(project):
    project.tool("git", "init", "-q")
    project.tool("git", "add", "-A")
    project.tool(
        "git", "-c", "user.name=t", "-c", "user.email=t@t", "commit", "--allow-empty", "-qm", "work"
    )


def edit(project, name, old, new):
    assert old in project.read(name)
    project.write(name, project.read(name).replace(old, new, 1))


def cmake(project, rules):
    head = "cmake_minimum_required(VERSION 3.16)\nproject(p C CXX)\nenable_testing()\n"
    project.write("CMakeLists.txt", head + rules)
    project.tool(require("cmake"), "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")


def kinds(editor, name):
    marks = (each for each in editor.diagnostics(name) if each.code != "NotReached")
    return [("Stale " if "Stale" in each.message else "") + each.code for each in marks]
