import pytest

from editors.neovim.driver import RUN_ON_SAVE
from support.programs import require
from support.project import HANG, LEAK, is_alive

pytestmark = pytest.mark.editor

ASKS = """
    #include <stdio.h>
    #include <stdlib.h>
    int main(int argc, char **argv) {
        int size;
        printf("Size? ");
        if (argc < 2 || scanf("%d", &size) != 1) return 1;
        char *volatile lost = malloc(size * atoi(argv[1]));
        lost = NULL;
    }
"""
ECHO = """
    #include <stdio.h>
    int main(int argc, char **argv) {
        for (int i = 1; i < argc; i++) printf("<%s>", argv[i]);
        puts("");
    }
"""


def test_cancel_ends_a_hung_program(nvim, project):
    name = "%{1+1} " + "long" * 20 + ".c"
    project.write(name, HANG)
    nvim.open(project, name, size=(80, 30))
    nvim.command("set statusline=%{%v:lua.require'valgrind'.status()%}%<")
    nvim.command("Valgrind memory")
    nvim.see(r"^Valgrind: .*%\{1\+1\} long.*\nValgrind: .*%\{1\+1\} long.*…$")
    nvim.command("Valgrind output")
    pid = int(nvim.see(r"hanging as (\d+)")[1])
    nvim.command("Valgrind cancel")
    nvim.until(lambda: not is_alive(pid), "the program to end")
    nvim.until(lambda: nvim.lua("require('valgrind').state()") == "cancelled", "the run to end")


def test_a_save_that_lacks_input_offers_a_terminal_and_keeps_what_is_typed(nvim, project):
    project.write("main.c", ASKS)
    nvim.open(project, "main.c")
    nvim.command("write")
    nvim.see("1: Run in a terminal")
    nvim.enter("1")
    nvim.see("^Arguments")
    nvim.enter("3")
    nvim.see(r"^Size\?")
    nvim.enter("7")
    nvim.see("malloc.*Leaks 21 bytes")
    nvim.see("Press Enter to close")
    nvim.press("Enter")
    nvim.see("1: Keep")
    nvim.enter("1")
    nvim.see_no("valgrind://|Keep")
    nvim.command(r"%s/size \*/2 * &/ | write")
    nvim.see("malloc.*Leaks 42 bytes")


def test_the_terminal_command_takes_arguments(nvim, project):
    project.write("main.c", ASKS)
    nvim.open(project, "main.c")
    nvim.command("Valgrind terminal -- 5")
    nvim.see(r"^Size\?")
    nvim.enter("2")
    nvim.see("malloc.*Leaks 10 bytes")


def test_gdb_stops_at_an_error_in_a_terminal(nvim, project):
    require("gdb")
    project.write("main.c", HANG)
    nvim.open(project, "main.c")
    nvim.command("Valgrind gdb")
    nvim.see(r"^\d+\s+bytes\[4\] = 1;\n\(gdb\)")
    nvim.enter("print 6 * 7")
    nvim.see(r"^\$1 = 42")


def test_tools_targets_and_arguments_reach_the_server_as_typed(nvim, project):
    project.write("an echo.c", ECHO)
    nvim.open(project, "an echo.c")
    assert nvim.completions("Valgrind t") == ["terminal", "tests", "threads", "tree"]
    assert nvim.completions("Valgrind run dr") == ["drd"]
    assert nvim.completions("vertical Valgrind run drd ") == ["an\\ echo.c"]
    assert nvim.completions("Valgrind run -- ") == []

    nvim.command("Valgrind output")
    nvim.command("Valgrind run drd -- 'a  b' $HOME % | --")
    nvim.see(r"^<a  b><\$HOME><%><\|><-->\ndrd on an echo.c")
    nvim.command(r"Valgrind run an\ echo.c -- two")
    nvim.see(r"^asan on an echo.c: no findings \(run with two\)")
    nvim.command("Valgrind args")
    nvim.see("^Arguments:")
    nvim.enter("three")
    nvim.see("Use the arguments three")
    nvim.enter("2")
    nvim.see_status("clean, run with three")


def test_run_again_writes_the_files_first(nvim, project):
    project.write("main.c", LEAK)
    nvim.open(project, "main.c", lua=RUN_ON_SAVE.replace("always", "never"))
    nvim.command("Valgrind memory")
    nvim.see_status("1 finding")
    nvim.command("%s/lost = NULL/free(lost)/")
    nvim.command("Valgrind rerun")
    nvim.see_status("clean")
    assert "free(lost)" in project.read("main.c")
