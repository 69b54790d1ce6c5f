"""The user's remembered answers, kept in their state folder: no file of a workspace can consent."""

import os
import shutil
from pathlib import Path

import msgspec

from valgrind_lsp.workspace.folders import digest, state_folder


class Kept(msgspec.Struct, frozen=True):
    """How the user last chose to run a program."""

    args: list[str] | None = None
    input: str | None = None  # As `remember_input` named it.


class Answers(msgspec.Struct, frozen=True):
    version: int = 1
    run_on_save: bool | None = None
    kept: dict[str, Kept] = {}  # By target.
    choices: dict[str, list[str]] = {}  # By question, the newest first.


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
    shutil.rmtree(input_file(folder, ""), ignore_errors=True)


def remember_input(folder: Path, typed: bytes) -> str:
    file = input_file(folder, digest(typed))
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    file.write_bytes(typed)
    return file.name


def input_file(folder: Path, name: str) -> Path:
    return _file(folder).with_suffix("") / name


def _file(folder: Path) -> Path:
    return state_folder() / "answers" / f"{digest(folder)}.json"
