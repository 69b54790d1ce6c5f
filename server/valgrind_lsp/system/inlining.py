"""Read inlining and optimisation from a profile's binaries, without executing them."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from valgrind_lsp.model.stack import Location
from valgrind_lsp.system.binary import is_unoptimised

_LINE = re.compile(r"(/.*):(\d+)")


class ReadableBinaries:
    def __init__(self, may_read: Callable[[Path], bool]) -> None:
        self._may_read = may_read
        self._is_unoptimised = cache(is_unoptimised)

    def is_unoptimised(self, binary: str | None) -> bool:
        return (
            binary is not None
            and self._may_read(Path(binary))
            and self._is_unoptimised(Path(binary))
        )

    def inlined_at(self, binary: str | None, addresses: Sequence[int]) -> dict[int, list[Location]]:
        addr2line = shutil.which("addr2line")
        if not (addr2line and addresses and binary and self._may_read(Path(binary))):
            return {}
        answer = subprocess.run(
            [addr2line, "--addresses", "--inlines", f"--exe={binary}"],
            input="\n".join(map(hex, addresses)).encode(),
            capture_output=True,
            check=False,
        )
        chains: dict[int, list[Location]] = {}
        chain: list[Location] = []
        for line in os.fsdecode(answer.stdout).splitlines():
            if line.startswith("0x"):
                chain = chains[int(line, 16)] = []
            elif place := _LINE.match(line):
                chain.append(Location(Path(place[1]), int(place[2])))
        return chains
