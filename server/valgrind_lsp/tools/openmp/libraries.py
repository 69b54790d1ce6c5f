"""The small C libraries that we preload, compiled on first use with the user's compiler."""

from collections.abc import Sequence
from pathlib import Path

from valgrind_lsp.model.problem import BuildFailed, Problem
from valgrind_lsp.run.folders import cache_subfolder, run_folder
from valgrind_lsp.run.process import Command, Runner
from valgrind_lsp.source.languages import Language
from valgrind_lsp.targets.flags import find_compiler
from valgrind_lsp.workspace.folders import digest

FLAGS = ("-std=gnu11", "-O2", "-gdwarf-4", "-fPIC", "-shared", "-fno-optimize-sibling-calls")


async def compiled(name: str, runner: Runner, extra_flags: Sequence[str] = ()) -> Path:
    """From the C files in the folder `name` beside this one."""
    sources = sorted(Path(__file__).with_name(name).glob("*.[ch]"))
    words = [*find_compiler(Language.C).words, *FLAGS]
    words += [*(str(source) for source in sources if source.suffix == ".c"), *extra_flags]
    version = digest(*words, *(source.read_bytes() for source in sources))
    library = cache_subfolder("libraries", version) / f"libvalgrind-lsp-{name}.so"
    if not library.exists():
        with run_folder() as folder:
            outcome = await runner.run_to_end(Command([*words, "-o", "draft"], folder))
            if outcome.exit_code:
                lines = outcome.output.strip().split("\n")
                raise BuildFailed(next((line for line in lines if "error" in line), lines[-1]))
            (folder / "draft").replace(library)
    return library


def preloading(library: Path) -> dict[str, str]:
    """The loader splits LD_PRELOAD at spaces, which a search path may hold."""
    if " " not in str(library):
        return {"LD_PRELOAD": str(library)}
    return {"LD_PRELOAD": library.name, "LD_LIBRARY_PATH": str(library.parent)}


async def tracing_library(runner: Runner) -> Path:
    try:
        return await compiled("tracing", runner, ["-pthread", "-ldl"])
    except BuildFailed as failure:
        raise Problem(f"The tracing library cannot be built: {failure}. Check `CC`.") from None
