"""Arguments and typed input that the user keeps for later runs. They live with their answers."""

import msgspec

from valgrind_lsp.model.notes import SavedInputUsed
from valgrind_lsp.targets.target import Target
from valgrind_lsp.workspace import answers


def save_arguments(target: Target, args: tuple[str, ...] | None, typed: bytes) -> None:
    root = target.workspace.root
    known = answers.recall(root)
    before = known.kept.get(target.name, answers.Kept())
    saved = answers.Kept(
        before.args if args is None else list(args),
        answers.remember_input(root, typed) if typed else before.input,
    )
    answers.remember(root, msgspec.structs.replace(known, kept=known.kept | {target.name: saved}))


def with_saved_arguments(target: Target) -> tuple[Target, SavedInputUsed | None]:
    """The target as the user wants it run, and a note if that is not how it is configured."""
    root = target.workspace.root
    saved = answers.recall(root).kept.get(target.name, answers.Kept())
    changes: dict[str, object] = {}
    if saved.args is not None:
        changes["args"] = saved.args
    if saved.input and (file := answers.input_file(root, saved.input)).is_file():
        changes["stdin"] = str(file)
    note = SavedInputUsed(None if saved.args is None else tuple(saved.args), "stdin" in changes)
    return target.with_settings(**changes), note if changes else None
