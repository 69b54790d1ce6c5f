"""The small C libraries that we preload into a program, compiled on first use."""

from collections.abc import Sequence
from pathlib import Path

from valgrind_lsp.build.compiler import find_compiler
from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.source.languages import Language
from valgrind_lsp.system.cache import cache_subfolder, run_folder
from valgrind_lsp.system.process import Command, Runner
from valgrind_lsp.system.records import is_intact, keep_product
from valgrind_lsp.workspace.folders import digest

FLAGS = ("-std=gnu11", "-O2", "-gdwarf-4", "-fPIC", "-shared", "-fno-optimize-sibling-calls")


async def compiled(source: Path, runner: Runner, extra_flags: Sequence[str] = ()) -> Path:
    """From a C file, or from all those in a folder."""
    sources = sorted(source.glob("*.[ch]")) if source.is_dir() else [source]
    words = [*find_compiler(Language.C).words, *FLAGS]
    words += [*(str(each) for each in sources if each.suffix == ".c"), *extra_flags]
    version = digest(*words, *(each.read_bytes() for each in sources))
    library = cache_subfolder("libraries", version) / f"libvalgrind-lsp-{source.stem}.so"
    if not is_intact(library):
        with run_folder() as folder:
            outcome = await runner.run_to_end(Command([*words, "-o", "draft"], folder))
            if outcome.exit_code:
                lines = outcome.output.strip().split("\n")
                error = next((line for line in lines if "error" in line), lines[-1])
                raise BuildFailed(error, error)
            keep_product(folder / "draft", library)
    return library


def preloading(library: Path) -> dict[str, str]:
    """The loader splits LD_PRELOAD at spaces, which a search path may hold."""
    if " " not in str(library):
        return {"LD_PRELOAD": str(library)}
    return {"LD_PRELOAD": library.name, "LD_LIBRARY_PATH": str(library.parent)}
