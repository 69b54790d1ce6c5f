"""`valgrind-lsp doctor`: what is installed, what is missing, and how to get it."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rich.text import Text

from valgrind_lsp.build.compiler import find_compiler, sanitizer_flags
from valgrind_lsp.cli.delivery import CLEAN, NO_VERDICT
from valgrind_lsp.cli.terminal import complain, console, print_json
from valgrind_lsp.engine.executors.symptoms import obstacle_in_log
from valgrind_lsp.model.notes import FrontEnd, SanitizerFailed
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.words import listed
from valgrind_lsp.source.languages import Language
from valgrind_lsp.system import valgrind
from valgrind_lsp.system.cache import cache_subfolder, run_folder
from valgrind_lsp.system.installation import NO_SANITIZER_RUNTIME, find_valgrind, require
from valgrind_lsp.system.process import Command, Outcome, Runner
from valgrind_lsp.system.sandbox import confinement
from valgrind_lsp.tools.catalogue import TOOLS
from valgrind_lsp.tools.tool import Tool
from valgrind_lsp.views.terminal import plain
from valgrind_lsp.workspace.config import CONFIG_NAME
from valgrind_lsp.workspace.workspace import Workspace, find_root

_PROBE_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    ok: bool
    required: bool
    detail: str  # What was found, or how to get it.


async def check_health(root: Path, valgrind_path: str | None) -> list[Check]:
    probes: list[tuple[str, bool, Callable[[], Awaitable[str]]]] = [
        ("Valgrind", True, partial(_valgrind, valgrind_path)),
        *((f"{each.value} compiler", False, partial(_compiler, each)) for each in Language),
        *(
            (name, False, partial(_installed, name.lower(), name.lower()))
            for name in ("CMake", "Meson", "Make", "gdb")
        ),
        ("binutils", False, partial(_installed, "nm", "binutils")),
        *(
            (f"{tool.name} runtime", False, partial(_sanitizer, tool))
            for tool in TOOLS.values()
            if tool.sanitizers
        ),
        ("Cache folder", True, _cache),
        ("Harmless saves", False, _protection),
        ("Configuration", True, partial(_configuration, root)),
    ]
    checks = []
    for name, required, probe in probes:
        try:
            checks.append(Check(name, True, required, await probe()))
        except Problem as problem:
            checks.append(Check(name, False, required, str(problem)))
    return checks


async def _valgrind(configured: str | None) -> str:
    program = find_valgrind(configured)
    await _output([program, "--command-line-only=yes", "--vgdb=no", "-q", "true"])
    return await _version([program])


async def _compiler(language: Language) -> str:
    return await _version(find_compiler(language).words)


async def _installed(program: str, package: str) -> str:
    return await _version([require(program, package)])


async def _sanitizer(tool: Tool) -> str:
    compiler = find_compiler(Language.C).words
    with run_folder() as folder:
        (source := folder / "empty.c").write_text("int main(void) { return 0; }\n")
        program = str(folder / "empty")
        try:
            await _output(
                [*compiler, *sanitizer_flags(tool.sanitizers), str(source), "-o", program]
            )
        except Problem:
            raise Problem(NO_SANITIZER_RUNTIME) from None
        if (outcome := await _run([program])).exit_code:
            complaint = outcome.output.strip().partition("\n")[0] or "it crashed"
            raise Problem(SanitizerFailed(complaint).worded(FrontEnd.COMMAND_LINE))
    return f"works with {compiler[0]}"


async def _cache() -> str:
    return str(cache_subfolder("runs").parent)


async def _protection() -> str:
    protection = await confinement.protection_in_words()
    if await confinement.has_namespaces():
        return f"{protection} A program runs under an overlay, at its real paths."
    if not confinement.has_guard():
        raise Problem(protection)
    return f"{protection} A program runs in a copy of its folder, as namespaces are forbidden here."


async def _configuration(root: Path) -> str:
    Workspace.at(root).suppression_files()
    file = root / CONFIG_NAME
    return str(file) if file.is_file() else f"none in {root}, and none is needed"


async def _version(program: Sequence[str]) -> str:
    first_line = (await _output([*program, "--version"])).strip().partition("\n")[0]
    return f"{first_line} ({program[0]})"


async def _run(words: Sequence[str]) -> Outcome:
    command = Command(words, Path("/"), valgrind.ENVIRONMENT, timeout=_PROBE_SECONDS)
    return await Runner().run(command)


async def _output(words: Sequence[str]) -> str:
    outcome = await _run(words)
    if outcome.exit_code:
        obstacle = obstacle_in_log("", outcome.output)
        cause = outcome.output.strip().partition("\n")[0]
        raise Problem(
            obstacle.worded(FrontEnd.COMMAND_LINE)
            if obstacle
            else f"{words[0]} does not work: {cause}"
        )
    return outcome.output


def examine(form: str, valgrind_path: str | None) -> int:
    checks = asyncio.run(check_health(find_root(Path.cwd()), valgrind_path))
    if form == "json":
        print_json({"checks": checks})
    else:
        width = max(len(check.name) for check in checks)
        for check in checks:
            failed = ("missing", "bold red") if check.required else ("absent ", "yellow")
            line = plain(f"  {check.name.ljust(width)}  {check.detail}")
            console(sys.stdout).print(
                Text.assemble(("ok     ", "green") if check.ok else failed, line)
            )
    if failures := [check.name for check in checks if check.required and not check.ok]:
        complain(f"Nothing can be checked until this is put right: {listed(failures)}.")
    return NO_VERDICT if failures else CLEAN
