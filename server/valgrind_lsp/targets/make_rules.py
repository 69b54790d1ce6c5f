"""Read the dependency list that a compiler writes, which has the form of a Makefile's rule."""

import os
import re
from pathlib import Path


def prerequisites(rule: Path) -> list[str]:
    return prerequisites_in(rule.read_bytes())


def prerequisites_in(rules: bytes) -> list[str]:
    lines = os.fsdecode(rules).replace("\\\n", " ").split("\n")
    names = (n for line in lines for n in re.findall(r"(?:\\[ #]|\S)+", line.partition(": ")[2]))
    return list(dict.fromkeys(re.sub(r"\\([ #])", r"\1", n).replace("$$", "$") for n in names))
