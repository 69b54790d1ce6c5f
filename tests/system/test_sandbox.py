"""In every sandbox, a save changes nothing, and a correct program behaves as in a terminal."""

import os
import random
import re
import signal
import socket
import tempfile
from pathlib import Path

import pytest

from support.editor import Editor, another_editor, make_client
from support.files import stamps
from support.kernels import KERNELS, as_another_user, needs_root, without
from support.programs import require, require_file
from support.project import COMMAND, Project
from valgrind_lsp.system.sandbox.calls import CALLS

PRELUDE = """
    #define _GNU_SOURCE
    #include <assert.h>
    #include <fcntl.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/socket.h>
    #include <sys/stat.h>
    #include <sys/time.h>
    #include <sys/un.h>
    #include <sys/xattr.h>
    #include <unistd.h>
    #include <utime.h>
    static void put(int file) { if (file >= 0) (void)!write(file, "lost", 4), close(file); }
    static void touch(int file) { fchmod(file, 0600), futimens(file, NULL), close(file); }
"""
OPERATIONS = [
    "put(open({a}, O_WRONLY | O_CREAT | O_TRUNC, 0644))",
    "put(open({a}, O_RDWR | O_APPEND))",
    "put(open({a}, O_RDONLY | O_TRUNC))",
    "put(creat({a}, 0600))",
    "put(openat(open({folder}, O_PATH), {name}, O_WRONLY))",
    "touch(open({a}, O_RDONLY))",
    "(void)!truncate({a}, 1)",
    "chmod({a}, 0711)",
    "utime({a}, NULL)",
    "lutimes({a}, NULL)",
    'setxattr({a}, "user.x", "", 0, 0)',
    "remove({a})",
    "mkdir({a}, 0777)",
    "mkfifo({a}, 0666), unlink({a})",
    "rename({a}, {b})",
    "renameat2(AT_FDCWD, {a}, AT_FDCWD, {b}, RENAME_EXCHANGE)",
    "(void)!link({a}, {b}), put(open({b}, O_WRONLY))",
    "(void)!symlink({a}, {b}), put(open({b}, O_WRONLY)), chmod({b}, 0700)",
    '(void)!link({a}, strcat(strcpy(own, getenv("TMPDIR")), "/l")), put(open(own, O_WRONLY)), unlink(own)',
    "(void)!chdir({folder}), put(creat({name}, 0600)), (void)!fchdir(start)",
]
NAMES = ["a.txt", "large.bin", "sub", "sub/b.txt", ".git", ".git/HEAD", "link", "new", "sub/new"]
CMAKE = "project(p C)\nenable_testing()\nadd_executable(app main.c)\nadd_test(app app)\n"
MEMCHECK = 'on_save = ["memcheck"]\n'


def program(*statements):
    body = "".join(f"    {each};\n" for each in statements)
    return f"{PRELUDE}int main(void) {{\n{body}    return 0;\n}}\n".encode()


@pytest.fixture
def top(monkeypatch):
    """In `/tmp`, and open to another user, which pytest's own folders are not."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        for variable in ("HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME"):
            monkeypatch.setenv(variable, str(folder := Path(name, variable.lower())))
            folder.mkdir()
        monkeypatch.setenv("PATH", f"{require('valgrind').parent}:/usr/bin:/bin")
        yield Path(name)


async def saved(project, launcher):
    async with another_editor(project, launcher) as editor:
        editor.open("main.c")
        editor.saved("main.c")
        return await editor.outcome(0), editor


@pytest.mark.parametrize("user", ["ours", "another"])
@pytest.mark.parametrize("kernel", KERNELS)
async def test_random_file_operations_change_nothing(top, elsewhere, kernel, user):
    chance, project = random.Random(f"{kernel} {user}"), Project(top / "files/project")
    places = [project.root, project.root / "build/out", top / "files/notes", elsewhere]
    for place in map(Project, places):
        for name in ("a.txt", "sub/b.txt", ".git/HEAD"):
            os.utime(place.write(name, "precious"), (1e9, 1e9))
        os.truncate(place.write("large.bin", ""), 5_000_000)
        (place.root / "link").symlink_to(places[2] / "a.txt")
    folders = [*map(str, places), ".", "..", "out", "../../notes", "/proc/self/cwd/out"]
    statements = ['char own[4096]; int start = open(".", O_PATH)']
    for _ in range(400):
        (folder, name), other = ((chance.choice(folders), chance.choice(NAMES)) for _ in "ab")
        paths = {"a": f"{folder}/{name}", "b": "/".join(other), "folder": folder, "name": name}
        statements.append(
            chance.choice(OPERATIONS).format(**{k: f'"{v}"' for k, v in paths.items()})
        )
    project.write("main.c", program(*statements, "char *last = malloc(1); last[1] = 0; free(last)"))
    project.write("valgrind-lsp.toml", MEMCHECK)
    if user == "ours":  # A test runs in the build folder, and a loose program among the sources.
        project.write("CMakeLists.txt", CMAKE)
        project.tool(require("cmake"), "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")
    launcher = [*(as_another_user(top, elsewhere) if user == "another" else ()), *KERNELS[kernel]]

    def state():
        tops = {"files": top / "files", "built": places[1], "elsewhere": elsewhere}
        but = [project.root / "build"]
        return {(k, n): v for k, each in tops.items() for n, v in stamps(each, but).items()}

    before = state()
    _, editor = await saved(project, launcher)
    assert "InvalidWrite" in [each.code for each in editor.squiggles("main.c")], editor.log
    assert set(state().items()) ^ set(before.items()) == set()


@pytest.mark.parametrize("user", ["ours", "another"])
@pytest.mark.parametrize("kernel", KERNELS)
async def test_a_correct_program_behaves_as_in_a_terminal(top, kernel, user):
    project, name = Project(top / "project"), f"/tmp/{top.name}.new"
    project.write("valgrind-lsp.toml", MEMCHECK)
    project.write(".state/log", "one")
    project.write("old/file", "")
    os.truncate(project.write("large.bin", ""), 140_000_000)
    statements = [
        "struct stat s",
        'put(open(".state/log", O_WRONLY | O_APPEND)), stat(".state/log", &s), assert(s.st_size == 7)',
        'put(open("large.bin", O_WRONLY | O_APPEND)), stat("large.bin", &s), assert(s.st_size == 140000004)',
        'assert(!chmod("large.bin", 0600) && !rename("old/file", "moved") && !rmdir("old"))',
        f'put(creat("{name}", 0600)), stat("{name}", &s), assert(s.st_size == 4)',
        "FILE *unnamed = tmpfile(); assert(unnamed && !fclose(unnamed))",
        f'struct sockaddr_un to = {{AF_UNIX, "{top}/service/socket"}}',
        "assert(!connect(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr *)&to, sizeof to))",
    ]
    project.write("main.c", program(*statements))
    (top / "service").mkdir()
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(top / "service/socket"))
        server.listen(16)
        launcher = [*(as_another_user(top) if user == "another" else ()), *KERNELS[kernel]]
        before = stamps(project.root)
        outcome, editor = await saved(project, launcher)
    assert (outcome, editor.pop_ups) == ("memcheck on main.c: no findings", []), editor.log
    assert stamps(project.root) == before and not Path(name).exists()


async def test_an_overlay_keeps_the_real_paths(editor, project):
    statements = [
        f'char here[4096]; assert(!strcmp(getcwd(here, sizeof here), "{project.root}"))',
        f'put(creat("{project.root}/new", 0600)), assert(!access("new", F_OK))',
    ]
    project.write("main.c", program(*statements))
    await editor.start()
    assert "no findings" in await editor.check("main.c"), editor.log
    assert project.files() == ["main.c"]


async def test_what_an_overlay_cannot_do_is_tried_in_a_copy(top):
    needs_root()
    project = Project(top / "project")
    project.write("valgrind-lsp.toml", MEMCHECK)
    project.write("old/file", "")
    statements = [
        f'int shared = creat("{top}/shared/earlier.txt", 0600); assert(shared >= 0), put(shared)',
        'struct stat s; stat("/etc/passwd", &s), assert(s.st_uid == 0)',
        'assert(!rename("old", "new"))',
    ]
    project.write("main.c", program(*statements))
    project.write("../shared/earlier.txt", "precious")
    launcher = as_another_user(top)
    os.chown(top / "shared", 0, 0)
    (top / "shared").chmod(0o1777)
    outcome, editor = await saved(project, launcher)
    assert outcome == "memcheck on main.c: no findings", editor.log
    assert project.read("../shared/earlier.txt") == "precious"


@pytest.mark.parametrize("kernel", ["all", "no-namespaces"])
async def test_one_test_reads_what_its_fixture_wrote_and_the_build_folder_stays(project, kernel):
    statements = [
        'const char *names[] = {"results.csv", FOLDER "/fresh.csv"}; struct stat s',
        'for (int i = 0; i < 2; i++) if (getenv("FIRST")) put(creat(names[i], 0600)); '
        "else assert(!stat(names[i], &s) && s.st_size == 4)",
    ]
    project.write("main.c", program(*statements))
    rules = """
        target_compile_definitions(app PRIVATE FOLDER="${CMAKE_BINARY_DIR}")
        add_test(first app)
        set_tests_properties(first PROPERTIES ENVIRONMENT FIRST=1 FIXTURES_SETUP f)
        set_tests_properties(app PROPERTIES FIXTURES_REQUIRED f REQUIRED_FILES fresh.csv)
    """
    project.write("CMakeLists.txt", CMAKE + rules)
    project.tool(require("cmake"), "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")
    project.write("build/results.csv", "a week of work")
    outcome, editor = await saved(project, KERNELS[kernel])
    assert "no findings" in outcome and "2 of 2" in outcome, editor.log
    assert project.read("build/results.csv") == "a week of work"
    assert not (project.root / "build/fresh.csv").exists()


async def test_a_crash_after_a_refusal_is_not_the_programs_fault(editor, project, elsewhere):
    statements = [
        "char *block = malloc(1); block[1] = 0",
        f'fputs("x", fopen("{elsewhere}/out.txt", "w"))',
    ]
    project.write("main.c", program(*statements))
    await editor.start()
    await editor.check("main.c")
    assert editor.squiggles("main.c")[0].line == project.line("main.c", "block[1]")
    assert [each.code for each in editor.squiggles("main.c")] == ["InvalidWrite"]


@pytest.mark.parametrize("kernel", ["all", "no-namespaces"])
@pytest.mark.parametrize(
    "before",
    [
        'put(open(ROOT "/data.txt", O_WRONLY | O_TRUNC)); char got[9] = ""; '
        'assert(read(open(ROOT "/data.txt", O_RDONLY), got, 8) == 4)',
        'char made[4096]; put(mkstemp(strcat(strcpy(made, getenv("TMPDIR")), "/XXXXXX"))); '
        'assert(!rename(made, "data.txt"))',
        'assert(access("count.txt", F_OK)); assert(write(open("pipe", O_WRONLY), "", 1) == 1)',
        'assert(!rename("large.bin", "old.bin")); usleep(400000)',
        'assert(!mkdir(ROOT "/../notes/made", 0700)), put(creat(ROOT "/../notes/made/new", 0600)); '
        'assert(!rename(ROOT "/../notes/made", ROOT "/../notes/moved")), chmod(ROOT "/../notes/moved", 0500)',
    ],
    ids=["reads back", "moves from TMPDIR", "missing file and pipe", "rotates", "beside notes"],
)
async def test_a_crash_after_what_the_sandbox_bore_is_marked(top, kernel, before):
    project = Project(top / "files/project")
    project.write("valgrind-lsp.toml", MEMCHECK + 'defaults.writable = ["count.txt"]')
    for name in ("data.txt", "../notes/kept.txt"):
        project.write(name, "precious")
    os.truncate(project.write("large.bin", ""), 140_000_000)
    statements = before.replace("ROOT", f'"{project.root}"'), "*(volatile int *)NULL = 1"
    project.write("main.c", program(*statements))
    earlier = stamps(top / "files/notes"), project.read("data.txt")
    os.mkfifo(project.root / "pipe")
    with os.fdopen(os.open(project.root / "pipe", os.O_RDWR)):
        _, editor = await saved(project, KERNELS[kernel])
    marks = [(each.line, each.code) for each in editor.squiggles("main.c")]
    assert marks == [(project.line("main.c", "NULL = 1"), "InvalidWrite")], editor.log
    assert (stamps(top / "files/notes"), project.read("data.txt")) == earlier


async def test_what_the_user_writes_meanwhile_stays_and_ours_goes_even_after_a_kill(top):
    project, out = Project(top / "project"), top / "out"
    project.write("valgrind-lsp.toml", MEMCHECK)
    made = f'mkdir("{out}", 0700), put(creat("{out}/ours", 0600))'
    project.write("main.c", program(made, f'while (access("{out}/never", F_OK)) usleep(9000)'))
    editor = Editor(make_client(), project, [*KERNELS["no-namespaces"], *COMMAND])
    await editor.start()
    editor.save("main.c")
    await editor.until((out / "ours").exists)
    (out / "theirs").write_text("precious")
    os.kill(editor.pid, signal.SIGKILL)
    await editor.until(lambda: editor.client.stopped and list(top.glob("*/*/runs/*/left")))
    await editor.stop()
    project.write("main.c", "int main(void) {}")
    project.run("main.c")
    assert [path.name for path in out.iterdir()] == ["theirs"]


async def test_a_failing_test_is_not_passed_on_what_an_earlier_ctest_left(top):
    project = Project(top / "project")
    project.write("valgrind-lsp.toml", MEMCHECK)
    statements = ['struct stat s; if (getenv("FIRST")) put(creat("result", 0600))']
    project.write(
        "main.c", program(*statements, 'else return stat("result", &s) || s.st_size != 8')
    )
    rules = """
        add_test(first app)
        set_tests_properties(first PROPERTIES ENVIRONMENT FIRST=1 FIXTURES_SETUP f)
        set_tests_properties(app PROPERTIES FIXTURES_REQUIRED f)
    """
    project.write("CMakeLists.txt", CMAKE + rules)
    project.tool(require("cmake"), "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")
    project.write("build/result", "precious")
    outcome, _ = await saved(project, as_another_user(top))
    assert "app failed" in outcome


async def test_fortran_that_only_reads_its_input_is_refused_nothing(editor, project, elsewhere):
    require("gfortran")
    (elsewhere / "in").write_text("1")
    opening = f'open(10, file="{elsewhere}/in", status="old")'
    await editor.start()
    await editor.check("main.f90", f"program p\n{opening}\nclose(10)\nstop 3\nend program\n")
    assert "NonZeroExit" in [each.code for each in editor.squiggles("main.f90")], editor.log


async def test_mounts_below_the_workspace_and_below_tmp_stay_in_sight(top):
    needs_root()
    project = Project(top / "project")
    for folder in (top / "volume", project.root / "volume"):
        folder.mkdir()
        project.write("valgrind-lsp.toml", MEMCHECK)
        statements = [
            f'assert(!access("{folder}/mounted", F_OK)), put(creat("new", 0600))',
            'assert(!access("new", F_OK)); FILE *unnamed = tmpfile(); assert(unnamed), fclose(unnamed)',
        ]
        project.write("main.c", program(*statements))
        script = 'mount -t tmpfs none "$0" && touch "$0/mounted" && exec "$@"'
        outcome, editor = await saved(project, ["unshare", "-m", "sh", "-c", script, str(folder)])
        assert outcome == "memcheck on main.c: no findings", editor.log
        assert "again" not in editor.log and "new" not in project.files()


async def test_cargo_builds_where_files_cannot_move_between_folders(project):
    require("cargo")
    project.write("Cargo.toml", '[package]\nname = "demo"\nversion = "0.1.0"\nedition = "2021"\n')
    project.write("src/lib.rs", "pub fn one() -> u32 { 1 }\n")
    async with another_editor(project, KERNELS["landlock-1"]) as editor:
        outcome = await editor.check("src/main.rs", "fn main() { assert_eq!(demo::one(), 1); }\n")
        assert "no findings" in outcome, editor.log


async def test_with_landlock_alone_the_question_says_what_it_leaves_open(project):
    async with another_editor(project, without("unshare", "seccomp"), options={}) as editor:
        editor.save("main.c", "int main(void) {}\n")
        assert (
            "not from changing their modes and times"
            in (await editor.until(lambda: editor.pop_ups))[0]
        )


@pytest.mark.parametrize(
    ("column", "header"),
    list(
        enumerate(
            [
                "x86_64-linux-gnu/asm/unistd_64.h",
                "x86_64-linux-gnu/asm/unistd_32.h",
                "asm-generic/unistd.h",
            ]
        )
    ),
)
def test_the_numbers_of_calls_are_the_kernels(column, header):
    text = require_file(Path("/usr/include", header)).read_text()
    theirs = {name: int(n) for name, n in re.findall(r"#define __NR(?:3264)?_(\w+) (\d+)", text)}
    if column == 2:  # That header also has names for 32 bits, and for calls that are gone.
        theirs |= {"newfstatat": theirs["fstatat"], "utimensat_time64": 0, "stat": 0, "lstat": 0}
        theirs = {name: number for name, number in theirs.items() if number}
    ours = {name: numbers[column] for name, (numbers, _) in CALLS.items()}
    known = {name: n for name, n in ours.items() if n is None or n <= max(theirs.values())}
    assert known == {name: theirs.get(name) for name in known}
