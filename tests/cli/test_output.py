import json
import os
import pty
import subprocess

from support.project import COMMAND, LEAK, source
from valgrind_lsp import __version__


def test_text_looks_like_a_compilers(project):
    project.write("main.c", LEAK.replace("        char", "    \tchar"))
    assert project.cli("run", "main.c").out.startswith(
        source("""
        main.c:3:24: error: Leaks 40 bytes in 1 block: `lost` is overwritten at main.c:4 before it is freed [Leak_DefinitelyLost]
            3 |     char *volatile lost = malloc(40);
              |                           ^~~~~~~~~~
        """)
    )


def test_a_terminal_gets_colour(project):
    project.write("main.c", LEAK)
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm"}
    words = [*COMMAND, "run", "main.c"]
    subprocess.run(words, cwd=project.root, stdin=subprocess.DEVNULL, stdout=theirs, env=env)
    assert b"\x1b[1;31merror: " in os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)


def test_source_and_names_cannot_drive_the_terminal(project):
    project.write("[red].c", LEAK.replace("(40);", "(40); // \x1b]0;title\x07 [bold]"))
    project.write("\x1b[2J.c", LEAK)
    out = project.cli("run", "[red].c").out + project.cli("run", "\x1b[2J.c").out
    assert "\x1b" not in out
    assert "[red]" in out
    assert "[bold]" in out


def test_standard_output_holds_only_the_result(project):
    project.write("main.c", '#include <stdio.h>\nint main(void) { puts("chatter"); }')
    ran = project.run("main.c")
    assert ran.json["status"] == "completed"
    assert "chatter" in ran.err


def test_a_result_can_go_to_a_file_and_is_not_lost_if_that_fails(project):
    project.write("main.c", LEAK)
    assert project.run("--output", "result.json", "main.c").out == ""
    assert json.loads(project.read("result.json"))["findings"][0]["bytes"] == 40
    misdirected = project.run("--output", "absent/result.json", "main.c")
    assert misdirected.code == 2
    assert "Cannot write absent/result.json" in misdirected.err
    assert misdirected.findings[0]["bytes"] == 40


def test_version(project):
    assert project.cli("--version").out == f"valgrind-lsp {__version__}\n"
