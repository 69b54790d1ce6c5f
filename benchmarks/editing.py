"""What a person waits for in an editor: the server's start, a save, and a hover."""

import itertools
import re
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import inputs
from client import Client, Json
from measuring import PRODUCT, Row, seconds_of

PAIRS = 21
REQUESTS = 1500
HOT_FILE, HOT_LINES = "Python/ceval.c", 8000

_EMPTY_SERVER = "from pygls.lsp.server import LanguageServer as S; S('empty', '1').start_io()"
_C = "#include <stdlib.h>\nint main(void) { return !malloc(SIZE); }\n"
_CPP = """#include <algorithm>
#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <vector>
int main() {
    std::vector<int> cells(3);
    std::map<int, std::string> names{{1, "one"}};
    std::cerr << names[1].substr(3);
    return !new char[SIZE];
}
"""


def rows(folder: Path) -> Iterator[Row]:
    yield _start(folder)
    yield from _saves(folder / "c" / "main.c", _C, "gcc", 0.85)
    yield from _saves(folder / "cpp" / "main.cpp", _CPP, "g++", 0.6)
    yield from _requests(folder)


def _paired(
    work: str, ours: Callable[[], float], theirs: Callable[[], float], target: float
) -> Row:
    pairs = [(ours(), theirs()) for _ in range(PAIRS + 1)][1:]  # The first fills caches.
    low, middle, high = statistics.quantiles(a / b for a, b in pairs)
    first, second = map(statistics.median, zip(*pairs, strict=True))
    figures = f"{first:.2f} s, against {second:.2f} s; quartiles {low:.2f} to {high:.2f}"
    return Row(work, figures, middle, "× the time", target)


def _start(folder: Path) -> Row:
    def until_initialized(*command: str) -> float:
        start = time.perf_counter()
        with Client(command, folder):
            return time.perf_counter() - start

    return _paired(
        "Start to `initialize` answered, beside an empty pygls server",
        lambda: until_initialized(*PRODUCT),
        lambda: until_initialized(sys.executable, "-c", _EMPTY_SERVER),
        1.1,
    )


def _saves(source: Path, program: str, compiler: str, target: float) -> Iterator[Row]:
    folder, sizes = source.parent, itertools.count(100)
    folder.mkdir()
    source.touch()
    with Client(PRODUCT, folder) as client:
        document = client.open(source)

        def save(size: int | None) -> float:
            """With no size, an automatic save of the same text."""
            if size:
                source.write_text(program.replace("SIZE", str(size)))
                change = {"textDocument": document["textDocument"] | {"version": size}}
                text = [{"text": source.read_text()}]
                client.notify("textDocument/didChange", change | {"contentChanges": text})
            else:  # Reason 2 is an automatic save.
                client.notify("textDocument/willSave", document | {"reason": 2})
            start, ended = time.perf_counter(), len(client.outcomes)
            client.notify("textDocument/didSave", document)
            if size:
                client.until(
                    lambda m: "diagnostics" in m.get("params", {}) and f"Leaks {size} " in str(m)
                )
                took = time.perf_counter() - start
            client.until(lambda _: len(client.outcomes) > ended)
            return took if size else time.perf_counter() - start

        def in_terminal() -> float:
            logged = next(line for line in reversed(client.log) if "--tool=memcheck" in line)
            flags = [word for word in shlex.split(logged) if re.match("--(?!vgdb-)", word)]
            flags = [re.sub(r"(-file=).*/", rf"\1{folder}/../", flag) for flag in flags]
            # The peer gets a quiet machine. This request waits until the leak's fix is proved.
            whole = {"start": {"line": 0, "character": 0}, "end": {"line": 99, "character": 0}}
            asked = {"range": whole, "context": {"diagnostics": []}}
            client.request("textDocument/codeAction", document | asked)
            time.sleep(1)
            commands = ([compiler, "-g", source, "-o", "../main"], ["valgrind", *flags, "../main"])
            return sum(
                seconds_of(lambda c=c: subprocess.run(c, cwd=folder, check=True)) for c in commands
            )

        work = f"Save to diagnostics, beside {compiler} and then Valgrind with the same flags"
        yield _paired(work, lambda: save(next(sizes)), in_terminal, target)
        logged = len(client.log)
        for _ in range(PAIRS):
            save(None)
        runs = sum("--tool=" in line for line in client.log[logged:])
        yield Row(
            f"Automatic saves that do not change {source.name}", f"{PAIRS} saves", runs, "runs", 0
        )


def _requests(folder: Path) -> Iterator[Row]:
    """Python's source is not at hand, so a file of as many lines stands in for its hottest."""
    (source := folder / HOT_FILE).parent.mkdir()
    function = "int f{0}(int n) {{\n" + "    n += n * n;\n" * 38 + "}}\n"
    # Without the profile's names, it would be taken for another file of the same name.
    names = re.findall(rb"\nc?fn=\(\d+\) (\w+)", inputs.large_profile().read_bytes())
    text = "".join(map(function.format, range(HOT_LINES // 40)))
    source.write_text(f"{text}// {b' '.join(names).decode()}\n")
    with Client(PRODUCT, folder) as client:
        timings = _timings(client, client.open(source))
        idle = list(itertools.islice(timings, REQUESTS))
        command = {
            "command": "valgrind-lsp.open",
            "arguments": [{"uri": inputs.large_profile().as_uri()}],
        }
        client.request("workspace/executeCommand", command)
        loading = list(itertools.takewhile(lambda _: not client.outcomes, timings))
        loaded = list(itertools.islice(timings, REQUESTS))
        if not any(answer for _, answer in loaded):
            raise SystemExit(f"The profile has no {HOT_FILE}. Use a Python with debug information.")
    for name, sample in (("while the large profile loads", loading), ("with it loaded", loaded)):
        ours, theirs = (
            statistics.quantiles([took for took, _ in each], n=100)[98] for each in (sample, idle)
        )
        figures = (
            f"{ours:.1f} ms, against {theirs:.1f} ms; slowest {max(t for t, _ in sample):.0f} ms"
        )
        work = f"Hovers, hints and lenses {name}, at the 99th percentile"
        yield Row(work, f"{figures} of {len(sample):,}", ours - theirs, "ms more", 20)


def _timings(client: Client, document: Json) -> Iterator[tuple[float, bool]]:
    """Milliseconds, and whether the answer held anything."""
    for line in itertools.cycle(range(0, HOT_LINES, 37)):
        here, below = ({"line": each, "character": 0} for each in (line, line + 60))
        for method, params in (
            ("hover", {"position": here}),
            ("inlayHint", {"range": {"start": here, "end": below}}),
            ("codeLens", {}),
        ):
            start = time.perf_counter()
            answer = client.request(f"textDocument/{method}", document | params)
            yield 1000 * (time.perf_counter() - start), bool(answer)
            time.sleep(0.002)
