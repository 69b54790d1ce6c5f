"""Our folders outside the source tree."""

import hashlib
import os
from pathlib import Path

_APPLICATION = "valgrind-lsp"


def cache_folder() -> Path:
    import platformdirs  # Slow to load, and `show` needs only `digest`.

    return platformdirs.user_cache_path(_APPLICATION)


def state_folder() -> Path:
    import platformdirs

    return platformdirs.user_state_path(_APPLICATION)


def digest(*parts: object) -> str:
    """A short, stable name for whatever `parts` identify."""
    return hashlib.sha256(os.fsencode("\0".join(map(str, parts)))).hexdigest()[:16]
