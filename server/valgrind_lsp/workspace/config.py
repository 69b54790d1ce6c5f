"""The shape of `valgrind-lsp.toml`."""

import shlex
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
from msgspec import Meta

from valgrind_lsp.registry import TOOL_NAMES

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
        _doc("Globs: saving a match runs this target. Default: what its debug information names."),
    ] = None
    build: Annotated[Words | None, _doc("The command that builds the program.")] = None
    program: Annotated[str | None, _doc("An executable, a script or a source file.")] = None
    args: Annotated[Words | None, _doc("The program's arguments.")] = None
    stdin: Annotated[str | None, _doc("A file to give the program as standard input.")] = None
    env: Annotated[dict[str, str], _doc("Variables added to the program's environment.")] = {}
    setup: Annotated[
        str | None, _doc("A bash script to source for the environment of the build and the run.")
    ] = None
    host: Annotated[
        Words | None, _doc("The command that loads a shared library which no executable links.")
    ] = None
    cwd: Annotated[str | None, _doc("The folder in which the program runs.")] = None
    timeout: Annotated[
        Annotated[float, Meta(gt=0, le=10**7)] | None,
        _doc("Seconds after which a run on save is stopped. Default: 30."),
    ] = None
    expect_exit: Annotated[
        Annotated[int, Meta(ge=0, le=255)] | None, _doc("The exit status of a good run.")
    ] = None
    launcher: Annotated[Words | None, _doc("A command that goes before `valgrind`.")] = None
    valgrind_args: Annotated[Words | None, _doc("Flags for Valgrind, which win over ours.")] = None
    cflags: Annotated[Words | None, _doc("Flags for sources that valgrind-lsp compiles.")] = None
    writable: Annotated[
        list[str] | None, _doc("Globs for real paths that a save may write, such as `out/**`.")
    ] = None
    build_folder: Annotated[str | None, _doc("The CMake or Meson build folder to use.")] = None
    preset: Annotated[str | None, _doc("The CMake configure preset to use.")] = None
    features: Annotated[Words | None, _doc("The Cargo features to build with.")] = None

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
        _doc('The simulated caches, each as "size,ways,line". Default: this machine\'s.'),
    ] = {}
    recursion_levels: Annotated[
        int, Meta(ge=1, le=100), _doc("How many depths of a recursion a profile keeps apart.")
    ] = 2
    heap_stacks: Annotated[bool, _doc("Have massif measure the stacks too.")] = False
    heap_time_unit: Annotated[
        Literal["i", "ms", "B"],
        _doc("Massif's time: instructions, milliseconds, or bytes allocated and freed."),
    ] = "i"
    heap_pages: Annotated[
        bool, _doc("Have massif measure every mapped page, not just allocated blocks.")
    ] = False


class Config(_Table, frozen=True):
    """What changes a result, so that CI and the editor agree."""

    on_save: Annotated[
        list[ToolName] | None,
        _doc("The tools that a save runs. Default: memcheck, and helgrind where it can judge."),
    ] = None
    suppressions: Annotated[list[str], _doc("Suppression files, besides `valgrind.supp`.")] = []
    third_party: Annotated[
        list[str], _doc("Globs for code here that is not yours; `!glob` for code that is.")
    ] = []
    reports: Annotated[list[str], _doc("Globs for reports to load when they appear.")] = []
    source_map: Annotated[
        dict[str, str], _doc("From a folder on the machine that built a program to one here.")
    ] = {}
    options: Options = Options()
    defaults: Annotated[TargetSettings, _doc("Settings that every target starts from.")] = (
        TargetSettings()
    )
    targets: Annotated[dict[str, TargetSettings], _doc("Programs to run, by name.")] = {}
