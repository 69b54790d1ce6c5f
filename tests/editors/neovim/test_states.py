"""What the status says, and what still works, when a run cannot simply finish."""

import pytest

from editors.neovim.driver import RUN_ON_SAVE
from support.project import LEAK
from support.servers import Server

pytestmark = pytest.mark.editor

SPIN = """
    int main(void) {
        int done = 0
        while (!done) {}
    }
"""
TWO_LEAKS = """
    #include <stdlib.h>
    int main(void) {
        char *volatile lost = malloc(10);
        lost = malloc(20);
        lost = NULL;
    }
"""
WAITS = '#include <stdio.h>\nint main(void) { puts("Name?"); getchar(); }\n'
WORK = """
    static volatile int total;
    void busy(void) {
        for (int i = 0; i < 100000; i++) total += i;
    }
    int main(void) { busy(); }
"""


def test_from_a_question_through_a_build_error_and_an_endless_loop_to_clean(nvim, project):
    project.write("valgrind-lsp.toml", "[defaults]\ntimeout = 8\n")
    project.write("main.c", SPIN)
    nvim.open(project, "main.c", lua="")
    nvim.command("write")
    nvim.see("1: Yes")
    nvim.press("Escape")  # The question covers the status line.
    nvim.see_status("needs an answer")
    nvim.command("write")
    nvim.see("1: Yes")
    nvim.enter("1")
    nvim.see_status("does not compile")
    nvim.command("%s/done = 0/&;/ | write")
    nvim.see("until the program changes")
    nvim.press("Escape")
    nvim.see_status("timed out")
    nvim.command("%s/done = 0/done = 1/ | write")
    nvim.see_status("clean")


def test_a_waiting_terminal_holds_up_no_save_and_its_result_names_its_arguments(nvim, project):
    project.write("waits.c", WAITS)
    project.write("leak.c", LEAK)
    nvim.open(project, "waits.c")
    nvim.command("Valgrind terminal -- --loud")
    nvim.see(r"^Name\?")
    nvim.press("C-\\", "C-n", "C-w", "p")
    nvim.command("edit leak.c | write")
    nvim.see("malloc.*Leaks")
    nvim.press("C-w", "p", "i")
    nvim.enter("x")
    nvim.see(r"memcheck on waits.c: no findings \(run with --loud\)")
    nvim.see_status("1 finding, run with --loud")


def test_a_suppression_and_a_row_of_the_tree_follow_an_edit(nvim, project):
    project.write("main.c", TWO_LEAKS)
    project.write("work.c", WORK)
    nvim.open(project, "main.c")
    nvim.command("write")
    nvim.see_status("2 findings")
    only = "filter = function(action) return action.title:match('^Suppress') end"
    nvim.command(f"call cursor(4, 13) | lua vim.lsp.buf.code_action({{ apply = true, {only} }})")
    nvim.see_status("1 finding")
    nvim.command("0put _ | write")
    nvim.see("1 suppressed")
    assert nvim.underlined() == ["malloc(10)"]

    nvim.command("edit work.c | Valgrind profile")
    nvim.see("callgrind on work.c: ")
    nvim.command("Valgrind tree")
    nvim.see("% busy")
    nvim.press("C-w", "p")
    nvim.command("call append(0, ['', '', ''])")
    nvim.press("C-w", "p")
    nvim.enter("/% busy")
    nvim.press("g", "d")
    nvim.see_cursor_on("void busy")


def test_a_write_before_the_server_is_ready_is_checked(nvim, project):
    project.write("main.c", LEAK)
    write_at_once = 'vim.cmd("autocmd VimEnter * ++nested write")'
    nvim.open(project, "main.c", lua=f"{RUN_ON_SAVE} {write_at_once}")
    nvim.see("malloc.*Leaks")


def test_a_running_server_is_checked_now(nvim, project):
    (server := Server(project)).write()
    nvim.open(project, "server.c")
    nvim.command("Valgrind memory")
    server.send("ll")
    nvim.see(r"\(:Valgrind check\)")
    nvim.command("Valgrind check")
    nvim.see("malloc.*Leaks 80 bytes")
    nvim.command("Valgrind cancel")
    nvim.see_status("cancelled")
