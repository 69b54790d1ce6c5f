"""Read a recipe's line: its commands, and the files that each would compile, link or copy."""

import fnmatch
import glob
import os
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, dropwhile, groupby
from pathlib import Path

from valgrind_lsp.build.make.plan import Action, Kind, Step
from valgrind_lsp.build.mirror.wrapper_script import MAKES_NO_CODE, without_outputs
from valgrind_lsp.build.mirror.wrappers import COMPILER
from valgrind_lsp.model.case import may_be_a_path
from valgrind_lsp.source.languages import source_language
from valgrind_lsp.workspace.files import path_in

ONLY_TALKS = ("echo", "printf", ":", "true", "make", "command", "which")

_SCRIPTS = (".sh", ".bash", ".bats", ".py", ".pl", ".rb", ".lua", ".tcl", ".exp", ".t")
_SUBSTITUTION = re.compile(r"`(?:\\.|[^`\\])*`|\$\((?:[^()]|\([^()]*\))*\)")
_SHELL_WORD = re.compile(r"\w+=.*|if|then|else|do|exec|env|time|[{}!]", re.DOTALL)
_ARCHIVER = re.compile(r"([\w.]+-)*ar(-\d+)?")
_TAKES_A_VALUE = {
    *("-o", "-L", "-l", "-I", "-D", "-U", "-J", "-x", "-MF", "-MT", "-MQ", "-include"),
    *("-isystem", "-iquote", "-Xlinker", "-rpath", "-version-info", "-release"),
}


@dataclass(frozen=True, slots=True)
class ShellCommand:
    words: tuple[str, ...]
    cwd: Path

    @property
    def program(self) -> str:
        return self.words[0].rpartition("/")[2]

    @property
    def paths(self) -> list[Path]:
        """Each word, as if it named a file."""
        return [path_in(self.cwd, word) for word in self.words if may_be_a_path(word)]


def commands_in(line: str, cwd: Path) -> Iterator[ShellCommand]:
    """The simple commands of one line. Nothing is executed, so substitutions come out empty."""
    line = line.replace("\\\n", " ").replace("\n", " ; ")  # With `.ONESHELL`, it is a script.
    lexer = shlex.shlex(_SUBSTITUTION.sub("", line), posix=True, punctuation_chars=";&|()")
    lexer.whitespace_split = True
    try:
        tokens = list(lexer)
    except ValueError:
        return
    for is_separator, group in groupby(tokens, lambda token: bool(re.fullmatch("[;&|()]+", token))):
        words = () if is_separator else tuple(dropwhile(_SHELL_WORD.fullmatch, group))
        if words[:1] == ("cd",):
            cwd = path_in(cwd, words[-1])
        elif words:
            yield ShellCommand(words, cwd)


def actions_of(command: ShellCommand, outputs: Collection[Path]) -> list[Action]:
    """`outputs` are the files that earlier commands would have made."""
    words, cwd = command.words, command.cwd
    if command.program in ONLY_TALKS:
        return []
    if command.program in ("cp", "mv", "ln"):
        return _copy(command, outputs)
    if _ARCHIVER.fullmatch(command.program):
        # The members follow the archive, and may have any suffix.
        if not (names := list(dropwhile(lambda name: not name.endswith(".a"), words[1:]))):
            return []
        members = _expanded(names[1:], cwd, outputs)
        return [Action(Kind.ARCHIVE, path_in(cwd, names[0]), members, words)]
    # Before the compiler there may be `ccache`, or libtool and its options.
    for index, word in enumerate(words[:8]):
        if COMPILER.fullmatch(word.rpartition("/")[2]):
            if "/" in word and path_in(cwd, word) in outputs:  # A product may be called `cc` too.
                continue
            actions = _compile_or_link(words[index + 1 :], cwd, outputs)
            return [replace(each, words=words, compiler=word) for each in actions]
    return []


def with_outputs_apart(
    recipe: Iterable[ShellCommand], steps: Mapping[Path, Step], mirror: Path
) -> Iterator[ShellCommand]:
    """A recipe may build and run one program after another under one name. Each gets its own.

    What it would build outside the mirror, as in /tmp, is built inside.
    """
    renamed: dict[Path, str] = {}
    for command in recipe:
        words = [renamed.get(path_in(command.cwd, word), word) for word in command.words]
        made = [each.output for each in actions_of(command, steps) if each.compiler]
        for number in count(1) if len(made) == 1 else ():
            path = made[0] if made[0].is_relative_to(mirror) else command.cwd / made[0].name
            path = path.with_stem(f"{path.stem}-{number}") if number > 1 else path
            words = [*without_outputs(words), "-o", str(path)]
            if path not in steps or steps[path].action.words == tuple(words):
                renamed[made[0]] = str(path)
                break
        yield replace(command, words=tuple(words))


def _compile_or_link(words: Sequence[str], cwd: Path, outputs: Collection[Path]) -> list[Action]:
    if not MAKES_NO_CODE.isdisjoint(words):
        return []
    values: dict[str, list[str]] = {"-o": [], "-L": [], "-l": []}
    names, remaining = [], iter(words)
    for word in remaining:
        if word in _TAKES_A_VALUE:
            values.setdefault(word, []).append(next(remaining, ""))
        elif word[:2] in ("-o", "-L", "-l"):
            values[word[:2]].append(word[2:])
        elif not word.startswith("-"):
            names.append(word)
    inputs = _expanded(names, cwd, outputs)
    output = path_in(cwd, values["-o"][-1]) if values["-o"] else None
    if "-c" in words or "-r" in words:
        if output:
            return [Action(Kind.OBJECT, output, inputs)]
        sources = filter(source_language, inputs)
        return [Action(Kind.OBJECT, cwd / f"{each.stem}.o", (each,)) for each in sources]
    if not inputs or (output and output.suffix == ".gch"):
        return []
    for name in values["-l"]:
        files = [name[1:]] if name[:1] == ":" else [f"lib{name}.{s}" for s in ("la", "so", "a")]
        places = [path_in(cwd, f"{folder}/{file}") for folder in values["-L"] for file in files]
        # A library that no rule makes can change too, wherever it turns out to be.
        inputs += tuple([place for place in places if place in outputs] or places)
    output = output or cwd / "a.out"
    if output.suffix == ".la":  # Without `-rpath`, libtool makes an archive.
        return [Action(Kind.SHARED_LIBRARY if "-rpath" in words else Kind.ARCHIVE, output, inputs)]
    return [Action(Kind.SHARED_LIBRARY if "-shared" in words else Kind.PROGRAM, output, inputs)]


def _copy(command: ShellCommand, outputs: Collection[Path]) -> list[Action]:
    names = [word for word in command.words[1:] if not word.startswith("-")]
    if len(names) != 2:
        return []
    original, copy = (path_in(command.cwd, name) for name in names)
    if copy.is_dir():
        copy /= original.name
    if original not in outputs:  # A symbolic link's text starts from the link's own folder.
        original = path_in(copy.parent, names[0])
    is_of_a_product = original in outputs and copy != original
    return [Action(Kind.COPY, copy, (original,), command.words)] if is_of_a_product else []


def _expanded(names: Sequence[str], cwd: Path, outputs: Collection[Path]) -> tuple[Path, ...]:
    paths = []
    for name in names:
        if "*" in name:
            found = (path_in(cwd, each) for each in glob.glob(name, root_dir=cwd))  # noqa: PTH207
            pattern = str(path_in(Path(glob.escape(str(cwd))), name))
            paths += sorted({*found, *(p for p in outputs if fnmatch.fnmatch(str(p), pattern))})
        elif re.search(r"\.\w+$", name) and not re.search(r"[$<>]", name):
            paths.append(path_in(cwd, name))
    return tuple(paths)


def is_script(path: Path) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):  # noqa: PTH113
        return False
    with path.open("rb") as file:
        return path.suffix in _SCRIPTS or file.read(2) == b"#!"
