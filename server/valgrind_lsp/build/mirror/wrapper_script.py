"""Stand in for a compiler, `strip` or `make` while a twin is built. See `wrappers.py`.

Usage: python -I -S wrapper_script.py WRAPPER ARGUMENT...

Invariant: imports only the standard library, and little of that, as it starts for every object.
"""

import marshal
import os
import sys
import time

HELD = ".valgrind-lsp-held"
WRAPPERS = "valgrind-lsp-wrappers"  # Their folder. Valgrind is told to pass over it by this name.
RULES_DESCRIPTOR, REHEARSAL_DESCRIPTOR = 77, 78  # Make cannot take a path with a space.

_LINKER_STRIPS = {"-s", "-S", "--strip-all", "--strip-debug"}
# Valgrind cannot read split debug information, nor find lines in what `-g1` leaves.
# Under it, the timer of `-pg` kills the program as it exits.
_DROPPED = {"-s", "-g0", "-g1", "-gsplit-dwarf", "-pg"}
_STATIC = {"-static", "--static", "-static-pie"}
_OWN_START = {"-nostdlib", "-nostartfiles", "-nodefaultlibs"}
MAKES_NO_CODE = {"-E", "-M", "-MM", "-S", "-fsyntax-only", "--analyze", "-###"}
_DEPENDENCY_FLAGS = {"-c", "-MD", "-MMD", "-MP", "-MG"}
_TAKES_A_FILE = ("-o", "-MF", "-MT", "-MQ")
_FORTRAN = (".f90", ".f95", ".f03", ".f08", ".f", ".for")
_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".cp", ".s", *_FORTRAN)


def main(wrapper: str, arguments: list[str]) -> int:
    home = os.environ["VALGRIND_LSP_TWIN"]
    name = os.path.basename(wrapper)
    if name == "make":
        return record_dry_run(_real("make", home), arguments)
    if name.endswith("strip"):
        return copy_unstripped(arguments)
    # A compiler that the build names by its whole path has a wrapper at that path below `absolute`.
    _, is_absolute, path = wrapper.partition(f"{home}/{WRAPPERS}/absolute")
    os.environ["PATH"] = os.pathsep.join(_other_folders(home))  # Or ccache would find us again.
    return compile_for_valgrind(path if is_absolute else _real(name, home), arguments, home)


def compile_for_valgrind(compiler: str, arguments: list[str], home: str) -> int:
    sources = [word for word in without_outputs(arguments) if word.lower().endswith(_SOURCES)]
    outputs = _outputs(arguments, sources)
    if not outputs or not MAKES_NO_CODE.isdisjoint(arguments):
        return _run([compiler, *arguments])
    if not os.environ["VALGRIND_LSP_OPTIMISE"]:
        # A sanitizer's quick way to find an allocation's callers follows frame pointers.
        arguments = ["-fno-omit-frame-pointer", *_with_shared_c_library(arguments)]
    if "-march=native" in arguments and os.uname().machine == "x86_64":
        # Valgrind cannot run these instructions. A flag that asks for them by name still wins.
        after = arguments.index("-march=native") + 1
        arguments = [*arguments[:after], "-mno-avx512f", *arguments[after:]]
    words = [compiler, *filter(None, map(_unstripped, arguments)), "-g"]
    words.append(f"-ffile-prefix-map={home}/tree/=/")
    if "clang" in os.path.basename(os.path.realpath(compiler)):
        words.append("-gdwarf-4")  # Valgrind before 3.20 cannot read the DWARF 5 of clang.
    if os.environ["VALGRIND_LSP_OPTIMISE"] and not optimises(arguments):
        words.append("-O2")
    words += os.environ["VALGRIND_LSP_FLAGS"].split()
    if status := _run(words):
        return status
    if sources and "VALGRIND_LSP_IN_TEST" not in os.environ:
        _record_dependencies(words, sources, outputs, home)
    if os.path.abspath(outputs[0]) in os.environ.get("VALGRIND_LSP_HELD", "").split("\n"):
        _hold_back(outputs[0])
    return 0


def _with_shared_c_library(arguments: list[str]) -> list[str]:
    """Valgrind cannot see the allocations of a static program. Its own libraries stay static."""
    if _STATIC.isdisjoint(arguments) or not _OWN_START.isdisjoint(arguments):
        return arguments
    folders = [
        b if a == "-L" else a[2:]
        for a, b in zip(arguments, [*arguments[1:], ""], strict=True)
        if a[:2] == "-L"
    ]

    def archive(word: str) -> str:
        name = f"lib{word[2:]}.a"
        is_there = word[:2] == "-l" and any(os.path.isfile(f"{each}/{name}") for each in folders)
        return f"-l:{name}" if is_there else word

    return [archive(word) for word in arguments if word not in _STATIC]


def _hold_back(program: str) -> None:
    """The recipe is about to run it, which is no part of a build. See `Twin.make`."""
    os.replace(program, program + HELD)
    with open(os.open(program, os.O_WRONLY | os.O_CREAT, 0o755), "w") as stand_in:
        stand_in.write("#!/bin/sh\n")


def optimises(words: list[str]) -> bool:
    levels = [word for word in words if word.startswith("-O")]
    return bool(levels) and levels[-1] not in ("-O0", "-Og")


def copy_unstripped(arguments: list[str]) -> int:
    if "-o" not in arguments[:-1]:
        return 0
    inputs = [word for word in without_outputs(arguments) if os.path.isfile(word)]
    return _run([_real("cp", ""), "--", *inputs[:1], arguments[arguments.index("-o") + 1]])


def record_dry_run(make: str, arguments: list[str]) -> int:
    """Keep how `make` was started, and what it prints, apart from the makes that it starts."""
    if "MAKE_RESTARTS" in os.environ and arguments[-1:] == ["-j1"]:
        # It has remade a Makefile, and starts itself again with the options that we gave it.
        # A real build does that by itself, so neither it nor the makes that it started are kept.
        os.ftruncate(1, os.lseek(1, 0, os.SEEK_SET))
        folder, own = os.path.split(os.readlink("/proc/self/fd/1"))
        for name in os.listdir(folder):
            if name.endswith(".out") and name > own:
                os.unlink(f"{folder}/{name}")
        os.execv(make, ["make", *arguments])
    record = f"{os.environ['VALGRIND_LSP_DRY_RUN']}/{time.time_ns()}"
    with open(f"{record}.start", "wb") as file:
        marshal.dump((arguments, os.getcwd(), dict(os.environ)), file)
    with open(f"{record}.out", "wb") as file:
        os.dup2(file.fileno(), 1)
    is_rehearsal = "VALGRIND_LSP_REHEARSAL" in os.environ  # Then its shell runs nothing.
    rules = f"{os.environ['VALGRIND_LSP_DRY_RUN']}/rules.mk"
    os.dup2(os.open(rules, os.O_RDONLY), RULES_DESCRIPTOR)
    os.environ["MAKEFILES"] = f"/dev/fd/{RULES_DESCRIPTOR}"
    if is_rehearsal:
        os.dup2(os.open(os.environ["VALGRIND_LSP_REHEARSAL"], os.O_RDONLY), REHEARSAL_DESCRIPTOR)
    options = ["-i"] if is_rehearsal else ["--dry-run", "--trace", "--print-data-base"]
    # Under this name, `$(MAKE)` leads to the wrapper again.
    os.execv(make, ["make", *options, "-k", *arguments, "-j1"])


def _record_dependencies(
    words: list[str], sources: list[str], outputs: list[str], home: str
) -> None:
    """The compiler is asked separately, as the build may ask it for dependencies of its own."""
    asking = [
        word
        for word in without_outputs(words)
        if word not in _DEPENDENCY_FLAGS and not word.startswith("-Wp,-M")
    ]
    if any(source.lower().endswith(_FORTRAN) for source in sources):
        asking.append("-cpp")
    reader, writer = os.pipe()
    streams = [(os.POSIX_SPAWN_DUP2, writer, 1), (os.POSIX_SPAWN_OPEN, 2, os.devnull, 1, 0)]
    child = os.posix_spawn(words[0], [*asking, "-M", "-w"], os.environ, file_actions=streams)
    os.close(writer)
    with open(reader, "rb") as pipe:
        rules = pipe.read()
    if os.waitpid(child, 0)[1]:
        return  # What has no record is compiled again every time.
    record = os.getcwd(), outputs, rules, words
    name = f"{home}/compiled/{time.time_ns()}-{os.getpid()}"
    with open(f"{name}.draft", "wb") as file:
        marshal.dump(record, file)
    os.replace(f"{name}.draft", f"{name}.new")


def _outputs(arguments: list[str], sources: list[str]) -> list[str]:
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        if word.startswith("-o") and word != "-openmp":
            return [word[2:] or following]
    if "-c" in arguments:
        return [f"{os.path.splitext(os.path.basename(source))[0]}.o" for source in sources]
    has_input = sources or any(word.endswith(".o") for word in arguments)
    return ["a.out"] if has_input else []


def without_outputs(arguments: list[str]) -> list[str]:
    kept, remaining = [], iter(arguments)
    for word in remaining:
        if word in _TAKES_A_FILE:
            next(remaining, None)
        elif not word.startswith(_TAKES_A_FILE):
            kept.append(word)
    return kept


def _unstripped(word: str) -> str | None:
    if word.startswith("-Wl,"):
        parts = [part for part in word.split(",") if part not in _LINKER_STRIPS]
        return ",".join(parts) if parts[1:] else None
    return None if word in _DROPPED else word


def _other_folders(home: str) -> list[str]:
    folders = os.environ["PATH"].split(os.pathsep)
    return [each for each in folders if each not in (f"{home}/{WRAPPERS}", f"{home}/dry-run")]


def _real(name: str, home: str) -> str:
    for folder in _other_folders(home):
        if os.path.isfile(path := f"{folder}/{name}") and os.access(path, os.X_OK):
            return path
    sys.exit(f"{name}: error: it is not installed, or not on PATH")


def _run(words: list[str]) -> int:
    child = os.posix_spawn(words[0], words, os.environ)
    return abs(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
