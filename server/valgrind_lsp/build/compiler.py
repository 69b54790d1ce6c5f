"""The compiler: how to find it, its flags, and the list of inputs that it writes."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.build.target import Variant
from valgrind_lsp.model.encodings import encoding_complaint
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Build
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.words import listed
from valgrind_lsp.source.includes import included_names, without_comments
from valgrind_lsp.source.languages import Language
from valgrind_lsp.system.installation import install_advice
from valgrind_lsp.workspace.config import TargetSettings, words
from valgrind_lsp.workspace.files import path_in, real_path
from valgrind_lsp.workspace.workspace import Workspace

FLAGS_FILE = "compile_flags.txt"

_COMPILERS = {
    Language.C: ("CC", ("cc", "gcc", "clang"), "gcc"),
    Language.CPP: ("CXX", ("c++", "g++", "clang++"), "g++"),
    Language.FORTRAN: ("FC", ("gfortran",), "gfortran"),
    Language.RUST: ("CARGO", ("cargo",), "cargo"),
}
_INCLUDE_FLAGS = ("-I", "-iquote", "-isystem", "-idirafter")
_FLAG_WITH_PATH = re.compile(
    r"(-I|-L|-iquote|-isystem|-idirafter|-include(?=$)|-imacros)(.*)", re.DOTALL
)
_LINKER_INPUT = re.compile(r"-l|-L|-Wl,|-static|-rdynamic|[^-].*\.(a|o|so[.\d]*)$")
_THREAD_HEADERS = {
    *("pthread.h", "threads.h", "semaphore.h", "bits/stdc++.h"),
    *("thread", "mutex", "shared_mutex", "future", "condition_variable"),
}
_MATH_HEADERS = {"math.h", "complex.h", "tgmath.h", "fenv.h"}
_OPENMP_DIRECTIVE = re.compile(r'#\s*pragma\s+omp\b|_Pragma\s*\(\s*"omp\b')

_LEVEL = re.compile(r"-O(\d*|[sgz]|fast|plain)")
_FOR_DEBUGGING = ("-O0", "-Og", "-Oplain")  # The last is Meson's name for no flag at all.


@dataclass(frozen=True, slots=True)
class Compiler:
    words: tuple[str, ...]
    is_clang: bool


def find_compiler(language: Language) -> Compiler:
    variable, usual, package = _COMPILERS[language]
    try:
        chosen = shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise Problem(f"The {variable} variable is not a valid command: {error}.") from None
    for name in chosen[:1] or usual:
        if found := shutil.which(name):
            spellings = " ".join([*chosen, real_path(found).name])
            return Compiler((str(Path(found).absolute()), *chosen[1:]), "clang" in spellings)
    if chosen:
        raise Problem(
            f"The compiler `{chosen[0]}`, which {variable} names, was not found. "
            f"Install it, or correct or unset {variable}."
        )
    raise Problem(f"No {language.value} compiler was found. {install_advice(package)}")


@dataclass(frozen=True, slots=True)
class UserFlags:
    """From `compile_flags.txt`, then `cflags`. Every path in them is absolute."""

    words: tuple[str, ...]

    @classmethod
    def of(cls, workspace: Workspace, settings: TargetSettings, folder: Path) -> "UserFlags":
        flags: list[str] = []
        for parent in (folder, *folder.parents):
            if (text := workspace.read_source(parent / FLAGS_FILE)) is not None:
                if complaint := encoding_complaint((parent / FLAGS_FILE).read_bytes()):
                    raise Problem(f"This file is {complaint}.", Location(parent / FLAGS_FILE, 1))
                flags += anchored(_flags_by_line(text), parent)
                break
        flags += anchored(words(settings.cflags), workspace.root)
        # `-x` is there for clangd's sake, and would make the linker read objects as source.
        return cls(tuple(flag for flag in flags if not flag.startswith("-x")))

    @property
    def include_folders(self) -> list[Path]:
        return include_folders(self.words, Path("/"))

    def for_compiling(self, language: Language) -> list[str]:
        def applies(word: str) -> bool:
            if (
                word.startswith("-std=") and "-xc++" not in self.words
            ):  # The same flags are given for C and for C++.
                named = Language.FORTRAN if re.match(r"-std=(f\d|legacy)", word) else Language.C
                return language is (Language.CPP if "++" in word else named)
            return not _LINKER_INPUT.match(word)

        return list(filter(applies, self.words))

    @property
    def linker_inputs(self) -> list[str]:
        return list(filter(_LINKER_INPUT.match, self.words))

    def for_linking(self) -> list[str]:
        return [word for word in self.words if not word.startswith(("-std=", "-x"))]


def compile_flags(
    compiler: Compiler, language: Language, variant: Variant, user: UserFlags
) -> list[str]:
    # Valgrind before 3.20 cannot read the DWARF 5 that clang writes.
    flags = ["-g", "-gdwarf-4"] if compiler.is_clang else ["-g"]
    if not variant.for_profile:
        flags += ["-O0", "-D_GLIBCXX_ASSERTIONS"] if language is Language.CPP else ["-O0"]
    elif compiler.is_clang:
        flags += ["-O1", "-finline-hint-functions", "-fno-optimize-sibling-calls"]
    else:
        flags += ["-O1", "-fno-inline-functions-called-once"]
    flags += user.for_compiling(language)
    flags += sanitizer_flags(variant.sanitizers)
    if variant.opt_level:
        flags.append(f"-O{variant.opt_level}")
    last_level = max(index for index, flag in enumerate(flags) if flag.startswith("-O"))
    return [f for index, f in enumerate(flags) if index == last_level or not f.startswith("-O")]


def sanitizer_flags(sanitizers: str | None) -> list[str]:
    """For compiling and for linking."""
    if sanitizers is None:
        return []
    recover = ["-fsanitize-recover=address"] if "address" in sanitizers else []
    return [f"-fsanitize={sanitizers}", *recover, "-fno-omit-frame-pointer"]


def file_macro_flags(compiler: Compiler, root: Path, cwd: Path) -> list[str]:
    """Make `__FILE__` relative to `cwd`, where the program runs. Debug information is untouched."""
    cwd = real_path(cwd)
    # The last flag that matches wins, so the innermost folder comes last.
    folders = [root, *(f for f in (*reversed(cwd.parents), cwd) if root in f.parents)]
    flags = []
    for folder in folders:
        way = "" if folder == cwd else f"{os.path.relpath(folder, cwd)}/"
        if not (compiler.is_clang and "=" in str(folder)):  # Clang would split the flag there.
            flags.append(f"-fmacro-prefix-map={folder}/={way}")
    return flags


def described(sources: Iterable[Path], compiler: str, flags: list[str], variant: Variant) -> Build:
    if "-O0" in flags:
        manner = "unoptimised"
    elif variant.for_profile and "-O1" in flags:
        manner = "with moderate optimisation and little inlining"
    else:
        manner = "optimised, so the results describe the optimised program"
    names = listed(source.name for source in sources)
    command = shlex.join([Path(compiler).name, *flags])
    return Build(f"{names}, {manner}: `{command}`", optimised="-O0" not in flags)


def feature_flags(texts: Iterable[str]) -> list[str]:
    """`-pthread`, `-fopenmp` and `-lm`, as the source needs them."""
    source = "\n".join(map(without_comments, texts))
    headers = set(included_names(source))
    needs = {
        "-pthread": headers & _THREAD_HEADERS,
        "-fopenmp": "omp.h" in headers or _OPENMP_DIRECTIVE.search(source),
        "-lm": headers & _MATH_HEADERS,
    }
    return [flag for flag, needed in needs.items() if needed]


def include_folders(flags: Iterable[str], cwd: Path) -> list[Path]:
    matches = filter(None, map(_FLAG_WITH_PATH.fullmatch, anchored(flags, cwd)))
    return [Path(os.path.normpath(each[2])) for each in matches if each[1] in _INCLUDE_FLAGS]


def libraries_by_path(flags: Iterable[str]) -> tuple[Path, ...]:
    """Build systems name their own by relative paths."""
    return tuple(Path(flag) for flag in flags if flag[:1] == "/" and _LINKER_INPUT.match(flag))


def _flags_by_line(text: str) -> list[str]:
    """One flag a line, as clangd reads it; people also write `-I include` on one."""
    lines = (re.sub(r"^(-[ILDx]|-i\w+)\s+", "\\1\n", line.strip()) for line in text.split("\n"))
    return [word for line in lines for word in line.split("\n") if word and word[0] != "#"]


def anchored(flags: Iterable[str], folder: Path) -> Iterator[str]:
    remaining = iter(flags)
    for flag in remaining:
        if match := _FLAG_WITH_PATH.fullmatch(flag):
            name = match[2] or next(remaining, "")
            # A forced header that is not here is looked for on the include path.
            is_searched = match[1] in ("-include", "-imacros") and not (folder / name).exists()
            yield f"{match[1]}{name if is_searched else folder / name}"
        elif flag in ("-l", "-D", "-U", "-x"):
            yield flag + next(remaining, "")
        elif flag.startswith("@") and os.path.isfile(folder / flag[1:]):  # noqa: PTH113
            yield f"@{folder / flag[1:]}"
        else:
            yield str(folder / flag) if flag[:1] != "-" and _LINKER_INPUT.match(flag) else flag


def optimises(flags: Iterable[str]) -> bool:
    """The last level wins."""
    levels = [flag for flag in flags if _LEVEL.fullmatch(flag)]
    return bool(levels) and levels[-1] not in _FOR_DEBUGGING


def all_optimise(commands: Iterable[Iterable[str]]) -> bool | None:
    """Whether the commands optimise. None if only some do, or if there are no commands."""
    answers = set(map(optimises, commands))
    return answers.pop() if len(answers) == 1 else None


def prerequisites(rule: Path) -> list[str]:
    return prerequisites_in(rule.read_bytes())


def rules_in(files: Iterable[Path], cwd: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Each target of these Makefiles, with its prerequisites."""
    for file in files:
        for line in file.read_bytes().replace(b"\\\n", b" ").split(b"\n"):
            if (rule := re.match(rb"([^\s#].*?): +\S", line)) and b" = " not in line:
                inputs = [path_in(cwd, name) for name in prerequisites_in(line)]
                yield from ((path_in(cwd, n), inputs) for n in prerequisites_in(b": " + rule[1]))


def prerequisites_in(rules: bytes) -> list[str]:
    lines = os.fsdecode(rules).replace("\\\n", " ").split("\n")
    names = (n for line in lines for n in re.findall(r"(?:\\[ #]|\S)+", line.partition(": ")[2]))
    return list(dict.fromkeys(re.sub(r"\\([ #])", r"\1", n).replace("$$", "$") for n in names))
