"""Function names as Valgrind demangles them."""

import re
from functools import lru_cache

_INNERMOST_BRACKETS = re.compile(r"<[^<>]*>|\([^()]*\)|\[abi:\w+\]")
OPERATOR_SIGN = r"""\(\)|\[\]|<=>|<<?=?|>>?=?|->\*?|[-+*/%^&|~!=,"]+"""
_OPERATOR = re.compile(rf"\boperator\s*(new\[\]|delete\[\]|new|delete|{OPERATOR_SIGN}|(?<= )\w+)")
_COMPILER_SUFFIX = re.compile(r"(@.*|\.(part|isra|constprop|cold|lto_priv)\b.*| \[clone .*)$")
_OUTLINED = re.compile(r"(.+?)(?: \[clone )?\._omp_(?:cpy)?fn\.\d+")
_REGION = re.compile(r"(parallel region|omp [a-z ]+) in \S")
_RUNTIME = re.compile(
    r"(\S+ )?<?(std|__gnu_cxx|alloc|core|dhat|hashbrown)::|__r(ust|dl|g)_|operator new"
    r"|call_init|_dl_init"
)


def is_runtime(function: str) -> bool:
    """Whether it is of the standard library of C++ or Rust, wherever it was compiled."""
    return bool(_RUNTIME.match(function))


def outlined_from(function: str) -> str | None:
    """GCC makes each OpenMP region or task a function: `main._omp_fn.0` is a part of `main`."""
    outlined = _OUTLINED.match(function)
    return outlined[1] if outlined else None


def region_name(parent: str, directive: str | None = None) -> str:
    return f"{f'omp {directive}' if directive else 'parallel region'} in {short_name(parent)}"


@lru_cache(maxsize=16_384)
def short_name(function: str) -> str:
    """`void std::vector<int>::push_back(int const&)` becomes `std::vector::push_back`."""
    if parent := outlined_from(function):
        return region_name(parent)
    if _REGION.match(function):
        return function
    name = re.sub(r"^__(\w+)_MOD_", r"\1::", _COMPILER_SUFFIX.sub("", function))  # Fortran's.
    name = re.sub(r"^<(?:.* for )?([\w:]+)[^/]*>(?=::\w)", r"\1", name).replace(
        "::<", "<"
    )  # Rust's.
    operator = _OPERATOR.search(name)
    if operator:
        name = name[: operator.start()] + "operator"
    name = name.replace("(anonymous namespace)::", "")
    replaced = 1
    while replaced:
        name, replaced = _INNERMOST_BRACKETS.subn("", name)
    words = re.sub(r" const\b| &+", "", name).split()
    # Only C++ puts a type before a name, and then it has parameters too.
    if not words or (len(words) > 1 and not operator and "(" not in function):
        return function
    if operator:
        return words[-1] + (" " if operator[1][0].isalpha() else "") + operator[1]
    return words[-1]


def base_name(function: str) -> str:
    """The name as a call spells it, with no scope: `push_back`."""
    name = short_name(function)
    return name if _REGION.match(name) else name.rpartition("::")[2]
