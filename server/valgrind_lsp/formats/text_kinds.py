"""The kind that Valgrind's XML would give to an error that its text log words this way."""

import re

_MEMCHECK = {
    "InvalidRead": r"Invalid read of size",
    "InvalidWrite": r"Invalid write of size",
    "InvalidFree": r"Invalid free\(\)",
    "InvalidJump": r"Jump to the invalid address",
    "InvalidMemPool": r"Illegal memory pool address",
    "MismatchedFree": r"Mismatched free\(\)",
    "MismatchedAllocateDeallocateSize": r"Mismatched .* size value",
    "MismatchedAllocateDeallocateAlignment": r"Mismatched .* alignment",
    "InvalidSizeAndAlignment": r"Invalid size value: \d+ alignment",
    "InvalidAlignment": r"Invalid alignment value",
    "InvalidSize": r"Unsafe allocation with size of zero|\w+\(\) invalid size value",
    "ReallocSizeZero": r"realloc\(\) with size 0",
    "UninitValue": r"Use of uninitialised value",
    "UninitCondition": r"Conditional jump or move depends",
    "SyscallParam": r"Syscall param ",
    "ClientCheck": r"\w+ byte\(s\) found during client check",
    "CoreMemError": r".* contains unaddressable byte",
    "Overlap": r"Source and destination overlap",
    "FishyValue": r"Argument '.*' of function .* has a fishy",
    "Leak_DefinitelyLost": r"[\d,]+ .*blocks are definitely lost in",
    "Leak_IndirectlyLost": r"[\d,]+ .*blocks are indirectly lost in",
    "Leak_PossiblyLost": r"[\d,]+ .*blocks are possibly lost in",
    "Leak_StillReachable": r"[\d,]+ .*blocks are still reachable in",
}
_HELGRIND = {
    "Race": r"Possible data race during",
    "LockOrder": r"Thread #\d+: lock order ",
    "UnlockUnlocked": r"Thread #\d+ unlocked a not-locked lock",
    "UnlockForeign": r"Thread #\d+ unlocked lock at \S+ currently held",
    "UnlockBogus": r"Thread #\d+ unlocked an invalid lock",
    "PthAPIerror": r"Thread #\d+'s call to \S+ failed",
    "Dubious": r"Thread #\d+: .*dubious",
    "Misc": r"Thread #\d+: ",
}
_DRD = {
    "ConflictingAccess": r"Conflicting (load|store) by thread",
    "CondDestrErr": r".*: cond \S+, mutex \S+ locked by thread",
    "CondRaceErr": r"Probably a race condition: condition variable",
    "CondWaitErr": r"Inconsistent association of condition variable",
    "HoldtimeErr": r"Acquired at:",
    "MutexErr": r".*: mutex 0x",
    "CondErr": r".*: cond 0x",
    "SemaphoreErr": r".*: semaphore 0x",
    "BarrierErr": r".*: barrier 0x",
    "RwlockErr": r".*: rwlock 0x",
    "InvalidThreadId": r".*invalid thread ID 0x",
    "GenericErr": r"The object at address \S+ is not an? ",
}
_TRACK_FDS = {
    "FdBadClose": r"File descriptor \d+: .* is already closed",
    "FdBadUse": r"File descriptor -?\d+ (was|Invalid)",
    "FdNotClosed": r"Open (file descriptor|\S+ socket) \d+",
}
_HEADLINES = _MEMCHECK | _HELGRIND | _DRD | _TRACK_FDS
_HEADLINE = re.compile("|".join(f"(?P<{kind}>{text})" for kind, text in _HEADLINES.items()))


def kind_of(line: str) -> str | None:
    match = _HEADLINE.match(line)
    return match.lastgroup if match else None


def tool_of(kind: str) -> str:
    return "helgrind" if kind in _HELGRIND else "drd" if kind in _DRD else "memcheck"
