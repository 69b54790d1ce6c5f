"""A disposable copy of a loose program, with some of its source changed."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.run.scratch import make_scratch
from valgrind_lsp.source.includes import string_literals
from valgrind_lsp.targets.flags import UserFlags
from valgrind_lsp.targets.loose import LooseProgram
from valgrind_lsp.workspace.workspace import Workspace


def copy_of(target: LooseProgram, texts: Mapping[Path, str], top: Path) -> LooseProgram:
    """`top` stands for `/`, and `texts` are all the copy's sources."""
    workspace = target.workspace

    def there(path: Path) -> Path:
        return top / path.relative_to("/")

    named = (name for text in texts.values() for name in string_literals(text))
    make_scratch(workspace, target.folder.resolve(), top, named)
    for path, text in texts.items():
        there(path).parent.mkdir(parents=True, exist_ok=True)
        there(path).write_text(text, encoding="utf-8")
    flags = UserFlags.of(workspace, target.settings, target.main.parent)
    includes = [f"-I{there(folder)}" for folder in flags.include_folders]
    stdin = target.settings.stdin and str(workspace.root / target.settings.stdin)
    copy = replace(target, workspace=Workspace(there(workspace.root)), main=there(target.main))
    return copy.with_settings(
        cflags=[*includes, *flags.words], cwd=str(there(target.folder.resolve())), stdin=stdin
    )


def original_of(path: Path, top: Path) -> Path:
    return "/" / path.relative_to(top) if path.is_relative_to(top) else path
