"""Compare a program's findings with the `//!` marks in its source.

    p[4] = 1;  //! error: InvalidWrite `p[4]` "just past the end"
    free(p);   //! related: freed here

The backticks give the underlined text, and the quotes a part of the message; both are optional.
Several marks on a line are separated by `//!`. A missing finding fails, and so does an extra one.
"""

import re
import tempfile

_MARK = re.compile(r'\s*(\w+): ([^`"]+?)\s*(?:`(.*)`(?=\s*(?:"|$)))?\s*(?:"(.*)")?\s*')


class Check:
    def __init__(self, project):
        self._project = project

    def __call__(self, source, tool="memcheck", name="main.c", flags=(), env=None):
        lines = self._project.write(name, source).read_text().split("\n")
        ran = self._project.run("--tool", tool, *flags, name, env=env)
        self._compare(lines, ran.findings, ran.brief)
        assert ran.code == any(f["severity"] in ("error", "warning") for f in ran.findings), ran.err
        if not flags and ran.json["status"] != "blind":
            self._check_the_other_format(ran, tool, env)
        return ran

    async def on_save(self, editor, source, name="main.c"):
        """The same marks, as a real client gets them from the server."""
        await editor.check(name, source)
        findings = [
            {
                "line": each.range.start.line + 1,
                "column": each.range.start.character + 1,
                "end_column": each.range.end.character + 1,
                "severity": each.severity.name.lower(),
                "kind": each.code,
                "message": each.message,
                "related": [
                    {"line": other.location.range.start.line + 1, "message": other.message}
                    for other in each.related_information or ()
                ],
            }
            for each in editor.diagnostics(name)
        ]
        self._compare(editor.buffers[name].split("\n"), findings, editor.log[-2000:])

    def _compare(self, lines, findings, told):
        marks = [
            (number, *_MARK.fullmatch(mark).groups())
            for number, line in enumerate(lines, 1)
            for mark in line.split("//!")[1:]
        ]
        found = [(f["line"], f["severity"], f["kind"]) for f in findings]
        expected = [mark[:3] for mark in marks if mark[1] != "related"]
        assert sorted(found, key=str) == sorted(expected, key=str), told
        related = [(r["line"], r["message"]) for f in findings for r in f["related"]]
        for number, severity, what, underlined, words in marks:
            if severity == "related":
                assert any(n == number and what in message for n, message in related), related
                continue
            candidates = [
                (lines[number - 1][f["column"] - 1 : f["end_column"] - 1], f["message"])
                for key, f in zip(found, findings, strict=True)
                if key == (number, severity, what)
            ]
            assert any(
                underlined in (None, marked) and (words or "") in message
                for marked, message in candidates
            ), candidates

    def _check_the_other_format(self, ran, tool, env):
        """Valgrind's text log and its XML must give the same findings."""
        form = (
            ["--xml=yes", "--xml-file=../plain/%p"]
            if tool == "helgrind"
            else ["--log-file=../plain/%p"]
        )
        folder = self._project.write("../plain/.keep", "").parent
        flags = [f"--tool={tool}", "--max-stackframe=99999999", "--num-callers=64", "--vgdb=no"]
        flags += ["--memcheck:leak-check=full", "--memcheck:show-leak-kinds=all"]
        flags += ["--drd:report-signal-unlocked=no", "--fair-sched=yes"]
        with tempfile.TemporaryDirectory(dir=folder.parent) as cwd:
            words = ["valgrind", *flags, *form, *ran.json["command"]]
            passive = {"OMP_WAIT_POLICY": "passive", **(env or {})}
            self._project.tool(*words, check=False, env=passive, cwd=cwd)
        shown = self._project.show(*folder.glob("[0-9]*"))
        assert shown.marks == [m for m in ran.marks if m[2] != "NonZeroExit"], shown.brief
