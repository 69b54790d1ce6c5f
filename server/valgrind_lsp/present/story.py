"""The steps of a finding, in the order in which they happened."""

from valgrind_lsp.model.finding import Finding, Related

_EVENTS = {
    "InvalidRead": "read here",
    "InvalidWrite": "written here",
    "InvalidFree": "released here",
    "MismatchedFree": "released here",
    "MismatchedAllocateDeallocateSize": "deleted here",
    "UninitCondition": "tested here",
    "UninitValue": "used here",
    "SyscallParam": "passed on here",
    "Race": "this thread's access",
    "ConflictingAccess": "this thread's access",
}


def marked_step(finding: Finding) -> Related:
    event = "allocated here" if finding.bytes is not None else _EVENTS.get(finding.kind, "here")
    stack = () if finding.reported_at else finding.stack
    return Related(event, finding.location, stack, finding.span)


def steps_in_order(finding: Finding, most_others: int | None = None) -> list[Related]:
    others = [each for each in finding.related if each.stack][:most_others]
    if not finding.stack:
        return others
    earlier = [each for each in others if not each.is_later]
    return [*earlier, marked_step(finding), *(each for each in others if each.is_later)]
