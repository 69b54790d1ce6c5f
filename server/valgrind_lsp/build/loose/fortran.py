"""Loose Fortran files: a `program`, and the modules and procedures beside it that it uses."""

import asyncio
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from valgrind_lsp.build.compiler import compile_flags, described, find_compiler
from valgrind_lsp.build.loose import LooseProgram
from valgrind_lsp.build.loose.mains import main_of, sources_in
from valgrind_lsp.build.target import Unrelated, Variant
from valgrind_lsp.model.case import Built
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.model.words import listed
from valgrind_lsp.source.languages import Language, is_fortran
from valgrind_lsp.source.syntax import definitions_in
from valgrind_lsp.system.cache import run_folder
from valgrind_lsp.system.process import Command, Runner
from valgrind_lsp.workspace.files import real_path

_MODULE = re.compile(r"^\s*module\s+(\w+)\s*$", re.M)
_USE = re.compile(r"^\s*use\b(?:\s*,\s*\w+)?\s*(?:::)?\s*(\w+)", re.M)
_SUBMODULE = re.compile(r"^\s*submodule\s*\(\s*(\w+)", re.M)
_OPENMP = re.compile(r"^\s*[!c*]\$omp\b|\bomp_lib\b", re.M | re.I)


@dataclass(frozen=True)
class FortranProgram(LooseProgram):
    @property
    def origin(self) -> str:
        return "a source file with a Fortran program"

    async def build(
        self, runner: Runner, variant: Variant, containing: Path | None = None
    ) -> Built:
        texts = await asyncio.to_thread(self._sources_in_order)
        if containing and containing not in texts:
            raise Unrelated
        runner.tell(Step(f"Building {self.name}"))
        compiler = find_compiler(Language.FORTRAN)
        user = self.flags()
        flags = compile_flags(compiler, Language.FORTRAN, variant, user)
        flags += ["-fopenmp"] if any(map(_OPENMP.search, texts.values())) else []
        with run_folder() as top:
            cwd, sources = _stand_in(top, real_path(self.cwd), texts)
            real_places = [f"-fdebug-prefix-map={top}=", f"-I{self.main.parent}"]
            words = [*compiler.words, *real_places, *flags, *sources, *user.linker_inputs]
            draft = top / "a.out"
            command = Command([*words, "-o", str(draft)], cwd)
            told = [*compiler.words, *flags, *sources, *user.linker_inputs]
            program = await self.link(runner, command, draft, variant, told)
        return Built(program, texts, build=described(texts, compiler.words[0], flags, variant))

    def _sources_in_order(self) -> dict[Path, str]:
        """Each module before its users."""
        texts = {
            source: self.workspace.read_source(source) or ""
            for source in sources_in(self.workspace, self.main.parent)
            if is_fortran(source) and (source == self.main or not main_of(self.workspace, source))
        }
        code = {source: re.sub(r"!.*", "", text.lower()) for source, text in texts.items()}
        # A module in the program's own file wins over a sibling's of the same name.
        homes = {name: s for s in (*code, self.main) for name in _MODULE.findall(code.get(s, ""))}
        externals = {
            definition.name.lower(): source
            for source in (*code, self.main)
            if source not in homes.values()
            for definition in definitions_in(source, texts.get(source, ""))
        }
        needs: dict[Path, set[Path]] = {}
        pending = [self.main]
        while pending:
            if (source := pending.pop()) in needs or source not in code:
                continue
            used = _USE.findall(code[source]) + _SUBMODULE.findall(code[source])
            needs[source] = {homes[name] for name in used if name in homes} - {source}
            pending += needs[source]
            pending += [
                externals[w] for w in set(re.findall(r"\w+", code[source])) & set(externals)
            ]
            pending += [s for s in code if source in map(homes.get, _SUBMODULE.findall(code[s]))]
        try:
            return {source: texts[source] for source in TopologicalSorter(needs).static_order()}
        except CycleError as cycle:
            names = listed(source.name for source in cycle.args[1][1:])
            raise BuildFailed(f"The modules in {names} use each other. Break the circle.") from None


def _stand_in(top: Path, cwd: Path, sources: Iterable[Path]) -> tuple[Path, list[str]]:
    """A folder under `top` to compile in, and links by which the sources are named from there.

    gfortran has no `-fmacro-prefix-map`, so only a relative name gives a relative `__FILE__`. The
    real `cwd` will not do: module files land there, and the user's old ones would be read first.
    """
    folder = top / cwd.relative_to("/")
    folder.mkdir(parents=True, exist_ok=True)
    names = []
    for source in sources:
        link = top / source.relative_to("/")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(source)
        name = os.path.relpath(source, cwd)
        names.append(f"./{name}" if name.startswith(("-", "@")) else name)
    return folder, names
