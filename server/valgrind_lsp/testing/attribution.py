"""In which of a batch's cases a fault arose, as far as its stacks tell."""

import re
from dataclasses import dataclass
from itertools import chain

from msgspec.structs import replace

from valgrind_lsp.model.finding import Fault
from valgrind_lsp.model.stack import Stack
from valgrind_lsp.testing.batches import Batch

_OUTSIDE_CASES = re.compile(r"_GLOBAL__sub_|__static_initialization|__run_exit_handlers|call_init")
_IN_FRAMEWORK = re.compile(r"\b(testing|Catch|doctest|boost|test)::")


@dataclass(frozen=True, slots=True)
class Attribution:
    batch: Batch
    counts_repeats: bool  # A tool reports an error once, and only memcheck says that it came again.

    def of(self, fault: Fault) -> Fault:
        framework, cases = self.batch.framework, self.batch.cases
        if framework is None:
            return replace(fault, cases=(cases[0].title,))
        members = [each.member for each in cases if each.member]
        frames = chain(reversed(fault.stack), *(reversed(each.stack) for each in fault.related))
        bodies = ((frame, framework.members_in(frame, members)) for frame in frames)
        frame, fitting = next((each for each in bodies if each[1]), (None, members))
        if frame is None and _is_outside_cases(fault.stack):
            return fault
        names = tuple(dict.fromkeys(each.name for each in fitting))
        certain, doubtful = (names, ()) if len(names) == 1 else ((), names)
        if fault.bytes is None and (fault.count > 1 or not self.counts_repeats):
            doubtful = tuple(each.name for each in members if each.name not in certain)
        return replace(fault, cases=certain, suspects=doubtful, case_frame=frame)


def _is_outside_cases(stack: Stack) -> bool:
    functions = [frame.function or "" for frame in stack]
    is_mains_own = "main" in functions and not any(map(_IN_FRAMEWORK.search, functions))
    return is_mains_own or any(map(_OUTSIDE_CASES.search, functions))
