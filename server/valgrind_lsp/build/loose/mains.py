"""Which loose sources define `main`, and which of them may use a file, by their text alone."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from valgrind_lsp.build.compiler import UserFlags
from valgrind_lsp.build.database import Database
from valgrind_lsp.source.includes import Includes, with_includers
from valgrind_lsp.source.languages import Language, is_c_family, is_header, source_language
from valgrind_lsp.source.syntax import Definition, may_define_main, syntax_of
from valgrind_lsp.workspace.config import TargetSettings
from valgrind_lsp.workspace.files import MAX_FILES, RealPaths, real_path
from valgrind_lsp.workspace.memo import until_changed
from valgrind_lsp.workspace.workspace import Workspace, source_text

MAX_NEARBY_FOLDERS = 50

_SUFFIXES = (".c", ".cc", ".cpp", ".cxx")


def sources_in(workspace: Workspace, folder: Path) -> list[Path]:
    paths = RealPaths()
    try:
        named = [
            paths.of_file(path)
            for path in folder.iterdir()
            if source_language(path) not in (None, Language.RUST)
        ]
    except OSError:
        return []
    return sorted({p for p in named if p and workspace.holds(p) and source_language(p)})


def main_of(workspace: Workspace, source: Path) -> Definition | None:
    """`source` is a real path."""
    try:
        return _main_of(source) if workspace.can_read(source) else None
    except OSError:
        return None


def linkable(workspace: Workspace, sources: Iterable[Path]) -> list[Path]:
    """The C and C++ sources that may be linked with another's `main`."""
    return [
        source
        for source in filter(is_c_family, sources)
        if (main := main_of(workspace, source)) is None or main.conditional
    ]


def mains_in(workspace: Workspace, folder: Path) -> list[Path]:
    return [source for source in sources_in(workspace, folder) if main_of(workspace, source)]


def mains_that_may_use(workspace: Workspace, path: Path) -> list[Path]:
    """The `main` files whose text suggests that they use the file. Only a build is certain."""
    if source_language(path) is Language.RUST:
        return []
    if (database := Database.near(workspace, path)) and is_c_family(path):
        users = with_includers(workspace, path) & database.entries.keys()
        own = sorted(users - set(linkable(workspace, users)))
        if users:
            everything = sorted(database.sources(workspace))
            return (
                own if len(own) == len(users) else [s for s in everything if main_of(workspace, s)]
            )
    if source_language(path):
        main = main_of(workspace, path)
        if main and not main.conditional:
            return [path]
        beside = [
            m for m in mains_in(workspace, path.parent) if is_c_family(m) == is_c_family(path)
        ]
        if beside or not is_c_family(path):
            return beside
    elif not is_header(path):
        return []
    includes, found = Includes(workspace), list[Path]()
    for folder in _folders_near(workspace, path.parent):
        if mains := list(filter(is_c_family, mains_in(workspace, folder))):
            search = loose_flags(workspace, workspace.config.defaults, folder).include_folders
            shared = linkable(workspace, sources_in(workspace, folder))
            is_shared = path in code_used_by(workspace, shared, search, includes)
            found += (
                main
                for main in mains
                if is_shared or path in code_used_by(workspace, [main], search, includes)
            )
    return found


def loose_flags(workspace: Workspace, settings: TargetSettings, folder: Path) -> UserFlags:
    """If the user gives no include path, the nearest folder named `include` is searched."""
    flags = UserFlags.of(workspace, settings, folder)
    nearest = (each / "include" for each in _folders_above(workspace, folder))
    if flags.include_folders or not (headers := next(filter(Path.is_dir, nearest), None)):
        return flags
    # A `string.h` of the user's must not take the place of the system's.
    return UserFlags((*flags.words, f"-iquote{headers}", f"-idirafter{headers}"))


def code_used_by(
    workspace: Workspace, sources: Iterable[Path], search: Sequence[Path], includes: Includes
) -> set[Path]:
    """All that they include, with each header's source: `list.c` for `list.h`, and so on."""
    used, pending = set[Path](), list(sources)
    while pending:
        new = set(includes.reached_from(pending, search)) - used
        used |= new
        pending = [
            each for header in filter(is_header, new) for each in _sources_for(workspace, header)
        ]
    return used


def _sources_for(workspace: Workspace, header: Path) -> list[Path]:
    """Beside it, or in the `src` beside its `include`."""
    tops = (each.parent for each in header.parents[:2] if each.name == "include")
    folders = header.parent, *(top / "src" for top in tops)
    named = (folder / f"{header.stem}{suffix}" for folder in folders for suffix in _SUFFIXES)
    return linkable(workspace, filter(workspace.owns, map(real_path, filter(Path.is_file, named))))


@until_changed(most=MAX_FILES)
def _main_of(source: Path) -> Definition | None:
    text = source_text(source) or ""
    syntax = syntax_of(source, text) if may_define_main(source, text) else None
    return syntax.main if syntax else None


def _folders_near(workspace: Workspace, folder: Path) -> list[Path]:
    """Where the users of a header in `include/` or `include/name/` are likely to be."""
    above = _folders_above(workspace, folder)
    beside: list[Path] = []
    for parent in above:
        with suppress(OSError):
            beside += sorted(f for f in parent.iterdir() if f.is_dir() and f.name[0] != ".")
    return list(dict.fromkeys(map(real_path, above + beside)))[:MAX_NEARBY_FOLDERS]


def _folders_above(workspace: Workspace, folder: Path) -> list[Path]:
    return [f for f in (folder, *folder.parents[:2]) if f.is_relative_to(workspace.root)]
