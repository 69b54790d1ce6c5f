"""Give a program a `client` in `valgrind-lsp.toml`."""

import json
import re
import tomllib

from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.system.replacing import write_whole
from valgrind_lsp.workspace.config import CONFIG_NAME, words
from valgrind_lsp.workspace.workspace import Workspace

_EXAMPLE = "python3 load.py"


async def set_a_client(editor: Editor, workspace: Workspace, target: str) -> None:
    if not editor.has_terminal:  # Nor can it ask for text.
        line = f"client = {_quoted(_EXAMPLE)}"
        table = _new_table(workspace, target, line).strip().replace("\n", "`, then `")
        editor.tell(f"Put your own command in {CONFIG_NAME}: `{table}`.", Severity.INFORMATION)
        return
    question = f"Which command exercises {target}, and then ends?"
    if not (command := await editor.ask_for_text(question, _EXAMPLE)):
        return
    file = workspace.root / CONFIG_NAME
    try:
        words(command)
        text = file.read_bytes().decode() if file.exists() else ""
        text = _with_client(text, workspace, target, f"client = {_quoted(command)}")
        tomllib.loads(text.removeprefix("\ufeff"))
        write_whole(file, text.encode())
    except (OSError, ValueError) as error:
        raise Problem(
            f"The `client` of {target} cannot be put in {CONFIG_NAME}: {error}."
        ) from None
    editor.tell(f"{CONFIG_NAME} now has the client. The next save runs it.", Severity.INFORMATION)


def _with_client(text: str, workspace: Workspace, target: str, line: str) -> str:
    ending = "\r\n" if "\r\n" in text else "\n"
    header = rf"""(?m)^\ufeff?[ \t]*\[\s*targets\s*\.\s*["']?{re.escape(target)}["']?\s*\].*\n"""
    if found := re.search(header, text):
        return text[: found.end()] + line + ending + text[found.end() :]
    table = _new_table(workspace, target, line).replace("\n", ending)
    return text.rstrip("\r\n") + 2 * ending + table if text else table


def _new_table(workspace: Workspace, target: str, line: str) -> str:
    """A project's program needs only its name. A loose one is named after its source."""
    is_loose = target not in workspace.config.targets and is_code(workspace.root / target)
    program = f"program = {_quoted(target)}\n" if is_loose else ""
    return f"[targets.{_quoted(target)}]\n{program}{line}\n"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # Such a string means the same in TOML.
