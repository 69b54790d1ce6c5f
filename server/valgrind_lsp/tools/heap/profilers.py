"""Massif, which samples the heap over time, and DHAT, which accounts for every block."""

from collections.abc import Sequence

from valgrind_lsp.findings.placing import Scope
from valgrind_lsp.model.measurement import MeasuredFile
from valgrind_lsp.model.notes import LargestProcess
from valgrind_lsp.system.valgrind import MAX_CALLERS, ReportFolder
from valgrind_lsp.tools.heap.model import Heap
from valgrind_lsp.tools.heap.sites import advice, charged
from valgrind_lsp.tools.probe import Probe
from valgrind_lsp.tools.tool import Measured, Tool
from valgrind_lsp.workspace.config import Options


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


class Massif(HeapProfiler):
    """Samples the heap over time, with the lines that allocated it.

    Its peak is the largest sample. Of several processes, the one with the largest heap is shown.
    """

    name = "massif"
    action = "Profile the heap"
    activity = "Profiling the heap of"
    misses_mappings = True

    def flags(self, folder: ReportFolder, options: Options) -> list[str]:
        flags = [
            *super().flags(folder, options),
            "--detailed-freq=1",  # A program that never frees has no peak, and so no tree.
            "--threshold=0",
            "--peak-inaccuracy=0.1",
            f"--depth={MAX_CALLERS}",
            f"--time-unit={options.heap_time_unit}",
        ]
        # Whole pages include the stacks, and massif refuses to be asked for both.
        if options.heap_pages:
            flags.append("--pages-as-heap=yes")
        elif options.heap_stacks:
            flags.append("--stacks=yes")
        return flags

    def probe(self) -> Probe:
        from valgrind_lsp.tools.heap.probe import SnapshotProbe  # `show` starts no process.

        return SnapshotProbe()


class Dhat(HeapProfiler):
    """Counts each allocating line's blocks, bytes, lifetime, reads and writes.

    Its peak is exact.
    """

    name = "dhat"
    action = "Profile how blocks are used"
    activity = "Profiling the blocks of"
