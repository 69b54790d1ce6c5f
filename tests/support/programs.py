"""Programs that only some tests need."""

import os
import shutil
from pathlib import Path

import pytest


def require(name, *extra_folders):
    """A contributor may lack one; CI may not."""
    search = os.pathsep.join([*map(str, extra_folders), os.environ["PATH"]])
    if found := shutil.which(name, path=search):
        return Path(found)
    return _give_up(name)


def require_file(path):
    return path if path.exists() else _give_up(path.name)


def require_header(name):
    return require_file(Path("/usr/include", name))


def _give_up(name):
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    give_up(f"{name} is not installed; `make tools` installs it")
