"""Logs from CI and from other machines: all that they say is accounted for, and no more."""

import pytest

from support.programs import require_clang_with
from support.project import CLEAN, LEAK

FREED = """
    #include <stdlib.h>
    static void end(int *p) {
        free(p);
    }
    int main(void) {
        int *p = malloc(4);
        end(p);
        return *p;
    }
"""


def printed(project, text, *flags, compiler="cc", under=()):
    project.write("main.c", text)
    project.tool(compiler, "-O0", *flags, "main.c", "-o", "app")
    return project.tool(*under, "./app", check=False).stderr


def shown(project, log):
    return project.show(project.write("ci.log", log.encode()))


def test_a_sanitizers_report_after_valgrinds_and_among_the_lines_of_others(project):
    log = printed(project, CLEAN, under=["valgrind"])
    report = printed(project, FREED, "-g", "-fsanitize=address", under=["setarch", "-R"])
    ran = shown(project, log + report.replace("    #1", "db | a checkpoint\n    #1"))
    assert (ran.code, ran.marks) == (1, [("main.c", 8, "InvalidRead")])
    assert ("freed here", 3) in [(r["message"], r["line"]) for r in ran.findings[0]["related"]]
    ran = shown(project, log + "==7==LeakSanitizer has encountered a fatal error.\n")
    assert (ran.code, ran.json["note_codes"][0]) == (2, "sanitizer-gave-up")


def test_a_report_with_no_lines_is_put_on_none_of_the_c_librarys(project):
    ran = shown(project, printed(project, FREED, "-fsanitize=address", under=["setarch", "-R"]))
    assert ran.marks == [("", None, "InvalidRead")]
    assert "frames-lack-lines" in ran.json["note_codes"]


def test_memory_sanitizer(project):
    require_clang_with("-fsanitize=memory")
    unset = FREED.replace("end(p);", "if (*p) end(p);")
    log = printed(
        project, unset, "-g", "-fsanitize=memory", compiler="clang", under=["setarch", "-R"]
    )
    ran = shown(project, log)
    assert (ran.code, ran.json["tool"], ran.findings[0]["kind"]) == (1, "msan", "UninitCondition")


@pytest.mark.parametrize(
    ("under", "code", "note"),
    [
        (["valgrind", "env", "timeout", "9"], 2, None),
        (["valgrind", "timeout", "9"], 2, "only-runner-checked"),
        (["valgrind", "-q", "-s"], 0, "leaks-may-be-unchecked"),
    ],
)
def test_a_log_that_does_not_show_the_leak(project, under, code, note):
    ran = shown(project, printed(project, LEAK, "-g", under=under))
    assert ran.code == code
    assert note in (None, *ran.json["note_codes"])


@pytest.mark.valgrind
def test_leaks_that_valgrind_was_told_to_leave_out_are_never_clean(project):
    project.write("main.c", LEAK)
    project.write("valgrind-lsp.toml", '[defaults]\nvalgrind_args = ["--show-leak-kinds=none"]\n')
    ran = project.run("main.c")
    assert (ran.code == 2 and "leaks-left-out" in ran.json["note_codes"]) or ran.findings


@pytest.mark.parametrize("tool", ["memcheck", "callgrind"])
def test_a_report_of_another_program_is_not_put_on_a_namesake(project, tool):
    project.write("../other/main.c", FREED)
    project.tool("cc", "-g", "main.c", "-o", "app", cwd="../other")
    into = "--log-file" if tool == "memcheck" else "--callgrind-out-file"
    project.tool(
        "valgrind", f"--tool={tool}", f"{into}=report", "./app", cwd="../other", check=False
    )
    report = project.root.parent / "other/report"
    project.write("main.c", "\n".join(["int main(void) {", *["int a = 0; a++;"] * 9, "}"]))
    ran = project.show(report)
    assert "other-files-of-that-name" in ran.json["note_codes"]
    assert str(project.root / "main.c") not in ran.out
    project.write("main.c", FREED)
    assert str(project.root / "main.c") in project.show(report).out


def test_a_function_that_a_macro_names_does_not_make_its_file_a_namesake(project):
    project.write("names.h", "#define end mylib_end\n")
    text = FREED.replace("<stdlib.h>", '<stdlib.h>\n    #include "names.h"')
    ran = shown(project, printed(project, text, "-g", under=["valgrind"]))
    assert ran.marks == [("main.c", 9, "InvalidRead")]
