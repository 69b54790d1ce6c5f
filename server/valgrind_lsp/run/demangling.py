"""Decode C++ and Rust symbols, with binutils' `c++filt`."""

import re
import subprocess
from collections.abc import Iterable

MANGLED = re.compile(r"\b_(?:Z|R[CNMXYI])[\w$.]*\w", re.ASCII)

_RUST_HASHES = re.compile(r"::h[0-9a-f]{16}$|(?<=\w)\[[0-9a-f]{8,16}\]")
_PATIENCE_SECONDS = 30


def demangled(names: Iterable[str]) -> dict[str, str]:
    """Only those that could be decoded. A suffix such as `@plt` is kept."""
    symbols = {name: found[0] for name in names if (found := MANGLED.match(name))}
    if not symbols:
        return {}
    try:
        lines = subprocess.run(
            ["c++filt"],
            input="\n".join(symbols.values()) + "\n",
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_PATIENCE_SECONDS,
            check=True,
        ).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):  # The report is still of use as it is.
        return {}
    return {
        name: _RUST_HASHES.sub("", line) + name.removeprefix(symbol)
        for (name, symbol), line in zip(symbols.items(), lines, strict=False)
        if line != symbol
    }
