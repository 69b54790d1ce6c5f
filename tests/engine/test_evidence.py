"""A run earns "no findings". Whichever link of its evidence is broken, it does not get it."""

import os
import random
import shutil

import pytest

from support.programs import require
from support.project import CLEAN

# Each fault's statement, and the kind of finding that it gives.
FAULTS = {
    "heap": ("char *volatile p = malloc(4); p[4] = 1; free(p);", "InvalidWrite"),
    "leak": ("char *volatile p = malloc(4); p = 0;", "Leak_DefinitelyLost"),
    "freed": ("char *volatile p = malloc(4); free(p); sink = p[0];", "InvalidRead"),
    "unset": ("char *volatile p = malloc(4); if (p[0]) sink = 1; free(p);", "UninitCondition"),
    "stack": ("char a[4]; char *volatile p = a; sink = p[4];", "InvalidRead"),
    "overflow": ("sink = 2147483647; sink = sink + 1;", "UndefinedBehavior"),
}
RACE = ("pthread_t t; pthread_create(&t, 0, set, 0); sink = 2; pthread_join(t, 0);", "Race")
WORK = """\
#include <pthread.h>
#include <stdlib.h>
volatile int sink; void *set(void *p) {{ sink = 1; return p; }} void work(void) {{
{}
}}
"""
MAIN = """
    #include <signal.h>
    #include <stdlib.h>
    #include <sys/wait.h>
    #include <unistd.h>
    void work(void);
    int main(void) {
        int ready[2];
        char byte;
        if (pipe(ready)) return 1;
        pid_t child = fork();
        if (child == 0) {
            if (getenv("KILL") && write(ready[1], "", 1)) pause();
            work();
            exit(0);
        }
        if (getenv("KILL") && read(ready[0], &byte, 1)) kill(child, SIGKILL);
        wait(NULL);
        return 0;
    }
"""
CMAKE = """
    cmake_minimum_required(VERSION 3.16)
    project(p C)
    enable_testing()
    add_executable(app main.c work.c)
    add_test(NAME app COMMAND app)
"""
# It keeps only the start of each report, as a full disk would.
CUTTING = """
    #!/bin/sh
    for word; do case $word in --xml-file=* | --log-file=*) folder=$(dirname "${{word#*=}}");; esac; done
    {valgrind} "$@"
    [ -z "$folder" ] || truncate --size={size} "$folder"/*.*[lg]
"""


def restore(project, name, text):
    """As `mv` of a backup does, or `tar x`."""
    os.utime(backup := project.write("backup", text), (1e9, 1e9))
    backup.replace(project.root / name)


def broken(link, role, project, chance):
    """The flags and the variables of a run in which that link does not hold."""
    if link == "cut report":
        script = CUTTING.format(valgrind=shutil.which("valgrind"), size=chance.randrange(1, 700))
        return ["--valgrind", project.write("../cutting", script, executable=True)], {}
    if link == "dead runtime":
        dead = project.write("../dead", "#!/bin/sh\nexit 0\n", executable=True)
        for_asan = [], {"ASAN_OPTIONS": "suppressions=missing.supp"}
        return (
            for_asan if role == "memory" and chance.random() < 0.5 else (["--valgrind", dead], {})
        )
    return [], {"KILL": "1"} if link == "killed child" else {}


@pytest.mark.parametrize(("role", "faults"), [("memory", FAULTS.values()), ("threads", [RACE] * 4)])
def test_a_planted_fault_is_never_clean_whichever_link_is_broken(project, role, faults):
    require("cmake")
    chance = random.Random(1)
    project.write("CMakeLists.txt", CMAKE)
    project.write("main.c", MAIN)
    project.write("work.c", WORK.format(""))
    project.tool("cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")
    assert project.run("--tests", "--tool", role).code == 0
    links = ["old binary", "cut report", "killed child", "dead runtime"]
    links += chance.sample(links, len(faults) - len(links))
    chance.shuffle(links)
    for (statement, kind), link in zip(faults, links, strict=True):
        if link == "old binary":
            restore(project, "work.c", WORK.format(statement))
        else:
            project.write("work.c", WORK.format(statement))
        flags, env = broken(link, role, project, chance)
        ran = project.run("--tests", "--tool", role, *flags, env=env)
        assert ran.code in (1, 2), (link, statement, ran.brief)
        if link == "old binary":
            assert ("work.c", 4, kind) in ran.marks, ran.brief


SIZED = '#include <stdlib.h>\n#include "size.h"\nint main(void) {\nchar *volatile p = malloc(SIZE);\np[7] = 0;\nfree(p);\n}\n'
OVERRUN = [("main.c", 5, "InvalidWrite")]


def set_up(project, system, env=None):
    project.write("main.c", SIZED)
    project.write("size.h", "#define SIZE 8\n")
    if system == "meson":
        project.write("meson.build", "project('p', 'c')\ntest('app', executable('app', 'main.c'))")
        project.tool(require("meson"), "setup", "build", env=env)
    else:
        project.write("CMakeLists.txt", CMAKE.replace(" work.c", ""))
        project.tool(
            require("cmake"), "-B", "build", "-G", system, "-DCMAKE_BUILD_TYPE=Debug", env=env
        )


@pytest.mark.parametrize("system", ["Unix Makefiles", "Ninja", "meson"])
def test_a_header_that_is_saved_during_the_compile_or_restored_with_an_old_date(project, system):
    edit = project.root.parent / "edit"
    saving = (
        f'#!/bin/sh\ncc "$@" || exit\n[ -f {edit} ] || exit 0\n'
        f"cat {edit} > {project.root}/size.h; rm {edit}; sleep 0.02\n"
        'for word; do case $word in *.o) touch "$word";; esac; done\n'
    )
    set_up(project, system, {"CC": str(project.write("../slow-cc", saving, executable=True))})
    edit.write_text("#define SIZE 7\n")
    assert project.run("--tests").marks == OVERRUN
    restore(project, "size.h", "#define SIZE 8\n")
    assert project.run("--tests").code == 0


def test_a_header_outside_the_workspace_that_is_restored_with_an_old_date(project):
    set_up(project, "Ninja")
    project.write("size.h", '#include "../size.h"\n')
    project.write("../size.h", "#define SIZE 8\n")
    assert project.run("--tests").code == 0
    restore(project, "../size.h", "#define SIZE 7\n")
    assert project.run("--tests").marks == OVERRUN


@pytest.mark.parametrize("folder", [".", "build"])
def test_a_change_of_mode_costs_none_of_the_users_files(project, folder):
    require("cmake")
    project.write("main.c", CLEAN)
    data = project.write("manual.in", "")
    os.utime(data, (1e9, 1e9))
    rule = "add_custom_command(OUTPUT manual COMMAND touch manual DEPENDS manual.in)\n"
    project.write(
        "CMakeLists.txt",
        f"{CMAKE.replace(' work.c', '')}{rule}add_custom_target(docs DEPENDS manual)\n",
    )
    project.tool("cmake", "-B", folder, "-DCMAKE_BUILD_TYPE=Debug")
    project.tool("cmake", "--build", folder, "--target", "docs")
    made = (project.root / folder / "manual").stat().st_mtime_ns
    data.chmod(0o664)
    assert project.run("--tests").code == 0
    assert (project.root / folder / "manual").stat().st_mtime_ns == made


def test_cargo_builds_a_file_that_is_restored_with_an_old_date(project):
    require("cargo")
    project.write("Cargo.toml", '[package]\nname = "p"\nversion = "0.1.0"\nedition = "2021"\n')
    project.write("src/main.rs", "fn main() {\n}\n")
    project.tool("cargo", "build", "--offline")
    assert project.run("p").code == 0
    restore(project, "src/main.rs", "fn main() {\nstd::mem::forget(Box::new(1));\n}\n")
    assert project.run("p").marks == [("main.rs", 2, "Leak_DefinitelyLost")]


def test_cargo_builds_a_dependency_beside_the_workspace_that_is_restored(project):
    require("cargo")
    package = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n'
    project.write("Cargo.toml", package.format("p") + '[dependencies]\nd = { path = "../d" }\n')
    project.write("src/main.rs", "fn main() {\nd::keep(Box::new(1));\n}\n")
    project.write("../d/Cargo.toml", package.format("d"))
    project.write("../d/src/lib.rs", "pub fn keep(_: Box<i32>) {}\n")
    project.tool("cargo", "build", "--offline")
    assert project.run("p").code == 0
    restore(project, "../d/src/lib.rs", "pub fn keep(b: Box<i32>) { std::mem::forget(b) }\n")
    assert project.run("p").marks == [("main.rs", 2, "Leak_DefinitelyLost")]


def test_a_build_command_that_misses_a_change_gives_no_verdict(project):
    project.write("main.c", SIZED + '#ifdef OFF\n#include "off.h"\n#endif\n')
    project.write("size.h", "#define SIZE 8\n")
    project.write("off.h", "")
    project.write("Makefile", b"app: main.c\n\tcc -g -o app main.c\n")
    project.write("valgrind-lsp.toml", '[targets.app]\nbuild = "make"\nprogram = "app"\n')
    assert project.run("app").code == 0
    project.write("size.h", "#define SIZE 8 /* A comment is no change. */\n")
    project.write("off.h", "#define NEITHER_IS_THIS\n")
    assert project.run("app").code == 0
    project.write("size.h", "#define SIZE 7\n")
    ran = project.run("app")
    assert (ran.code, ran.json["note_codes"][0]) == (2, "not-rebuilt")
    project.tool("make", "--always-make")
    restore(project, "main.c", SIZED.replace("p[7]", "p[6]"))
    assert "older-than-source" in project.run("app").json["note_codes"]


def test_asan_checks_the_code_of_a_project_that_sets_its_own_flags(project):
    project.write(
        "main.c",
        "static int a[4], b[4];\nint main(int n) {\nint *p = a; p[n + 3] = 1;\nreturn b[3];\n}\n",
    )
    project.write(
        "CMakeLists.txt",
        CMAKE.replace(" work.c", "").replace(
            "enable_t", 'set(CMAKE_C_FLAGS_DEBUG "-g")\n    enable_t'
        ),
    )
    require("cmake")
    assert project.run("--tests", "--tool", "asan").marks == [("main.c", 3, "InvalidWrite")]


def test_asan_under_meson_goes_on_after_an_error_and_names_the_users_files(project):
    set_up(project, "meson")
    project.write("main.c", SIZED.replace("SIZE", "7").replace("free(p);", "p[8] = 0; p = 0;"))
    marks = project.run("--tests", "--tool", "asan").marks
    assert marks == [("main.c", 4, "Leak_DefinitelyLost"), *OVERRUN, ("main.c", 6, "InvalidWrite")]


def test_asan_says_so_if_the_program_skips_its_search_for_leaks(project):
    project.write("main.c", "#include <unistd.h>\nint main(void) { _exit(0); }\n")
    assert "leaks-not-searched" in project.run("--tool", "asan", "main.c").json["note_codes"]
    project.write("main.c", CLEAN)
    assert "leaks-not-searched" not in project.run("--tool", "asan", "main.c").json["note_codes"]


@pytest.mark.parametrize(
    "start",
    [
        'system("timeout 9 ./child")',
        'execlp("env", "env", "-i", "./child", NULL)',
        r'execlp("awk", "awk", "BEGIN { system(\"./child\") }", NULL)',
        'execl("./shims/tool", "tool", NULL)',
    ],
    ids=["timeout", "env", "awk", "shim"],
)
def test_a_program_that_is_started_through_one_of_the_systems_is_checked(project, start):
    project.write("shims/tool", "#!/bin/sh\nexec ./child\n", executable=True)
    project.write("kid/child.c", SIZED.replace('"size.h"', "<stdio.h>").replace("SIZE", "7"))
    project.tool("cc", "-g", "kid/child.c", "-o", "child")
    project.write(
        "main.c",
        f"#include <stdlib.h>\n#include <unistd.h>\nint main(void) {{ return {start}; }}\n",
    )
    assert project.run("main.c").marks == [("child.c", 5, "InvalidWrite")]


def test_asan_gives_no_verdict_on_a_child_that_it_did_not_check(project):
    project.write("kid/child.c", CLEAN)
    project.write("main.c", '#include <stdlib.h>\nint main(void) { return system("./child"); }\n')
    project.tool("cc", "-g", "kid/child.c", "-o", "child")
    ran = project.run("--tool", "asan", "main.c")
    assert (ran.code, ran.json["note_codes"][0]) == (2, "child-not-sanitized")
    project.tool("cc", "-g", "-fsanitize=address", "kid/child.c", "-o", "child")
    (project.root / "child").rename(project.root / "other-name")
    (project.root / "child").symlink_to("other-name")
    assert project.run("--tool", "asan", "main.c").code == 0
    project.write("main.c", project.read("main.c").replace("./child", "env -i ./child"))
    assert project.run("--tool", "asan", "main.c").code == 2


def test_a_program_that_a_library_starts_is_checked(project):
    project.write("kid/child.c", SIZED.replace('"size.h"', "<stdio.h>").replace("SIZE", "7"))
    project.write("go.c", '#include <stdlib.h>\nint go(void) { return system("env ./child"); }\n')
    project.write("main.c", "int go(void);\nint main(void) { return go(); }\n")
    project.tool("cc", "-g", "kid/child.c", "-o", "child")
    project.tool("cc", "-g", "-shared", "-fPIC", "go.c", "-o", "libgo.so")
    project.tool("cc", "-g", "main.c", "./libgo.so", "-o", "app")
    assert project.run("./app").marks == [("child.c", 5, "InvalidWrite")]


def test_a_program_may_end_by_becoming_one_of_the_systems(project):
    project.write("main.c", '#include <unistd.h>\nint main(void) { execlp("ls", "ls", NULL); }\n')
    assert project.run("main.c").code == 0


def test_ninja_makes_again_what_is_generated_from_a_restored_file(project):
    project.write("main.c", SIZED)
    project.write("size.txt", "#define SIZE 8\n")
    made = "custom_target('size', input: 'size.txt', output: 'size.h', command: ['cp', '@INPUT@', '@OUTPUT@'])"
    project.write(
        "meson.build", f"project('p', 'c')\ntest('app', executable('app', 'main.c', {made}))"
    )
    project.tool(require("meson"), "setup", "build")
    assert project.run("--tests").code == 0
    restore(project, "size.txt", "#define SIZE 7\n")
    assert project.run("--tests").marks == OVERRUN


def test_a_script_keeps_its_third_descriptor_to_itself(project):
    require("cmake")
    script = "bash -c 'exec 3>out; echo ok >&3'; [ $(cat out) = ok ] && ./app"
    project.write("t.sh", script)
    project.write("main.c", CLEAN)
    test = "sh ${CMAKE_SOURCE_DIR}/t.sh"
    project.write(
        "CMakeLists.txt", CMAKE.replace(" work.c", "").replace("COMMAND app", f"COMMAND {test}")
    )
    assert project.run("--tests").test_counts == {"ran": 1, "total": 1, "failed": []}


REGISTRY = "#include <vector>\ninline auto &all() { static std::vector<void (*)()> v; return v; }\n"
REGISTERS = '#include "all.h"\nvoid missing();\nstatic int a = (all().push_back([] {{ {} }}), 0);\n'


def test_a_loose_test_that_registers_itself_is_linked_in(project):
    project.write("all.h", REGISTRY)
    project.write("main.cpp", '#include "all.h"\nint main() { for (auto f : all()) f(); }\n')
    project.write("unused.cpp", "#include <iostream>\nvoid missing();\nvoid f() { missing(); }\n")
    project.write("t.cpp", REGISTERS.format("int *p = new int[2]; p[2] = 1; delete[] p;"))
    assert project.run("t.cpp").marks == [("t.cpp", 3, "InvalidWrite")]
    project.write("t.cpp", REGISTERS.format("missing();"))
    ran = project.run("main.cpp")
    assert (ran.code, ran.json["note_codes"][0]) == (2, "sources-not-linked")


WAITS = """
    #include <pthread.h>
    #include <semaphore.h>
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static sem_t never;
    static void *keep(void *p) { pthread_mutex_lock(&lock); return p; }
    static void *idle(void *p) { sem_wait(&never); return p; }
    int main(void) {
        pthread_t t;
        sem_init(&never, 0, 0);
        pthread_create(&t, NULL, keep, NULL);
        pthread_join(t, NULL);
        pthread_create(&t, NULL, idle, NULL);
        pthread_mutex_lock(&lock);
    }
"""


@pytest.mark.valgrind
def test_a_run_that_hangs_gives_its_errors_and_the_line_of_each_thread(project):
    project.write("main.c", WAITS)
    ran = project.run("--tool", "helgrind", "--timeout", "8", "main.c")
    waits = [("main.c", 6, "StoppedHere"), ("main.c", 13, "StoppedHere")]
    assert ran.marks == sorted([("main.c", 10, "Misc"), *waits]), ran.brief
    assert (ran.code, ran.json["status"]) == (1, "timed-out")


@pytest.mark.parametrize("tool", ["asan", "tsan"])
def test_a_sanitizer_adds_nothing_to_the_output_of_a_clean_program(project, tool):
    project.write("main.c", '#include <stdio.h>\nint main(void) { puts("hi"); }\n')
    rule = 'set_tests_properties(app PROPERTIES PASS_REGULAR_EXPRESSION "^hi.$")\n'
    project.write("CMakeLists.txt", CMAKE.replace(" work.c", "") + rule)
    require("cmake")
    assert project.run("--tests", "--tool", tool).code == 0


def test_a_loose_file_that_belongs_to_another_program_is_not_linked_in(project):
    project.write("all.h", "int stored();\n")
    project.write("client.cpp", '#include "all.h"\nint main() {}\n')
    project.write(
        "store.cpp",
        '#include "all.h"\nstatic int *a = new int, b = *(a = 0);\nint stored() { return b; }\n',
    )
    project.write("server.cpp", '#include "all.h"\nint main() { return stored(); }\n')
    assert project.run("client.cpp").code == 0
    (project.root / "server.cpp").unlink()
    project.write("store.cpp", "int missing();\nint a = missing();\n")
    ran = project.run("client.cpp")
    assert (ran.code, "sources-left-out" in ran.json["note_codes"]) == (0, True)
