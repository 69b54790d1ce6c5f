"""Meson's tests, as `meson test` would run and judge them."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from valgrind_lsp.build.system import BuildContext
from valgrind_lsp.model.case import Expectation, Test
from valgrind_lsp.system.installation import require

_PROBE = Path(__file__).with_name("probe.py")
_SKIPPED, _HARD_ERROR = 77, 99
_TAP_FAILURE = r"(?m)^(not ok\b(?!.*#\s*(?i:todo))|Bail out!)"
_TAP_SKIP = r"(?m)^1\.\.0\b"
_REGENERATE = re.compile(r"^ command = (.*) --internal regenerate ", re.MULTILINE)


async def tests_in(
    folder: Path, outputs: Mapping[str, Sequence[str]], context: BuildContext
) -> list[Test]:
    """`outputs` has the files of each of Meson's targets, by its id."""
    words = [*_meson_of(folder), "runpython", str(_PROBE), str(folder)]
    listing = await context.read(words, folder, "the list of tests", [folder])
    return [
        Test(
            name=entry["name"],
            command=tuple(entry["command"]),
            cwd=Path(entry["cwd"] or folder),
            env=entry["env"],
            expectation=_expectation(entry),
            is_disabled=entry["is_excluded"],
            is_serial=not entry["is_parallel"],
            inputs=tuple(Path(file) for key in entry["depends"] for file in outputs.get(key, ())),
        )
        for entry in json.loads(listing)
    ]


def _meson_of(folder: Path) -> list[str]:
    """Only the Meson that set a folder up can read its data, and that may not be on PATH."""
    rules = (folder / "build.ninja").read_text(encoding="utf-8", errors="surrogateescape")
    if rule := _REGENERATE.search(rules):
        return shlex.split(re.sub(r"\$(.)", r"\1", rule[1]))
    return [require("meson", "meson")]


def _expectation(entry: dict[str, Any]) -> Expectation:
    if entry["protocol"] == "tap":
        return Expectation(
            should_fail=entry["should_fail"],
            fail_patterns=(_TAP_FAILURE,),
            skip_patterns=(_TAP_SKIP,),
        )
    return Expectation(
        status=entry["status"],
        should_fail=entry["should_fail"],
        may_crash=True,
        skip_status=None if entry["status"] == _SKIPPED else _SKIPPED,
        error_status=_HARD_ERROR,
    )
