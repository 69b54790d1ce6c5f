"""CTest's tests, with every property that decides how one runs and whether it passes."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from valgrind_lsp.build.system import BuildContext
from valgrind_lsp.model.case import Expectation, Test
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.system.installation import require
from valgrind_lsp.workspace.files import walk

_FILE = "CTestTestfile.cmake"
_BUILDS = (("cmake", "--build"), ("ctest", "--build-and-test"))
_SEPARATORS = {"string": "", "path_list": os.pathsep, "cmake_list": ";"}
_REGEX_PART = re.compile(r"\\.|\[\^?\]?[^\]]*\]|.", re.DOTALL)


def registration_text(folder: Path) -> str:
    """CTest lists no command for a test that is not built yet, but these files name it."""
    files = (each / _FILE for each, _, names in walk(folder) if _FILE in names)
    return "".join(file.read_text(encoding="utf-8", errors="surrogateescape") for file in files)


def is_test(program: Path, registered: str) -> bool:
    if re.search(r"(?i)(^|[-_.]|unit)tests?($|[-_.\d])", program.name):
        return True
    # GoogleTest's and Catch2's context each include a file that is named after the program.
    name = re.escape(program.name)
    return bool(re.search(rf'[/"]{name}("|(\[\d+\]|[-_]\w+)_include\.cmake)', registered))


async def tests_in(folder: Path, config: str, context: BuildContext) -> list[Test]:
    words = [require("ctest", "cmake"), "--show-only=json-v1", *(["-C", config] if config else [])]
    listing = await context.read(words, folder, "the list of tests", [folder])
    inherited = {**os.environ, **context.settings.env}
    return [_test(each, folder, inherited) for each in json.loads(listing or "{}").get("tests", ())]


def _test(entry: dict[str, Any], folder: Path, inherited: Mapping[str, str]) -> Test:
    name, command = entry["name"], tuple(entry.get("command", ()))
    properties = {each["name"]: each["value"] for each in entry.get("properties", ())}
    cwd = folder / properties.get("WORKING_DIRECTORY", "")

    def names(key: str) -> frozenset[str]:
        return frozenset(properties.get(key, ()))

    def patterns(key: str) -> tuple[str, ...]:
        return tuple(map(_python_pattern, properties.get(key, ())))

    env = dict(pair.partition("=")[::2] for pair in properties.get("ENVIRONMENT", ()))
    changes = properties.get("ENVIRONMENT_MODIFICATION", ())
    return Test(
        name=name,
        command=command,
        cwd=cwd,
        env=env | _modified(name, {**inherited, **env}, changes),
        expectation=Expectation(
            should_fail=bool(properties.get("WILL_FAIL")),
            skip_status=properties.get("SKIP_RETURN_CODE"),
            pass_patterns=patterns("PASS_REGULAR_EXPRESSION"),
            fail_patterns=patterns("FAIL_REGULAR_EXPRESSION"),
            skip_patterns=patterns("SKIP_REGULAR_EXPRESSION"),
        ),
        is_disabled=bool(properties.get("DISABLED")),
        only_builds=any((Path(command[0]).name, word) in _BUILDS for word in command),
        required_files=tuple(cwd / file for file in properties.get("REQUIRED_FILES", ())),
        after=names("DEPENDS"),
        fixtures=names("FIXTURES_REQUIRED"),
        sets_up=names("FIXTURES_SETUP"),
        cleans_up=names("FIXTURES_CLEANUP"),
        # We do not share out CTest's resources, so the tests that need any take turns.
        locks=names("RESOURCE_LOCK") | ({"RESOURCE_GROUPS"} & properties.keys()),
        processors=int(properties.get("PROCESSORS", 1)),
        is_serial=bool(properties.get("RUN_SERIAL")),
    )


def _modified(test: str, env: Mapping[str, str], changes: Iterable[str]) -> dict[str, str | None]:
    """What ENVIRONMENT_MODIFICATION changes. Each change is `NAME=operation:value`."""
    changed: dict[str, str | None] = {}
    for change in changes:
        name, _, rest = change.partition("=")
        operation, _, value = rest.partition(":")
        kind, _, end = operation.rpartition("_")
        if operation == "set":
            changed[name] = value
        elif operation == "unset":
            changed[name] = None
        elif operation == "reset":
            changed.pop(name, None)
        elif kind in _SEPARATORS and end in ("append", "prepend"):
            old = changed.get(name, env.get(name)) or ""
            parts = [old, value] if end == "append" else [value, old]
            changed[name] = _SEPARATORS[kind].join(parts) if old else value
        else:
            raise Problem(
                f"The test {test} has `{change}` in its ENVIRONMENT_MODIFICATION, which is not "
                "of the form NAME=operation:value with a known operation. Correct it."
            )
    return changed


def _python_pattern(expression: str) -> str:
    """CMake has no `\\d` or `{2}`, its `.` matches a newline, and its `$` only the very end."""

    def translated(part: str) -> str:
        if part == "$":
            return r"\Z"
        if part in ("^", ".", "*", "+", "?", "|", "(", ")"):
            return part
        if part.startswith("[") and len(part) > 1:
            return "[" + re.sub(r"[\\\[&~|]", r"\\\g<0>", part[1:])
        return re.escape(part[-1])

    pattern = "(?s)" + "".join(map(translated, _REGEX_PART.findall(expression)))
    try:
        re.compile(pattern)
    except re.error:
        return "(?!)"  # CTest, too, takes a malformed expression to match nothing.
    return pattern
