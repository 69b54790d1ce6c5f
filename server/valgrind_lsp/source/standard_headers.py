"""The standard headers with which a C++ source begins.

The standard promises that including one of them a second time has no effect.
"""

import re

_C = (
    "assert ctype errno fenv float inttypes limits locale math setjmp signal stdarg stddef stdint "
    "stdio stdlib string time uchar wchar wctype"
).split()
_CPP = (
    "algorithm any array atomic barrier bit bitset charconv chrono codecvt compare complex "
    "concepts condition_variable coroutine deque exception execution expected filesystem flat_map "
    "flat_set format forward_list fstream functional future generator initializer_list iomanip ios "
    "iosfwd iostream istream iterator latch limits list locale map mdspan memory memory_resource "
    "mutex new numbers numeric optional ostream print queue random ranges ratio regex "
    "scoped_allocator semaphore set shared_mutex source_location span spanstream sstream stack "
    "stacktrace stdexcept stop_token streambuf string string_view syncstream system_error thread "
    "tuple type_traits typeindex typeinfo unordered_map unordered_set utility valarray variant "
    "vector version bits/stdc++.h"
).split()
_STANDARD = frozenset([*_CPP, *(f"c{name}" for name in _C), *(f"{name}.h" for name in _C)])

_NEXT_INCLUDE = re.compile(
    r"(?:\s|//[^\n]*|/\*.*?\*/)*+#[ \t]*include[ \t]*<([^>\n]+)>(?=[ \t]*(?:\n|//|/\*))",
    re.DOTALL | re.ASCII,
)


def leading_standard_headers(text: str) -> list[str]:
    """Those that have nothing before them but comments and each other."""
    names, at = [], 0
    while (found := _NEXT_INCLUDE.match(text, at)) and found[1] in _STANDARD:
        # A backslash, or its trigraph, can move the end of a comment.
        if re.search(r"(\\|\?\?/)\s*\n", found[0]):
            break
        names.append(found[1])
        at = found.end()
    return names
