"""What massif and DHAT share: from a run's files to one heap profile."""

from collections.abc import Sequence

from valgrind_lsp.analysis.heaps import advice, charged
from valgrind_lsp.analysis.scope import Scope
from valgrind_lsp.model.heap import Heap
from valgrind_lsp.model.measurement import MeasuredFile
from valgrind_lsp.model.notes import LargestProcess
from valgrind_lsp.tools.common.tool import Measured, Tool


class HeapProfiler(Tool):
    profiles = True

    def measure(self, files: Sequence[MeasuredFile[Heap]], scope: Scope) -> Measured:
        ownership = scope.ownership

        def has_own_code(file: MeasuredFile[Heap]) -> bool:
            stacks = map(ownership.resolved_stack, file.measurement.stacks())
            return any(ownership.owns(frame) for stack in stacks for frame in stack)

        if len(files) > 1:
            files = list(filter(has_own_code, files)) or files
        largest = max(files, key=lambda file: file.measurement.peak)
        heap = charged(largest.measurement, ownership, scope.texts)
        notes = (LargestProcess(len(files)), *largest.notes) if len(files) > 1 else largest.notes
        return Measured(heap, largest.command, notes, tuple(advice(heap, ownership)))
