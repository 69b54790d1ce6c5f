import pytest

from support.programs import require
from support.project import LEAK


async def test_a_program_rebuilt_outside_the_editor_makes_its_results_stale(editor, project):
    project.write("src/main.c", LEAK)
    project.tool("cc", "-g", "src/main.c", "-o", "app")
    await editor.start()
    await editor.run(target="./app")
    assert editor.messages("src/main.c") == ["Leaks 40 bytes in 1 block"]
    project.tool("cc", "-g", "-O1", "src/main.c", "-o", "app")
    await editor.until(lambda: editor.messages("src/main.c")[0].startswith("Stale:"))


async def test_a_source_changed_or_deleted_outside_the_editor(editor, project):
    path = project.write("deep/main.c", LEAK)
    await editor.start()
    await editor.run("deep/main.c")
    path.write_text("\n" + path.read_text())
    await editor.until(lambda: editor.messages("deep/main.c")[0].startswith("Stale:"))
    assert editor.squiggles("deep/main.c")[0].line == 4
    path.unlink()
    await editor.until(lambda: not editor.messages("deep/main.c"))


async def test_a_changed_configuration_is_checked_at_once(editor, project):
    await editor.start()
    await editor.settle()
    project.write("valgrind-lsp.toml", "on_sav = []")
    await editor.until(lambda: editor.messages("valgrind-lsp.toml"))
    project.write("valgrind-lsp.toml", "on_save = []")
    await editor.until(lambda: not editor.messages("valgrind-lsp.toml"))


async def test_reports_load_when_they_are_whole(editor, project):
    project.write("main.c", LEAK)
    project.tool("cc", "-g", "main.c", "-o", "app")
    project.tool("valgrind", "--xml=yes", "--xml-file=made", "./app")
    whole = project.read("made")
    await editor.start()
    project.write("valgrind-lsp.toml", 'reports = ["build/**/*.memcheck.xml"]')
    project.write("build/tests/cut.memcheck.xml", whole.partition("<errorcounts>")[0])
    project.write("build/tests/a.memcheck.xml", whole)
    await editor.until(lambda: editor.messages("main.c") == ["Leaks 40 bytes in 1 block"])
    project.write("build/tests/cut.memcheck.xml", whole)
    await editor.until(lambda: editor.messages("main.c") == ["Leaks 80 bytes in 2 blocks"])


SEARCHING = {
    "Makefile": b"app: src/main.c\n\t$(CC) -I conf/linux -o $@ $<\n",
    "CMakeLists.txt": "project(p C)\nadd_executable(app src/main.c)\n"
    "target_include_directories(app PRIVATE conf/linux)\n",
    "meson.build": "project('p', 'c')\n"
    "executable('app', 'src/main.c', include_directories: 'conf/linux')\n",
}


@pytest.mark.parametrize("build_file", SEARCHING)
async def test_a_header_of_macros_anywhere_on_the_include_path(editor, project, build_file):
    require({"Makefile": "make", "CMakeLists.txt": "cmake", "meson.build": "meson"}[build_file])
    project.write(build_file, SEARCHING[build_file])
    project.write("conf/linux/size.h", "#define SIZE 4\n")
    project.write("src/main.c", '#include "size.h"\nint main(void) { return SIZE - 4; }\n')
    await editor.start(plug_in=True)
    editor.client.answers.append("Build")
    editor.save("src/main.c")
    statuses = editor.client.private["valgrind/status"]
    await editor.until(lambda: statuses and statuses[-1].state == "clean")
    project.write("conf/linux/size.h", "#define SIZE 5\n")
    await editor.until(lambda: statuses[-1].state == "stale")
