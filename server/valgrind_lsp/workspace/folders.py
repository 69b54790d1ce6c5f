"""Our folders outside the source tree."""

import hashlib
import os
from pathlib import Path

import platformdirs

_APPLICATION = "valgrind-lsp"


def cache_folder() -> Path:
    return platformdirs.user_cache_path(_APPLICATION)


def state_folder() -> Path:
    return platformdirs.user_state_path(_APPLICATION)


def digest(*parts: object) -> str:
    """A short, stable name for whatever `parts` identify."""
    return hashlib.sha256(os.fsencode("\0".join(map(str, parts)))).hexdigest()[:16]
