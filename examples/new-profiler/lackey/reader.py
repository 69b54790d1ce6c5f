"""Lackey's totals: read from its log, and as the `totals` section of a JSON result."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import msgspec

from valgrind_lsp.formats.measurements import OpenFile
from valgrind_lsp.model.measurement import MeasuredFile, Measurement, Move
from valgrind_lsp.model.words import number


@dataclass(frozen=True)
class Totals(Measurement):
    kind = "totals"

    instructions: int

    @classmethod
    def merged(cls, parts: Sequence["Totals"]) -> "Totals":
        return cls(sum(part.instructions for part in parts))

    def moved(self, move: Move) -> "Totals":
        return self

    def paths(self) -> list[Path]:
        return []


def read(file: OpenFile) -> MeasuredFile[Totals] | None:
    if "Lackey, an example Valgrind tool" not in file.head:
        return None
    count = re.search(r"guest instrs: +([\d,]+)", file.head)
    return MeasuredFile("lackey", (), Totals(number(count[1]) if count else 0), bool(count))


def to_json(totals: Totals) -> dict[str, object]:
    return {"totals": asdict(totals)}


def from_json(result: bytes) -> Totals:
    return msgspec.convert(msgspec.json.decode(result)["totals"], Totals)
