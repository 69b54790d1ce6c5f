"""Turn a failed build's output into one sentence."""

import re
from collections.abc import Iterator

from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.model.words import listed
from valgrind_lsp.run.confinement import mentions_refused_write
from valgrind_lsp.targets.system_libraries import libraries_defining

_MAX_QUOTED = 400

_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
# Each is matched from the start of a line, since quoted source can say "error:" too.
_ERROR = re.compile(
    r"""
      [^\s:][^:]* (?::\d+){1,2} :\ (?i:(?:fatal\ )?error):   # A compiler or Meson, with a place.
    | [^\s:]+ :\ (?i:(?:fatal\ )?error):                     # A tool, by its name.
    | (?:Fatal\ )?Error:\  | ERROR:\                         # gfortran; Meson.
    | error(?:\[\w+\])?:\                                    # rustc and Cargo.
    | CMake\ Error\b
    | [^\s:]+(?::\d+)?:\ \*\*\*\                             # make.
    | \S.*:\ (?:command\ )?not\ found$                       # The shell, in a recipe.
    | [^|]*:\ (?:undefined\ (?:reference|symbol)|multiple\ definition|cannot\ (?:find|open))
    """,
    re.VERBOSE,
)
# These say only that something else failed.
_AFTERMATH = re.compile(
    r"""
      \S+:\ (?:\*\*\*\ (?:\[|Waiting)|Leaving\ directory|Target\ .*\ not\ remade|build\ stopped)
    | \S+:\ error:\ (?:ld\ returned|linker\ command\ failed)
    | error:\ (?:could\ not\ compile|aborting\ due\ to|linking\ with)
    | compilation\ terminated | A\ full\ log\ can\ be\ found
    """,
    re.VERBOSE,
)
_UNDERLINE = re.compile(r"[ ~]*\^[ ~]*")
_FORTRAN_PLACE = re.compile(r"\S.*:\d+:\d+(?:-\d+)?:$")
_UNDEFINED = re.compile(
    r"undefined (?:reference to (?:symbol )?[`'\u2018]|symbol: )(\w+)(?![\w(:<])"
)


def build_failed(
    name: str, output: str, *, is_confined: bool = False, is_loose: bool = False
) -> BuildFailed:
    """After a failed link this searches the system's libraries, so call it in a thread."""
    plain = _COLOUR.sub("", output).strip()
    cause = _cause(plain.splitlines()).strip()[:_MAX_QUOTED].rstrip(".")
    if is_confined and mentions_refused_write(plain):
        remedy = (
            "This build may write only in its own folder. If it has to write elsewhere, name "
            "those paths in `writable`, under [defaults] in valgrind-lsp.toml."
        )
    else:
        remedy = _advice_on_libraries(plain, is_loose=is_loose) or "Fix that, and run again."
    return BuildFailed(f"The build of {name} failed, so nothing was checked: {cause}. {remedy}")


def _cause(lines: list[str]) -> str:
    for index, line in enumerate(lines):
        if _ERROR.match(line) and not _AFTERMATH.match(line):
            after = lines[index + 1 :]
            is_quoted_source = bool(after and _UNDERLINE.fullmatch(after[0]))
            if not is_quoted_source:
                return _in_full(line, lines[:index], after)
    others = [line for line in lines if line.strip() and not _AFTERMATH.match(line)]
    return (others or lines or ["it printed no reason"])[-1]


def _in_full(error: str, before: list[str], after: list[str]) -> str:
    """Some tools put the place, or the reason, on other lines."""
    if error.startswith(("Error:", "Fatal Error:")):
        for line in reversed(before):
            if _FORTRAN_PLACE.match(line):
                return f"{line} {error}"
    elif error.startswith("CMake Error"):
        return " ".join([error, *_indented(after)])
    elif error.startswith("error"):
        if after and (place := re.match(r"\s*--> (.*)", after[0])):
            return f"{place[1]}: {error}"
        if "Caused by:" in after:
            reason = after[len(after) - after[::-1].index("Caused by:") :]
            return " ".join([f"{error}:", *_indented(reason)])
    return error.strip().removeprefix("= note: ")


def _indented(lines: list[str]) -> Iterator[str]:
    for line in filter(None, lines):
        if not line.startswith(" "):
            return
        yield line.strip()


def _advice_on_libraries(output: str, *, is_loose: bool) -> str | None:
    libraries = libraries_defining(set(_UNDEFINED.findall(output)) - {"main"})
    if not libraries:
        return None
    facts = listed(f"lib{library} defines `{symbol}`" for library, symbol in libraries.items())
    flags = listed(f"`-l{library}`" for library in libraries)
    if is_loose:
        place = "to compile_flags.txt beside the source, or to `cflags` in valgrind-lsp.toml"
    else:
        place = "where the build files link the program, after its objects"
    return f"The system's {facts}. If that is what you mean to use, add {flags} {place}."
