"""What cachegrind and callgrind share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from valgrind_lsp.analysis.scope import Scope
from valgrind_lsp.model.measurement import MeasuredFile
from valgrind_lsp.model.notes import ForkedChildrenLeftOut
from valgrind_lsp.run.caches import cache_flags
from valgrind_lsp.run.inlining import ReadableBinaries
from valgrind_lsp.run.valgrind import ReportFolder
from valgrind_lsp.tools.common.tool import Measured, Tool
from valgrind_lsp.workspace.config import Options
from valgrind_lsp.workspace.files import real_path

if TYPE_CHECKING:
    from valgrind_lsp.model.profile import Profile


class CostProfiler(Tool):
    activity = "Profiling"
    profiles = counts_instructions = True

    def flags(self, folder: ReportFolder, options: Options) -> list[str]:
        return [*super().flags(folder, options), *cache_flags(options.caches)]

    def measure(self, files: "Sequence[MeasuredFile[Profile]]", scope: Scope) -> Measured:
        from valgrind_lsp.analysis import profiles  # Imports NumPy.

        def may_read(binary: Path) -> bool:
            return scope.is_own_run or scope.ownership.workspace.can_read(real_path(binary))

        owns = scope.ownership.owns_reported
        programs = [file for file in files if any(map(owns, file.measurement.files))] or files
        kept = profiles.without_repeats(programs)
        children = len(programs) - len(kept)
        profile = profiles.profile_of(kept, scope, ReadableBinaries(may_read))
        notes = (ForkedChildrenLeftOut(children),) if children else ()
        return Measured(profile, kept[0].command, notes)
