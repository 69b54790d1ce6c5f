"""JSON, within the limits that the format itself lacks."""

import re
from typing import TypeVar

import msgspec

from valgrind_lsp.model.problem import Problem

T = TypeVar("T")

MAX_DIGITS = 40  # Enough for any sum of 64-bit counts, and far too few to overflow a float.

_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


def decoded(data: bytes, shape: type[T], errors: str = "strict") -> T:
    # Taking out the strings is slow, and hardly ever needed.
    if _has_long_number(data) and _has_long_number(_STRING.sub(b"", data)):
        raise Problem(f"a number is longer than the limit of {MAX_DIGITS} digits")
    try:
        return msgspec.json.decode(data.decode("utf-8-sig", errors), type=shape)
    except RecursionError:
        raise Problem("its JSON is nested deeper than Python's recursion limit") from None


def _has_long_number(data: bytes) -> bool:
    return b"0" * (MAX_DIGITS + 1) in data.translate(_AS_ZEROS)
