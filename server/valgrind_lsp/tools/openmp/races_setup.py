"""Make libgomp's synchronisation visible to helgrind, or say why that cannot be done."""

import re
import shutil
from pathlib import Path

from valgrind_lsp.model import notes
from valgrind_lsp.model.notes import Note
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.run.binary import OpenMpRuntime
from valgrind_lsp.run.process import Runner
from valgrind_lsp.source.directives import directives_in, has_directives
from valgrind_lsp.tools.common.tool import Preparation, Program
from valgrind_lsp.tools.openmp.libraries import compiled, preloading

THREADS = 4  # Valgrind runs one at a time, so the number of cores does not matter.
MANY_THREADS = 256
KNOWN_GOMP_VERSION = (5, 1)  # The annotations wrap all that synchronises up to this one.

_FLAGS = (f"--suppressions={Path(__file__).with_name('races.supp')}",)
_DEFAULTS = {"OMP_NUM_THREADS": str(THREADS)}
_WIDER = {"OMP_NUM_THREADS": str(MANY_THREADS)}
_UNCHECKED = ("simd", "teams", "target")
_UNCHECKED_WORD = re.compile(rf"(?i)omp\b.*\b({'|'.join(_UNCHECKED)})\b")
_OBSTACLES = {
    OpenMpRuntime.STATIC_GNU: notes.StaticLibgomp(),
    OpenMpRuntime.LLVM: notes.LlvmOpenMp(),
}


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
        library = await compiled("annotations", runner, ["-g0", *_header_flags(valgrind)])
    except Problem as problem:
        return _unreliable(_why_unbuilt(problem)) if is_expected else Preparation()
    told = _unchecked_constructs(program)
    if binary.gomp_version > KNOWN_GOMP_VERSION:
        told += (notes.OpenMpUnseen(notes.NewerLibgomp()),)
    return Preparation(_FLAGS, _DEFAULTS, preloading(library), told, _WIDER if is_expected else {})


def _unchecked_constructs(program: Program) -> tuple[Note, ...]:
    used = {
        word
        for path, text in program.texts.items()
        if _UNCHECKED_WORD.search(text)  # This spares parsing most files.
        for directive in directives_in(path, text)
        for word in directive.words
    }
    unchecked = tuple(word for word in _UNCHECKED if word in used)
    return (notes.ConstructsUnchecked(unchecked),) if unchecked else ()


def _header_flags(valgrind: str) -> list[str]:
    """Failing these, the compiler looks in the system's folders; any version's headers do."""
    found = shutil.which(Path(valgrind).expanduser())
    programs = [Path(found).absolute(), Path(found).resolve()] if found else []
    folders = (program.parent.parent / "include" for program in programs)
    return [f"-I{folder}" for folder in folders if (folder / "valgrind/helgrind.h").is_file()][:1]


def _why_unbuilt(problem: Problem) -> Note:
    if re.search(r"valgrind/\w+\.h\W+(No such file|file not found)", str(problem)):
        return notes.NoValgrindHeaders()
    return notes.Quoted(f"the library that describes it could not be built: {problem}")


def _unreliable(cause: Note) -> Preparation:
    return Preparation(_FLAGS, _DEFAULTS, notes=(notes.OpenMpUnseen(cause),))
