"""Have a build folder make programs, and record the source that each was made from."""

import asyncio
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path

from valgrind_lsp.targets.debug_index import sources_of
from valgrind_lsp.targets.projects.project import Artifact, BuildFolder, Discovery
from valgrind_lsp.targets.target import Built
from valgrind_lsp.targets.texts import read_texts
from valgrind_lsp.workspace.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Builder:
    workspace: Workspace
    home: BuildFolder
    discovery: Discovery

    async def build(
        self,
        artifacts: Sequence[Artifact],
        needing: Path | None = None,
        touched: Set[Path] = frozenset(),
    ) -> dict[Artifact, Built]:
        """Build the artifacts. With `touched`, drop those that contain none of those files."""
        if not artifacts:
            return {}
        home = self.home
        listed = {source for each in artifacts for source in each.sources}
        saved = frozenset(filter(None, [needing]))
        # Text read before the build is never newer than what was compiled.
        texts = await self._own_texts(listed | saved)
        # Debug information does not name a header that holds only macros.
        wanted = [replace(each, sources=each.sources | saved) for each in artifacts]
        artifacts = await home.build(wanted, self.discovery)
        binaries = [path for each in artifacts for path in (each.path, *each.libraries)]
        named = await sources_of(self.workspace, binaries) if home.may_omit_sources else {}
        programs = {}
        for artifact in artifacts:
            held = {s for p in (artifact.path, *artifact.libraries) for s in named.get(p, ())}
            if held and touched and touched.isdisjoint(held):
                continue
            texts |= await self._own_texts(held - texts.keys())
            own = (held or artifact.sources) | {needing}
            programs[artifact] = Built(
                artifact.path,
                {path: text for path, text in texts.items() if path in own},
                home.notes,
                is_fresh=not artifact.is_prebuilt,
                libraries=artifact.libraries,
                env=home.environment(artifact),
                build=home.described(artifact),
                build_folder=home.folder,
            )
        return programs

    async def _own_texts(self, paths: Iterable[Path]) -> dict[Path, str]:
        own = filter(self.workspace.owns, paths)
        return await asyncio.to_thread(read_texts, self.workspace, own)


def combined(programs: Sequence[Built]) -> Built:
    """The first program, with the sources and binaries of all the others added."""
    first = programs[0]
    texts = {path: text for each in programs for path, text in each.texts.items()}
    binaries = {path for each in programs for path in (each.program, *each.libraries)}
    return replace(first, texts=texts, libraries=tuple(sorted(binaries - {first.program})))
