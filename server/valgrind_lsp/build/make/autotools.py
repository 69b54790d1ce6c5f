"""Configure an Autotools project afresh in its mirror, with the user's options if they have any."""

import os
import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from valgrind_lsp.build.mirror.wrappers import Wrappers
from valgrind_lsp.build.system import BuildContext
from valgrind_lsp.model.events import Step
from valgrind_lsp.system.installation import require
from valgrind_lsp.system.records import read_record, write_record
from valgrind_lsp.workspace.files import folders_with

# These name the folder that they were made in.
_MADE_BY_CONFIGURE = re.compile(
    r"config\.(status|log|cache)|libtool|stamp-h\d*|\.deps|\.dirstamp|autom4te\.cache"
)
_BOOTSTRAPS = ("autogen.sh", "bootstrap", "bootstrap.sh", "buildconf")
_FLAG_VARIABLES = ("CFLAGS", "CXXFLAGS", "FCFLAGS", "FFLAGS")


@dataclass(frozen=True)
class Autotools:
    root: Path

    @classmethod
    def at(cls, root: Path) -> "Autotools | None":
        def has(*names: str) -> bool:
            return any((root / name).is_file() for name in names)

        # Its bootstrap script may write `configure.ac` too.
        is_root = has("configure.ac", "configure.in") or (has("Makefile.am") and has(*_BOOTSTRAPS))
        return cls(root) if is_root else None

    @cached_property
    def build_folder(self) -> Path:
        """Where the user ran `configure`, or would by default."""
        return next(folders_with("config.status", self.root, 2), self.root)

    def is_made_by_configure(self, path: Path) -> bool:
        if not path.is_relative_to(self.root):
            return False
        is_from_template = not path.is_dir() and path.with_name(f"{path.name}.in").exists()
        return is_from_template or bool(_MADE_BY_CONFIGURE.fullmatch(path.name))

    async def configure(self, wrappers: Wrappers, context: BuildContext) -> None:
        """After the first time, `make` itself configures again whenever it has to."""
        mirror, env = wrappers.mirror, context.settings.env
        root, folder = mirror.copy_of(self.root), mirror.copy_of(self.build_folder)
        options = self._options(optimised=context.optimised)
        wanted = repr((folder, options, env))
        stamp = mirror.home / "configured"
        if read_record(stamp, str) == wanted and (folder / "config.status").exists():
            return
        stamp.unlink(missing_ok=True)
        context.runner.tell(Step(f"Configuring {self.root.name} with Autotools"))
        if not (self.root / "configure").exists():
            await wrappers.run(context, _bootstrapping(root), root, {"NOCONFIGURE": "1", **env})
        folder.mkdir(parents=True, exist_ok=True)
        # A relative path keeps spaces in the parent folders away from `configure`.
        script = "../" * len(folder.relative_to(root).parts) + "configure"
        await wrappers.run(context, ["sh", f"./{script}", *options], folder, env)
        write_record(stamp, wanted)

    def _options(self, *, optimised: bool) -> list[str]:
        """`config.status` holds them, in the form that its `--config` prints."""
        status = self.build_folder / "config.status"
        text = status.read_text(errors="surrogateescape") if status.is_file() else ""
        if given := re.search(r"^ac_cs_config=(.*)", text, re.M):
            options = shlex.split("".join(shlex.split(given[1])))
            return [each for each in options if not each.startswith(("--srcdir", "--cache-file"))]
        return [] if optimised else [f"{name}=-g -O0" for name in _FLAG_VARIABLES]


def _bootstrapping(root: Path) -> list[str]:
    """The command that writes `configure`."""
    for script in filter(Path.is_file, (root / name for name in _BOOTSTRAPS)):
        return [f"./{script.name}"] if os.access(script, os.X_OK) else ["sh", script.name]
    return [require("autoreconf", "autoconf"), "--install"]
