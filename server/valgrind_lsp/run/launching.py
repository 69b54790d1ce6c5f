"""Put Valgrind under the user's `mpirun`, `srun` or container command."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath

RANK_VARIABLE = "VALGRIND_LSP_RANK"

# Each launcher has its own name for the rank, and Valgrind stops at a variable that is unset.
_RANK = "${OMPI_COMM_WORLD_RANK:-${PMIX_RANK:-${PMI_RANK:-${SLURM_PROCID:-}}}}"
_SET_RANK = f'export {RANK_VARIABLE}="{_RANK}"; exec "$@"'

# On SIGTERM, srun kills its tasks before Valgrind can report. With this, it passes a SIGINT on.
SRUN_ENVIRONMENT = {"SLURM_DISABLE_STATUS": "1"}


def is_srun(launcher: Sequence[str]) -> bool:
    return bool(launcher) and PurePath(launcher[0]).name == "srun"


def launcher_words(launcher: Sequence[str], env: Mapping[str, str | None]) -> list[str]:
    """What goes before `valgrind`. A launcher need not pass its own environment on."""
    if not launcher:
        return []
    variables = [f"{name}={value}" for name, value in env.items() if value is not None]
    return [*launcher, "sh", "-c", _SET_RANK, "sh", "env", *variables]
