"""DRD: data races, of which it knows one access, and misuse of the pthread API."""

import re
from collections.abc import Iterable, Sequence

from valgrind_lsp.findings import noise
from valgrind_lsp.findings.placing import Scope
from valgrind_lsp.model.finding import Fault, Focus, Severity, Shape
from valgrind_lsp.model.report import Error, Report
from valgrind_lsp.model.words import counted
from valgrind_lsp.system.valgrind import ReportFolder
from valgrind_lsp.tools.openmp.races import in_source_terms
from valgrind_lsp.tools.threads.checker import (
    ThreadChecker,
    is_inside_runtime,
    is_ordered_by_library,
    reads_only_settled_statics,
    retold,
)
from valgrind_lsp.tools.tool import in_valgrinds_words, xml_flags
from valgrind_lsp.workspace.config import Options

_CONFLICT = re.compile(r"Conflicting (load|store) by thread (\d+).* size (\d{1,20})")
_MISUSES = frozenset(
    "MutexErr CondErr CondDestrErr CondRaceErr CondWaitErr SemaphoreErr BarrierErr RwlockErr "
    "HoldtimeErr GenericErr InvalidThreadId".split()
)
_STORY = {
    "Allocation context": "allocated here",
    "Other segment start": "the other thread's access comes after this",
    "Other segment end": "the other thread's access comes before this",
    "first observed at": "it is first used here",
}


class Drd(ThreadChecker):
    """Finds data races and misuse of the thread API. It does not understand OpenMP or atomics."""

    name = "drd"
    action = "Check threads with DRD"

    def flags(self, folder: ReportFolder, options: Options) -> list[str]:
        # Signalling a condition variable after unlocking its mutex is correct, and common.
        return [*xml_flags(self.name, folder), "--report-signal-unlocked=no"]

    def faults(self, reports: Sequence[Report], scope: Scope) -> Iterable[Fault]:
        faults = [
            _explain(error)
            for report in reports
            for error in report.errors
            if scope.foreign or error.kind in _MISUSES or not _is_false_race(error, scope)
        ]
        faults = [in_source_terms(fault, scope.texts) for fault in faults]
        return sorted(faults, key=lambda fault: fault.focus.shape is not Shape.WRITE)


def _is_false_race(error: Error, scope: Scope) -> bool:
    if is_inside_runtime(error.stack):
        noise.count(noise.INSIDE_RUNTIME, scope)
        return True
    is_ordered = is_ordered_by_library(error.stack, scope) or _reads_a_settled_static(error, scope)
    noise.count(noise.ORDERED_UNSEEN, scope, is_ordered)
    return is_ordered


def _reads_a_settled_static(error: Error, scope: Scope) -> bool:
    """DRD does not know the other access, which may be the initialiser of a local static."""
    is_static = any(re.search(r"(BSS|Data) section of", each.text) for each in error.details)
    location = scope.ownership.location(error.stack)
    if not (is_static and location and error.text.startswith("Conflicting load")):
        return False
    return reads_only_settled_statics(location, scope.texts.get(location.path) or "")


def _explain(error: Error) -> Fault:
    if conflict := _CONFLICT.match(error.text):
        verb, shape = ("reads", Shape.READ) if conflict[1] == "load" else ("writes", Shape.WRITE)
        variable = _variable(error)
        severity, focus = Severity.WARNING, Focus(shape, variable)
        message = (
            f"Possible data race{f' on `{variable}`' if variable else ''}: thread {conflict[2]} "
            f"{verb} {counted(int(conflict[3]), 'byte')} here, while another thread uses them"
        )
    elif error.kind in _MISUSES:
        severity, focus = Severity.ERROR, Focus(Shape.CALL)
        message = re.sub(r": \w+ 0x.*|\.$", "", error.text)
    else:
        return in_valgrinds_words(error)
    related = retold(error, _STORY)
    return Fault(error.kind, severity, message, error.stack, related, focus, error.count)


def _variable(error: Error) -> str | None:
    """DRD gives a name only under `--read-var-info=yes`."""
    names = (re.search(r'inside \w+ var "(\w+)"', detail.text) for detail in error.details)
    return next((name[1] for name in names if name), None)
