"""Read `valgrind-lsp.toml`, and say on which line it is wrong."""

import re
import tomllib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from valgrind_lsp.model.encodings import encoding_complaint
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.words import listed
from valgrind_lsp.registry import TOOL_NAMES
from valgrind_lsp.workspace.config import Config, Options, TargetSettings, words
from valgrind_lsp.workspace.memo import until_changed

MAX_BYTES = 256 * 1024

Key = tuple[str, ...]

_COMMAND_KEYS = ("build", "args", "launcher", "valgrind_args", "cflags", "host", "features")
_EXPECTED = {
    "on_save": f"a list of the tools {listed(TOOL_NAMES)}",
    "caches": 'a table such as { LL = "33554432,16,64" }, for I1, D1 or LL: size, ways, line',
    "env": 'a table of strings, such as { OMP_NUM_THREADS = "4" }',
}


@until_changed(most=100)
def load_config(path: Path) -> Config:
    if not path.is_file():
        return Config()
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Problem(f"Larger than the limit of {MAX_BYTES // 1024} KB.", Location(path, 1))
        if complaint := encoding_complaint(path.read_bytes()):
            raise Problem(f"This file is {complaint}.", Location(path, 1))
        text = path.read_text(encoding="utf-8-sig")
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        position = re.search(r"at line (\d+)", str(error))
        line = int(position[1]) if position else text.rstrip().count("\n") + 1
        raise Problem(f"This is not valid TOML: {error}.", Location(path, line)) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Problem("This is not UTF-8. Save the file as UTF-8.", Location(path, line)) from None
    except RecursionError:
        raise Problem("Values are nested too deeply.", Location(path, 1)) from None
    except (OSError, ValueError) as error:
        raise Problem(f"Cannot read it: {error}.", Location(path, 1)) from None
    for key, complaint in _complaints(document):
        raise Problem(complaint, Location(path, _line_of(key, text)))
    return msgspec.convert(document, Config)


def _complaints(document: dict[str, Any]) -> Iterator[tuple[Key, str]]:
    # Inner tables go first, as msgspec's own errors do not name a table's key.
    yield from _table_complaints(("defaults",), document.get("defaults", {}), TargetSettings)
    targets = document.get("targets")
    targets = targets if isinstance(targets, dict) else {}
    for name, table in targets.items():
        yield from _table_complaints(("targets", name), table, TargetSettings)
        if _lacks_program(table, document.get("defaults", {})):
            yield ("targets", name), f"The target `{name}` needs a `program` to run."
    yield from _table_complaints(("options",), document.get("options", {}), Options)
    yield from _table_complaints((), document, Config)


def _lacks_program(table: dict[str, Any], defaults: dict[str, Any]) -> bool:
    """A target that chooses a project's build stands for the program that has its name."""
    if "program" in table or "program" in defaults:
        return False
    for keys in (table, defaults):
        if "build" in keys:
            return True
        if not keys.keys().isdisjoint(("build_folder", "preset", "features")):
            return False
    return True


def _table_complaints(
    where: Key, table: object, shape: type[msgspec.Struct]
) -> Iterator[tuple[Key, str]]:
    if not isinstance(table, dict):
        yield where, f"`{'.'.join(where)}` must be a table, such as [{'.'.join(where)}]."
        return
    for name, value in table.items():
        if name not in shape.__struct_fields__:
            yield (*where, name), f"Unknown key `{name}`. {_suggestion(name, shape)}"
            continue
        try:
            msgspec.convert({name: value}, shape)
            if name in _COMMAND_KEYS:
                words(value)
            if name in ("build_folder", "preset") and not value.strip():
                raise ValueError("it is empty")
            if "\\x00" in repr(value):
                raise ValueError("it holds a NUL character")
        except (msgspec.ValidationError, ValueError) as error:
            cause = str(error).partition(" - at ")[0].replace(" | null", "")
            advice = f" It takes {_EXPECTED[name]}." if name in _EXPECTED else ""
            yield (*where, name), f"Bad value for `{name}`: {cause}.{advice}"
    if "build_folder" in table and "preset" in table:
        yield (*where, "preset"), "`build_folder` and `preset` each choose the build. Keep one."


def _suggestion(name: str, shape: type[msgspec.Struct]) -> str:
    known = shape.__struct_fields__
    for table, other in (("[defaults] or a target", TargetSettings), ("[options]", Options)):
        if name in other.__struct_fields__:
            return f"It belongs under {table}."
    if name in Config.__struct_fields__:
        return "It belongs at the top, before the first table."
    from difflib import get_close_matches

    if nearest := get_close_matches(name, known, n=1, cutoff=0.5):
        return f"Did you mean `{nearest[0]}`?"
    return f"The keys here are {listed(known, most=len(known))}."


def _line_of(key: Key, text: str) -> int:
    """tomllib keeps no positions, so rename each likely spelling until the key goes missing."""
    spelling = rf"(?<![\w-]){re.escape(key[-1])}(?=[\"']?\s*[=.\]])"
    for match in islice(re.finditer(spelling, text), 99):
        try:
            value: Any = tomllib.loads(f"{text[: match.end()]}-{text[match.end() :]}")
            for name in key:
                value = value[name]
        except KeyError:
            return text.count("\n", 0, match.start()) + 1
        except tomllib.TOMLDecodeError:
            continue
    return 1
