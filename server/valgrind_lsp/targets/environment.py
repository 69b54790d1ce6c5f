"""The environment that a `setup` script gives, as for modules, ROS or a virtual environment."""

import os

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.run.folders import run_folder
from valgrind_lsp.run.installation import require
from valgrind_lsp.run.process import Command, Runner
from valgrind_lsp.targets.target import Target
from valgrind_lsp.workspace.config import TargetSettings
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
    return target.with_settings(env=env)
