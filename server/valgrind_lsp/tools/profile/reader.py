"""Costs by line and function: the files of cachegrind and callgrind, and the JSON's `profile`."""

import re
from typing import TYPE_CHECKING

from msgspec import Struct

from valgrind_lsp.formats import result_schema as schema
from valgrind_lsp.formats.limits import decoded
from valgrind_lsp.formats.measurements import OpenFile
from valgrind_lsp.model.measurement import MeasuredFile

if TYPE_CHECKING:  # This and the imports below load NumPy.
    from valgrind_lsp.tools.profile.model import Profile


class _Sections(Struct):
    profile: schema.Profile


def read(file: OpenFile) -> "MeasuredFile[Profile] | None":
    if file.head.startswith("==") or not re.search(r"^events:", file.head, re.MULTILINE):
        return None
    from valgrind_lsp.tools.profile.cost_file import read_cost_file

    return read_cost_file(file.stream, file.name, file.is_own)


def to_json(profile: "Profile") -> dict[str, object]:
    from valgrind_lsp.tools.profile.as_json import write_profile

    return {"profile": write_profile(profile)}


def from_json(result: bytes) -> "Profile":
    from valgrind_lsp.tools.profile.as_json import read_profile

    return read_profile(decoded(result, _Sections).profile)
