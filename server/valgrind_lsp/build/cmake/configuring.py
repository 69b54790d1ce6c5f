"""Configure a twin from scratch: like the user's own build folder, or else by a preset."""

import os
import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from valgrind_lsp.build.cmake.building import CMakeFolder, CMakePlace
from valgrind_lsp.build.cmake.folders import CACHE_FILE, LANGUAGES, TWINS_PRESET, Cache
from valgrind_lsp.build.cmake.presets import Preset, best_presets, require_preset
from valgrind_lsp.build.compiler import sanitizer_flags
from valgrind_lsp.build.system import BuildContext
from valgrind_lsp.build.twins import Twin, TwinNote
from valgrind_lsp.model.notes import DocsSwitchedOff, PresetFailed
from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.workspace.workspace import Workspace

MAX_PRESETS_TRIED = 3  # Configuring is slow, and a project can have dozens.

_AFTER_PROJECT = "CMAKE_PROJECT_INCLUDE"
_IS_FOR_DOCS = re.compile(r"(?i)(^|_)(docs?|documentation|doxygen|sphinx|man_?pages)$")
_OLDEST_POLICIES = "CMAKE_POLICY_VERSION_MINIMUM"


@dataclass(frozen=True)
class Configuring:
    workspace: Workspace
    root: Path
    twin: Twin
    place: CMakePlace
    context: BuildContext

    async def by_preset(self, presets: list[Preset]) -> list[TwinNote]:
        """With the best that works, or with none. Gives notes on those that were passed over."""
        context, folder = self.context, self.place.folder
        plain = replace(self, place=replace(self.place, like=Cache(folder, {}), preset=Preset("")))

        async def configure(name: str) -> None:
            await plain.with_options(["--preset", name, f"-D{TWINS_PRESET}:INTERNAL={name}"])

        if chosen := context.settings.preset:
            await require_preset(chosen, self.root, context)
            await configure(chosen)
            return []
        names, notes = await best_presets(presets, self.root, context)
        for name in names[:MAX_PRESETS_TRIED]:
            try:
                await configure(name)
                return notes
            except BuildFailed as failure:
                if any(map(self.workspace.holds, failure.refused)) and not self.place.mirror:
                    raise
                notes.append(PresetFailed(name))
        return [*notes, *await plain._by_default()]

    async def _by_default(self) -> list[TwinNote]:
        """A project's manual often needs a tool that is not installed, and no check needs it."""
        try:
            await self.with_options([])
        except BuildFailed as failure:
            folder = self.place.folder
            on = Cache.read(folder).switched("ON") if (folder / CACHE_FILE).is_file() else {}
            if failure.refused or not (manuals := tuple(filter(_IS_FOR_DOCS.search, on))):
                raise
            await self.with_options([f"-D{name}=OFF" for name in manuals])
            return [DocsSwitchedOff(manuals)]
        return []

    async def with_options(self, theirs: list[str]) -> None:
        only = self.place.like.only_config
        if only or not self.context.optimised:
            await self._as_kind(only or "Debug", theirs)
            return
        try:
            await self._as_kind("RelWithDebInfo", theirs)
        except BuildFailed as failure:
            if failure.refused:
                raise
            await self._as_kind("Release", theirs)  # Some projects allow only this and Debug.

    async def _as_kind(self, kind: str, theirs: list[str]) -> None:
        place, context = self.place, self.context
        self.twin.clear()
        options = ["-S", str(place.copy_of(self.root)), "-B", str(place.folder), *theirs]
        options.append(f"-DCMAKE_BUILD_TYPE={kind}")
        options += [f"-DCMAKE_CONFIGURATION_TYPES={kind}"] if place.like.has_configs else []
        flags = sanitizer_flags(context.sanitizers)  # CMake links with these flags too.
        flags += [f"-ffile-prefix-map={place.mirror.top}/=/"] if place.mirror else []
        if flags or place.like.only_config or kind == "Release":
            all_flags = shlex.join(
                ["-g", *(["-O2", "-DNDEBUG"] if context.optimised else []), *flags]
            )
            options += [f"-DCMAKE_{each}_FLAGS_{kind.upper()}={all_flags}" for each in LANGUAGES]
        # CMake 4 refuses a project that asks for an older one, though most of those build well.
        oldest = {_OLDEST_POLICIES: os.environ.get(_OLDEST_POLICIES, "3.5")}
        await place.configure(self.root, options, context.with_variables(oldest))


def forcing(flags: list[str], twin: CMakeFolder) -> dict[str, str]:
    """The changes that bring `-g` and these back, if the project has overwritten them."""
    script, theirs = twin.path / "valgrind-lsp-flags.cmake", Cache.read(twin.path)[_AFTER_PROJECT]
    levels = {each for each in twin.common_flags if each.startswith("-g")}
    has_lines = not twin.artifacts or (levels and "-g0" not in levels)
    if (has_lines and twin.common_flags.issuperset(flags)) or theirs == str(script):
        return {}
    options = " ".join(
        f'"$<$<COMPILE_LANGUAGE:{each}>:{";".join(["-g", *flags])}>"' for each in LANGUAGES
    )
    includes = (f"include([==[{each}]==])\n" for each in theirs.split(";") if each)
    links = " ".join(flags)
    script.write_bytes(
        os.fsencode(
            f"{''.join(includes)}add_compile_options({options})\nadd_link_options({links})\n"
        )
    )
    return {_AFTER_PROJECT: str(script)}
