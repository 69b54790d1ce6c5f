"""Source text as coloured pieces, which a page shows as text."""

from functools import cache, lru_cache
from pathlib import Path

from pygments.lexers import get_lexer_by_name
from pygments.token import Token, _TokenType

from valgrind_lsp.source.languages import Language, is_header, source_language
from valgrind_lsp.source.text import split_lines, with_newlines

_LEXERS = {Language.C: "c", Language.CPP: "cpp", Language.FORTRAN: "fortran", Language.RUST: "rust"}
# The first that fits applies. profile.css has a colour for each letter.
_LETTERS = (
    (Token.Comment.Preproc, "m"),
    (Token.Comment.PreprocFile, "s"),
    (Token.Comment, "c"),
    (Token.Keyword.Type, "t"),
    (Token.Keyword, "k"),
    (Token.String, "s"),
    (Token.Number, "n"),
    (Token.Name.Function, "f"),
    (Token.Name.Builtin, "t"),
)
_PLAIN = " "

Lines = list[list[str]]  # Each line's pieces. The first character of a piece says its colour.


def plain(text: str) -> Lines:
    return [[_PLAIN + line] for line in split_lines(text.rstrip())]


@lru_cache(maxsize=128)  # An editor writes the page again after each run.
def highlighted(path: Path, text: str) -> Lines:
    language = Language.CPP if is_header(path) else source_language(path)
    if language is None:
        return plain(text)
    name = "fortranfixed" if path.suffix.lower() in (".f", ".for") else _LEXERS[language]
    lines: Lines = [[]]
    tokens = get_lexer_by_name(name, stripnl=False).get_tokens(with_newlines(text).rstrip())
    for kind, token in tokens:
        for index, part in enumerate(token.split("\n")):
            if index:
                lines.append([])
            _append(lines[-1], _letter(kind), part)
    return lines[:-1]  # Pygments ends the last line too.


def _append(pieces: list[str], letter: str, text: str) -> None:
    if pieces and (pieces[-1][0] == letter or text.isspace()):
        pieces[-1] += text
    elif text:
        pieces.append(letter + text)


@cache
def _letter(kind: _TokenType) -> str:
    return next((letter for family, letter in _LETTERS if kind in family), _PLAIN)
