"""The text that a program is built from. Only the files that changed are read again."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from valgrind_lsp.source.includes import Includes
from valgrind_lsp.workspace.files import RealPaths
from valgrind_lsp.workspace.memo import Memo
from valgrind_lsp.workspace.workspace import Workspace, source_text

_text = Memo(source_text, most=10_000)


def read_texts(workspace: Workspace, paths: Iterable[Path]) -> dict[Path, str]:
    real_paths, texts = RealPaths(), {}
    for path in paths:
        with suppress(OSError):
            real = real_paths.of_file(path)
            if real and workspace.holds(real) and (text := _text(real)) is not None:
                texts[path] = text
    return texts


def with_includes(
    workspace: Workspace, sources: Sequence[Path], folders: Sequence[str | Path]
) -> dict[Path, str]:
    """The text of `sources`, and of every file of the workspace that they include."""
    return read_texts(workspace, Includes(workspace).reached_from(sources, folders))
