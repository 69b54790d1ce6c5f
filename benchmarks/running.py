"""Check Now on a running program, beside Valgrind's own answer through vgdb."""

import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from client import Client
from measuring import PRODUCT, Row, seconds_of

PAIRS, LINES, CHECKS = 11, 200, 1000

_SERVER = """#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
void *volatile held[%d], *volatile lost;
int main(void) {
%s    char request;
    for (int line = open("requests", O_RDWR); read(line, &request, 1) == 1;) {
        lost = malloc(40);
        lost = NULL;
    }
}
"""


def rows(folder: Path) -> Iterator[Row]:
    held = "".join(f"    held[{n}] = malloc({n + 1});\n" for n in range(LINES))
    (source := folder / "main.c").write_text(_SERVER % (LINES, held))
    os.mkfifo(requests := folder / "requests")
    with Client(PRODUCT, folder) as client:

        def command(name: str, **argument: str) -> None:
            words = {"command": f"valgrind-lsp.{name}", "arguments": [argument]}
            client.request("workspace/executeCommand", words)

        def ours() -> float:
            requests.write_text("!")
            return seconds_of(lambda: command("checkNow"))

        client.open(source)
        command("run", uri=source.as_uri(), tool="memcheck")
        ours()
        (pipe,) = Path(os.environ["XDG_CACHE_HOME"]).rglob("vgdb-to-vgdb-*")
        vgdb = ["vgdb", f"--vgdb-prefix={pipe.parent}/vgdb", "leak_check", "full", "kinds", "all"]

        def theirs() -> float:
            time.sleep(0.2)
            return seconds_of(lambda: subprocess.run(vgdb, check=True, capture_output=True))

        pairs = [(ours(), theirs()) for _ in range(PAIRS)]
        first, second = map(statistics.median, zip(*pairs, strict=True))
        if not any(" 1 error" in line for line in client.log):
            raise SystemExit("Check Now found no leak.")
        work = f"Check Now, with blocks from {LINES} lines, beside `vgdb leak_check`"
        yield Row(work, f"{first:.2f} s, against {second:.2f} s", first - second, "s more", 0.3)
        before = _megabytes(client.pid)
        for _ in range(CHECKS):
            ours()
        after = _megabytes(client.pid)
        work, growth = f"The server after {CHECKS:,} more checks", 100 * (after / before - 1)
        yield Row(work, f"{after:.0f} MB, against {before:.0f} MB", growth, "% more memory", 5)


def _megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6
