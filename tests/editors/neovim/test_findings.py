import pytest

from support.project import LEAK, example
from support.reach import BEFORE

pytestmark = pytest.mark.editor

OUTPUT = "vim.api.nvim_buf_get_lines(vim.fn.bufnr([[valgrind://output]]), 0, -1, true)"


def test_a_save_asks_once_then_underlines_the_leak_until_it_is_fixed(nvim, project):
    project.write("main.c", LEAK.replace("char *", "/* é😀 */ char *"))
    nvim.open(project, "main.c", lua="")
    nvim.command("write")
    nvim.see("really runs")
    nvim.enter("1")
    nvim.see("malloc.*Leaks 40 bytes")
    nvim.see_status("1 finding")
    assert nvim.underlined() == ["malloc(40)"]

    nvim.command("%s/lost = NULL/free(lost)/ | write")
    nvim.see_status("clean")
    assert nvim.underlined() == []


def test_a_question_waits_while_the_user_types(nvim, project):
    project.write("main.c", LEAK)
    nvim.open(project, "main.c", lua="")
    nvim.type(":write\rO// 1 2 3")
    nvim.until(lambda: nvim.lua("package.loaded['valgrind.questions'] ~= nil"), "the question")
    nvim.type(" 4")
    nvim.see("// 1 2 3 4")
    nvim.press("Escape")
    nvim.see("really runs")
    nvim.press("C-c")
    nvim.see_no("really runs")
    nvim.command("write")
    nvim.see("really runs")
    nvim.enter("2")


def test_a_race_is_marked_on_both_lines(nvim, project):
    project.write("race.c", example("race.c"))
    nvim.open(project, "race.c")
    nvim.command("Valgrind threads")
    nvim.see_status("2 findings")
    nvim.see(r"balance \+= 100;.*[Rr]ace")
    nvim.see(r"balance -= 30;.*[Rr]ace")
    nvim.command("Valgrind clear")
    nvim.see_no(";.*[Rr]ace")


def test_findings_and_their_stacks_fill_the_quickfix_list(nvim, project):
    project.write("leak.c", example("leak.c"))
    nvim.open(project, "leak.c")
    nvim.command("Valgrind memory")
    nvim.see_status("1 finding")
    nvim.command("Valgrind stack")
    nvim.see("no finding on this line")
    nvim.command("Valgrind findings")
    nvim.see(r"leak.c\|13 col 18 error\| Leaks 12 bytes")
    nvim.press("Enter")
    nvim.see_cursor_on("strdup")
    nvim.command("Valgrind stack")
    nvim.see(r"leak.c\|13 col \d+\| push\n.*leak.c\|19 col \d+\| main")

    nvim.command("cclose | Valgrind output")
    nvim.until(lambda: "find\na\nleak" in "\n".join(nvim.lua(OUTPUT)), "the program's output")
    nvim.command("bdelete | Valgrind rerun")
    nvim.command("Valgrind output")
    nvim.until(lambda: "find\na\nleak" in "\n".join(nvim.lua(OUTPUT)), "the program's output")


def test_a_report_opens_with_no_source_file_open(nvim, project):
    project.write("main.c", LEAK)
    project.tool("cc", "-g", "main.c")
    project.tool("valgrind", "--leak-check=full", "--xml=yes", "--xml-file=a b.xml", "./a.out")
    nvim.open(project, servers=0)
    assert nvim.completions("Valgrind open a\\ ") == ["a\\ b.xml"]
    nvim.command(r"Valgrind open a\ b.xml")
    nvim.see_status("1 finding")
    nvim.command("Valgrind tree")
    nvim.see("E Leaks 40 bytes in 1 block")
    nvim.press("j", "Enter")
    nvim.see("malloc.*Leaks 40 bytes")


def test_an_edit_that_nothing_calls_is_marked_until_it_is_called(nvim, project):
    project.write("main.c", BEFORE)
    nvim.open(project, "main.c")
    nvim.command("%s/return size;/return *(char *)malloc(0);/ | write")
    nvim.see_status("no findings, changes not run")
    nvim.see("malloc.*did not run")
    nvim.command("Valgrind reach")
    nvim.see(r"parse_header\(int size\).*Did not run")

    nvim.command("%s/int status/parse_header(0); &/ | write")
    nvim.see_status("2 findings")
    nvim.see_no("[Dd]id not run")
    assert "*(char *)malloc(0)" in nvim.underlined()


def test_an_overrun_of_a_local_array_is_marked(nvim, project):
    project.write("main.c", "int main(void) {\n    int a[4]; a[4] = 1;\n}\n")
    nvim.open(project, "main.c")
    nvim.command("write")
    nvim.see_status("1 finding")
    assert "a[4]" in nvim.underlined()
