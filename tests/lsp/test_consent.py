from support.project import LEAK


async def test_the_first_save_asks_and_the_answer_is_remembered(editor, project, tmp_path):
    await editor.start({})
    editor.client.answers.append("Yes")
    await editor.check("main.c", LEAK)
    await editor.check("main.c")
    (question,) = editor.client.questions
    assert "really runs" in question.message
    assert len(list((tmp_path / "state").rglob("*.json"))) == 1
    assert project.files() == ["main.c"]

    await editor.command("forget")
    await editor.settle()
    editor.save("main.c")
    await editor.until(lambda: len(editor.client.questions) == 2)


async def test_a_dismissed_question_runs_nothing_and_comes_back(editor):
    await editor.start({})
    editor.save("main.c", LEAK)
    await editor.until(lambda: editor.client.questions)
    await editor.settle()
    editor.client.answers.append("Yes")
    await editor.check("main.c")
    assert (len(editor.client.questions), len(editor.outcomes)) == (2, 1)


async def test_a_refusal_holds_for_saves_but_a_command_or_a_setting_overrides_it(editor):
    await editor.start({})
    editor.client.answers.append("No")
    editor.save("main.c", LEAK)
    await editor.until(lambda: editor.client.questions)
    await editor.settle()
    editor.save("main.c")
    assert "cachegrind" in await editor.run("main.c", tool="cachegrind")
    assert (len(editor.client.questions), len(editor.outcomes)) == (1, 1)

    editor.client.set_configuration({"runOnSave": "always"}, section="valgrind")
    assert "memcheck on main.c: 1 error; cachegrind" in await editor.check("main.c")


async def test_nothing_runs_on_opening_or_under_never_or_outside_the_workspace(editor):
    await editor.start()
    editor.open("opened.c", LEAK)
    editor.save("../outside.c", LEAK)
    await editor.settle()
    editor.client.set_configuration({"runOnSave": "never"}, section="valgrind")
    editor.save("saved.c", LEAK)
    editor.open("asked.c", LEAK)
    await editor.run("asked.c")
    assert editor.outcomes == ["memcheck on asked.c: 1 error"]
