"""What each kind of finding means, and its usual fix. The manual lists them from this."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from valgrind_lsp.source.languages import Language, source_language


@dataclass(frozen=True, slots=True)
class Explanation:
    title: str
    kinds: tuple[str, ...]
    meaning: str
    fix: str
    fixes: Mapping[Language, str] = field(default_factory=dict)  # Where `fix` does not suit.

    def fix_in(self, path: Path | None) -> str:
        language = source_language(path) if path else None
        return self.fixes.get(language, self.fix) if language else self.fix


def _about(title: str, kinds: str, meaning: str, fix: str, **fixes: str) -> Explanation:
    by_language = {Language[name.upper()]: words for name, words in fixes.items()}
    return Explanation(title, tuple(kinds.split()), meaning, fix, by_language)


EXPLANATIONS = {
    "Memory": (
        _about(
            "Invalid access",
            "InvalidRead InvalidWrite",
            "The program uses memory that it does not own: outside a block, in a freed block, or "
            "through a null or wild pointer.",
            "Outside a block, compare the index with the size that was allocated. In a freed "
            "block, look at which comes too early or too late: the release or the use. Otherwise, "
            "see where the pointer was last set.",
            fortran="Compare the index with the array's bounds, which `-fcheck=bounds` checks, "
            "and see that the array is allocated or the pointer associated.",
            rust="Look at the `unsafe` code or foreign call that made this pointer: its length, "
            "and whether its owner has since been dropped or has grown.",
        ),
        _about(
            "Invalid free",
            "InvalidFree",
            "The pointer is not the start of a live heap block: it was freed before, was moved, "
            "or never came from the heap.",
            "Free each block once, through the pointer that the allocation returned.",
            cpp="Release each block once, through the pointer that the allocation returned. A "
            "class that owns a pointer needs a copy constructor and an assignment operator.",
            fortran="Deallocate each target once, through a pointer to the whole of it, and "
            "`nullify` the other pointers to it.",
            rust="Give each allocation one owner: call `from_raw` once, and `mem::forget` what "
            "you have copied with `ptr::read`.",
        ),
        _about(
            "Mismatched release",
            "MismatchedFree MismatchedAllocateDeallocateSize MismatchedAllocateDeallocateAlignment",
            "A block is released in another way than it was allocated.",
            "Pair `malloc` with `free`, `new` with `delete` and `new[]` with `delete[]`. Give a "
            "base class a virtual destructor.",
            fortran="Release memory in the language that allocated it.",
            rust="Release memory with the allocator and the layout that gave it.",
        ),
        _about(
            "Uninitialised value",
            "UninitCondition UninitValue",
            "A value that was never set decides a branch or an address. Copying such a value is "
            "not reported, so the cause can be far from this line.",
            "Give the variable the value that it is meant to have, on every path that leads "
            "here. The related information names where it came from.",
        ),
        _about(
            "Bad memory given to the system",
            "SyscallParam CoreMemError",
            "A system call is given memory that is unset, or that the program does not own.",
            "Pass only the bytes that were filled. A struct needs each member set, and its "
            "padding is sent too.",
            fortran="Give every element and component a value before it is written.",
            rust="Pass only the bytes that were filled. A struct's padding is sent too.",
        ),
        _about(
            "Undefined behaviour",
            "UndefinedBehavior",
            "The language gives this no meaning: a signed overflow, a shift that is too far, a "
            "division by zero, an index outside its array, or a null or misaligned pointer. An "
            "optimiser may assume that it never happens.",
            "Check the operands first, or use a wider or an unsigned type. Read misaligned data "
            "with `memcpy`.",
            fortran="Check the operands first, or use a wider kind.",
        ),
        _about(
            "Invalid jump",
            "InvalidJump",
            "Execution goes to an address that holds no code.",
            "Check the function pointer, and look for an overrun of a local array, which "
            "overwrites the return address.",
        ),
        _about(
            "Overlapping copy",
            "Overlap",
            "`memcpy`, `strcpy` and their kin are undefined when source and destination overlap.",
            "Use `memmove`.",
            fortran="Do not pass the same array as two arguments when one of them is changed.",
            rust="Use `ptr::copy` in place of `copy_nonoverlapping`.",
        ),
        _about(
            "Suspicious size or alignment",
            "FishyValue ReallocSizeZero InvalidSize UnsafeZeroSize InvalidAlignment "
            "InvalidSizeAndAlignment",
            "An allocation asks for a size that is negative or zero, or for an alignment that is "
            "not allowed.",
            "Check the arithmetic that gives the size. An alignment is a power of two, and "
            "`aligned_alloc` needs a size that is a multiple of it.",
        ),
        _about(
            "Failed client request",
            "ClientCheck InvalidMemPool",
            "A check or a pool operation that the program makes through `memcheck.h` fails.",
            "Set the memory before checking it, and create a pool before using it.",
        ),
        _about(
            "File descriptor misuse",
            "FdBadClose FdBadUse FdNotClosed",
            "A descriptor is closed twice, used while not open, or never closed. Valgrind "
            "reports these under `--track-fds=yes`; 3.19 reports only the last.",
            "Close each descriptor once, on every path.",
        ),
    ),
    "Leaks": (
        _about(
            "Definite leak",
            "Leak_DefinitelyLost Leak_IndirectlyLost",
            "When the program ended, no pointer led to the memory allocated here. Blocks that "
            "only it pointed to are lost with it, and count toward its bytes.",
            "Find what is meant to own it, and have that free it once nothing else uses it.",
            cpp="Find what is meant to own it, and have that release it once nothing else uses "
            "it. A `std::unique_ptr` or a container does so by itself.",
            fortran="`deallocate` the pointer's target once nothing else uses it. An "
            "`allocatable` needs no `deallocate`.",
            rust="Look for `mem::forget`, `Box::leak`, an `into_raw` with no `from_raw`, or a "
            "cycle of `Rc` or `Arc`.",
        ),
        _about(
            "Possible leak",
            "Leak_PossiblyLost",
            "The block was never freed, and at exit only pointers into its middle remained. "
            "With a large array such a pointer is often chance.",
            "Keep the pointer that the allocation returned, and free it.",
            fortran="Keep a pointer to the whole array, and `deallocate` that.",
            rust="Drop its owner before the program ends, and join any thread that holds it.",
        ),
        _about(
            "Never freed",
            "Leak_StillReachable",
            "The block was never freed, though a global or static pointer still led to it. The "
            "system takes it back at exit, so it does harm only if it grows.",
            "Release it once nothing uses it, or set `reachable_leaks = false` to hide these.",
        ),
    ),
    "Threads": (
        _about(
            "Data race",
            "Race ConflictingAccess",
            "Two threads use the same memory, at least one writes, and nothing orders them. "
            "Valgrind does not see ordering by atomics, which is why the race is only possible.",
            "Hold the same mutex at both accesses, or give each thread its own copy.",
            fortran="Make the variable `private` or a `reduction`, or put both accesses in a "
            "`critical` section.",
        ),
        _about(
            "Lock-order inversion",
            "LockOrder",
            "Two locks are taken in one order here and in the other elsewhere. Two threads that "
            "do so at once wait for each other forever.",
            "Take them in one order everywhere.",
            cpp="Take them in one order everywhere, or together with `std::scoped_lock`.",
        ),
        _about(
            "Misuse of a lock",
            "UnlockUnlocked UnlockForeign UnlockBogus MutexErr RwlockErr HoldtimeErr",
            "A lock is released by a thread that does not hold it, taken twice, destroyed while "
            "held, or held for too long.",
            "Unlock once for each lock, in the same thread and on every path.",
            cpp="Unlock once for each lock, in the same thread, as a `std::lock_guard` does.",
        ),
        _about(
            "Misuse of the thread API",
            "PthAPIerror Misc Dubious CondErr CondDestrErr CondRaceErr CondWaitErr SemaphoreErr "
            "BarrierErr GenericErr InvalidThreadId",
            "A call on a thread, condition variable, semaphore or barrier fails or breaks its "
            "rules.",
            "Initialise the object before use and destroy it after its last user. Wait on a "
            "condition variable with its mutex held, and release locks before a thread ends.",
        ),
    ),
    "Advice from DHAT": (
        _about(
            "Blocks that are never used",
            "HeapNeverUsed",
            "In this run, nothing read or wrote any block that this line allocated.",
            "Allocate it only when it is first needed, or not at all.",
        ),
        _about(
            "Growing memory",
            "HeapGrowth",
            "What this line allocates is still in reach, but grew between two checks of the "
            "running program. If it grows with every request, it is a leak.",
            "Remove each entry once it is no longer needed, or put a limit on the cache or queue "
            "that holds them.",
        ),
        _about(
            "Many short-lived blocks",
            "HeapShortLived",
            "This line allocates at least 100 blocks, which on average live at most 2,000 "
            "instructions and 1% of the run, so allocating is a real part of their cost.",
            "Reuse one buffer, reserve a container's room, or keep small things on the stack.",
        ),
    ),
    "Advice on OpenMP": (
        _about(
            "Unbalanced loop",
            "UnbalancedLoop",
            "One thread has at least 1.2 times the mean of instructions, or 1.5 times that of "
            "working time, and the region lasts as long as that thread.",
            "Use `schedule(static, 1)` if the cost of an iteration grows steadily, and "
            "`schedule(dynamic)` if it is erratic.",
        ),
        _about(
            "Contended critical section",
            "ContendedCritical",
            "Threads spend at least a quarter of their working time waiting to enter this.",
            "Use a `reduction` or `atomic`, or gather results in each thread and merge them once.",
        ),
        _about(
            "Threads idle in a single",
            "IdleInSingle",
            "One thread spends a tenth of the run or more in a `single`, `master` or `masked` "
            "block, while the others wait.",
            "Share its work among the threads, or overlap it with work that does not need it.",
        ),
        _about(
            "Region too small",
            "RegionTooSmall",
            "Starting and joining the threads takes longer than the work that they do.",
            "Make an outer loop parallel, or use an `if` clause so that small cases run serially.",
        ),
        _about(
            "Large serial part",
            "LargeSerialPart",
            "At least 30% of the run is outside every parallel region, which bounds the speed-up.",
            "Profile the program, and make the next hot loop parallel.",
        ),
        _about(
            "Dependence between iterations",
            "LoopDependence",
            "When this loop was tried in parallel, two iterations used the same memory and one of "
            "them wrote it. The program as it stands has no such fault.",
            "Try an inner or outer loop, or give each iteration its own data.",
        ),
    ),
    "How the program ended": (
        _about(
            "Stopped here",
            "StoppedHere",
            "The run reached its time limit, and a thread was on this line. If it was waiting, "
            "the program may be deadlocked; if it was running, it may be in an endless loop.",
            "Look for what should have woken the thread or ended the loop. If the program is only "
            "slow, give it a smaller input or a longer time limit.",
        ),
        _about(
            "Crash",
            "FatalSignal",
            "A signal ended the program on this line, so the rest of it was not checked.",
            "Fix the earliest error first, as a crash often follows from it. For a stack "
            "overflow, end the recursion or move large arrays to the heap.",
        ),
        _about(
            "Failed test or unexpected exit status",
            "NonZeroExit",
            "A test failed, or the program reported a failure. So it may have stopped before the "
            "code that you meant to check.",
            "Make the test pass, or give the program `args` or `stdin` in `valgrind-lsp.toml`. If "
            "its status is right, set `expect_exit`.",
        ),
        _about(
            "Changed, but not reached",
            "NotReached",
            "You changed these lines and the run did not execute them, so a fault in them would "
            "not have been found.",
            "Add a test or a call that reaches them, or give the program input that does.",
        ),
    ),
}

_BY_KIND = {kind: each for group in EXPLANATIONS.values() for each in group for kind in each.kinds}


def explanation_of(kind: str) -> Explanation | None:
    return _BY_KIND.get(kind)


def title_of(kind: str) -> str:
    return _BY_KIND[kind].title if kind in _BY_KIND else kind
