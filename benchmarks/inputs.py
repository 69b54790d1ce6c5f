"""Large reports, made by Valgrind. They take minutes to make, so they are kept between runs."""

import os
import subprocess
import sys
from pathlib import Path

KEPT = Path(__file__).parent / "made"
STACKS = 24_000  # Of the usual leak report.

_PYTHON = [
    os.path.realpath(sys.executable),
    *("-S", "-c", "import json,re,decimal,argparse,asyncio;json.dumps(list(range(999)))"),
]
_CALLGRIND = ["--tool=callgrind", "--dump-instr=yes", "--collect-jumps=yes", "--cache-sim=yes"]
_MASSIF = ["--tool=massif", "--time-unit=B", "--detailed-freq=1", "--max-snapshots=1000"]
_CALLERS = 4  # Stacks differ in this many frames.


def small_profile() -> Path:
    return _made("small.callgrind", "--callgrind-out-file", _CALLGRIND, _PYTHON)


def large_profile() -> Path:
    flags = [*_CALLGRIND, "--separate-callers=9"]
    return _made("large.callgrind", "--callgrind-out-file", flags, _PYTHON)


def heap_profile() -> Path:
    return _made("large.massif", "--massif-out-file", _MASSIF, _PYTHON, PYTHONMALLOC="malloc")


def leak_report(stacks: int) -> Path:
    """In a folder of its own, beside its source."""
    folder = KEPT / f"leaks-{stacks}"
    if not (folder / "leaks").exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "valgrind-lsp.toml").touch()
        (folder / "leaks.c").write_text(_leaking_program(stacks))
        subprocess.run(["cc", "-g", "leaks.c", "-o", "leaks"], cwd=folder, check=True)
    flags = ["--xml=yes", "--leak-check=full"]
    return _made(f"{folder.name}/leaks.xml", "--xml-file", flags, [str(folder / "leaks")])


def _leaking_program(stacks: int) -> str:
    """The digits of a counter choose which of its lines each function calls the next from."""
    ways = int(stacks ** (1 / _CALLERS)) + 1
    lines = ["#include <stdlib.h>", "static void f0(int n) { if (!malloc(8)) abort(); }"]
    for level in range(_CALLERS):
        lines.append(f"static void f{level + 1}(int n) {{")
        lines += (f"    if (n % {ways} == {way}) f{level}(n / {ways});" for way in range(ways))
        lines.append("}")
    lines.append(f"int main(void) {{ for (int n = 0; n < {stacks}; n++) f{_CALLERS}(n); }}\n")
    return "\n".join(lines)


def _made(name: str, output_flag: str, flags: list[str], program: list[str], **env: str) -> Path:
    path = KEPT / name
    if not path.exists():
        KEPT.mkdir(exist_ok=True)
        (KEPT / "valgrind-lsp.toml").touch()  # Or the whole checkout would be the workspace.
        draft = path.with_suffix(".draft")
        words = ["valgrind", *flags, f"{output_flag}={draft}", *program]
        subprocess.run(words, env=os.environ | env, capture_output=True, check=True)
        draft.rename(path)
    return path
