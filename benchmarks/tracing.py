"""What the OpenMP tracing library adds to examples/stream.c."""

import asyncio
import os
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

from measuring import Row, seconds_of

from valgrind_lsp.system.process import Runner
from valgrind_lsp.tools.openmp.libraries import preloading, tracing_library

STREAM = Path(__file__).parent.parent / "examples/stream.c"
LENGTH = 10_000_000
PAIRS = 21


def rows(folder: Path) -> Iterator[Row]:
    library, program = asyncio.run(tracing_library(Runner())), folder / "stream"
    subprocess.run(
        ["cc", "-O1", "-fopenmp", f"-DLENGTH={LENGTH}", STREAM, "-o", program], check=True
    )

    def seconds(env: dict[str, str]) -> float:
        return seconds_of(lambda: subprocess.check_output([program], env=os.environ | env))

    traced = preloading(library) | {"VALGRIND_LSP_TRACES": str(folder)}
    low, middle, high = statistics.quantiles(seconds(traced) / seconds({}) for _ in range(PAIRS))
    work = "examples/stream.c traced, beside a plain run"
    yield Row(work, f"quartiles {low:.2f} to {high:.2f}", middle, "× the time", 1.05)
