"""What `--output` and `--keep-reports` must not replace. Files are told by inode, not by name."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from valgrind_lsp.cli.flags import RunFlags, ShowFlags
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Result
from valgrind_lsp.registry import TOOL_NAMES
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.workspace.config import CONFIG_NAME, words
from valgrind_lsp.workspace.files import real_path, walk
from valgrind_lsp.workspace.workspace import DEFAULT_SUPPRESSIONS, Workspace, find_root

_Input = tuple[Path, str]  # A file, and what it is to the user.

_OTHER_SOURCE = re.compile(
    r"""
      .*\.(?:s|S|asm|cu|cuh|m|mm|y|l|py|pyx|sh|cmake|mk|am|ac|rsp|supp)
    | (?:GNUm|M|m)akefile(?:\.in)? | CMakeLists\.txt | CMake(?:User)?Presets\.json
    | meson\.(?:build|options) | meson_options\.txt | Cargo\.(?:toml|lock) | compile_flags\.txt
    """,
    re.VERBOSE,
)
_REPORT_NAME = re.compile(
    rf"(valgrind|{'|'.join(TOOL_NAMES)})\.(.*\.)?(txt|log|\d+)|[\w-]+\.\d+\.\d+\..*"
)


def refusal_before_run(flags: RunFlags | ShowFlags) -> str | None:
    for flag, destination in _destinations(flags):
        if role := _role_of(destination, _inputs(flags, destination)):
            return _refusal(flag, destination, role)
    if isinstance(flags, RunFlags) and (folder := flags.keep_reports) and _is_file(folder):
        return f"`--keep-reports` needs a folder, and {folder} is a file."
    return None


def refusal_after_run(output: Path, result: Result) -> str | None:
    """Only the run itself tells what a build system compiled, and what it gave to a test."""
    inputs = [(source, "a source file") for source in result.texts]
    inputs += _arguments(result.run.command, [Path.cwd(), result.root])
    if _is_file(output) and (role := _role_of(output, inputs)):
        return _refusal("--output", output, role)
    return None


def _refusal(flag: str, destination: Path, role: str) -> str:
    return f"`{flag}` would overwrite {destination}, which is {role}. Name another place."


def _destinations(flags: RunFlags | ShowFlags) -> Iterator[tuple[str, Path]]:
    """The existing files that could be replaced."""
    if flags.output and _is_file(flags.output):
        yield "--output", flags.output
    if isinstance(flags, RunFlags) and (folder := flags.keep_reports):
        for path in sorted(folder.glob("*")):
            if _REPORT_NAME.fullmatch(path.name) and _is_file(path):
                yield "--keep-reports", path


def _role_of(destination: Path, inputs: Iterable[_Input]) -> str | None:
    for path, role in inputs:
        with suppress(OSError, ValueError):  # An argument need not be a valid path.
            if destination.samefile(path):
                return role
    return None


def _inputs(flags: RunFlags | ShowFlags, destination: Path) -> Iterator[_Input]:
    cwd, target, given = Path.cwd(), None, tuple[str, ...]()
    if isinstance(flags, ShowFlags):
        yield from ((report, "a report being read") for report in flags.reports)
    else:
        target, given = flags.target, flags.args or ()
        yield flags.stdin or Path("/dev/stdin"), "the program's input"
    if flags.baseline:
        yield flags.baseline, "the baseline being read"
    if any(map(_is_source, (destination, real_path(destination)))):
        yield destination, "a source file"
    if _is_program(destination):
        yield destination, "a program"
    starts = {cwd, real_path(destination).parent}
    if target:
        yield cwd / target, "the program"
        if _is_file(cwd / target):
            starts.add(real_path(cwd / target).parent)
    roots = set(map(find_root, starts))
    yield from _arguments(given, starts | roots)
    for root in roots:
        yield root / CONFIG_NAME, "the configuration"
        yield root / DEFAULT_SUPPRESSIONS, "a suppression file"
        with suppress(Problem):  # The run will say what is wrong with the configuration.
            yield from _configured(Workspace.at(root), given, starts)
        if destination.stat().st_nlink > 1:
            files = (folder / name for folder, _, names in walk(root) for name in names)
            yield from ((file, "a source file") for file in files if _is_source(file))


def _configured(workspace: Workspace, given: Iterable[str], starts: set[Path]) -> Iterator[_Input]:
    root, config = workspace.root, workspace.config
    yield from ((root / name, "a suppression file") for name in config.suppressions)
    for own in (config.defaults, *config.targets.values()):
        settings = own.over(config.defaults)
        named = (
            (settings.program, "a program"),
            (settings.stdin, "a program's input"),
            (settings.setup, "the `setup` script"),
        )
        yield from ((root / name, role) for name, role in named if name)
        commands = (settings.args, settings.host, settings.launcher, settings.valgrind_args)
        arguments = [*given, *(word for command in commands for word in words(command))]
        folders = [root / settings.cwd] if settings.cwd else [root, *starts]
        yield from _arguments(arguments, folders)


def _arguments(arguments: Iterable[str], folders: Iterable[Path]) -> list[_Input]:
    """As in `data.txt`, `--input=data.txt` and `@data.txt`."""
    names = {name for word in arguments for name in (word, re.split("[=@]", word, maxsplit=1)[-1])}
    return [(folder / name, "named in an argument") for folder in folders for name in names]


def _is_file(path: Path) -> bool:
    """Unlike `Path.is_file`, this does not raise on a name that is too long."""
    return os.path.isfile(path)  # noqa: PTH113


def _is_source(path: Path) -> bool:
    return is_code(path) or bool(_OTHER_SOURCE.fullmatch(path.name))


def _is_program(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as stream:
        return stream.read(4).startswith((b"\x7fELF", b"#!"))
    return False
