"""CMake's file API: leave a query in a build folder, and read the replies."""

import json
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from operator import and_
from pathlib import Path
from typing import Any

from valgrind_lsp.build.cmake import ctest
from valgrind_lsp.build.cmake.folders import Cache
from valgrind_lsp.build.compiler import all_optimise, include_folders, libraries_by_path
from valgrind_lsp.build.system import Artifact, reachable
from valgrind_lsp.workspace.files import RealPaths, changed, modified, path_in
from valgrind_lsp.workspace.memo import Memo

_API, _CLIENT = Path(".cmake/api/v1"), "client-valgrind-lsp"
_QUERIES = ("codemodel-v2", "cmakeFiles-v1")
_SANITIZER = re.compile(r"-fsanitize=.*(address|thread|memory|leak)")
_SHARED = ("SHARED_LIBRARY", "MODULE_LIBRARY")


@dataclass(frozen=True, slots=True)
class Reply:
    config: str
    optimised: bool | None
    sanitizers: frozenset[str]  # Its flags for those that Valgrind cannot see past.
    common_flags: frozenset[str]  # Those that every compiler command has.
    written: int
    inputs: list[Path]  # The project's files that CMake read.
    sources: dict[str, list[str]]  # By target, as CMake spells them.
    made_of: dict[Artifact, list[str]]  # Each artifact, as yet without sources, and its targets.
    products: frozenset[Path]  # The files of all its targets.

    def artifacts(self, users: Callable[[Path], Path]) -> tuple[Artifact, ...]:
        """`users` gives the user's own path for one in a mirror."""
        paths = RealPaths()
        real = {
            key: frozenset(users(paths.of(name)) for name in names)
            for key, names in self.sources.items()
        }
        return tuple(
            replace(
                artifact,
                sources=frozenset[Path]().union(*(real[part] for part in parts)),
                include_folders=tuple(map(users, artifact.include_folders)),
            )
            for artifact, parts in self.made_of.items()
        )


def leave_query(folder: Path) -> None:
    """Write the query file. CMake answers it the next time that it runs in the folder."""
    queries = folder / _API / "query" / _CLIENT
    queries.mkdir(parents=True, exist_ok=True)
    for query in _QUERIES:
        (queries / query).touch()


def reply_in(folder: Path, *, optimised: bool) -> Reply | None:
    """None if CMake has to run first."""
    try:
        reply = _READERS[optimised](folder / _API / "reply")
    except (OSError, ValueError, LookupError, TypeError):
        return None
    # Ignore modification times in the future, or CMake would be rerun forever.
    is_behind = any(reply.written < changed(file) <= time.time_ns() for file in reply.inputs)
    return None if is_behind else reply


def _read(replies: Path, *, optimised: bool) -> Reply:
    """Every run of CMake ends by putting a newly named index here, which changes the folder."""

    def load(reference: Any) -> Any:
        return json.loads((replies / reference["jsonFile"]).read_bytes())

    folder = replies.parents[len(_API.parts)]
    index = max(replies.glob("index-*.json"))
    ours = json.loads(index.read_bytes())["reply"][_CLIENT]
    model, files = (load(ours[query]) for query in _QUERIES)
    root, configs = Path(model["paths"]["source"]), model["configurations"]
    wanted = Cache.read(folder).config(optimised=optimised)
    if wanted is None:
        wanted = Cache.read(folder).config(optimised=False)
    config = next((each for each in configs if each["name"] == wanted), configs[0])
    targets = {target["id"]: target for target in map(load, config["targets"])}
    own = (each for each in files["inputs"] if not {"isCMake", "isGenerated"} & each.keys())
    inputs = {root / each["path"] for each in own}
    flags = list(_compiler_flags(targets))
    return Reply(
        config=config["name"],
        optimised=all_optimise(flags),
        sanitizers=frozenset(flag for each in flags for flag in each if _SANITIZER.match(flag)),
        common_flags=reduce(and_, map(frozenset, flags)) if flags else frozenset(),
        written=modified(index),
        inputs=list(inputs),
        sources={
            key: [str(root / source["path"]) for source in target.get("sources", ())]
            for key, target in targets.items()
        },
        made_of=_made_of(folder, targets),
        products=frozenset(
            path_in(folder, each["path"])
            for target in targets.values()
            for each in target.get("artifacts", ())
        ),
    )


_READERS = {kind: Memo(partial(_read, optimised=kind), most=20) for kind in (False, True)}


def _compiler_flags(targets: dict[str, Any]) -> Iterator[list[str]]:
    for target in targets.values():
        for group in target.get("compileGroups", ()):
            fragments = group.get("compileCommandFragments", ())
            yield [flag for each in fragments for flag in each["fragment"].split()]


def _made_of(folder: Path, targets: dict[str, Any]) -> dict[Artifact, list[str]]:
    def linked(key: str) -> list[str]:
        others = (each["id"] for each in targets[key].get("dependencies", ()))
        return [
            each for each in others if targets.get(each, {}).get("type", "").endswith("_LIBRARY")
        ]

    def path(key: str) -> Path:
        return path_in(folder, targets[key]["artifacts"][0]["path"])

    @cache
    def searched(key: str) -> list[Path]:
        groups = targets[key].get("compileGroups", ())
        flags = (flag for each in _compiler_flags({key: targets[key]}) for flag in each)
        named = (Path(each["path"]) for group in groups for each in group.get("includes", ()))
        return [*named, *include_folders(flags, folder)]

    made = {str(path(key)) for key, target in targets.items() if target.get("artifacts")}
    registered = ctest.registration_text(folder)
    made_of = {}
    for key, target in targets.items():
        if target["type"] in ("EXECUTABLE", *_SHARED):
            parts = reachable(key, linked)
            is_library = target["type"] in _SHARED
            artifact = Artifact(
                name=target["name"],
                path=path(key),
                sources=frozenset(),
                libraries=tuple(path(p) for p in parts[1:] if targets[p]["type"] in _SHARED),
                include_folders=tuple({each for part in parts for each in searched(part)}),
                prebuilt_inputs=libraries_by_path(
                    each["fragment"].strip('"')
                    for each in target.get("link", {}).get("commandFragments", ())
                    if each["role"] == "libraries" and each["fragment"].strip('"') not in made
                ),
                defined_names=frozenset(
                    Path(value).name
                    for group in target.get("compileGroups", ())
                    for each in group.get("defines", ())
                    if (value := each["define"].partition("=")[2].strip("\"'")) in made
                ),
                is_library=is_library,
                is_test=not is_library and ctest.is_test(path(key), registered),
            )
            made_of[artifact] = parts
    return made_of
