"""Programs that only some tests need.

Each test starts with a PATH that has only what the README asks for, so one that forgets `require`
fails on every machine, and not only on a newcomer's.
"""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

_FULL_PATH = os.environ["PATH"]
_OPTIONAL = re.compile(
    r"""(\w+-linux-gnu-)?(
        clang.* | llvm.* | gfortran.* | f77 | f95 | cargo.* | rust.* | ccache
      | fpm | sccache | cmake | ctest | meson | ninja | aclocal.* | auto(conf|header|m4te|make.*|reconf)
      | libtool.* | pkg-?conf.* | mpi.* | gdb | lcov | genhtml | strace | time
      | sbatch | srun | slurm.* | munge.* | chromium | node | npm | nvim | hx | tmux
    )""",
    re.VERBOSE,
)
_BARE = "bare-path"


def link_usual_programs(parent):
    folder = parent / _BARE
    folder.mkdir()
    for entry in filter(Path.is_dir, map(Path, _FULL_PATH.split(os.pathsep))):
        for program in entry.iterdir():
            link = folder / program.name
            if not _OPTIONAL.fullmatch(program.name) and not link.is_symlink():
                link.symlink_to(program)
    return folder


def require(name, *extra_folders):
    """A contributor may lack one; CI may not."""
    found = shutil.which(name, path=os.pathsep.join([*map(str, extra_folders), _FULL_PATH]))
    if extra_folders or _OPTIONAL.fullmatch(name) or not found:
        _optional(name, found)
    return Path(found)


def require_file(path):
    _optional(path.name, path.exists())
    return path


def require_header(name):
    return require_file(Path("/usr/include", name))


def require_clang_with(*flags):
    """Clang's runtimes for the sanitizers and for OpenMP are separate packages."""
    _optional(f"clang's runtime for {' '.join(flags)}", _links(require("clang"), flags))


@cache
def _links(compiler, flags):
    words = [compiler, *flags, "-xc", "-", "-o", os.devnull]
    return subprocess.run(words, input=b"int main(void) {}", capture_output=True).returncode == 0


def _optional(name, present):
    if log := os.environ.get("TEST_LOG_OPTIONAL"):
        with Path(log).open("a") as file:
            file.write(os.environ["PYTEST_CURRENT_TEST"].rpartition(" ")[0] + "\n")
    if os.environ.get("TEST_HIDE_OPTIONAL"):
        pytest.skip(f"{name} is hidden")
    if not present:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"{name} is not installed; `make tools` installs it")
    entries = os.environ["PATH"].split(os.pathsep)
    os.environ["PATH"] = os.pathsep.join(_FULL_PATH if e.endswith(_BARE) else e for e in entries)
