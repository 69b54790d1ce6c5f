"""Run a shared library through a command of the user's that loads it, such as Python."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.run import binary
from valgrind_lsp.run.process import Command, Runner
from valgrind_lsp.targets.target import Built, Target
from valgrind_lsp.workspace.config import words


def is_shared_library(path: Path) -> bool:
    linkage = binary.linkage(path) if path.is_file() else None
    # A static program with a random load address also has no interpreter, but needs no library.
    return linkage is not None and not linkage[0] and (bool(linkage[1]) or ".so" in path.suffixes)


async def hosted(library: Built, target: Target, runner: Runner) -> Built:
    name, *args = words(target.settings.host)
    search = target.settings.env.get("PATH")
    found = shutil.which(target.folder / name if "/" in name else name, path=search)
    if found is None:
        raise Problem(f"The host `{name}` was not found. Correct `host`, or forget the answer.")
    program = Path(found).absolute()
    if binary.is_python(program) and binary.inspect_binary(program).is_script:
        # The shims of pyenv and asdf start dozens of processes, each slow under Valgrind.
        asking = [found, "-I", "-c", "import sys; print(sys.executable, end='')"]
        answer, _ = await runner.read(Command(asking, target.folder, target.settings.env))
        program = Path(answer or program)
    libraries = (library.program, *library.libraries)
    folders = dict.fromkeys(str(each.parent) for each in libraries)
    env = dict(library.env)
    for variable in ("LD_LIBRARY_PATH", "PYTHONPATH"):
        first = [env[variable]] if variable in env else list(folders)
        env[variable] = os.pathsep.join(filter(None, [*first, os.environ.get(variable)]))
    return replace(library, program=program, args=tuple(args), libraries=libraries, env=env)
