"""The shape of `valgrind-lsp.toml`, and how to read it and say on which line it is wrong."""

import re
import shlex
import tomllib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Meta

from valgrind_lsp.model.encodings import encoding_complaint
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.words import listed
from valgrind_lsp.registry import TOOL_NAMES
from valgrind_lsp.workspace.memo import until_changed

MAX_BYTES = 256 * 1024

Key = tuple[str, ...]

_COMMAND_KEYS = (
    "build",
    "args",
    "launcher",
    "valgrind_args",
    "cflags",
    "host",
    "client",
    "features",
)
_EXPECTED = {
    "on_save": f"a list of the tools {listed(TOOL_NAMES)}",
    "build_system": "cmake, meson, make, cargo, fpm or compile_commands",
    "caches": 'a table such as { LL = "33554432,16,64" }, for I1, D1 or LL: size, ways, line',
    "env": 'a table of strings, such as { OMP_NUM_THREADS = "4" }',
}

if TYPE_CHECKING:
    ToolName = str
else:
    ToolName = Literal[TOOL_NAMES]

CONFIG_NAME = "valgrind-lsp.toml"

Words = list[str] | str

CacheName = Literal["I1", "D1", "LL"]

CacheShape = Annotated[str, Meta(pattern=r"^[1-9]\d*,[1-9]\d*,[1-9]\d*$")]


def words(command: Words | None) -> list[str]:
    """Split as a shell would, though no shell ever runs the result."""
    return shlex.split(command) if isinstance(command, str) else list(command or ())


def _doc(text: str) -> Meta:
    return Meta(description=text)


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class TargetSettings(_Table, frozen=True):
    """How to build and run a program."""

    sources: Annotated[
        list[str] | None,
        _doc(
            "Globs for the files whose saving runs this target. Default: the sources that its "
            "debug information names."
        ),
    ] = None
    build: Annotated[
        Words | None,
        _doc(
            "The command that builds the program, with `-g`. It runs in the workspace's root, "
            "and may write anywhere, even on save."
        ),
    ] = None
    program: Annotated[
        str | None,
        _doc(
            "An executable, a script, a shared library, or a source file to compile. A target "
            "that sets `build_folder`, `preset`, `features`, `args` or `client` can leave it out, "
            "and then stands for the project's program of the target's name."
        ),
    ] = None
    args: Annotated[
        Words | None,
        _doc("The program's arguments. Under `[defaults]`, they also follow each test's own."),
    ] = None
    stdin: Annotated[str | None, _doc("A file to give the program as standard input.")] = None
    env: Annotated[
        dict[str, str],
        _doc(
            "Variables added to the environment of the build and the program. They win over a "
            "test's own, but a name that ends in `PATH` gets both values. `OMP_WAIT_POLICY` is "
            "`passive` unless you set it, as spinning threads would swamp a profile."
        ),
    ] = {}
    setup: Annotated[
        str | None,
        _doc(
            "A script that bash sources in the workspace's root, for the environment of the "
            "build system and the program. Sources with no build system are compiled without "
            "it."
        ),
    ] = None
    host: Annotated[
        Words | None,
        _doc(
            "The command that loads a shared library which no executable links, such as `python "
            "-m pytest`. The library's folder goes on `LD_LIBRARY_PATH` and `PYTHONPATH`, which "
            "Python ignores under `-I` or `-E`."
        ),
    ] = None
    client: Annotated[
        Words | None,
        _doc(
            "A command that exercises a program that does not end by itself. It runs without "
            "Valgrind, in the workspace's root, with `env`, once for each tool. Tests do not "
            "use it."
        ),
    ] = None
    cwd: Annotated[
        str | None,
        _doc(
            "The folder in which the program runs. Default: the workspace's root, or the folder "
            "of a source that has no build system."
        ),
    ] = None
    timeout: Annotated[
        Annotated[float, Meta(gt=0, le=10**7)] | None,
        _doc(
            "Seconds after which a run on save is stopped. For tests, the limit is for each "
            "case. Default: 30."
        ),
    ] = None
    expect_exit: Annotated[
        Annotated[int, Meta(ge=0, le=255)] | None,
        _doc("The exit status of a good run. Default: 0."),
    ] = None
    launcher: Annotated[
        Words | None, _doc("A command that goes before `valgrind`, such as `mpirun -np 4`.")
    ] = None
    valgrind_args: Annotated[
        Words | None,
        _doc(
            "Flags for Valgrind, which win over ours. `--memcheck:track-fds=yes` is for one "
            "tool. `.valgrindrc` and `VALGRIND_OPTS` are ignored, as they can hide errors."
        ),
    ] = None
    cflags: Annotated[
        Words | None,
        _doc(
            "Compiler and linker flags for sources that have no build system. They follow those "
            "of the nearest `compile_flags.txt`."
        ),
    ] = None
    skip_tests: Annotated[
        list[str] | None,
        _doc(
            "Globs for the tests or cases that never run, such as `Fuzz*`. They count as skipped."
        ),
    ] = None
    writable: Annotated[
        list[str] | None,
        _doc(
            "Globs for real paths that a save may write, in its build or its run. A folder is "
            "`out/**` or `out/`. A new file that matches a wildcard, such as `*.log`, is copied "
            "out when the run ends."
        ),
    ] = None
    build_system: Annotated[
        Literal["cmake", "meson", "make", "cargo", "fpm", "compile_commands"] | None,
        _doc(
            "Which to use where there are several; only in `[defaults]`. Default: the one that "
            "has tests, then the one that you have built with."
        ),
    ] = None
    build_folder: Annotated[
        str | None,
        _doc(
            "The CMake or Meson build folder to use, if it has `-g`. A profile uses it too, "
            "optimised or not. In a target, it also overrides a `preset` in `[defaults]`."
        ),
    ] = None
    preset: Annotated[
        str | None,
        _doc(
            "The CMake configure preset to use. Its own folder is used if that has `-g` and no "
            "other preset shares it. One table cannot set both this and `build_folder`."
        ),
    ] = None
    features: Annotated[
        Words | None,
        _doc(
            "The Cargo features to build with, such as `simd` or `store/mmap`. Each package "
            "gets those that it defines."
        ),
    ] = None

    def over(self, defaults: "TargetSettings") -> "TargetSettings":
        """These settings, with the gaps filled from `defaults`."""
        given = {k: v for k, v in msgspec.structs.asdict(self).items() if v is not None}
        return msgspec.structs.replace(defaults, **given | {"env": defaults.env | self.env})


class Options(_Table, frozen=True):
    """What the tools look for."""

    reachable_leaks: Annotated[
        bool, _doc("Show blocks that are never freed but still pointed to at exit.")
    ] = True
    caches: Annotated[
        dict[CacheName, CacheShape],
        _doc(
            "The simulated caches `I1`, `D1` and `LL`, each as size, ways and line: `{ LL = "
            '"33554432,16,64" }`. Set them to compare profiles between machines. Default: what '
            "the operating system reports, as Valgrind can guess badly in a virtual machine."
        ),
    ] = {}
    recursion_levels: Annotated[
        int,
        Meta(ge=1, le=100),
        _doc(
            "How many depths of a recursion callgrind keeps apart. 1 counts as 2, which exact "
            "costs need."
        ),
    ] = 2
    heap_stacks: Annotated[bool, _doc("Have massif measure the stacks too.")] = False
    heap_time_unit: Annotated[
        Literal["i", "ms", "B"],
        _doc("Massif's time: instructions, milliseconds, or bytes allocated and freed."),
    ] = "i"
    heap_pages: Annotated[
        bool,
        _doc(
            "Have massif measure every mapped page, not just allocated blocks. Use it for a "
            "program that calls `mmap`."
        ),
    ] = False


class Config(_Table, frozen=True):
    """What changes a result, so that CI and the editor agree.

    The file is optional, and lies in the workspace's root, where relative paths start. A command is
    a list of words, or a string that is split as a shell would split it. No shell runs it.
    """

    on_save: Annotated[
        list[ToolName] | None,
        _doc(
            "The tools that a save runs. Default: memcheck and then asan; for a program with "
            "threads or OpenMP, also helgrind, or tsan where helgrind cannot judge."
        ),
    ] = None
    suppressions: Annotated[
        list[str],
        _doc(
            "Suppression files, besides `valgrind.supp`, which is always read. The editor adds "
            "new entries to the first."
        ),
    ] = []
    baseline: Annotated[
        str | None,
        _doc(
            "A file of accepted findings. They show as hints, and do not fail a run. "
            "`--baseline` overrides it, and a tool that it does not cover ignores it."
        ),
    ] = None
    allocators: Annotated[
        list[str],
        _doc(
            "Globs for functions whose blocks are charged to their callers, such as `pool_*`. A "
            "C or C++ function that returns the block needs no entry if its name contains "
            "`alloc` or `strdup`, or if it takes the size and has at most 20 lines and no loop."
        ),
    ] = []
    third_party: Annotated[
        list[str],
        _doc(
            "Globs for code in the workspace that is not yours; `!glob` for code that is. "
            "Folders with names such as `vendor`, `third_party`, `external`, `deps` and "
            "`subprojects` need no entry."
        ),
    ] = []
    reports: Annotated[
        list[str], _doc("Globs for reports that the editor loads once they are completely written.")
    ] = []
    source_map: Annotated[
        dict[str, str],
        _doc(
            'From a folder on the machine that built a program to one here: `{ "/src" = "." }`. '
            "A report can show source only from the workspace and these folders."
        ),
    ] = {}
    options: Annotated[Options, _doc("What the tools look for.")] = Options()
    defaults: Annotated[
        TargetSettings,
        _doc(
            "Settings that every program and test starts from, whether it is a target here or "
            "was found."
        ),
    ] = TargetSettings()
    targets: Annotated[dict[str, TargetSettings], _doc("Programs to run, by name.")] = {}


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
        if "build_system" in table:
            yield ("targets", name, "build_system"), "`build_system` belongs under [defaults]."
        if _lacks_program(table, document.get("defaults", {})):
            yield ("targets", name), f"The target `{name}` needs a `program` to run."
    yield from _table_complaints(("options",), document.get("options", {}), Options)
    yield from _table_complaints((), document, Config)


def _lacks_program(table: dict[str, Any], defaults: dict[str, Any]) -> bool:
    """One that chooses a build, or has `args` or a client, stands for the program of its name."""
    if "program" in table or "program" in defaults:
        return False
    for keys in (table, defaults):
        if "build" in keys:
            return True
        if not keys.keys().isdisjoint(("build_folder", "preset", "features")):
            return False
    return table.keys().isdisjoint(("args", "client"))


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
