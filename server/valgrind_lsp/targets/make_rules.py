"""Read the dependency list that a compiler writes, which has the form of a Makefile's rule."""

import os
import re
from pathlib import Path


def prerequisites(rule: Path) -> list[str]:
    """Those of the first rule in the file."""
    line = os.fsdecode(rule.read_bytes()).replace("\\\n", " ").partition("\n")[0]
    names = re.findall(r"(?:\\[ #]|\S)+", line.partition(": ")[2])
    return [re.sub(r"\\([ #])", r"\1", name).replace("$$", "$") for name in names]
