"""Have a build folder make programs, and record the source that each was made from."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from valgrind_lsp.build.sources import read_texts, sources_of
from valgrind_lsp.build.system import Artifact, BuildContext, BuildFolder
from valgrind_lsp.model.case import Built
from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.source.includes import Includes, folder_of
from valgrind_lsp.workspace.workspace import Workspace

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Builder:
    workspace: Workspace
    folder: BuildFolder
    context: BuildContext
    unbuilt: dict[Artifact, BuildFailed] = field(default_factory=dict)

    async def build(
        self,
        artifacts: Sequence[Artifact],
        containing: Path | None = None,
        affected: Set[Path] = frozenset(),
    ) -> dict[Artifact, Built]:
        """Those that fail go to `unbuilt`. With `affected`, drop those that have none of them."""
        if not artifacts:
            return {}
        folder = self.folder
        listed = {source for each in artifacts for source in each.sources}
        saved = frozenset(filter(None, [containing]))
        # Text read before the build is never newer than what was compiled.
        texts = await self._own_texts(listed | saved)
        # Debug information does not name a header that holds only macros.
        wanted = [replace(each, sources=each.sources | saved) for each in artifacts]
        made: list[Artifact] = []

        async def build(some: Sequence[Artifact]) -> None:
            made.extend(await folder.build(some, self.context))

        self.unbuilt.update(await build_what_builds(wanted, build, lambda each: each.sources))
        artifacts = made
        binaries = [path for each in artifacts for path in (each.path, *each.libraries)]
        named = await sources_of(self.workspace, binaries) if folder.may_omit_sources else {}
        programs, includes = {}, Includes(self.workspace)
        for artifact in artifacts:
            held = {s for p in (artifact.path, *artifact.libraries) for s in named.get(p, ())}
            if held and affected and affected.isdisjoint(held):
                continue
            unnamed = await asyncio.to_thread(self._headers_without_code, artifact, held, includes)
            texts |= await self._own_texts((held | unnamed) - texts.keys())
            own = (held or artifact.sources) | unnamed | {containing}
            programs[artifact] = Built(
                artifact.path,
                {path: text for path, text in texts.items() if path in own},
                folder.notes,
                is_fresh=not artifact.is_prebuilt,
                libraries=artifact.libraries,
                env=folder.environment(artifact),
                build=folder.described(artifact),
                build_folder=folder.path,
                lacks_saved_file=bool(held and saved and saved.isdisjoint(held | unnamed)),
            )
        return programs

    def _headers_without_code(
        self, artifact: Artifact, sources: set[Path], includes: Includes
    ) -> set[Path]:
        """A result goes stale when one of these changes, though no binary names them."""
        folders = {*map(str, artifact.include_folders), *map(folder_of, sources)}
        return set(includes.reached_from(sources, sorted(folders), every_match=True)) - sources

    async def _own_texts(self, paths: Iterable[Path]) -> dict[Path, str]:
        own = filter(self.workspace.owns, paths)
        return await asyncio.to_thread(read_texts, self.workspace, own)


async def build_what_builds(
    wanted: Sequence[T],
    build: Callable[[Sequence[T]], Awaitable[object]],
    sources_in: Callable[[T], Set[Path]],
) -> dict[T, BuildFailed]:
    """Gives those that do not build. Not every build system can go on after an error."""
    failures: dict[T, BuildFailed] = {}
    pending = [list(wanted)] if wanted else []
    while pending:
        try:
            await build(group := pending.pop())
        except BuildFailed as failure:
            if failure.refused:  # That is for the build system to deal with.
                raise
            is_again = any(failure.first_error == each.first_error for each in failures.values())
            faulty = _source_of(failure, set[Path]().union(*map(sources_in, wanted)))
            broken = [each for each in group if faulty in sources_in(each)]
            # The same error twice is in something that many of them need, such as a header.
            if not broken and (len(group) == 1 or is_again):
                broken = group
            failures |= dict.fromkeys(broken, failure)
            rest = [each for each in group if each not in failures]
            half = 0 if broken else len(rest) // 2
            pending += filter(None, [rest[half:], rest[:half]])
    return failures


def _source_of(failure: BuildFailed, sources: Set[Path]) -> Path | None:
    """The compiler names it from a folder that we do not know."""
    place = re.match(r"(?:\.\.?/)*([^:]+):\d+:", failure.first_error)
    fitting = [each for each in sources if place and f"/{each}".endswith(f"/{place[1]}")]
    return fitting[0] if len(fitting) == 1 else None


def combined(programs: Sequence[Built]) -> Built:
    """The first program, with the sources and binaries of all the others added."""
    first = programs[0]
    if len(programs) == 1:
        return first
    texts = {path: text for each in programs for path, text in each.texts.items()}
    binaries = {path for each in programs for path in each.binaries}
    return replace(first, texts=texts, libraries=tuple(sorted(binaries - {first.program})))
