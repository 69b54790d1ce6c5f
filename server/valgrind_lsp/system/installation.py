"""Find the programs that we need, and say how to get a missing one on this system."""

import os
import platform
import shutil
from pathlib import Path

from valgrind_lsp.model.problem import Problem

_INSTALLERS = {
    "debian": "sudo apt install",
    "fedora": "sudo dnf install",
    "rhel": "sudo dnf install",
    "suse": "sudo zypper install",
    "arch": "sudo pacman -S",
    "alpine": "sudo apk add",
}
_PACKAGES = {
    ("g++", "fedora"): "gcc-c++",
    ("g++", "rhel"): "gcc-c++",
    ("g++", "suse"): "gcc-c++",
    ("g++", "arch"): "gcc",
    ("gfortran", "fedora"): "gcc-gfortran",
    ("gfortran", "rhel"): "gcc-gfortran",
    ("gfortran", "suse"): "gcc-fortran",
    ("gfortran", "arch"): "gcc-fortran",
    ("libc6-dbg", "fedora"): "glibc-debuginfo",
    ("libc6-dbg", "rhel"): "glibc-debuginfo",
    ("libc6-dbg", "suse"): "glibc-debuginfo",
    ("libc6-dbg", "arch"): "glibc-debug",
    ("libc6-dbg", "alpine"): "musl-dbg",
}

NO_SANITIZER_RUNTIME = (
    "The compiler lacks the sanitizer's runtime. For clang, install `libclang-rt-dev` or "
    "`compiler-rt`; for GCC, `libasan`, `libubsan` and `libtsan`."
)


def install_advice(package: str) -> str:
    """`package` is Debian's name for it."""
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        release = {}
    for family in [release.get("ID", ""), *release.get("ID_LIKE", "").split()]:
        if family in _INSTALLERS:
            name = _PACKAGES.get((package, family), package)
            return f"Install it with `{_INSTALLERS[family]} {name}`."
    return f"Install {package} with your system's package manager."


def require(program: str, package: str) -> str:
    if found := shutil.which(program):
        return str(Path(found).absolute())
    raise Problem(f"`{program}` was not found. {install_advice(package)}")


def anchored(program: str | None) -> str | None:
    """A path that means the same in any folder. A bare name stays, to be looked for on PATH."""
    if program is None or "/" not in program:
        return program
    return str(Path(os.path.expanduser(program)).absolute())  # noqa: PTH111


def find_valgrind(configured: str | None) -> str:
    if not configured:
        return require("valgrind", "valgrind")
    if found := shutil.which(os.path.expanduser(configured)):  # noqa: PTH111
        return str(Path(found).absolute())
    raise Problem(
        f"Valgrind was not found at {configured}. Correct the `valgrindPath` setting, or remove it "
        f"to use the one on PATH. {install_advice('valgrind')}"
    )


def find_vgdb(configured_valgrind: str | None) -> str:
    """It has to be of the same version as Valgrind."""
    beside = Path(find_valgrind(configured_valgrind)).resolve().with_name("vgdb")
    return str(beside) if beside.exists() else require("vgdb", "valgrind")
