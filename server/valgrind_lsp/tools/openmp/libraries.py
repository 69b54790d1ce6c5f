"""The small C libraries that we preload to explain libgomp."""

import re
import shutil
from pathlib import Path

from valgrind_lsp.build.preloads import compiled, preloading
from valgrind_lsp.model import notes
from valgrind_lsp.model.notes import CannotJudgeRaces, Note
from valgrind_lsp.model.problem import BuildFailed, Problem
from valgrind_lsp.system.binary import OpenMpRuntime
from valgrind_lsp.system.process import Runner
from valgrind_lsp.tools.openmp.directives import directives_in, has_directives
from valgrind_lsp.tools.tool import Preparation, Program

THREADS = 4  # Valgrind runs one at a time, so the number of cores does not matter.
MANY_THREADS = 256
KNOWN_GOMP_VERSION = (5, 1)  # The annotations wrap all that synchronises up to this one.

_HERE = Path(__file__).parent
_FLAGS = (f"--suppressions={_HERE / 'races.supp'}",)
_DEFAULTS = {"OMP_NUM_THREADS": str(THREADS)}
_WIDER = {"OMP_NUM_THREADS": str(MANY_THREADS)}
_UNCHECKED = {
    ("simd",): "between `simd` lanes",
    ("target", "teams"): "between the `teams` of a `target`",
    ("target",): "on a `target` device",
}
_UNCHECKED_WORD = re.compile(r"(?i)omp\b.*\b(simd|target|teams)\b")
_OBSTACLES: dict[OpenMpRuntime | None, CannotJudgeRaces] = {
    OpenMpRuntime.STATIC_GNU: notes.StaticLibgomp(),
    OpenMpRuntime.LLVM: notes.LlvmOpenmp(),
}


async def tracing_library(runner: Runner) -> Path:
    try:
        return await compiled(_HERE / "tracing", runner, ["-pthread", "-ldl"])
    except BuildFailed as failure:
        raise Problem(f"The tracing library cannot be built: {failure}. Check `CC`.") from None


async def prepare_for_openmp(program: Program, valgrind: str, runner: Runner) -> Preparation:
    binary = program.binary
    # The directives may be in a library, which the program links or an interpreter loads.
    is_expected = binary.uses_openmp or any(map(has_directives, program.texts.values()))
    if not is_expected and not binary.is_host:
        return Preparation()
    if binary.openmp_runtime in _OBSTACLES:
        return _unreliable(_OBSTACLES[binary.openmp_runtime])
    try:
        # Without debug information, its frames can never be taken for the user's.
        library = await compiled(_HERE / "annotations", runner, ["-g0", *_header_flags(valgrind)])
    except Problem as problem:
        return _unreliable(_why_unbuilt(problem)) if is_expected else Preparation()
    told = _unchecked_constructs(program)
    newer = notes.NewerLibgomp() if binary.gomp_version > KNOWN_GOMP_VERSION else None
    second_try = _WIDER if is_expected and _bears_many_threads(program) else {}
    return Preparation(_FLAGS, _DEFAULTS, preloading(library), told, second_try, newer)


def _bears_many_threads(program: Program) -> bool:
    """A program that asks for a thread's number may have a table with room for only a few."""
    return not any("omp_get_thread_num" in text.lower() for text in program.texts.values())


def _unchecked_constructs(program: Program) -> tuple[Note, ...]:
    used = {
        word
        for path, text in program.texts.items()
        if _UNCHECKED_WORD.search(text)  # This spares parsing most files.
        for directive in directives_in(path, text)
        for word in directive.words
    }
    unchecked = tuple(where for words, where in _UNCHECKED.items() if used.issuperset(words))
    return (notes.ConstructsUnchecked(unchecked),) if unchecked else ()


def _header_flags(valgrind: str) -> list[str]:
    """Any version's headers do. They come last, as the system's C library may lie beside them."""
    found = shutil.which(Path(valgrind).expanduser())
    programs = [Path(found).absolute(), Path(found).resolve()] if found else []
    folders = (program.parent.parent / "include" for program in programs)
    return [f"-idirafter{each}" for each in folders if (each / "valgrind/helgrind.h").is_file()][:1]


def _why_unbuilt(problem: Problem) -> CannotJudgeRaces:
    error = problem.first_error if isinstance(problem, BuildFailed) else ""
    if re.search(r"valgrind/\w+\.h\W+(No such file|file not found)", error):
        return notes.NoValgrindHeaders()
    return notes.AnnotationsNotBuilt(f"the library that describes it could not be built: {problem}")


def _unreliable(cause: CannotJudgeRaces) -> Preparation:
    return Preparation(_FLAGS, _DEFAULTS, cannot_judge_races=cause)
