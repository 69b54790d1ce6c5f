"""From a run's massif or DHAT files to one heap profile."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from valgrind_lsp.analysis.heaps import advice, charged, stacks_in
from valgrind_lsp.analysis.ownership import Ownership
from valgrind_lsp.analysis.placing import Texts, place
from valgrind_lsp.model.heap import Heap, HeapFile
from valgrind_lsp.model.result import Result


def with_heap(
    result: Result, files: Sequence[HeapFile], ownership: Ownership, texts: Texts
) -> Result:
    def has_own_code(file: HeapFile) -> bool:
        stacks = map(ownership.resolved_stack, stacks_in(file.heap))
        return any(ownership.owns(frame) for stack in stacks for frame in stack)

    programs = (len(files) > 1 and list(filter(has_own_code, files))) or list(files)
    largest = max(programs, key=lambda file: file.heap.peak)
    heap = charged(largest.heap, ownership, texts)
    for site in heap.sites:
        if site.location:
            texts.get(site.location.path)
    return replace(
        result,
        heap=heap,
        command=result.command or largest.command,
        findings=(*result.findings, *place(advice(heap, ownership), ownership, texts)),
        notes=(*result.notes, *_notes(heap, len(programs), largest.trees_left_out)),
    )


def _notes(heap: Heap, processes: int, trees_left_out: int) -> Iterator[str]:
    if processes > 1:
        yield f"Each of {processes:,} processes has a heap of its own; this is the largest."
    if not heap.is_sampled:
        return
    yield "Massif samples, so its peak is the largest sampled. DHAT's is exact."
    if trees_left_out:
        yield f"The lines of {trees_left_out:,} snapshots were not read; `--format html` has them."
    if heap.shown is None:
        yield "No snapshot has call paths. Give massif `--detailed-freq=1` to see the lines."
    elif (held := heap.snapshots[heap.shown].heap) < heap.peak:
        yield f"The lines are those of the largest snapshot with call paths, at {held:,} bytes."
