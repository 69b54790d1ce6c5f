"""Loose Fortran files: a `program`, and the modules and procedures beside it that it uses."""

import asyncio
import re
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from valgrind_lsp.model.events import Step
from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.model.words import listed
from valgrind_lsp.run.folders import cache_subfolder, run_folder
from valgrind_lsp.run.process import Command, Runner
from valgrind_lsp.source.languages import Language, source_language
from valgrind_lsp.source.syntax import syntax_of
from valgrind_lsp.targets.build_errors import build_failed
from valgrind_lsp.targets.flags import build_note, compile_flags, find_compiler
from valgrind_lsp.targets.loose import LooseProgram
from valgrind_lsp.targets.mains import main_of, sources_in
from valgrind_lsp.targets.target import Built, Unrelated, Variant
from valgrind_lsp.workspace.folders import digest

_MODULE = re.compile(r"^\s*module\s+(\w+)\s*$", re.M)
_USE = re.compile(r"^\s*use\b(?:\s*,\s*\w+)?\s*(?:::)?\s*(\w+)", re.M)
_SUBMODULE = re.compile(r"^\s*submodule\s*\(\s*(\w+)", re.M)
_OPENMP = re.compile(r"^\s*[!c*]\$omp\b|\bomp_lib\b", re.M | re.I)


@dataclass(frozen=True)
class FortranProgram(LooseProgram):
    @property
    def origin(self) -> str:
        return "a source file with a Fortran program"

    async def build(self, runner: Runner, variant: Variant, needing: Path | None = None) -> Built:
        texts = await asyncio.to_thread(self._sources_in_order)
        if needing and needing not in texts:
            raise Unrelated
        runner.tell(Step(f"Building {self.name}"))
        compiler = find_compiler(Language.FORTRAN)
        user = self.flags()
        flags = compile_flags(compiler, Language.FORTRAN, variant, user)
        flags += ["-fopenmp"] if any(map(_OPENMP.search, texts.values())) else []
        home = cache_subfolder("programs", digest(self.main, self.name, variant))
        # Module files land here, and none of the user's old ones is read.
        with run_folder() as folder:
            sources = [str(source) for source in texts]
            words = [*compiler.words, *flags, *sources, *user.linker_inputs, "-o", "program"]
            outcome = await runner.run_to_end(Command(words, folder))
            if outcome.exit_code:
                raise build_failed(self.name, outcome.output)
            program = (folder / "program").replace(home / self.main.stem)
        return Built(program, texts, (build_note(texts, compiler.words[0], flags, variant),))

    def _sources_in_order(self) -> dict[Path, str]:
        """Each module before its users."""
        texts = {
            source: self.workspace.read_source(source) or ""
            for source in sources_in(self.workspace, self.main.parent)
            if source_language(source) is Language.FORTRAN
            and (source == self.main or not main_of(self.workspace, source))
        }
        code = {source: re.sub(r"!.*", "", text.lower()) for source, text in texts.items()}
        # A module in the program's own file wins over a sibling's of the same name.
        homes = {name: s for s in (*code, self.main) for name in _MODULE.findall(code.get(s, ""))}
        externals = {
            definition.name.lower(): source
            for source in (*code, self.main)
            if source not in homes.values() and (syntax := syntax_of(source, texts.get(source, "")))
            for definition in syntax.definitions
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
