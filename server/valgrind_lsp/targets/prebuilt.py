"""Programs that the user's own tools build: configured targets, executables and scripts."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.model.events import Step
from valgrind_lsp.run.process import Command, Runner
from valgrind_lsp.targets.build_errors import build_failed
from valgrind_lsp.targets.debug_index import source_texts
from valgrind_lsp.targets.target import Built, Target, Unrelated, Variant
from valgrind_lsp.workspace.config import CONFIG_NAME, words


@dataclass(frozen=True)
class ConfiguredProgram(Target):
    @property
    def origin(self) -> str:
        return f"[targets] of {CONFIG_NAME}"

    @property
    def program(self) -> Path:
        name = self.settings.program or ""
        here = self.workspace.root / name
        on_path = (
            None
            if "/" in name or here.exists()
            else shutil.which(name, path=self.settings.env.get("PATH"))
        )
        return Path(on_path).absolute() if on_path else here

    async def may_contain(self, path: Path) -> bool:
        if self.settings.sources is not None:
            return self.workspace.matches(path, self.settings.sources)
        if (
            self.settings.build
            and not (self.workspace.root / (self.settings.program or "")).exists()
        ):
            return True  # Building will tell.
        return path in await source_texts(self.workspace, self.program)

    async def build(self, runner: Runner, variant: Variant, needing: Path | None = None) -> Built:
        command = words(self.settings.build)
        before = await source_texts(self.workspace, self.program)
        if needing and (text := self.workspace.read_source(needing)) is not None:
            before[needing] = text
        if command:
            runner.tell(Step(f"Building {self.name}"))
            # A killed linker leaves a file that `make` would trust.
            build = Command(command, self.workspace.root, self.settings.env, must_finish=True)
            outcome = await runner.run_to_end(build)
            if outcome.exit_code:
                raise build_failed(self.name, outcome.output)
        after = await source_texts(self.workspace, self.program) if command else before
        if needing and self.settings.sources is None and after and needing not in after:
            raise Unrelated
        # Text read before the build is never newer than what was compiled.
        return Built(self.program, after | before, is_fresh=bool(command))


@dataclass(frozen=True)
class Executable(ConfiguredProgram):
    """A program or script named on the spot, which runs where the user stands."""

    started_in: Path

    @property
    def origin(self) -> str:
        return "an executable"

    @property
    def folder(self) -> Path:
        return super().folder if self.settings.cwd else self.started_in
