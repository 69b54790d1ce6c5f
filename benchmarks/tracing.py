"""What the OpenMP tracing library adds to examples/stream.c. Run by `make bench`."""

import asyncio
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from valgrind_lsp.run.process import Runner
from valgrind_lsp.tools.openmp.libraries import preloading, tracing_library

STREAM = Path(__file__).parent.parent / "examples/stream.c"
LENGTH = 10_000_000
PAIRS = 21
TARGET = 1.05


def seconds(program: Path, env: dict[str, str]) -> float:
    start = time.perf_counter()
    subprocess.run([program], env=os.environ | env, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def main() -> None:
    library = asyncio.run(tracing_library(Runner(lambda _: None)))
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "stream")
        subprocess.run(
            ["cc", "-O1", "-fopenmp", f"-DLENGTH={LENGTH}", STREAM, "-o", program], check=True
        )
        traced = preloading(library) | {"VALGRIND_LSP_TRACES": folder}
        ratios = [seconds(program, traced) / seconds(program, {}) for _ in range(PAIRS)]
    low, middle, high = statistics.quantiles(ratios)
    print(f"traced / plain: {middle:.3f} (quartiles {low:.3f} to {high:.3f}); target {TARGET}")


if __name__ == "__main__":
    main()
