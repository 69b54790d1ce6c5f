"""Which language a file is in, by its name."""

from enum import Enum
from pathlib import Path


class Language(Enum):
    C = "C"
    CPP = "C++"
    FORTRAN = "Fortran"
    RUST = "Rust"


_FORTRAN = (".f90", ".f95", ".f03", ".f08", ".f", ".for")
_SOURCES = {
    ".c": Language.C,
    **dict.fromkeys((".cc", ".cpp", ".cxx", ".c++", ".cp", ".C", ".CPP"), Language.CPP),
    **dict.fromkeys((".cppm", ".cxxm", ".ixx"), Language.CPP),  # Modules.
    **dict.fromkeys(_FORTRAN + tuple(map(str.upper, _FORTRAN)), Language.FORTRAN),
    ".rs": Language.RUST,
}
_HEADERS = frozenset(
    (".h", ".hh", ".hpp", ".hxx", ".h++", ".H", ".inl", ".ipp", ".tpp", ".tcc", ".inc")
)
C_FAMILY_SUFFIXES = (
    *_HEADERS,
    *(suffix for suffix, language in _SOURCES.items() if language in (Language.C, Language.CPP)),
)


def source_language(path: Path) -> Language | None:
    """None for a header, and for anything else that is not compiled by itself."""
    return _SOURCES.get(path.suffix)


def is_header(path: Path) -> bool:
    return path.suffix in _HEADERS


def is_code(path: Path) -> bool:
    return is_header(path) or source_language(path) is not None


def is_c_family(path: Path) -> bool:
    return is_header(path) or source_language(path) in (Language.C, Language.CPP)


def is_fortran(path: Path) -> bool:
    return source_language(path) is Language.FORTRAN


def is_fixed_form(path: Path) -> bool:
    return path.suffix.lower() in (".f", ".for")
