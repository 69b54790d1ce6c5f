"""The user's remembered answers, kept in their state folder: no file of a workspace can consent."""

import os
from pathlib import Path

import msgspec

from valgrind_lsp.workspace.folders import digest, state_folder


class Answers(msgspec.Struct, frozen=True):
    version: int = 1
    run_on_save: bool | None = None


def recall(folder: Path) -> Answers:
    try:
        return msgspec.json.decode(_file(folder).read_bytes(), type=Answers)
    except (OSError, msgspec.DecodeError):
        return Answers()  # The user is simply asked again.


def remember(folder: Path, answers: Answers) -> None:
    file = _file(folder)
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(f".{os.getpid()}")
    draft.write_bytes(msgspec.json.encode(answers))
    draft.replace(file)


def forget(folder: Path) -> None:
    _file(folder).unlink(missing_ok=True)


def _file(folder: Path) -> Path:
    return state_folder() / "answers" / f"{digest(folder)}.json"
