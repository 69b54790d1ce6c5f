"""Watch `make check` go through its recipes, with a shell that only notes what it is given.

A dry run prints the same lines, but not the variables that each would get.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile, islice, takewhile
from pathlib import Path

from valgrind_lsp.build.make.commands import ShellCommand
from valgrind_lsp.build.mirror.wrapper_script import REHEARSAL_DESCRIPTOR

ASSIGNMENT = re.compile(r"\w+=.*", re.DOTALL)

_SCRIPT = Path(__file__).with_name("rehearsal.sh")
_NOTE = 'sh "$VALGRIND_LSP_REHEARSAL" --note'
RULES = f"""
%: private .SHELLFLAGS = /dev/fd/{REHEARSAL_DESCRIPTOR}
%: private export VALGRIND_LSP_TARGET = $@
%: private export VALGRIND_LSP_SHELL = $(SHELL)
%.o %.lo: private .SHELLFLAGS = -c true
%.log: private TESTS_ENVIRONMENT += {_NOTE.replace("$", "$$")}
check-TESTS: private TESTS_ENVIRONMENT += {_NOTE.replace("$", "$$")}
check-TESTS: private export VALGRIND_LSP_XFAIL = $(XFAIL_TESTS)
"""
# With `extdebug`, bash skips a command if its DEBUG trap fails. So a line's loops and variables
# work, and each command that is not bash's own is only noted.
_EXPANDING = rf"""
shopt -s extdebug
own='^(for|case|cd|echo|printf|export|unset|set|exit|test|true|false|continue|break|:|\[|\[\[)( |$)'
names_files='^(basename|dirname|ls|find|sed|tr|cut|sort)( |$)'
assignment='^[[:alnum:]_]+=([^ ]*|[^ ]*[$`].*[)`][^ ]*)$'
noted() {{
    [[ $BASH_COMMAND =~ $own || $BASH_COMMAND =~ $assignment ]] && return 0
    [[ $BASH_SUBSHELL -gt 1 && $BASH_COMMAND =~ $names_files ]] && return 0
    eval '{_NOTE}' "$BASH_COMMAND" || exit 1
    return 1
}}
"""
# After `||` a line may only give up or count, as we see just the way that it takes on success.
_GIVES_UP = r"\|\|\s*(?=exit|false|\w+=|[{(][^})]*(exit|false|\w=))"
_NAMES_A_FILE = r"\$\((base|dir)name [^()`|]*\)|`(base|dir)name [^()`|]*`"
_HARMLESS = re.compile(rf"{_GIVES_UP}|{_NAMES_A_FILE}|&&|\d?>\s*/dev/null|\d?>&\d|exit \$\?|\$\(\(")
# With one of these, a line does more than start programs and stop if one fails.
_MORE_THAN_STARTING = re.compile(
    r"[|&>`]|<<|\$\(|\$\?|(^|[\s;(])(!|while|until)\s|(test|\[) +(! +)?-[^nz ] "
)


@dataclass(frozen=True, eq=False)
class Noted:
    """A recipe's line, or one command."""

    words: tuple[str, ...]
    cwd: Path
    env: dict[str, str]
    stdin: Path | None
    is_line: bool

    @property
    def target(self) -> str:
        return self.env.get("VALGRIND_LSP_TARGET", "")

    @property
    def shell(self) -> list[str]:
        return self.env.get("VALGRIND_LSP_SHELL", "/bin/sh").split()

    @property
    def expected_failures(self) -> list[str]:
        return self.env.get("VALGRIND_LSP_XFAIL", "").split()


def environment(records: Path) -> dict[str, str]:
    return {"VALGRIND_LSP_REHEARSAL": str(_SCRIPT), "VALGRIND_LSP_NOTES": str(records / "notes")}


def notes_in(records: Path, name: str = "notes") -> list[Noted]:
    file = records / name
    return list(_notes(os.fsdecode(file.read_bytes()) if file.exists() else ""))


def only_starts_programs(line: str) -> bool:
    is_told_of_failure = "else" not in line.split() or re.search(
        r"\belse\b.*(exit|\w=)", line, re.S
    )
    return bool(is_told_of_failure) and not _MORE_THAN_STARTING.search(_HARMLESS.sub("", line))


def is_sure_to_end(line: Noted) -> bool:
    """When it is expanded, where every program succeeds."""
    return not re.search(r"\b(while|until)\s", line.words[0])


def without_assignments(noted: Noted) -> ShellCommand:
    return ShellCommand(tuple(dropwhile(ASSIGNMENT.fullmatch, noted.words)) or (":",), noted.cwd)


def expanding(lines: Sequence[Noted], records: Path) -> list[str] | None:
    """The command that leaves `expansions` in `records`. None if there is no bash."""
    script = [_EXPANDING]
    for index, line in enumerate(lines):
        notes = shlex.quote(str(records / str(index)))
        env = [f"{name}={value}" for name, value in line.env.items() if name.isidentifier()]
        body = shlex.quote(f"trap noted DEBUG; {line.words[0]}")
        start = (
            f"cd {shlex.quote(str(line.cwd))}; export {shlex.join(env)} VALGRIND_LSP_NOTES={notes}"
        )
        script.append(f"({start}; eval {body}) </dev/null &>/dev/null && : >{notes}.passed")
    (file := records / "expand.bash").write_bytes(os.fsencode("\n".join([*script, "exit 0"])))
    return [bash, str(file)] if (bash := shutil.which("bash")) else None


def expansions(lines: Sequence[Noted], records: Path) -> dict[Noted, list[Noted]]:
    """The commands of each line that passes if they all do."""
    passed = (pair for pair in enumerate(lines) if (records / f"{pair[0]}.passed").exists())
    return {line: notes_in(records, str(index)) for index, line in passed}


def _notes(text: str) -> Iterator[Noted]:
    fields = iter(text.split("\0"))
    while len(start := list(islice(fields, 3))) == 3:
        cwd, stdin, count = start
        first, *rest = islice(fields, int(count))
        env = dict(pair.partition("=")[::2] for pair in takewhile(bool, fields))
        is_line, is_file = first != "--note", stdin.startswith("/") and Path(stdin).is_file()
        words = (first,) if is_line else tuple(rest)
        yield Noted(words, Path(cwd), env, Path(stdin) if is_file else None, is_line)
