"""Python extensions that setuptools builds. Python imports them from a build in a mirror."""

import asyncio
import json
import shutil
from collections.abc import Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path

from valgrind_lsp.build.mirror import Mirror
from valgrind_lsp.build.mirror.built_binaries import built_artifacts
from valgrind_lsp.build.mirror.wrappers import COMPILER, Wrappers
from valgrind_lsp.build.sources import sources_of
from valgrind_lsp.build.system import HOST, Artifact, BuildContext, BuildFolder, BuildSystem
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.notes import BuiltInPlace
from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.model.result import Build
from valgrind_lsp.source.languages import is_c_family
from valgrind_lsp.system.binary import is_python, is_unoptimised
from valgrind_lsp.system.records import read_record, write_record
from valgrind_lsp.workspace.config import words
from valgrind_lsp.workspace.folders import digest

_STARTUP_FOLDER = Path(__file__).with_name("python_startup")
_ASK_FOR_COMPILERS = "import sysconfig; print(*sysconfig.get_config_vars('CC', 'CXX'), sep='\\n')"
_SET_UP = "from setuptools import setup; setup()"


@dataclass(frozen=True)
class _Twin:
    root: Path
    python: str
    wrappers: Wrappers

    @property
    def modules(self) -> Path:
        return self.wrappers.mirror.home / "modules"

    async def build(self, context: BuildContext) -> dict[str, Path]:
        """Gives each extension's file, by the name under which it is imported."""
        mirror = self.wrappers.mirror
        copies = await asyncio.to_thread(mirror.update, _is_built)
        # Setuptools compares only an extension's sources with it, and does so by their times.
        stamp = mirror.home / "built"
        scripts = [each for each in copies if each.name in ("setup.py", "pyproject.toml")]
        sources = [each for each in copies if each.suffix in (".pyx", ".pxd") or is_c_family(each)]
        basis = digest([(each, each.stat().st_mtime_ns) for each in (*scripts, *sources)])
        is_stale = await asyncio.to_thread(self.wrappers.delete_stale)
        if is_stale or read_record(stamp, str) != basis:
            stamp.unlink(missing_ok=True)
            shutil.rmtree(self.modules, ignore_errors=True)
            await self._run_setup(context)
            write_record(stamp, basis)
        files = {file: file.relative_to(self.modules) for file in self.modules.rglob("*.so")}
        return {".".join([*p.parts[:-1], p.name.partition(".")[0]]): f for f, p in files.items()}

    async def _run_setup(self, context: BuildContext) -> None:
        context.runner.tell(Step(f"Building the extensions of {self.root.name}"))
        home, folder = self.wrappers.mirror.home, self.wrappers.mirror.copy_of(self.root)
        asked = await context.read([self.python, "-I", "-c", _ASK_FOR_COMPILERS], home, "it", [])
        compilers = [word for word in asked.split() if COMPILER.fullmatch(word)]
        env = self.wrappers.environment(context.settings.env, compilers)
        if not context.optimised:  # Python's flags optimise, which can hide faults.
            env["CFLAGS"] = f"{env.get('CFLAGS', '')} -O0"
        script = ["setup.py"] if (folder / "setup.py").exists() else ["-c", _SET_UP]
        options = ["--force", f"--build-lib={self.modules}", f"--build-temp={home / 'objects'}"]
        await self.wrappers.run(context, [self.python, *script, "build_ext", *options], folder, env)


@dataclass(frozen=True)
class SetuptoolsFolder(BuildFolder):
    twin: _Twin | None = None  # None if the user's own build in place is used as it is.
    modules: dict[str, Path] = field(default_factory=dict)

    async def build(self, artifacts: Sequence[Artifact], context: BuildContext) -> list[Artifact]:
        if self.twin:
            await self.twin.build(context)
        return list(artifacts)

    def described(self, artifact: Artifact) -> Build:
        return Build(self.origin, not is_unoptimised(artifact.path))

    def environment(self, artifact: Artifact) -> dict[str, str]:
        if self.twin is None:
            return {}
        files = json.dumps({name: str(file) for name, file in self.modules.items()})
        return {"PYTHONPATH": str(_STARTUP_FOLDER), "VALGRIND_LSP_EXTENSIONS": files}


class Setuptools(BuildSystem):
    name = "setuptools"
    input_names = r"setup\.(py|cfg)|pyproject\.toml"

    @classmethod
    def is_root(cls, folder: Path) -> bool:
        manifest = folder / "pyproject.toml"
        return (folder / "setup.py").is_file() or (
            manifest.is_file() and b"ext-modules" in manifest.read_bytes()
        )

    @classmethod
    def compiles(cls, path: Path) -> bool:
        return is_c_family(path)

    def is_set_up(self) -> bool:
        return False

    async def known(self) -> BuildFolder | None:
        """An extension is no program, so there is nothing to list."""
        return SetuptoolsFolder(self.twin, self.origin_of(self.twin), ())

    async def prepared(self, context: BuildContext, files: Set[Path]) -> BuildFolder | None:
        if not files:
            return await self.known()
        python = _python_of_the_host(context, self.workspace.root)
        home = self.twin_for(optimised=context.optimised, choice=python)
        mirror = Mirror(self.workspace.root, home)
        twin = _Twin(self.root, python, Wrappers(mirror, optimises=context.optimised))
        try:
            modules = await twin.build(context)
        except BuildFailed as failure:
            # `pip` installs what a build needs into a place of its own, which is gone by now.
            in_place = await self._built_in_place()
            module = failure.first_error.partition("No module named ")[2]
            if not module or not in_place.holding(files):
                raise
            return replace(in_place, notes=(BuiltInPlace(python, module),))
        sources = await sources_of(self.workspace, list(modules.values()))
        artifacts = (Artifact(n, f, sources[f], is_library=True) for n, f in modules.items())
        origin = self.origin_of(self.twin)
        return SetuptoolsFolder(
            home / "objects", origin, tuple(artifacts), twin=twin, modules=modules
        )

    async def _built_in_place(self) -> SetuptoolsFolder:
        built = await built_artifacts(self.workspace, self.root)
        # Setuptools leaves another copy of each under `build`.
        libraries = sorted(
            (a for a in built if a.is_library), key=lambda a: "build" in a.path.parts
        )
        prebuilt = tuple(replace(each, is_prebuilt=True) for each in libraries)
        return SetuptoolsFolder(self.twin, "setuptools, built in place", prebuilt)


def _is_built(path: Path) -> bool:
    return path.suffix in (".so", ".pyc") or path.name == "__pycache__"


def _python_of_the_host(context: BuildContext, root: Path) -> str:
    """An extension suits only the Python that it was built for."""
    given = context.settings.host or next(iter(context.answers.get(HOST, ())), None)
    name = next(iter(words(given)), "python3")
    path = context.settings.env.get("PATH")
    host = shutil.which(root / name if "/" in name else name, path=path)
    if host and is_python(Path(host)):
        return str(host)
    # A script such as `pytest` is installed beside the Python that runs it.
    beside = shutil.which("python3", path=Path(host).parent) if host else None
    return beside or shutil.which("python3", path=path) or "python3"
