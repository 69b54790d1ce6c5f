"""Print each measurement beside its target. Name some benchmarks to run only those."""

import importlib
import os
import sys
import tempfile
from pathlib import Path

BENCHMARKS = (
    "suite",
    "reports",
    "explorer",
    "scaling",
    "editing",
    "running",
    "large_projects",
    "finding_targets",
    "reach",
    "tracing",
    "soak",
)


def main(names: list[str]) -> None:
    if unknown := set(names) - set(BENCHMARKS):
        raise SystemExit(f"No benchmark {', '.join(unknown)}. There are {', '.join(BENCHMARKS)}.")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed product has its bytecode.
    for name in names or BENCHMARKS:
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as temporary:
            scratch = Path(temporary).resolve()
            os.environ["XDG_CACHE_HOME"] = os.environ["XDG_STATE_HOME"] = str(scratch / "home")
            (folder := scratch / "work").mkdir()
            for row in importlib.import_module(name).rows(folder):
                bound = "at least" if row.more_is_better else "at most"
                verdict = "met   " if row.is_met else "MISSED"
                measure = f"{row.value:.3g} {row.unit}".replace(" ×", "×")
                line = f"  {verdict} {row.work}: {measure}; target {bound} {row.target:g}"
                print(f"{line}\n         {row.figures}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
