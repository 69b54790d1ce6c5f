"""CTest's tests, with every property that decides how one runs and whether it passes."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from valgrind_lsp.build.cmake.folders import Cache
from valgrind_lsp.build.cmake.presets import Preset
from valgrind_lsp.build.system import BuildContext
from valgrind_lsp.model.case import Expectation, Test
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.system.cache import run_folder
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


async def tests_in(cache: Cache, config: str, preset: Preset, context: BuildContext) -> list[Test]:
    """Those that the test preset leaves out count as disabled."""
    context = context.with_variables(preset.test_env)
    words = [cache.program("ctest"), "--show-only=json-v1", *(["-C", config] if config else [])]
    entries = await _listing(cache.folder, words, context)
    chosen = entries
    if preset.test_filter:
        chosen = await _listing(cache.folder, [*words, *preset.test_filter], context)
    names, inherited = {each["name"] for each in chosen}, {**os.environ, **context.settings.env}
    return [
        replace(
            t, env={**preset.test_env, **t.env}, is_disabled=t.is_disabled or t.name not in names
        )
        for t in (_test(each, cache.folder, inherited) for each in entries)
    ]


async def _listing(folder: Path, words: list[str], context: BuildContext) -> list[dict[str, Any]]:
    """CTest empties the log of the last run, even to list. So it runs in a folder of our own."""
    with run_folder() as ours:
        (ours / _FILE).write_bytes(b"subdirs([====[%b]====])\n" % bytes(folder))
        for custom in folder.glob("CTestCustom.c*"):
            (ours / custom.name).symlink_to(custom)
        listing = await context.read(words, ours, "the list of tests", [folder])
    return list(json.loads(listing or "{}").get("tests", ()))


def _test(entry: dict[str, Any], folder: Path, inherited: Mapping[str, str]) -> Test:
    name, command = entry["name"], tuple(entry.get("command", ()))
    properties = {each["name"]: each["value"] for each in entry.get("properties", ())}
    cwd = folder / properties.get("WORKING_DIRECTORY", "")

    def names(key: str) -> frozenset[str]:
        return frozenset(properties.get(key, ()))

    def patterns(key: str) -> tuple[str, ...]:
        return tuple(map(_python_pattern, properties.get(key, ())))

    pairs = (each.partition("=") for each in properties.get("ENVIRONMENT", ()))
    env = {variable: value if equals else None for variable, equals, value in pairs}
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
        timeout=float(properties.get("TIMEOUT", 0)) or None,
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


def _modified(
    test: str, env: Mapping[str, str | None], changes: Iterable[str]
) -> dict[str, str | None]:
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
