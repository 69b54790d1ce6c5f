"""What a program needs around it: the variables of a `setup` script, and a host for a library."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.build.target import Target
from valgrind_lsp.model.case import Built
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.system import binary
from valgrind_lsp.system.cache import run_folder
from valgrind_lsp.system.installation import require
from valgrind_lsp.system.process import Command, Runner
from valgrind_lsp.workspace.config import TargetSettings, words
from valgrind_lsp.workspace.workspace import Workspace

# The two paths are arguments, never part of the script.
_SOURCE = (
    'readonly setup_script=$1 setup_dump=$2; set --; . "$setup_script" && env -0 >"$setup_dump"'
)
_THE_SHELLS_OWN = ("_", "SHLVL", "PWD", "OLDPWD")


async def environment(
    workspace: Workspace, settings: TargetSettings, runner: Runner
) -> dict[str, str]:
    """What `setup` adds to ours, with `env` over it."""
    if settings.setup is None:
        return settings.env
    script = workspace.root / os.path.expanduser(settings.setup)  # noqa: PTH111
    with run_folder() as folder:
        words = [require("bash", "bash"), "-c", _SOURCE, "setup", str(script), str(folder / "env")]
        outcome = await runner.run_to_end(Command(words, workspace.root))
        if not (folder / "env").exists():
            cause = outcome.output.strip().rpartition("\n")[2] or f"status {outcome.exit_code}"
            raise Problem(f"Sourcing {script} failed: {cause}. Correct it, or `setup`.")
        pairs = (os.fsdecode(p).partition("=") for p in (folder / "env").read_bytes().split(b"\0"))
    added = {n: v for n, _, v in pairs if n and n not in _THE_SHELLS_OWN and os.environ.get(n) != v}
    return added | settings.env


async def with_environment(target: Target, runner: Runner) -> Target:
    env = await environment(target.workspace, target.settings, runner)
    return target.with_settings(TargetSettings(env=env))


def is_shared_library(path: Path) -> bool:
    linkage = binary.linkage(path) if path.is_file() else None
    # A static program with a random load address also has no interpreter, but needs no library.
    return linkage is not None and not linkage[0] and (bool(linkage[1]) or ".so" in path.suffixes)


async def hosted(library: Built, target: Target, runner: Runner) -> Built:
    name, *args = words(target.settings.host)
    search = target.settings.env.get("PATH")
    found = shutil.which(target.cwd / name if "/" in name else name, path=search)
    if found is None:
        raise Problem(f"The host `{name}` was not found. Correct `host`, or forget the answer.")
    program = Path(found).absolute()
    if binary.is_python(program) and binary.inspect_binary(program).is_script:
        # The shims of pyenv and asdf start dozens of processes, each slow under Valgrind.
        asking = [found, "-I", "-c", "import sys; print(sys.executable, end='')"]
        answer, _ = await runner.read(Command(asking, target.cwd, target.settings.env))
        program = Path(answer or program)
    libraries = library.binaries
    folders = dict.fromkeys(str(each.parent) for each in libraries)
    env = dict(library.env)
    for variable in ("LD_LIBRARY_PATH", "PYTHONPATH"):
        first = [env[variable]] if variable in env else list(folders)
        env[variable] = os.pathsep.join(filter(None, [*first, os.environ.get(variable)]))
    return replace(library, program=program, args=tuple(args), libraries=libraries, env=env)
