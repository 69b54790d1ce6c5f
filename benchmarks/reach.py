"""What recording the lines reached adds to a memory check, of a short program and a longer one."""

import statistics
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from measuring import Row, seconds_of

EXAMPLES = Path(__file__).parent.parent / "examples"
PAIRS = 11
# Given by the user, Valgrind's own default for chasing switches the recording off.
# Any flag brings back the C library's DWARF, so both have one.
CONFIG = """
[targets.with]
program = "app"
valgrind_args = ["--num-callers=64"]

[targets.without]
program = "app"
valgrind_args = ["--vex-guest-chase=yes"]
"""


def rows(folder: Path) -> Iterator[Row]:
    (folder / "valgrind-lsp.toml").write_text(CONFIG)

    def seconds(target: str) -> float:
        command = [sys.executable, "-m", "valgrind_lsp", "run", target]
        return seconds_of(
            partial(subprocess.run, command, cwd=folder, input=b"", capture_output=True)
        )

    for name in ("leak.c", "queens.c"):
        (folder / name).write_text((EXAMPLES / name).read_text())
        subprocess.run(["cc", "-g", name, "-o", "app", "-lm"], cwd=folder, check=True)
        pairs = [(seconds("with"), seconds("without")) for _ in range(PAIRS)]
        low, middle, high = statistics.quantiles(ours / plain for ours, plain in pairs)
        plain = statistics.median(plain for _, plain in pairs)
        figures = f"{plain:.2f} s without; quartiles {low:.2f} to {high:.2f}"
        yield Row(f"examples/{name}, recording lines and not", figures, middle, "× the time", 1.05)
