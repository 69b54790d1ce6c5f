"""Make the user's Python import the extensions of a twin, wherever their own are installed.

Python runs this at start-up, as its folder is on PYTHONPATH. It may be an older Python than ours.
"""

from __future__ import annotations

import json
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location

_FILES = json.loads(os.environ.get("VALGRIND_LSP_EXTENSIONS", "{}"))


class _TwinFinder:
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return spec_from_file_location(name, _FILES[name]) if name in _FILES else None


def _run_the_hidden_sitecustomize() -> None:
    others = [folder for folder in sys.path if not __file__.startswith(f"{folder}/sitecustomize")]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


sys.meta_path.insert(0, _TwinFinder())
_run_the_hidden_sitecustomize()
