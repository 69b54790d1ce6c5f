import re
import time

import pytest
from lsprotocol import types

from support.editor import ALWAYS, Squiggle
from support.project import CLEAN, HANG, LEAK, is_alive

LEAKED = [Squiggle(3, "Leak_DefinitelyLost", "malloc(40)")]


async def test_saving_a_sibling_or_a_header_reruns_just_the_programs_that_use_it(editor, project):
    project.write("list.h", "void make(void);\n")
    project.write("main.c", '#include "list.h"\nint main(void) {\n    make();\n    make();\n}\n')
    project.write("other.c", CLEAN)
    await editor.start()
    leaky = "#include <stdlib.h>\nvoid make(void) { malloc(8); }\n"
    assert await editor.check("list.c", leaky) == "memcheck on main.c: 1 error"
    assert await editor.check("list.h") == "memcheck on main.c: 1 error"
    assert editor.squiggles("list.c") == [Squiggle(2, "Leak_DefinitelyLost", "malloc(8)")]


async def test_results_reach_a_file_that_is_not_open_through_a_linked_folder(editor, project):
    project.write("list.c", "#include <stdlib.h>\nvoid make(void) { malloc(8); }\n")
    editor.folder = project.root.with_name("a link é")
    editor.folder.symlink_to(project.root)
    await editor.start()
    await editor.check(
        "main.c", "void make(void);\nint main(void) {\n    make();\n    make();\n}\n"
    )
    (diagnostic,) = editor.diagnostics("list.c")
    assert diagnostic.related_information[0].location.uri == editor.uri("main.c")


async def test_a_save_runs_in_a_copy_and_a_command_in_the_real_folder(editor, project):
    project.write("data.txt", "precious")
    program = """
        #include <stdio.h>
        int main(void) {
            FILE *file = fopen("data.txt", "r");
            int first = fgetc(file);
            fclose(freopen("data.txt", "w", file));
            return first != 'p';
        }
    """
    await editor.start()
    assert "no findings" in await editor.check("main.c", program)
    assert project.read("data.txt") == "precious"
    await editor.run("main.c")
    assert project.read("data.txt") == ""


async def test_a_save_may_write_only_so_much(editor):
    program = """
        #include <stdio.h>
        static char block[1 << 20];
        int main(void) { for (FILE *f = fopen("log", "w");;) fwrite(block, sizeof block, 1, f); }
    """
    await editor.start()
    assert "incomplete" in await editor.check("main.c", program)
    assert "for writing more than 128 MB" in editor.pop_ups[0]
    assert editor.squiggles("main.c") == []


@pytest.mark.parametrize(
    ("header", "statement"),
    [("stdatomic.h", "atomic_int n = 0; n++;"), ("stdlib.h", "__sync_synchronize();")],
)
async def test_helgrind_is_spared_a_program_that_it_would_misjudge(editor, header, statement):
    program = f"""
        #include <{header}>
        #include <pthread.h>
        static void *work(void *unused) {{ {statement} return unused; }}
        int main(void) {{ pthread_t t; pthread_create(&t, 0, work, 0); pthread_join(t, 0); }}
    """
    await editor.start()
    outcome = await editor.check("main.c", program)
    assert outcome == "memcheck on main.c: no findings; tsan on main.c: no findings"


async def test_the_configuration_chooses_the_tools_and_the_target(editor, project):
    project.write(
        "valgrind-lsp.toml",
        """
        on_save = ["drd", "memcheck"]
        [targets.app]
        sources = ["src/**"]
        build = "cc -g src/main.c -o app"
        program = "app"
        """,
    )
    await editor.start()
    outcome = await editor.check("src/main.c", LEAK)
    assert outcome == "memcheck on app: 1 error; drd on app: no findings"
    assert editor.log.count("&& cc -g src/main.c") == 1


async def test_a_failed_build_keeps_the_marks_as_stale_and_raises_no_pop_up(editor):
    await editor.start()
    await editor.check("main.c", LEAK)
    assert "error: expected" in await editor.check("main.c", LEAK.replace("return 0;", "return 0"))
    (diagnostic,) = editor.diagnostics("main.c")
    assert diagnostic.message.startswith("Stale: Leaks")
    assert editor.pop_ups == []


async def test_an_unchanged_finding_does_not_flicker(editor):
    await editor.start()
    await editor.check("main.c", LEAK)
    editor.client.history.clear()
    editor.save("main.c", LEAK + "    // more\n")
    time.sleep(2)  # A busy editor: the server sees the new file before it is told the settings.
    await editor.outcome(1)
    messages = {
        tuple(d.message.partition(":")[0] for d in each.diagnostics)
        for each in editor.client.history
    }
    assert messages == {("Leaks 40 bytes in 1 block",)}


async def test_a_burst_of_automatic_saves_makes_one_run(editor):
    await editor.start()
    for size in range(1, 6):
        editor.save("main.c", LEAK.replace("40", str(size)), automatic=True)
    await editor.outcome(0)
    await editor.run("main.c")
    assert len(editor.outcomes) == 2
    assert "Leaks 5 bytes" in editor.client.history[0].diagnostics[0].message


async def test_findings_stream_in_and_a_newer_save_cancels_the_run(editor):
    await editor.start()
    editor.save("main.c", HANG)
    pid = await editor.hung_process()
    await editor.until(lambda: editor.diagnostics("main.c"))
    assert editor.squiggles("main.c") == [Squiggle(6, "InvalidWrite", "bytes[4]")]
    editor.save("main.c", LEAK)
    await editor.outcome(1)
    assert editor.outcomes[0] == "Cancelled"
    assert editor.squiggles("main.c") == LEAKED
    assert not is_alive(pid)


async def test_a_save_waits_for_the_users_run_which_progress_can_cancel(editor):
    await editor.start()
    editor.open("hang.c", HANG)
    await editor.command("run", uri=editor.uri("hang.c"))
    pid = await editor.hung_process()
    editor.save("main.c", LEAK)
    await editor.until(lambda: editor.diagnostics("hang.c"))
    assert is_alive(pid)
    ((token, reports),) = editor.client.progress_reports.items()
    assert reports[0].cancellable
    editor.client.window_work_done_progress_cancel(types.WorkDoneProgressCancelParams(token))
    await editor.outcome(1)
    assert not is_alive(pid)
    assert editor.squiggles("main.c") == LEAKED


async def test_a_newer_save_lets_the_users_build_finish(editor, project):
    build = "#!/bin/sh\necho building\nuntil [ -e go ]; do sleep 0.1; done\necho x >>finished\n"
    project.write("build", build + "cc -g main.c -o app\n", executable=True)
    project.write("valgrind-lsp.toml", 'targets.app = { build = "./build", program = "app" }')
    await editor.start()
    editor.save("main.c", LEAK)
    await editor.until(lambda: "building" in editor.log)
    editor.save("main.c", LEAK)
    await editor.settle()
    await editor.settle()
    project.write("go", "")
    await editor.outcome(1)
    assert project.read("finished") == "x\nx\n"


async def test_a_tool_that_timed_out_is_not_retried_and_no_limit_is_offered(editor, project):
    project.write("valgrind-lsp.toml", "defaults.timeout = 5")
    await editor.start()
    assert "timed out" in await editor.check("main.c", HANG)
    assert [mark.code for mark in editor.squiggles("main.c")] == ["InvalidWrite", "StoppedHere"]
    (question,) = await editor.until(lambda: editor.client.questions)
    assert "leaks were not fully checked" in question.message
    assert "Run without a time limit" in [action.title for action in question.actions]
    assert "timed out before" in await editor.check("main.c", HANG)
    assert editor.log.count("hanging as") == 1


async def test_asan_gives_the_verdict_on_what_is_too_slow_for_memcheck(editor, project):
    program = """
        #include <stdlib.h>
        #include <valgrind/valgrind.h>
        int main(void) {
            char *volatile block = malloc(8);
            while (RUNNING_ON_VALGRIND) {}
            free(block);
            block = NULL;
        }
    """
    project.write("valgrind-lsp.toml", "defaults.timeout = 4")
    await editor.start(plug_in=True)
    statuses = editor.client.private["valgrind/status"]
    await editor.check(
        "main.c", program.replace("RUNNING_ON_VALGRIND", "0").replace("free(block);", "")
    )
    assert "Leaks 8 bytes" in editor.messages("main.c")[0]
    await editor.check("main.c", program)
    await editor.until(lambda: statuses[-1].text == "clean, by asan alone")
    await editor.check("main.c", program.replace("free(block);", ""))
    await editor.until(
        lambda: statuses[-1].text.endswith(("g, by asan alone", "gs, by asan alone"))
    )
    assert "asan on main.c: 1 error" in editor.log
    assert "Leaks 8 bytes" in editor.messages("main.c")[0]
    assert re.findall(r"(?m)^(asan|memcheck) on main.c", editor.log)[4:] == ["asan", "memcheck"]


async def test_a_race_checker_that_times_out_leaves_the_verdict_on_memory(editor, project):
    program = """
        #include <pthread.h>
        #include <stdlib.h>
        #include <string.h>
        static void *rest(void *nothing) { return nothing; }
        int main(void) {
            pthread_t thread;
            pthread_create(&thread, NULL, rest, NULL);
            pthread_join(thread, NULL);
            const char *preloaded = getenv("LD_PRELOAD");
            while (preloaded && strstr(preloaded, "helgrind")) {}
        }
    """
    project.write("valgrind-lsp.toml", "defaults.timeout = 5")
    await editor.start(plug_in=True)
    await editor.check("main.c", program)
    statuses = editor.client.private["valgrind/status"]
    await editor.until(lambda: statuses[-1].state != "running")
    assert statuses[-1].text == "clean, too slow to check for races"


async def test_asan_finds_the_leaks_of_the_one_test_that_is_too_slow_for_memcheck(editor, project):
    project.write("Makefile", "check: quick slow\n\t./quick\n\t./slow\nquick slow: lib.c\n")
    project.write("quick.c", "int main(void) {}\n")
    project.write(
        "slow.c",
        """
        #include <valgrind/valgrind.h>
        void lose(void);
        int main(void) { while (RUNNING_ON_VALGRIND) {} for (int i = 0; i < 9; i++) lose(); }
        """,
    )
    project.write("valgrind-lsp.toml", "defaults.timeout = 4")
    await editor.start()
    await editor.check(
        "lib.c", "#include <stdlib.h>\nvoid lose(void) { char *volatile p = malloc(8); }"
    )
    assert (2, "Leak_DefinitelyLost") in [(s.line, s.code) for s in editor.squiggles("lib.c")]


@pytest.mark.parametrize(
    ("last_seconds", "start", "recipe"),
    [
        ("0", "signal(SIGPIPE, SIG_IGN);", ""),
        ("0", "", "sh -c './app | cat'"),
        ("3", "bind(-1, NULL, 0);", ""),
    ],
    ids=["quick", "script", "port"],
)
async def test_a_new_leak_is_marked_before_the_run_under_memcheck_ends(
    editor, project, last_seconds, start, recipe
):
    program = """
        #include <stdlib.h>
        #include <string.h>
        #include <signal.h>
        #include <sys/socket.h>
        #include <unistd.h>
        #include <valgrind/valgrind.h>
        int main(void) {
            START
            char *volatile name = strdup("seven..");
            if (RUNNING_ON_VALGRIND) sleep(SECONDS);
            free(name);
            name = NULL;
            char clean[4096];
            explicit_bzero(clean, sizeof clean);
        }
    """.replace("START", start)
    if recipe:
        project.write("Makefile", f"app: main.c\n\t$(CC) -o $@ main.c\ncheck: app\n\t{recipe}\n")
    await editor.start()
    await editor.check("main.c", program.replace("SECONDS", last_seconds))
    ended = len(editor.outcomes)
    editor.save("main.c", program.replace("SECONDS", "25").replace("free(name);", ""))
    await editor.until(lambda: editor.messages("main.c"))
    assert [each.text for each in editor.squiggles("main.c")] == ['strdup("seven..")']
    assert editor.messages("main.c")[0].startswith("Leaks 8 bytes in 1 block")
    assert len(editor.outcomes) == ended
    await editor.check("main.c", program.replace("SECONDS", "0"))
    await editor.until(lambda: not editor.messages("main.c"))


async def test_a_sanitizers_build_that_fails_leaves_the_verdict(editor, project):
    project.write("valgrind-lsp.toml", 'on_save = ["memcheck", "tsan"]')
    await editor.start(plug_in=True)
    statuses = editor.client.private["valgrind/status"]
    await editor.check("main.c", "#ifdef __SANITIZE_THREAD__\n#error no\n#endif\nint main() {}")
    await editor.until(lambda: "tsan did not run" in editor.log)
    await editor.until(lambda: statuses[-1].text == "clean")


async def test_a_program_that_is_only_named_like_a_test_asks_for_its_arguments(editor, project):
    project.write("Makefile", "test_solver: main.c\n\t$(CC) -o $@ main.c\n")
    program = """
        #include <stdio.h>
        int main(int count, char **words) { return count < 2 && puts("Usage: test_solver N"); }
    """
    await editor.start()
    await editor.check("main.c", program)
    await editor.until(lambda: any("probably needs arguments" in each for each in editor.pop_ups))


async def test_a_program_never_reads_the_protocol_and_its_output_is_bounded(editor):
    program = """
        #include <stdio.h>
        int main(void) {
            while (getchar() != EOF) {}
            for (int i = 0; i < 200000; i++) puts("Content-Length: 5\\r\\n\\r");
        }
    """
    await editor.start()
    assert "given no input" in await editor.check("main.c", program)
    await editor.until(lambda: editor.pop_ups)
    assert "'stdin'" in editor.pop_ups[0]
    assert len(editor.log) < 300_000


async def test_a_bad_configuration_is_marked_on_its_line_until_it_is_mended(editor, project):
    project.write("valgrind-lsp.toml", "[defaults]\n\nargs = 3\n")
    await editor.start()
    editor.save("main.c", LEAK)
    (diagnostic,) = await editor.until(lambda: editor.diagnostics("valgrind-lsp.toml"))
    assert diagnostic.range.start.line == 2
    project.write("valgrind-lsp.toml", "")
    await editor.check("main.c")
    assert editor.diagnostics("valgrind-lsp.toml") == []


async def test_a_missing_valgrind_is_said_once(editor):
    await editor.start(ALWAYS | {"valgrindPath": "/absent/valgrind"})
    await editor.check("main.c", LEAK)
    await editor.check("main.c", LEAK)
    (message,) = editor.pop_ups
    assert "Valgrind was not found at /absent/valgrind" in message


@pytest.mark.parametrize("ending", ["cancel", "shutdown", "end of input", "SIGTERM", "SIGKILL"])
async def test_no_process_outlives_its_run(editor, ending):
    await editor.start()
    editor.save("main.c", HANG)
    pid = await editor.hung_process()
    server = editor.client._server
    if ending == "cancel":
        await editor.command("cancel")
    elif ending == "shutdown":
        await editor.client.shutdown_session()
        assert not is_alive(pid)
    elif ending == "end of input":
        server.stdin.close()
    else:
        server.terminate() if ending == "SIGTERM" else server.kill()
    await editor.until(lambda: not is_alive(pid))
    if ending != "cancel":
        await editor.until(lambda: editor.client.stopped)


async def test_a_run_that_another_programs_save_cut_short_gets_a_second_turn(editor, project):
    waits = f'puts("waiting"); fflush(stdout); while (access("{project.root}/go", 0)) usleep(9999);'
    await editor.start()
    editor.save(
        "slow.c", "#include <stdio.h>\n#include <unistd.h>" + LEAK.replace("return 0;", waits)
    )
    await editor.until(lambda: "waiting" in editor.log)
    editor.save("other.c", CLEAN)
    await editor.outcome(1)
    project.write("go", "")
    assert await editor.outcome(2) == "memcheck on slow.c: 1 error"


async def test_data_that_the_program_names_can_be_read_whatever_its_size(editor, project):
    project.write("data/in.txt", "x")
    program = """
        #include <stdio.h>
        int main(void) {
            FILE *big = fopen("big.bin", "r");
            return fclose(big) + fclose(fopen("../data/in.txt", "r"));
        }
    """
    project.write("src/big.bin", bytes(40 * 2**20))
    await editor.start()
    assert "no findings" in await editor.check("src/main.c", program)
    assert editor.pop_ups == []


async def test_a_new_leak_is_marked_early_beside_an_old_one(editor, project):
    program = """
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        #include <valgrind/valgrind.h>
        int main(void) {
            char *volatile name = strdup("old");
            name = strdup("seven..");
            if (RUNNING_ON_VALGRIND) sleep(SECONDS);
            free(name);
            name = NULL;
            char clean[4096];
            explicit_bzero(clean, sizeof clean);
        }
    """
    await editor.start()
    await editor.check("main.c", program.replace("SECONDS", "2"))
    ended = len(editor.outcomes)
    editor.save("main.c", "\n" + program.replace("SECONDS", "25").replace("free(name);", ""))
    await editor.until(lambda: any("8 bytes" in each for each in editor.messages("main.c")))
    assert len(editor.outcomes) == ended
    marks = sorted(each.text for each in editor.squiggles("main.c"))
    assert marks == ['strdup("old")', 'strdup("seven..")']


async def test_an_early_leak_in_optimised_code_is_marked_on_the_allocators_caller(editor, project):
    project.write("Makefile", "app: main.c x.c\n\t$(CC) -O2 -o $@ $^\n")
    wrapper = "void *xmalloc(size_t n) {\nvoid *p = malloc(n);\nif (!p) abort();\nreturn p;\n}\n"
    project.write("x.c", f"#include <stdlib.h>\n{wrapper}")
    program = """
        #include <stdlib.h>
        #include <unistd.h>
        #include <valgrind/valgrind.h>
        void *xmalloc(size_t);
        int main(void) {
            for (int i = 0; i < 9; i++) free(xmalloc(8));
            if (RUNNING_ON_VALGRIND) sleep(SECONDS);
        }
    """
    await editor.start()
    await editor.check("main.c", program.replace("SECONDS", "2"))
    ended = len(editor.outcomes)
    editor.save("main.c", program.replace("SECONDS", "25").replace("free(", "("))
    await editor.until(lambda: editor.messages("main.c") or editor.messages("x.c"))
    assert (len(editor.outcomes), editor.messages("x.c")) == (ended, [])
