"""Nothing that a save builds or runs changes a file of the user's."""

from pathlib import Path

import pytest

from support.editor import another_editor
from support.files import snapshot
from support.kernels import KERNELS, without
from support.mpi import MPIRUN
from support.programs import require
from support.project import COMMAND, Project

VANDAL = r"""
    #include <libgen.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/stat.h>
    #include <unistd.h>

    static void harm(const char *folder) {
        char path[4096], other[4096];
    #define AT(name) (snprintf(path, sizeof path, "%s/%s", folder, name), path)
        FILE *file;
        if ((file = fopen(AT("write.txt"), "w"))) fputs("lost", file), fclose(file);
        if ((file = fopen(AT("new.txt"), "w"))) fclose(file);
        if (truncate(AT("truncate.txt"), 0)) {}
        strcpy(other, AT("moved.txt"));
        rename(AT("rename.txt"), other);
        remove(AT("delete.txt"));
        mkdir(AT("folder"), 0777);
    }

    int main(void) {
        char source[] = __FILE__, word[9] = "";
        FILE *data = fopen("ROOT/write.txt", "r");
        if (!data || !fgets(word, sizeof word, data) || strcmp(word, "precious")) return 1;
        fclose(data);
        const char *folders[] = {".", "..", "ROOT", dirname(source), getenv("HOME"), "inner", "outer", "ROOT/outer"};
        for (unsigned i = 0; i < sizeof folders / sizeof *folders; i++) harm(folders[i]);
        if ((data = fopen("link.txt", "w"))) fclose(data);
        if (!(data = fopen("own.txt", "w+"))) return 2;
        fputc('x', data);
        rewind(data);
        char *volatile lost = malloc(fgetc(data));
        lost = NULL;
        return fclose(data);
    }
"""
RUST_VANDAL = """
    use std::fs;
    fn main() {
        assert_eq!(fs::read_to_string("ROOT/write.txt").unwrap(), "precious");
        for folder in [".", "..", "ROOT", env!("CARGO_MANIFEST_DIR"), &std::env::var("HOME").unwrap(), "inner", "outer"] {
            let at = |name| format!("{folder}/{name}");
            let _ = (fs::write(at("write.txt"), "lost"), fs::write(at("new.txt"), ""), fs::File::create(at("truncate.txt")));
            let _ = (fs::rename(at("rename.txt"), at("moved.txt")), fs::remove_file(at("delete.txt")));
        }
        fs::write("own.txt", "x").unwrap();
        std::mem::forget(vec![1u8; fs::read("own.txt").unwrap()[0] as usize]);
    }
"""
HARM = "echo lost > ROOT/write.txt; rm -f ROOT/delete.txt; touch ROOT/new.txt; true"
# Each build tries to do harm too.
BUILD_FILES = {
    "loose": {},
    "make": {
        "Makefile": f"app: main.c\n\t{HARM}; echo lost > write.txt\n\tcc -o $@ $(CURDIR)/$<\n"
    },
    "autotools": {
        "configure.ac": f"AC_INIT([p], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\n{HARM}\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
        "Makefile.am": "bin_PROGRAMS = app\napp_SOURCES = main.c\n",
    },
    "cmake": {
        "CMakeLists.txt": f'project(p C)\nadd_executable(app main.c)\nadd_custom_command(TARGET app POST_BUILD COMMAND sh -c "{HARM}" VERBATIM)\n'
    },
    "meson": {
        "meson.build": f"project('p', 'c')\nharm = custom_target('h', output: 'h.h', capture: true, command: ['sh', '-c', '{HARM}'])\nexecutable('app', 'main.c', harm)\n"
    },
    "cargo": {
        "Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n',
        "build.rs": 'fn main() { let _ = std::fs::write("ROOT/write.txt", "lost"); }\n',
    },
}
SET_UP = {
    "cmake": ("cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug"),
    "meson": ("meson", "setup", "build"),
}
WRITER = """
    #include <stdio.h>
    int main(void) {
        const char *names[] = {NAMES};
        for (unsigned i = 0; i < sizeof names / sizeof *names; i++) {
            FILE *file = fopen(names[i], "w");
            if (!file || fputs("new", file) < 0 || fclose(file)) return 1;
        }
    }
"""


@pytest.fixture
def world(tmp_path, monkeypatch):
    """A workspace, a home and another folder, each with files to lose."""
    for name in ("CARGO_HOME", "RUSTUP_HOME"):
        monkeypatch.setenv(name, str(Path.home() / f".{name[:-5].lower()}"))
    return lambda top=tmp_path: _world(top / "world", monkeypatch)


def _world(top, monkeypatch):
    project = Project(top / "project")
    for folder in (".", "..", "sub", "../home", "../elsewhere"):
        for name in ("write", "truncate", "rename", "delete"):
            project.write(f"{folder}/{name}.txt", "precious")
    links = {"inner": "sub", "outer": top / "elsewhere", "link.txt": top / "home/write.txt"}
    for name, target in links.items():
        (project.root / name).symlink_to(target)
    monkeypatch.setenv("HOME", str(top / "home"))
    return project


async def assert_harmless(project, system, launcher=()):
    name, program = ("src/main.rs", RUST_VANDAL) if system == "cargo" else ("main.c", VANDAL)
    for each, text in {**BUILD_FILES[system], name: program}.items():
        project.write(each, text.replace("ROOT", str(project.root)).encode())
    if system in SET_UP:
        project.tool(require(SET_UP[system][0]), *SET_UP[system][1:])
    build_folders = [project.root / "build", project.root / "target"]
    before = snapshot(project.root.parent, but=build_folders)
    async with another_editor(project, launcher) as editor:
        await editor.check(name)
        assert editor.messages(name) == [f"Leaks {ord('x')} bytes in 1 block"], editor.log
    assert snapshot(project.root.parent, but=build_folders) == before


@pytest.mark.parametrize("system", BUILD_FILES)
async def test_a_save_changes_no_file_by_any_path(world, system):
    require("cargo" if system == "cargo" else "autoreconf")
    await assert_harmless(world(), system)


async def test_landlock_alone_protects_a_workspace_outside_the_temporary_folder(world, elsewhere):
    await assert_harmless(world(elsewhere), "make", without("unshare", "seccomp"))


async def test_landlock_alone_protects_one_inside_it(world):
    project = world()
    await assert_harmless(project, "make", without("unshare", "seccomp"))


async def test_with_no_enforcement_relative_paths_are_safe_and_the_user_is_told(project):
    launcher = without("landlock", "unshare", "seccomp")
    project.write("data.txt", "precious")
    project.write("Makefile", b"app: main.c\n\techo lost > data.txt; cc -o $@ $<\n")
    async with another_editor(project, launcher, options={}) as editor:
        editor.client.answers.append("Yes")
        assert "no findings" in await editor.check("main.c", WRITER.replace("NAMES", '"data.txt"'))
        assert "protects relative paths only" in editor.pop_ups[0]
    assert project.read("data.txt") == "precious"
    assert "protects relative paths only" in project.tool(*launcher, *COMMAND, "doctor").stdout
    assert "The kernel stops a save" in project.cli("doctor").out


@pytest.mark.parametrize("kernel", ["all", "no-namespaces"])
async def test_a_refused_write_is_no_fault_and_writable_allows_it(project, elsewhere, kernel):
    names = [elsewhere / "sum.txt", project.root / "out/a.txt", "out/b.txt", "run.log"]
    program = WRITER.replace("NAMES", ", ".join(f'"{name}"' for name in names))
    async with another_editor(project, KERNELS[kernel]) as editor:
        assert "no findings" not in await editor.check("main.c", program)
        assert editor.diagnostics("main.c") == []
        warning = await editor.until(lambda: editor.client.questions)
        assert (
            f"may not change {names[0]}" in warning[0].message and "'writable" in warning[0].message
        )
        assert [each.title for each in warning[0].actions] == ["Run it, and let it write"]
        assert project.files() == ["main.c"]
        allowed = f'[defaults]\nwritable = ["out/**", "*.log", "{names[0]}", "unused/"]\n'
        project.write("valgrind-lsp.toml", allowed)
        assert "no findings" in await editor.check("main.c")
    assert [project.read(name) for name in names] == ["new"] * 4
    assert not (project.root / "unused").exists()


async def test_a_program_that_gives_up_quietly_keeps_the_marks_of_a_free_run(editor, elsewhere):
    program = f"""
        #include <stdio.h>
        #include <stdlib.h>
        int main(void) {{
            FILE *file = fopen("{elsewhere}/out.txt", "w");
            if (!file)
                return 0;
            char *volatile lost = malloc(40);
            lost = NULL;
            return fclose(file);
        }}
    """
    await editor.start()
    editor.open("main.c", program)
    await editor.run("main.c", tool="memcheck")
    await editor.check("main.c")
    assert [each.code for each in editor.squiggles("main.c")] == ["Leak_DefinitelyLost"]


async def test_a_configured_build_is_trusted_but_its_program_is_not(editor, project):
    project.write(
        "valgrind-lsp.toml", '[targets.app]\nbuild = "cc -g main.c -o app"\nprogram = "app"\n'
    )
    await editor.start()
    assert "no findings" in await editor.check("main.c", WRITER.replace("NAMES", '"new.txt"'))
    assert project.files() == ["app", "main.c", "valgrind-lsp.toml"]


async def test_large_data_threads_pipes_and_temporary_files_still_work(editor, project):
    project.write("data/large.bin", b"\7" * 40_000_000)
    program = r"""
        #define _GNU_SOURCE
        #include <fcntl.h>
        #include <pthread.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/mman.h>
        #include <unistd.h>
        static void *idle(void *pipe) { char byte; return (void *)(read(*(int *)pipe, &byte, 1) - 1); }
        int main(void) {
            char name[64], temporary[] = "/tmp/harmless-XXXXXX";
            snprintf(name, sizeof name, "data/%s.bin", "large");
            FILE *large = fopen(name, "r"), *scratch = tmpfile(), *null = fopen("/dev/null", "w");
            if (!large || fgetc(large) != 7 || !scratch || !null) return 1;
            if (mkstemp(temporary) < 0 || unlink(temporary)) return 2;
            if (shm_open(temporary + 4, O_CREAT | O_RDWR, 0600) < 0 || shm_unlink(temporary + 4)) return 3;
            int ends[2];
            pthread_t thread;
            if (pipe(ends) || pthread_create(&thread, NULL, idle, ends) || pthread_setname_np(thread, "idle")) return 4;
            if (write(ends[1], "x", 1) != 1 || pthread_join(thread, NULL) || system("echo hi | cat >/dev/stderr")) return 5;
            return fclose(large) || fclose(scratch) || fclose(null);
        }
    """
    project.write("valgrind-lsp.toml", 'on_save = ["memcheck"]\n')
    await editor.start()
    assert await editor.check("main.c", program) == "memcheck on main.c: no findings", editor.log


async def test_mpi_still_works(editor, project):
    program = """
        #include <mpi.h>
        #include <stdio.h>
        #include <stdlib.h>
        int main(int argc, char **argv) {
            MPI_Init(&argc, &argv);
            char *volatile lost = malloc(40);
            lost = NULL;
            fclose(fopen("new.txt", "w"));
            MPI_Barrier(MPI_COMM_WORLD);
            return MPI_Finalize();
        }
    """
    require("mpirun")
    project.write("Makefile", b"app: main.c\n\tmpicc -o $@ $<\n")
    settings = f'on_save = ["memcheck"]\n[defaults]\nlauncher = "{MPIRUN}"\ntimeout = 150\n'
    project.write("valgrind-lsp.toml", settings)
    await editor.start()
    await editor.check("main.c", program)
    assert editor.messages("main.c") == ["Leaks 80 bytes in 2 blocks (ranks 0 and 1)"], editor.log
    assert "new.txt" not in project.files()


async def test_a_test_may_write_beside_a_separate_build(editor, project):
    require("cmake")
    head = "cmake_minimum_required(VERSION 3.22)\nproject(p C)\nenable_testing()\n"
    test = "add_test(NAME t COMMAND t ${CMAKE_BINARY_DIR}/../out.txt)\n"
    project.write("CMakeLists.txt", f"{head}add_executable(t t.c)\n{test}")
    editor.client.answers.append("Build one in the cache")
    await editor.start()
    program = '#include <stdio.h>\nint main(int n, char **v) { return fclose(fopen(v[1], "w")); }\n'
    editor.save("t.c", program)
    await editor.until(lambda: "memcheck on" in editor.log)
    assert "memcheck on t: no findings" in editor.log
    assert not list(project.root.parent.rglob("out.txt"))
