"""The public shape of a JSON result. Lines and columns count from 1; paths are absolute."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.status import STATUS_MEANINGS, CaseStatus, Status

Activity = Literal["work", "barrier", "lock", "serial"]
Ordinal = Annotated[int, Meta(ge=1, lt=2**31)]
Count = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Cost = Annotated[dict[str, Count], Meta(description="Counts by event name.")]
FilePath = Annotated[str, Meta(pattern=r"^[^\u0000]*$")]
RelativeSource = Annotated[
    FilePath,
    Meta(description="`file:line`, where the debug information gives no absolute path."),
]


def _doc(text: str) -> Meta:
    return Meta(description=text)


class Frame(Struct):
    """One call in a stack, which lists the innermost first."""

    function: str | None = None
    object: Annotated[str | None, _doc("The executable or shared library.")] = None
    path: FilePath | None = None
    line: Ordinal | None = None
    source: RelativeSource | UnsetType = UNSET


class Related(Struct):
    """Another place in a finding's story."""

    message: str
    path: FilePath | None = None
    line: Ordinal | None = None
    stack: list[Frame] = []
    later: Annotated[bool, _doc("It follows the marked line.")] | UnsetType = UNSET


class Finding(Struct, kw_only=True):
    """A fault, on the innermost line of the user's code."""

    id: Annotated[
        str,
        _doc(
            "From the kind, and the functions and relative paths of the user's frames. It "
            "survives moved lines and another checkout."
        ),
    ]
    kind: Annotated[str, _doc("Such as `InvalidRead`. It is also a diagnostic's `code`.")]
    tool: Annotated[str, _doc("The tool that found it, if several ran.")] | UnsetType = UNSET
    severity: Annotated[Severity, _doc("Only an error or a warning fails a run.")]
    message: Annotated[str, _doc("Its wording may change.")]
    path: FilePath | None = None
    line: Ordinal | None = None
    column: Annotated[Ordinal | None, _doc("In characters.")] = None
    end_column: Annotated[Ordinal | None, _doc("Just past the underline.")] = None
    count: Annotated[int, _doc("Occurrences, or blocks for a leak.")] = 1
    bytes: Annotated[int, _doc("The size of a leak.")] | UnsetType = UNSET
    fatal: Annotated[bool, _doc("If the program died of it.")] | UnsetType = UNSET
    ranks: Annotated[list[int], _doc("The ranks that saw it, under a launcher.")] | UnsetType = (
        UNSET
    )
    tests: Annotated[list[str], _doc("The tests that saw it.")] | UnsetType = UNSET
    cases: (
        Annotated[list[str], _doc("The cases in which it arose, as their framework names them.")]
        | UnsetType
    ) = UNSET
    call_paths: (
        Annotated[list[str], _doc("An id for each way to a leak or bad address.")] | UnsetType
    ) = UNSET
    shape: Annotated[str, _doc("A digest of the marked code.")] | UnsetType = UNSET
    state: Annotated[Literal["new", "unchanged"], _doc("With a baseline only.")] | UnsetType = UNSET
    stack: list[Frame] = []
    related: Annotated[
        list[Related], _doc("The other steps of its story, such as where the block was freed.")
    ] = []
    advice: Annotated[str, _doc("What to change, if the cause is known.")] | UnsetType = UNSET


class LineCost(Struct):
    """The cost of one line, summed over the functions that it is part of."""

    path: FilePath | None
    line: Ordinal | None
    self: Cost
    key: Annotated[str, _doc("A digest of its text, to compare runs.")] | UnsetType = UNSET
    source: RelativeSource | UnsetType = UNSET


class Level(Struct):
    """One depth of a recursion; the last includes all that are deeper."""

    depth: int
    calls: Count
    self: Cost


class FunctionCost(Struct):
    """The cost of one function, with code inlined into it and all its recursion levels."""

    id: Annotated[int, _doc("By which the other tables name it.")]
    name: str
    object: str | None
    path: FilePath | None
    line: Ordinal | None
    self: Cost
    inclusive: Annotated[Cost, _doc("With what it calls.")] | UnsetType = UNSET
    calls: Count | UnsetType = UNSET
    cycle: Annotated[int | None, _doc("The `id` of its cycle of calls.")] | UnsetType = UNSET
    levels: list[Level] | UnsetType = UNSET
    source: RelativeSource | UnsetType = UNSET


class _AtLine(Struct, kw_only=True):
    path: FilePath | None
    line: Ordinal | None
    source: RelativeSource | UnsetType = UNSET


class Call(_AtLine, kw_only=True):
    """The calls from one line to one function. A recursive call's cost is counted once."""

    caller: int
    callee: int
    count: Count
    inclusive: Cost


class Charge(_AtLine, kw_only=True):
    """A line of the user's, with the library calls and inlined code that it causes."""

    function: int
    cost: Cost


class Cycle(Struct):
    """Functions that call one another."""

    id: int
    members: list[int]
    inclusive: Cost
    may_be_artefact: Annotated[
        bool, _doc("They may only share a function, and not really recurse.")
    ] = False


class Allocation(_AtLine, kw_only=True):
    """Calls of `malloc`, `new` and their kin that a line causes."""

    calls: Count
    estimate: bool


class Loop(_AtLine, kw_only=True):
    """A loop. With `estimate`, the counts are those of the compiled loop, which may differ."""

    last_line: Ordinal
    function: int
    depth: int
    entries: Annotated[Count | None, _doc("How often it was reached.")]
    iterations: Annotated[Count | None, _doc("How often its body started.")]
    estimate: bool
    self: Cost
    inclusive: Cost
    hot: Annotated[bool, _doc("It takes at least 10% of `main`'s instructions.")]
    is_divisible: Annotated[bool, _doc("Its body uses its counter.")]
    inlined: Annotated[int, _doc("The copy in `function` that has it.")] | UnsetType = UNSET


class LineKey(_AtLine, kw_only=True):
    """A digest of a line that has cost only through the code inlined there."""

    key: str


class InlinedFunction(_AtLine, kw_only=True):
    """The copy of one of the user's functions that was inlined into `host`."""

    id: int
    host: int
    name: str
    self: Cost
    inclusive: Cost | UnsetType = UNSET


Placed = Frame | LineCost | FunctionCost | _AtLine


class Row(Struct, array_like=True):
    """A line's cost within one function: index in `lines`, function id, counts in event order."""

    line: Annotated[int, Meta(ge=0)]
    function: int
    counts: list[Count]


class Inlined(Struct):
    """The part of the profile's tables that is of inlined functions. A call of one counts 0."""

    functions: list[InlinedFunction]
    rows: list[Row]
    calls: list[Call] = []
    charged: list[Charge] = []


class RankCost(Struct):
    """One rank's part of the totals."""

    rank: int
    totals: Cost


class Profile(Struct):
    """Where the program spent its instructions and misses."""

    events: Annotated[list[str], Meta(min_length=1)]
    totals: Cost
    caches: Annotated[dict[str, str], _doc('"size,ways,line" by cache.')] = {}
    lines: list[LineCost] = []
    functions: list[FunctionCost] = []
    rows: list[Row] = []
    ranks: list[RankCost] | UnsetType = UNSET
    calls: list[Call] | UnsetType = UNSET
    charged: list[Charge] | UnsetType = UNSET
    cycles: list[Cycle] | UnsetType = UNSET
    allocations: list[Allocation] | UnsetType = UNSET
    loops: list[Loop] | UnsetType = UNSET
    inlined: Inlined | UnsetType = UNSET
    line_keys: list[LineKey] | UnsetType = UNSET


class Usage(Struct):
    """DHAT's account of a line's blocks. `lifetime` is summed over them, in the `time_unit`."""

    blocks: int
    bytes: int
    peak_bytes: int
    lifetime: int
    read: int
    written: int


class Holder(Struct):
    """Bytes that came through one call path."""

    bytes: int
    stack: list[Frame]


class Site(Struct, kw_only=True):
    """Bytes that a line holds. It has no path if no line of the user's caused them."""

    path: FilePath | None = None
    line: Ordinal | None = None
    bytes: int
    paths: list[Holder] | UnsetType = UNSET
    usage: Usage | UnsetType = UNSET
    key: Annotated[str, _doc("A digest of the line's text.")] | UnsetType = UNSET


class Snapshot(Struct):
    """One of massif's samples. `extra` is the allocator's overhead."""

    time: int
    heap: int
    extra: int
    stack: int
    sites: list[Site] | UnsetType = UNSET


class Heap(Struct):
    """Heap use. `sites` are those of the snapshot `shown`, the largest with call paths."""

    time_unit: str
    peak: Annotated[int, _doc("Massif's largest sample, or DHAT's exact peak.")]
    snapshots: list[Snapshot] = []
    sites: list[Site] = []
    shown: Annotated[int, Meta(ge=0)] | None = None
    duration: int = 0
    counts_accesses: (
        Annotated[bool, _doc("If false, `read` and `written` mean nothing.")] | UnsetType
    ) = UNSET


class Place(Struct, kw_only=True):
    """A line of the user's; null for a place in a library."""

    path: FilePath | None = None
    line: Ordinal | None = None


class Construct(Place, kw_only=True):
    """A barrier, critical section or lock. `waited` has the nanoseconds of each thread."""

    kind: str
    entries: int
    waited: tuple[int, ...]


class Region(Place, kw_only=True):
    """An OpenMP parallel region. Times are nanoseconds of a native run; lists are by thread."""

    entries: int
    threads: int
    imbalance: Annotated[float, _doc("The busiest thread over the mean.")]
    basis: Literal["instructions", "time"]
    elapsed: int
    work: tuple[int, ...]
    at_barriers: tuple[int, ...]
    at_locks: tuple[int, ...]
    instructions: tuple[int, ...]
    has_tasks: bool
    constructs: list[Construct]


class Lane(Struct):
    """One thread's stretches, each as start, end, activity and an index in `places`."""

    rank: int | None
    thread: int
    stretches: list[tuple[int, int, Activity, int]]


class Timeline(Struct):
    """What each OpenMP thread did. With `is_cut`, the lanes hold only the start of the run."""

    duration: int
    serial: int
    is_cut: bool
    places: list[Place]
    lanes: list[Lane]


class Case(Struct):
    """One of a test's cases, as its framework names it. A test with no framework is one case."""

    test: str
    name: str
    status: CaseStatus


class Tests(Struct):
    """How much of the project's test suite ran."""

    ran: Annotated[int, _doc("How many tests ran. A test with many cases counts once.")]
    total: Annotated[int, _doc("How many tests there are.")]
    failed: Annotated[list[str], _doc("The names of those that failed.")] = []
    names: Annotated[list[str], _doc("The names of those that ran.")] | UnsetType = UNSET
    unaffected: (
        Annotated[int, _doc("How many did not run, as no change reaches them.")] | UnsetType
    ) = UNSET
    costs: (
        Annotated[dict[str, Cost], _doc("A profile's totals, by completed test.")] | UnsetType
    ) = UNSET
    cases: Annotated[list[Case], _doc("Those that ran or were skipped.")] = []


class Shard(Struct):
    """The K and N of `--shard K/N`."""

    part: Ordinal
    parts: Ordinal


class FileReach(Struct):
    """One file's lines. A line in neither list has no code in what ran, or is in doubt."""

    path: FilePath
    reached: list[Ordinal]
    unreached: list[Ordinal]


class Reach(Struct):
    """Which lines of the user's own files ran. Absent where that is not known."""

    files: list[FileReach]


class Build(Struct):
    """Which build of the program ran."""

    name: str
    optimised: Annotated[bool | None, _doc("Null if it is not known.")] = None


class Unused(Struct):
    """A suppression that matched nothing."""

    name: str
    path: FilePath
    line: Ordinal


class Outline(Struct, kw_only=True):
    """What every result has, whatever it measured."""

    schema: Annotated[Literal[1], _doc("The format's version. A new field does not change it.")]
    tool: Annotated[str, _doc("The tool that ran, or the first of several.")]
    tools: Annotated[list[str], _doc("All the tools, if several ran.")] | UnsetType = UNSET
    valgrind_version: str | None = None
    root: Annotated[FilePath, _doc("The workspace's folder.")]
    target: Annotated[str | None, _doc("What was run.")] = None
    build: Build | UnsetType = UNSET
    command: Annotated[list[str], _doc("The program and its arguments.")] = []
    exit_code: Annotated[int | None, _doc("The program's own. It is negative for a signal.")] = None
    status: Annotated[
        Status, _doc(" ".join(f"`{name}`: {text}" for name, text in STATUS_MEANINGS.items()))
    ]
    notes: Annotated[
        list[str], _doc("Sentences for the user. With no verdict, the first says why.")
    ] = []
    note_codes: Annotated[
        list[str], _doc("A stable name for each of `notes`, in the same order.")
    ] = []
    findings: list[Finding] = []
    fixed: Annotated[list[Finding], _doc("The baseline's findings that are gone.")] | UnsetType = (
        UNSET
    )
    suppressed: Annotated[int, _doc("Errors that suppressions hid.")] = 0
    unused_suppressions: Annotated[
        list[Unused], _doc("The suppressions that matched nothing.")
    ] = []
    tests: Annotated[Tests, _doc("If the project's tests ran.")] | UnsetType = UNSET
    shard: Annotated[Shard, _doc("With `--shard`.")] | UnsetType = UNSET
    totals: (
        Annotated[dict[str, Count], _doc("In a small baseline, in place of `profile`.")] | UnsetType
    ) = UNSET
    reach: Annotated[Reach, _doc("The lines that ran, if that is known.")] | UnsetType = UNSET


class Result(Outline, kw_only=True):
    """The outcome of a tool, or of several checkers, on one program or suite."""

    profile: Annotated[Profile, _doc("From callgrind and cachegrind.")] | UnsetType = UNSET
    heap: Annotated[Heap, _doc("From massif and dhat.")] | UnsetType = UNSET
    regions: Annotated[list[Region], _doc("From the tool openmp.")] | UnsetType = UNSET
    timeline: Annotated[Timeline, _doc("From the tool openmp.")] | UnsetType = UNSET
