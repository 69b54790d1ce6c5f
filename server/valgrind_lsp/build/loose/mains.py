"""Which loose sources define `main`, and which of them may use a file, by their text alone."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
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
    uses, beside = Uses(workspace), list[Path]()
    if source_language(path):
        main = main_of(workspace, path)
        if main and not main.conditional:
            return [path]
        mains = mains_in(workspace, path.parent)
        beside = [each for each in mains if is_c_family(each) == is_c_family(path)]
        search = loose_flags(workspace, workspace.config.defaults, path.parent).include_folders
        # A `main` elsewhere gets it only through its header.
        has_header = is_c_family(path) and path in uses.sources_for([path], search)
        if not has_header or path in uses.sources_for(beside, search):
            return beside
    elif not is_header(path):
        return []
    found = list[Path]()
    for folder in _folders_near(workspace, path.parent):
        if mains := list(filter(is_c_family, mains_in(workspace, folder))):
            search = loose_flags(workspace, workspace.config.defaults, folder).include_folders
            is_shared = path in uses.of(linkable(workspace, sources_in(workspace, folder)), search)
            found += (each for each in mains if is_shared or path in uses.of([each], search))
    return list(dict.fromkeys([*beside, *found]))


def loose_flags(workspace: Workspace, settings: TargetSettings, folder: Path) -> UserFlags:
    """If the user gives no include path, the nearest folder named `include` is searched."""
    flags = UserFlags.of(workspace, settings, folder)
    nearest = (each / "include" for each in _folders_above(workspace, folder))
    if flags.include_folders or not (headers := next(filter(Path.is_dir, nearest), None)):
        return flags
    return UserFlags((*flags.words, f"-idirafter{headers}"))  # Last, so that it hides no header.


class Uses:
    """The code that sources may use through headers. It is for one search only."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._includes = workspace, Includes(workspace)
        self._sources_of = cache(self._find_sources_of)

    def of(self, sources: Iterable[Path], search: Sequence[Path]) -> set[Path]:
        """All that they include, each header's source, and all that those use."""
        used, pending = set[Path](), list(sources)
        while pending:
            new = set(self._includes.reached_from(pending, search)) - used
            used |= new
            pending = [each for file in new for each in self._sources_of(file)]
        return used

    def sources_for(self, sources: Iterable[Path], search: Sequence[Path]) -> set[Path]:
        """Those of the headers that they use: `list.c` for `list.h`."""
        return {each for file in self.of(sources, search) for each in self._sources_of(file)}

    def _find_sources_of(self, header: Path) -> list[Path]:
        """Beside it, or in the `src` beside its `include`."""
        tops = (each.parent for each in header.parents[:2] if each.name == "include")
        folders = (header.parent, *(top / "src" for top in tops)) if is_header(header) else ()
        named = (folder / f"{header.stem}{suffix}" for folder in folders for suffix in _SUFFIXES)
        files = map(real_path, filter(Path.is_file, named))
        return linkable(self._workspace, filter(self._workspace.owns, files))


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
