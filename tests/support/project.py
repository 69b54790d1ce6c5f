"""A folder of source files, and the command line run in it."""

import json
import os
import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import jsonschema_rs

from support.forking import forked
from support.programs import require

REPOSITORY = Path(__file__).parents[2]
COMMAND = [sys.executable, "-P", "-m", "valgrind_lsp"]
PATIENCE_SECONDS = int(os.environ.get("TEST_PATIENCE_SECONDS", "180"))

# A fork would not notice these.
_READ_AT_START = {"DEBUGINFOD_URLS", "LC_ALL", "PYTHONIOENCODING", "PYTHONPATH", "PYTHONUTF8"}

LEAK = """
    #include <stdlib.h>
    int main(void) {
        char *volatile lost = malloc(40);
        lost = NULL;
        return 0;
    }
"""
CLEAN = "int main(void) { return 0; }\n"
HANG = """
    #include <stdio.h>
    #include <stdlib.h>
    #include <unistd.h>
    int main(void) {
        char *bytes = malloc(4);
        bytes[4] = 1;
        printf("hanging as %d\\n", getpid());
        fflush(stdout);
        for (;;) pause();
    }
"""


def source(text):
    return textwrap.dedent(text).removeprefix("\n")


def command_after(statements):
    """The product's command, with a fault put into it first."""
    script = f"{statements}\nfrom valgrind_lsp.cli.main import main\nmain()"
    return [sys.executable, "-P", "-c", script]


def example(name):
    return (REPOSITORY / "examples" / name).read_text()


def line_of(text, fragment):
    """Counted from 1."""
    (number,) = [n for n, line in enumerate(text.split("\n"), 1) if fragment in line]
    return number


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@cache
def valgrind_version():
    version = subprocess.check_output(["valgrind", "--version"], text=True)
    return tuple(map(int, version.partition("-")[2].split(".")[:2]))


@cache
def _validator():
    schema = json.loads((REPOSITORY / "docs/result.schema.json").read_text())
    return jsonschema_rs.validator_for(schema)


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @cached_property
    def json(self):
        document = json.loads(self.out)
        _validator().validate(document)
        return document

    @property
    def findings(self):
        return self.json["findings"]

    @property
    def test_counts(self):
        return {key: self.json["tests"][key] for key in ("ran", "total", "failed")}

    @property
    def marks(self):
        return sorted((Path(f["path"] or "").name, f["line"], f["kind"]) for f in self.findings)

    @property
    def brief(self):
        """For a failing test."""
        lines = [
            f"{f['line']}: {f['message']} {[x['function'] for x in f['stack'][:4]]}"
            for f in self.findings
        ]
        return "\n".join([*lines, self.notes, self.err[-1000:]])

    @property
    def notes(self):
        return "\n".join(self.json["notes"])


class Project:
    def __init__(self, root):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)

    def write(self, name, text, executable=False):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else source(text).encode())
        if executable:
            path.chmod(0o755)
        return path

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def line(self, name, fragment):
        return line_of(self.read(name), fragment)

    def files(self):
        return sorted(str(p.relative_to(self.root)) for p in self.root.rglob("*") if p.is_file())

    def tool(self, *words, check=True, env=None, cwd="."):
        """Run a compiler, Valgrind or a build system here."""
        if "/" not in str(words[0]) and "PATH" not in (env or {}):
            require(words[0])
        done = subprocess.run(
            words,
            cwd=self.root / cwd,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def cli(self, *words, stdin=None, env=None, cwd="."):
        words, cwd = list(map(str, words)), self.root / cwd
        env = {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}
        if stdin is None and _READ_AT_START.isdisjoint(env):
            ran = Ran(*forked(words, cwd, env, PATIENCE_SECONDS))
        else:
            done = subprocess.run(
                [*COMMAND, *words],
                cwd=cwd,
                env=env,
                **({"stdin": subprocess.DEVNULL} if stdin is None else {"input": stdin}),
                capture_output=True,
                text=True,
                errors="replace",
                timeout=PATIENCE_SECONDS,
            )
            ran = Ran(done.returncode, done.stdout, done.stderr)
        assert not re.search("Traceback|has a bug", ran.err), ran.err
        return ran

    def run(self, *words, **how):
        return self.cli("run", "--format", "json", *words, **how)

    def show(self, *words, **how):
        return self.cli("show", "--format", "json", *words, **how)
