"""The user's remembered answers, kept in their state folder: no file of a workspace can consent."""

import os
import shutil
from pathlib import Path

import msgspec

from valgrind_lsp.workspace.config import TargetSettings
from valgrind_lsp.workspace.folders import digest, state_folder


class Kept(msgspec.Struct, frozen=True):
    """How the user last chose to run a program."""

    args: list[str] | None = None
    input: str | None = None  # The name of its `input_file`.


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


def remember_choice(folder: Path, topic: str, choices: list[str]) -> None:
    known = recall(folder)
    remember(folder, msgspec.structs.replace(known, choices=known.choices | {topic: choices}))


def keep(folder: Path, target: str, args: tuple[str, ...] | None, typed: bytes) -> None:
    """Arguments and typed input, for the target's later runs."""
    known = recall(folder)
    before, file = known.kept.get(target, Kept()), input_file(folder, digest(typed))
    if typed:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.write_bytes(typed)
    kept = Kept(before.args if args is None else list(args), file.name if typed else before.input)
    remember(folder, msgspec.structs.replace(known, kept=known.kept | {target: kept}))


def kept_settings(folder: Path, target: str) -> TargetSettings | None:
    kept = recall(folder).kept.get(target, Kept())
    file = input_file(folder, kept.input or "")
    stdin = str(file) if file.is_file() else None
    return TargetSettings(args=kept.args, stdin=stdin) if stdin or kept.args is not None else None


def input_file(folder: Path, name: str) -> Path:
    return _file(folder).with_suffix("") / name


def _file(folder: Path) -> Path:
    return state_folder() / "answers" / f"{digest(folder)}.json"
