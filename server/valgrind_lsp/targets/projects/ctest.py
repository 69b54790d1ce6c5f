"""CTest's tests, with their arguments, environment and working folder."""

import json
import re
from pathlib import Path
from typing import Any

from valgrind_lsp.run.installation import require
from valgrind_lsp.targets.projects.project import Discovery, Test
from valgrind_lsp.workspace.files import walk

_FILE = "CTestTestfile.cmake"


def registration_text(folder: Path) -> str:
    """CTest lists no command for a test that is not built yet, but these files name it."""
    files = (each / _FILE for each, _, names in walk(folder) if _FILE in names)
    return "".join(file.read_text(encoding="utf-8", errors="surrogateescape") for file in files)


def is_test(program: Path, registered: str) -> bool:
    if re.search(r"(?i)(^|[-_.]|unit)tests?($|[-_.\d])", program.name):
        return True
    # GoogleTest's and Catch2's discovery each include a file that is named after the program.
    name = re.escape(program.name)
    return bool(re.search(rf'[/"]{name}("|(\[\d+\]|[-_]\w+)_include\.cmake)', registered))


async def tests_in(folder: Path, config: str, discovery: Discovery) -> list[Test]:
    words = [require("ctest", "cmake"), "--show-only=json-v1", *(["-C", config] if config else [])]
    listing = await discovery.read(words, folder, "the list of tests", [folder])
    tests = (_test(each, folder) for each in json.loads(listing or "{}").get("tests", ()))
    return [test for test in tests if test]


def _test(entry: dict[str, Any], folder: Path) -> Test | None:
    properties = {each["name"]: each["value"] for each in entry.get("properties", ())}
    if properties.get("DISABLED"):
        return None
    cwd = Path(properties.get("WORKING_DIRECTORY", folder))
    return Test(
        name=entry["name"],
        command=tuple(entry.get("command", ())),
        cwd=cwd,
        env=dict(pair.partition("=")[::2] for pair in properties.get("ENVIRONMENT", ())),
        should_fail=bool(properties.get("WILL_FAIL")),
        skip_status=properties.get("SKIP_RETURN_CODE"),
    )
