"""A `client` makes a server's run a complete one, and a save knows one that only waits."""

import socket
import tomllib

import pytest

from support.servers import DEAF, IN_A_THREAD, IN_A_WORKER, LEAK_LINE
from valgrind_lsp.system.sandbox.confinement import has_namespaces

LEAK = [("server.c", LEAK_LINE, "Leak_DefinitelyLost")]
KILLS_A_WORKER = (
    "int worker = fork(); if (!worker) pause(); usleep(300000); kill(worker, SIGKILL); wait(0);"
)


def on_sigterm(statements):
    """It ends `start_up`, and defines the handler on the same line."""
    return f"void end(int); signal(SIGTERM, end); }} void end(int signal) {{ {statements}"


@pytest.mark.parametrize(
    "how",
    [
        pytest.param({"start": DEAF, "serve": IN_A_WORKER}, marks=pytest.mark.valgrind),
        {"start": "sleep(1);", "serve": IN_A_THREAD},
        {"serve": "if (fork()) return 0; setsid(); serve(&listener);"},
    ],
    ids=["a worker that ignores SIGTERM", "a slow start and a thread", "a daemon"],
)
def test_the_leaks_of_a_server(project, server, how):
    server.write(client="lllg", **how)
    ran = project.run()
    assert (ran.code, ran.json["status"], ran.marks) == (1, "completed", LEAK), ran.brief
    assert ran.findings[0]["bytes"] == 3 * 40


def test_a_server_has_time_to_start_to_finish_a_request_and_to_end(project, server):
    late = "char request; int peer = accept(listener, 0, 0); read(peer, &request, 1); close(peer);"
    ending = on_sigterm("sleep(4); free(cache); free(cache); exit(0);")
    serve = f"{late} usleep(500000); answer('o'); answer('l'); serve(&listener);"
    server.write(client="x", start=f"sleep(5); {ending}", serve=serve)
    kinds = [kind for _, _, kind in project.run().marks]
    assert kinds == ["InvalidFree", "Leak_DefinitelyLost"]


def test_a_sound_server_is_clean_under_every_tool_for_memory(project, server):
    server.write(client="lgo", mended=True, more='env = { HOST = "here", USER = "www" }')
    project.write("valgrind-lsp.toml", project.read("valgrind-lsp.toml").partition("\n")[2])
    ran = project.run("--tool", "memory")
    assert (ran.code, ran.json["tools"], ran.findings) == (0, ["memcheck", "asan"], []), ran.brief


@pytest.mark.parametrize(
    ("how", "code", "note", "words"),
    [
        ({"client": "o!"}, 2, "client-failed", 'status 1 ("a wrong reply")'),
        ({"client": "x"}, 2, "server-died", "status 3 while its client ran"),
        ({"client": "-"}, 2, "client-never-came", "never woke"),
        ({"client": "o", "start": KILLS_A_WORKER}, 2, "child-killed", "killed before"),
        ({"client": "o", "start": on_sigterm("exit(3);")}, 0, "server-ended-badly", "status 3"),
        ({"client": "c"}, 1, "server-died", "died of SIGABRT"),
        ({"client": "o", "start": "exit(4);"}, 2, "server-did-not-start", "status 4 before"),
    ],
)
def test_what_went_wrong_is_named(project, server, how, code, note, words):
    server.write(**how)
    ran = project.run()
    assert (ran.code, ran.json["note_codes"][0]) == (code, note), ran.brief
    assert words in ran.notes


def test_the_client_never_reaches_another_program_on_the_port(project, server):
    server.write(client="l")
    with socket.create_server(("127.0.0.1", server.port), reuse_port=True) as theirs:
        ran = project.run()
        theirs.setblocking(False)
        with pytest.raises(BlockingIOError):
            theirs.accept()
    assert (ran.code, ran.findings) == (2, [])
    assert f"port {server.port} is already in use" in ran.notes


def test_a_projects_program_needs_only_its_client(project, server):
    server.write(client="l")
    settings = project.read("valgrind-lsp.toml").replace('program = "server.c"', "")
    project.write("valgrind-lsp.toml", settings)
    nested = r"`[ \`uname\` = SunOS ] && echo -lnsl` $$([ $$(uname) = AIX ] && echo -lbsd)"
    project.write(
        "Makefile", f"server: server.c\n\tcc {nested} $^ -o $@\ncheck: server\n\t./server -t\n"
    )
    assert project.run("server.c").marks == LEAK


async def test_a_mark_goes_on_save_while_the_users_own_copy_has_the_port(editor, project, server):
    server.write(client="l")
    await editor.start()
    assert "1 error" in await editor.check("server.c")
    with socket.create_server(("127.0.0.1", server.port), reuse_port=True) as theirs:
        outcome = await editor.check("server.c", server.text(mended=True))
        theirs.setblocking(False)
        with pytest.raises(BlockingIOError):
            theirs.accept()
    if await has_namespaces():
        assert ("no findings" in outcome, editor.diagnostics("server.c")) == (True, [])
    else:
        assert "already in use" in editor.pop_ups[-1]


async def test_a_save_of_a_server_is_partial_and_offers_once_to_set_a_client(
    editor, project, server
):
    server.write(start="lost = malloc(7); lost = NULL;")
    editor.client.answers.append("Set a client")
    editor.client.feature("valgrind/input")(lambda _: 'say "hi"')
    await editor.start(plug_in=True)
    assert (
        await editor.check("server.c") == "memcheck on server.c: 1 error, partial, as it only waits"
    )
    await editor.until(lambda: "client" in project.read("valgrind-lsp.toml"))
    assert f"only waits for a connection on port {server.port}" in editor.pop_ups[-1]
    assert tomllib.loads(project.read("valgrind-lsp.toml")) == {
        "on_save": ["memcheck"],
        "targets": {"server.c": {"program": "server.c", "client": 'say "hi"'}},
    }

    server.write()
    await editor.check("server.c", server.text())
    assert (editor.diagnostics("server.c"), len(editor.client.questions)) == ([], 1)
    assert editor.client.private["valgrind/status"][-1].text == "partial, as it only waits"


async def test_a_program_that_listens_and_will_go_on_is_not_stopped(editor, project, server):
    server.write(serve="sleep(2); answer('l');")
    await editor.start()
    assert await editor.check("server.c") == "memcheck on server.c: 1 error"


def test_a_client_that_needs_a_shell_is_told_so(project, server):
    server.write()
    project.write("valgrind-lsp.toml", '[defaults]\nclient = "for n in 1 2; do true; done"\n')
    ran = project.run()
    assert (ran.code, ran.json["note_codes"][0]) == (2, "client-not-found"), ran.brief
    assert "No shell runs it" in ran.notes
