from support.project import LEAK

ECHO = """
    #include <stdio.h>
    #include <stdlib.h>
    #include <unistd.h>
    int main(int argc, char **argv) {
        char folder[999], line[99] = "";
        fgets(line, sizeof line, stdin);
        printf("[%s|%s|%s|%s]", argv[argc - 1], getenv("MODE"), line, getcwd(folder, 999));
        return 3;
    }
"""


def configure(project):
    project.write("src/echo.c", ECHO)
    project.write("data/input.txt", "from the file")
    project.write("launch", '#!/bin/sh\necho launched >&2\nexec "$@"\n', executable=True)
    project.write(
        "valgrind-lsp.toml",
        """
        [targets.echo]
        build = "cc -g src/echo.c -o echo"
        program = "echo"
        args = "first 'two words; $HOME'"
        stdin = "data/input.txt"
        env = { MODE = "fast" }
        cwd = "data"
        expect_exit = 3
        launcher = ["../launch"]
        """,
    )


def test_every_setting_of_a_target_reaches_the_program(project):
    configure(project)
    ran = project.run("echo", stdin="from the pipe")
    assert f"[two words; $HOME|fast|from the file|{project.root}/data]" in ran.err
    assert "launched" in ran.err
    assert (ran.code, ran.json["exit_code"]) == (0, 3)


def test_the_command_line_overrides_arguments_and_input(project):
    configure(project)
    project.write("other.txt", "other")
    assert "[--help|fast|other|" in project.run("--stdin", "other.txt", "--", "--help").err


def test_a_source_file_runs_the_target_that_contains_it(project):
    configure(project)
    assert project.run("echo.c", cwd="src").json["target"] == "echo"


def test_the_users_valgrind_flags_win_and_stray_ones_are_ignored(project):
    project.write("main.c", LEAK)
    project.write(".valgrindrc", "--show-leak-kinds=none\n")
    assert project.run("main.c", env={"VALGRIND_OPTS": "--nonsense"}).code == 1
    project.write("valgrind-lsp.toml", 'defaults.valgrind_args = "--memcheck:show-leak-kinds=none"')
    assert project.run("main.c").code == 0
    assert project.run("--tool", "cachegrind", "main.c").code == 0


def test_a_program_older_than_its_source_is_said_to_be(project):
    project.write("main.c", LEAK)
    project.tool("cc", "-g", "main.c", "-o", "app")
    assert "older" not in project.run("./app").notes
    project.write("main.c", LEAK + "\n")
    assert "app is older than its source" in project.run("./app").notes


def test_listing_targets_executes_nothing(project):
    project.write("valgrind-lsp.toml", '[targets.app]\nbuild = "touch built"\nprogram = "app"\n')
    project.write("week1/hello.c", LEAK)
    project.write("click.py", "open('imported', 'w')")
    rows = project.cli("targets").out.splitlines()
    assert [row.split()[0] for row in rows] == ["app", "week1/hello.c"]
    assert project.cli("doctor").code == 0
    assert project.files() == ["click.py", "valgrind-lsp.toml", "week1/hello.c"]


def test_a_sourced_environment_reaches_the_build_and_the_program(project):
    project.write("env it's.sh", 'export SIZE=6 PATH="$PWD/tools:$PATH"\necho loaded\n')
    project.write(
        "tools/compile", "#!/bin/sh\ncc -g -DSIZE=$SIZE main.c -o tools/app\n", executable=True
    )
    project.write("main.c", LEAK.replace("40", 'SIZE * atoi(getenv("SIZE"))'))
    project.write(
        "valgrind-lsp.toml",
        """targets.app = { setup = "env it's.sh", build = "compile", program = "app" }""",
    )
    assert project.run("app").findings[0]["bytes"] == 36
    project.write("env it's.sh", "echo no such module >&2; false")
    assert "no such module" in project.run("app").err
