"""What CMake and Meson share: a build folder apart from the sources, the user's or a twin.

A project that writes among its sources all the same is built from a mirror of them.
"""

import asyncio
import os
import re
from abc import abstractmethod
from collections.abc import Sequence, Set
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from valgrind_lsp.build.mirror import Mirror
from valgrind_lsp.build.system import SEARCH_DEPTH, BuildContext, BuildFolder, BuildSystem, Rules
from valgrind_lsp.build.twins import sealing
from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.system.cache import cache_subfolder
from valgrind_lsp.system.sandbox.confinement import Confinement
from valgrind_lsp.workspace.files import folders_with, path_in
from valgrind_lsp.workspace.folders import digest

_NINJA_RULE = re.compile(r"(?m)^build ((?:\$.|[^:$])+): \S+ (.*)")


@dataclass(frozen=True)
class Place:
    """A build folder, and the sources that it is built from."""

    folder: Path
    protected: Path | None = None  # A twin's build may never write in this, the workspace.
    mirror: Mirror | None = None

    def copy_of(self, path: Path) -> Path:
        return self.mirror.copy_of(path) if self.mirror else path

    def original_of(self, path: Path) -> Path:
        return self.mirror.original_of(path) if self.mirror else path

    async def run(self, words: Sequence[str], cwd: Path, what: str, context: BuildContext) -> None:
        if self.protected:
            confinement = context.runner.confinement or Confinement.of_only(self.protected)
            how = "in a build folder of our own, with `-g` and the options of any that you have"
            context = replace(context, confinement=confinement, differences=(how,))
        mirror = self.mirror
        writes = [self.folder, mirror.home] if mirror else [self.folder]
        try:
            async with sealing(self.folder):
                with mirror.being_built() if mirror else nullcontext():
                    await context.run(words, cwd, what, writes)
        except BuildFailed as failure:
            raise failure.without(str(mirror.top)) if mirror else failure from None

    async def update_mirror(self, products: frozenset[Path] = frozenset()) -> None:
        """The user's own copy of a product must not stand in for ours."""
        if mirror := self.mirror:
            theirs = set(map(mirror.original_of, products))
            await asyncio.to_thread(mirror.update, theirs.__contains__)
            # It may link a dependency that the user has built with CMake.
            for folder in folders_with("CMakeCache.txt", mirror.original, SEARCH_DEPTH):
                if not any(folder in each.parents for each in theirs):
                    mirror.borrow(mirror.copy_of(folder))


class OutOfTree(BuildSystem):
    can_sanitize = True

    async def prepared(self, context: BuildContext, files: Set[Path]) -> BuildFolder | None:
        try:
            return await self._prepared(context, files)
        except BuildFailed as failure:
            if not self.takes_note_of(failure):
                raise
        return await self._prepared(context, files)

    def takes_note_of(self, failure: BuildFailed) -> bool:
        """From now on its twins build from a mirror, and a save uses a twin."""
        is_ours = any(map(self.workspace.holds, failure.refused))
        if is_news := is_ours and not self._writes_sources.exists():
            self._writes_sources.touch()
        return is_news

    @abstractmethod
    async def _prepared(self, context: BuildContext, files: Set[Path]) -> BuildFolder | None: ...

    @property
    def _writes_sources(self) -> Path:
        return cache_subfolder("writes-sources") / digest(self.root)

    def _must_use_twin(self, context: BuildContext) -> bool:
        """The user's own build would write among the sources, which a save leaves alone."""
        is_barred = context.is_confined and not context.settings.writable
        return is_barred and self._writes_sources.exists()

    def _place_at(self, folder: Path) -> Place:
        if folder.parent != self.twin.parent:
            return Place(folder)
        mirror = Mirror(self.workspace.root, folder.with_name(f"{folder.name}-sources"))
        return Place(folder, self.workspace.root, mirror if self._writes_sources.exists() else None)


async def ninja_rules(folder: Path, ninja: str, context: BuildContext) -> Rules:
    """Those of its files, and the headers that it has learned of from the compiler."""
    learned = await context.read([ninja, "-t", "deps"], folder, "the list of headers", [folder])

    def rules() -> Rules:
        for output, inputs in re.findall(r"(?m)^(\S.*): #deps .*\n((?:    .*\n)*)", learned):
            yield folder / output, (path_in(folder, name.strip()) for name in inputs.splitlines())
        for file in (folder / "build.ninja", *folder.glob("CMakeFiles/impl-*.ninja")):
            for sides in _NINJA_RULE.findall(os.fsdecode(file.read_bytes())):
                outputs, inputs = ([path_in(folder, w) for w in ninja_words(s)] for s in sides)
                yield from ((output, inputs) for output in outputs)

    return rules()


async def ninja_restat(
    folder: Path, ninja: str, products: Sequence[Path], context: BuildContext
) -> None:
    """For what a custom command makes, Ninja goes by the date in its log."""
    names = {os.path.relpath(each, folder) for each in products if each.suffix != ".o"}
    if names:
        with suppress(BuildFailed):  # Before version 1.10, it cannot be told.
            await context.read([ninja, "-t", "restat", *names], folder, "Ninja's log", [folder])


def ninja_words(text: str) -> list[str]:
    return [ninja_text(word) for word in re.findall(r"(?:\$.|[^ $])+", text)]


def ninja_text(word: str) -> str:
    """Ninja escapes a space, a colon or a dollar with a dollar."""
    return re.sub(r"\$(.)", r"\1", word)
