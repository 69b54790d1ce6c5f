"""Fuzz one reader, and all that `show` does with what it reads.

    python fuzz/readers.py READER SECONDS [LIBFUZZER_FLAG...]

An input that fails is kept in fuzz/found. Give its path in place of SECONDS to run it again.
"""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from random import Random

import atheris

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "tests"))

with atheris.instrument_imports(include=["valgrind_lsp"]):
    from formats.made import own
    from formats.made.damage import damaged
    from formats.made.reports import REPORTS
    from formats.showing import as_json, shown, workspace_in
    from valgrind_lsp.formats.suppressions import read_entries
    from valgrind_lsp.model.problem import Problem
    from valgrind_lsp.tools.openmp.trace import read_trace

    # Readers are imported when first needed, which must be while imports are instrumented.
    FOLDER = tempfile.TemporaryDirectory()
    WORKSPACE = workspace_in(Path(FOLDER.name).resolve())
    for make in REPORTS.values():
        shown(WORKSPACE, make(Random(0)))


def result_json(random):
    if random.random() < 0.2:
        return own.openmp_result(random)
    return as_json(shown(WORKSPACE, random.choice(list(REPORTS.values()))(random)))


def show(data):
    shown(WORKSPACE, data)


def from_a_file(read):
    def check(data):
        (path := WORKSPACE.root / "input").write_bytes(data)
        with suppress(Problem):
            read(path)

    return check


READERS = {name: (make, show) for name, make in REPORTS.items()} | {
    "result_json": (result_json, show),
    "suppressions": (own.suppressions, from_a_file(lambda path: list(read_entries(path)))),
    "openmp_trace": (own.openmp_trace, from_a_file(read_trace)),
}


def mutated(data, most, seed):
    """Changing bytes alone seldom makes an extreme number, or moves a whole line."""
    random = Random(seed)
    return damaged(data, random)[:most] if random.random() < 0.7 else atheris.Mutate(data, most)


def main(name="", seconds="60", *flags):
    if name not in READERS:
        sys.exit(f"{__doc__}\nREADER is one of: {' '.join(READERS)}")
    make, check = READERS[name]
    (seeds := WORKSPACE.root / "seeds").mkdir()
    (found := HERE / "found").mkdir(exist_ok=True)
    for seed in range(30):
        (seeds / str(seed)).write_bytes(make(Random(seed)))
    inputs = [f"-max_total_time={seconds}", str(seeds)] if seconds.isdecimal() else [seconds]
    limits = ["-timeout=10", "-max_len=16384", f"-artifact_prefix={found}/{name}-"]
    atheris.Setup([sys.argv[0], *limits, *flags, *inputs], check, custom_mutator=mutated)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
