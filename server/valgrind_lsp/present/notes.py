"""Notes in words. A note states a fact, and each front end adds the remedy that works there."""

import shlex
from enum import Enum, auto

from valgrind_lsp.model import notes as n
from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.words import capitalised, counted, listed, percent, readable_bytes
from valgrind_lsp.present.counters import name_of

STALE = "Stale: the source has changed since this run."

_OLD_DWARF = (
    "This Valgrind is older than the compiler's DWARF forms: build with `-gdwarf-4` and without "
    "`-gsplit-dwarf`, or install a newer Valgrind."
)
_NO_REACH = "Which lines ran is not known"
_UNCHECKED_CONSTRUCTS = {
    "simd": "between `simd` lanes",
    "teams": "between `teams`",
    "target": "on a `target` device",
}
# The notes that have no facts of their own to fill in.
_SENTENCES: dict[type[n.Note], str] = {
    n.UnreadableDebugInfo: f"Valgrind cannot read this debug information. {_OLD_DWARF}",
    n.NoParallelRegion: (
        "No OpenMP region was seen. Build with GCC and `-fopenmp`, with libgomp as a shared "
        "library (clang's libomp is not traced), and let the program end by returning or by `exit`."
    ),
    n.HugeOpenFilesLimit: (
        "Valgrind cannot start under this huge limit on open files. Lower it with `ulimit -n "
        "65536`, or start the container with `--ulimit nofile=65536`."
    ),
    n.NoTestRanOwnCode: (
        "No test ran any of the project's code, so nothing was checked. Add a test that starts "
        "one of its programs, or name a program to run."
    ),
    n.JudgedOnTheSum: (
        "The baseline has no figures for each test, so only their sum was judged. Record it "
        "again, with `--format baseline`."
    ),
    n.ReportCut: (
        "Valgrind's report stops early, so it may hold only some of the findings. Valgrind was "
        "probably killed, or the program replaced itself with another; run it again."
    ),
    n.NewFailed: (
        "A `new` asked for more memory than Valgrind can give. Valgrind cannot throw "
        "`std::bad_alloc`, so it ended the program there. Ask for less, or use `std::nothrow`."
    ),
    n.TooManyThreads: (
        "The program has more threads at once than Valgrind had room for; this is no fault in "
        'your code. Raise the limit with `valgrind_args = ["--max-threads=20000"]`.'
    ),
    n.NoLineSeen: f"{_NO_REACH}: no code that ran has debug information about your files.",
    n.LogIsTheUsers: f"{_NO_REACH}, as `valgrind_args` changes the log that would list them.",
    n.OptimisedRunsOnce: (
        f"{_NO_REACH}. In optimised code, recording them may need a second run, and this input "
        "cannot be given twice. Give it as a file."
    ),
    n.RankStartedAProgram: f"{_NO_REACH}: under a launcher, a second process can empty the list.",
    n.ReachIsApproximate: (
        "The lines reached are approximate, as an optimiser moves and merges the code of lines."
    ),
    n.LeaksSwitchedOff: "Leaks were not checked, as ASAN_OPTIONS has `detect_leaks=0`.",
    n.OutOfMemory: "Valgrind ran out of memory. Try a smaller input.",
    n.CrashedBeforeTrace: "The program crashed, so it wrote no trace. Check its memory first.",
    n.StackAndGlobalsUnchecked: (
        "Memcheck sees only the code that this run reached, and does not see overruns of arrays "
        "that are global or on the stack. The tool `asan` sees those."
    ),
    n.UndefinedValuesUnchecked: (
        "AddressSanitizer sees only the code that this run reached, and does not see uses of "
        "uninitialised values. Memcheck sees those."
    ),
    n.OtherSchedulesUnchecked: (
        "No races were seen in this run; other inputs or timings may still have some."
    ),
    n.StaticLibgomp: "libgomp is linked statically. Link it as a shared library.",
    n.LlvmOpenMp: "this program uses LLVM's libomp. Use the tool `tsan`.",
    n.FoundInCopy: (
        "These races were seen in a copy, in which threads stand for the lanes of each `simd` "
        "loop, and each `atomic` is a `critical`."
    ),
    n.NewerLibgomp: "this program uses parts of libgomp that are newer than those we know.",
    n.NoValgrindHeaders: (
        "Valgrind's headers were not found. Install them: the package is `valgrind-devel` where "
        "they do not come with Valgrind."
    ),
    n.PartlyUnreadDebugInfo: (
        "Valgrind did not understand all of the DWARF debug information, so lines and inlined "
        f"calls may be missing. {_OLD_DWARF}"
    ),
    n.UnoptimisedProfile: (
        "This profile is of an unoptimised build, so its costs are not those of the program that "
        "you ship."
    ),
    n.LoopCountsEstimated: (
        "Iterations marked ≈ are those of the compiled loop, which an optimiser may have unrolled "
        "or vectorised. An unoptimised build gives exact counts."
    ),
    n.PeakIsSampled: "Massif samples, so its peak is the largest sampled. DHAT's is exact.",
    n.NoCallPaths: "No snapshot has call paths. Give massif `--detailed-freq=1` to see the lines.",
    n.TasksShowAsWaiting: "Tasks run inside barriers, so their time shows as waiting.",
    n.TimelineCut: "The timeline holds only the start of the run; the totals are whole.",
    n.NoOptimisedTwin: (
        "This project puts its programs outside the build folder, where an optimised build would "
        "replace yours, so none was built."
    ),
    n.PresetsUnreadable: (
        "The presets were passed over, as CMake cannot read them. `cmake --list-presets` shows why."
    ),
    n.SourceChanged: STALE,
}
_ABOUT_TESTS: dict[type[n.Note], str] = {
    n.TestsFailed: "Failed under Valgrind",
    n.TestsSkippedThemselves: "These tests skipped themselves",
    n.TestsRanNoOwnCode: "Not counted, as they ran none of the project's code",
    n.TestsUnchecked: "Could not be checked",
    n.TestsDisabled: "Tests left out, as they are disabled",
    n.TestsWithoutProgram: "Tests left out, as their programs were not found",
    n.TestsOnlyBuild: "Tests left out, as they only run a build",
    n.TestsNotInBaseline: "New since the baseline, so their cost was not judged",
    n.TestsOnlyInBaseline: "In the baseline, but removed or not measured in this run",
}


class FrontEnd(Enum):
    COMMAND_LINE = auto()
    EDITOR = auto()


def remarks(result: Result, front_end: FrontEnd) -> list[str]:
    """All that the user should know, the most pressing first."""
    problem = result.verdict.problem
    return [worded(note, front_end) for note in (problem, *result.notes) if note]


def worded(note: n.Note, front_end: FrontEnd) -> str:
    remedy = _in_the_editor if front_end is FrontEnd.EDITOR else _on_the_command_line
    return " ".join(filter(None, [_stated(note), remedy(note)]))


def _on_the_command_line(note: n.Note) -> str | None:
    match note:
        case n.NotExercised(target):
            return (
                "Give it `args` or `stdin` in valgrind-lsp.toml, or run "
                f"`valgrind-lsp run {target} --stdin FILE -- ARGUMENTS`."
            )
        case n.TimedOut():
            return "If it was not stuck, give it a longer `--timeout` or a smaller input."
        case n.CallCycle(may_be_artefact=True):
            return "`--separate-callers` tells."
        case n.LoopCountsEstimated():
            return "For loose files, that is `--opt-level 0`."
        case n.SnapshotsNotRead():
            return "`--format html` has them."
        case n.TestsUnaffected():
            return "Without `--since`, all the tests run."
    return None


def _in_the_editor(note: n.Note) -> str | None:
    match note:
        case n.NotExercised():
            return "Run it in a terminal, or give it `args` or `stdin` in valgrind-lsp.toml."
        case n.TimedOut():
            return "If it was not stuck, give it a longer `timeout` or a smaller input."
        case n.CallCycle(may_be_artefact=True):
            return "The lens above each of them can separate its callers, which tells."
        case n.LoopCountsEstimated():
            return 'For loose files, that is `cflags = ["-O0"]` in valgrind-lsp.toml.'
        case n.TestsUnaffected():
            return "Save again, with no edit, to run all the tests that hold the file."
    return None


def _stated(note: n.Note) -> str:
    if type(note) in _SENTENCES:
        return _SENTENCES[type(note)]
    for words in (
        _about_the_run,
        _about_children,
        _about_the_program,
        _about_numbers,
        _about_the_project,
    ):
        if (sentence := words(note)) is not None:
            return sentence
    raise TypeError(f"{type(note).__name__} has no words")


def _about_the_run(note: n.Note) -> str | None:
    def unseen(missed_leaks: bool) -> str:
        leaks = ", and leaks were not fully checked" if missed_leaks else ""
        return f"so only part of the run was seen{leaks}."

    match note:
        case n.Quoted(text):
            return text
        case n.NoLibcSymbols(how_to_install):
            return f"Valgrind needs the debug symbols of the C library. {how_to_install}"
        case n.ValgrindDidNotStart(last_words, exit_code):
            cause = last_words or f"it ended with status {exit_code}"
            return (
                f"Valgrind did not start: {cause}. "
                "Check the program, `valgrind_args` and `launcher`."
            )
        case n.LibraryNotLoaded(last_words):
            return f"The program did not start: {last_words}. Set LD_LIBRARY_PATH in `env`."
        case n.ReportUnreadable(cause):
            return f"{cause} So this result may lack findings."
        case n.ErrorsNotRead(errors, contexts, contexts_read):
            return (
                f"Valgrind counted {counted(errors, 'error')} in {counted(contexts, 'place')}, but "
                f"{contexts_read:,} of those places could be read. Show the whole report, with "
                "that of the parent if the process was forked. If leaks count as errors, give "
                "Valgrind `--show-leak-kinds=all`."
            )
        case n.LeaksNotRead(lost_bytes, bytes_read):
            return (
                f"Valgrind counted {counted(lost_bytes, 'lost byte')}, but the records that could "
                f"be read hold {bytes_read:,}. Show the whole report."
            )
        case n.LeaksNotSought(bytes_in_use):
            return (
                f"Valgrind did not look for leaks, and the program ended with "
                f"{counted(bytes_in_use, 'byte')} in use. Give Valgrind `--leak-check=full`."
            )
        case n.DiskFull(folder):
            which = f" that holds {folder}" if folder else ""
            return f"The disk{which} is full. Free some space, and run again."
        case n.ValgrindKilled(missed_leaks):
            return (
                f"Valgrind was killed, {unseen(missed_leaks)} If you did not kill it, the system "
                "may have run out of memory: try a smaller input."
            )
        case n.WroteTooMuch(program, megabytes, missed_leaks):
            return (
                f"{program} was stopped for writing more than {megabytes} MB, the limit for a run "
                f"on save, {unseen(missed_leaks)} A run that you start has no such limit."
            )
        case n.TimedOut(program, seconds, missed_leaks):
            return f"{program} was stopped after {seconds:g} seconds, {unseen(missed_leaks)}"
        case n.RunCancelled(missed_leaks):
            return f"The run was cancelled, {unseen(missed_leaks)}"
        case n.LackedInput():
            return (
                "The program read standard input and was given none, so it was probably not "
                "exercised."
            )
        case n.ExitedEarly(exit_code=exit_code):
            return (
                f"The program exited with status {exit_code}, so it was probably not exercised. "
                "If that status is right, set `expect_exit`."
            )
        case n.FilesNotCopied(files):
            return (
                "A run on save uses a copy of the folder's small files, which left out "
                f"{listed(files, most=4)}. A run that you start uses the real folder."
            )
        case n.WriteMayBeRefused(target, failed):
            return (
                f"A run on save cannot change your files, and a refused write may be why {target} "
                f"{'failed' if failed else 'printed an error'}. To allow one, name its path in "
                '`writable = ["out/**"]`, in a target or under [defaults] in valgrind-lsp.toml. '
                "A run that you start may write anywhere."
            )
        case n.UnsavedChanges(files):
            return f"The unsaved changes in {listed(files)} were not checked. Save first."
        case n.SavedInputUsed(args, has_input):
            things = [] if args is None else [f"arguments ({shlex.join(args)})"]
            things += ["input"] if has_input else []
            return f"Saves use the {listed(things)} that you kept; Forget Answers drops them."
        case n.UnusedSuppression(name, at):
            return f"{at.path}:{at.line}: `{name}` matched nothing in this run."
    return None


def _about_children(note: n.Note) -> str | None:
    match note:
        case n.ChildKilled(program):
            return (
                f"A child process of {program} was killed before it could report, so its leaks "
                "were not checked. Let it exit, or end it with SIGTERM and not SIGKILL."
            )
        case n.ChildMayBeKilled(program):
            return (
                f"A child process of {program} did not finish its report. Either it became one of "
                "the system's programs, or it was killed and its leaks were not checked."
            )
        case n.DaemonStopped(program):
            return (
                f"A child process of {program} outlived the program and was stopped, so only part "
                "of its run was seen. Wait for it, or run it in the foreground."
            )
        case n.ChildGaveUp(program, exit_code):
            return (
                f"A child process of {program} exited with status {exit_code}, and its parent "
                "never asked for that status. So it probably gave up before its work was checked."
            )
        case n.ChildFailed(program, exit_code):
            return f"A child process of {program} exited with status {exit_code}."
        case n.ProgramsNotFollowed(programs):
            return (
                f"A shell command names {listed(programs)}, which did not run under Valgrind. "
                "What one of the system's programs starts, such as `env` or `timeout`, is not "
                "checked."
            )
    return None


def _about_the_program(note: n.Note) -> str | None:
    match note:
        case n.SanitizerBuild(program, sanitizer):
            tool = {"address": "asan", "thread": "tsan"}.get(sanitizer)
            instead = f", or run it as it is with the tool `{tool}`" if tool else ""
            return (
                f"{program} was built with the {sanitizer} sanitizer, and Valgrind cannot see into "
                f"such a program. Build it without `-fsanitize={sanitizer}`{instead}."
            )
        case n.NotSanitized(program, sanitizers):
            return (
                f"{program} was not built with the sanitizer, and only loose files, CMake, Meson "
                f"and Make can be built so for you. Build it with `-g -fsanitize={sanitizers}`."
            )
        case n.SanitizerFailed(complaint):
            return (
                f"The sanitizer could not check the program: {complaint}. If that is about memory "
                "mappings, lift any `ulimit -v`, and use a newer compiler or "
                "`sysctl vm.mmap_rnd_bits=28`."
            )
        case n.StaticallyLinked(program):
            return (
                f"{program} is statically linked, so Valgrind cannot see its allocations or its "
                "threads. Link it without `-static` or `-static-pie`."
            )
        case n.UnknownInstruction(code):
            return (
                f"Valgrind does not know an instruction of this program ({code}), most often one "
                "of AVX-512; this is no fault in your code. Build without `-march=native` and "
                "`-mavx512*`, or with `-mno-avx512f`."
            )
        case n.NoDebugInfo(programs) | n.FindingsLackLines(programs):
            return (
                f"{listed(programs)} has no debug information, so nothing can be put on its "
                "lines. Build it with `-g`, and do not strip it."
            )
        case n.OlderThanSource(target):
            return f"{target} is older than its source. Rebuild it, or set `build`."
        case n.AmbiguousFiles(files):
            return (
                f"Several files here could be {listed(files)}, so none was chosen. Say which with "
                "`source_map`, or give Valgrind `--fullpath-after=`."
            )
        case n.OpenMpUnseen(cause):
            return (
                "Race reports are unreliable, as helgrind cannot see OpenMP's synchronisation: "
                + _stated(cause)
            )
        case n.SynchronisationUnseen(tool, means):
            return (
                f"This program relies on {means}, whose synchronisation {tool} cannot see, so the "
                "races that it reports may be false."
            )
        case n.FoundOnSecondTry(settings):
            return f"These races were seen only in a second run, with {listed(settings)}."
        case n.ConstructsUnchecked(directives):
            where = listed(_UNCHECKED_CONSTRUCTS[each] for each in directives)
            return f"Helgrind cannot see races {where}."
        case n.UnknownSystemCall(number):
            return (
                f"Valgrind does not know system call {number} and made it fail, so the program "
                "may have behaved differently. A newer Valgrind may know it."
            )
        case n.UnknownProcessor(name):
            return f"{_NO_REACH}: that works on x86-64 and AArch64, and not on {name}."
        case n.Unconfirmed(places):
            where = listed(f"{at.path.name}:{at.line}" if at else "a library" for at in places)
            return (
                "Left out, as a second and more exact run did not see it: a condition on an "
                f"undefined value in optimised code, in {where}. If the program varies from run "
                "to run, it may be real."
            )
        case n.KeptByLibraries(libraries, size):
            return (
                f"Not shown: {counted(size, 'byte')} that {listed(libraries)} still held at exit."
            )
        case n.OthersFindingsHidden(leaked_bytes, errors):
            things = [f"{counted(leaked_bytes, 'byte')} of leaks"] if leaked_bytes else []
            things += [counted(errors, "error")] if errors else []
            return f"Not shown, as no line of your code has a part in them: {listed(things)}."
    return None


def _about_numbers(note: n.Note) -> str | None:
    match note:
        case n.CostOutsideOwnLines(event, cost, total, is_charged_to_callers):
            charged = " What your lines cause there is charged to them."
            return (
                f"{percent(cost, total)} of the cost, in {name_of(event)}, lies outside your "
                "lines: in libraries, in system headers and in starting the program."
                + (charged if is_charged_to_callers else "")
            )
        case n.CallCycle(functions, may_be_artefact):
            names = listed((f"`{short_name(each)}`" for each in functions), most=5)
            doubt = " That may be an artefact of a shared function." if may_be_artefact else ""
            return f"{names} call one another in a cycle.{doubt}"
        case n.CostByRank(event, costs):
            total = sum(cost for _, cost in costs)
            shares = (f"rank {rank} {percent(cost, total)}" for rank, cost in costs)
            return f"Of the cost, in {name_of(event)}: {listed(shares, most=16)}."
        case n.ForkedChildrenLeftOut(count):
            return (
                f"The cost of {counted(count, 'forked child', 'forked children')} is left out, as "
                "a child's profile repeats what its parent did before the fork. "
                "`--tool callgrind` includes it."
            )
        case n.LargestProcess(processes):
            return f"Each of {processes:,} processes has a heap of its own; this is the largest."
        case n.LargestTest(test, tests):
            return f"Each of {tests:,} tests has a heap of its own; this is the largest, of {test}."
        case n.MappingsUnseen(mapped):
            return (
                f"Massif misses most of this program's memory: it took up to "
                f"{readable_bytes(mapped)} with `mmap`. To count that too, set "
                "`heap_pages = true` under `[options]` in `valgrind-lsp.toml`."
            )
        case n.SnapshotsNotRead(count):
            return f"The lines of {count:,} snapshots were not read."
        case n.LinesNotAtPeak(held):
            return (
                f"The lines are those of the largest snapshot with call paths, at {held:,} bytes."
            )
        case n.TimesVary(has_instructions):
            steady = " Imbalance by instructions does not." if has_instructions else ""
            return f"Times come from a native run, and vary with the machine's load.{steady}"
        case n.CostGrew(event, before, after, limit_percent, test):
            name = capitalised(name_of(event))
            subject = f"{name} of the test {test}" if test else name
            share = f" by {percent(after - before, before)}," if before else ""
            growth = f"{share} from {before:,} to {after:,}"
            return f"{subject} grew{growth}; the limit is {limit_percent:g}%."
    return None


def _about_the_project(note: n.Note) -> str | None:
    match note:
        case n.AboutTests(tests):
            most = 50 if isinstance(note, n.TestsFailed) else 8
            return f"{_ABOUT_TESTS[type(note)]}: {listed(tests, most=most)}."
        case n.TestsSetAside(tests):
            return (
                f"Set aside, as too slow for a save: {listed(tests, most=8)}. The other tests are "
                "still checked. Run the tests yourself, or set a longer `timeout`."
            )
        case n.TestsUnaffected(count):
            return (
                f"{counted(count, 'test')} did not run again, as no change to the code reaches "
                "them. Changes to data files are not seen."
            )
        case n.ShardsMissing(missing, given, parts):
            names = [f"{part}/{parts}" for part in missing]
            if more := parts - given - len(missing):
                names.append(f"{more:,} more")
            return (
                "These shards do not cover the suite. Show them together with "
                f"{listed(names, most=len(names))}."
            )
        case n.TestNotRun(test, cause):
            return f"The test {test} did not run: {_stated(cause)}"
        case n.FixtureFailed(fixture):
            return f"its fixture {fixture} failed. Mend that first."
        case n.RequiredFileMissing(file):
            return f"it requires {file}, which does not exist."
        case n.ScriptTestFailed(test, complaint):
            return f"The test {test} {complaint}, and ran none of the project's code. Mend it."
        case n.ProgramsInNoTest(programs):
            return f"Not run by themselves, as no test names them: {listed(programs)}."
        case n.DisabledButAskedFor(program):
            return f"Every test of {program} is disabled, and ran only because you asked."
        case n.OutputPartlyMatched(test):
            return f"{test} printed so much that only the start and the end were matched."
        case n.WhichBuild(name):
            return f"The build: {name}."
        case n.TwinBuilt(folder):
            return f"Made a separate build with debug information, in {folder}."
        case n.OptionsSwitchedOn(options):
            return f"No program held this code, so the separate build turns on {listed(options)}."
        case n.PresetsUnusable(presets):
            return f"Presets passed over, as CMake cannot use them here: {listed(presets)}."
        case n.PresetFailed(preset):
            return (
                f"The preset {preset} was passed over, as CMake could not configure with it. "
                f"`cmake --preset {preset}` shows why."
            )
        case n.BuiltInPlace(python, missing_module):
            return f"Your own build was used, as {python} lacks {missing_module} to build it again."
    return None
