"""What a folder holds, to tell whether anything in it has changed."""

import hashlib
import os
from pathlib import Path


def stamps(top, but=()):
    """The content, mode and time of everything."""
    statuses = {name: ((top / name).lstat(), each) for name, each in snapshot(top, but).items()}
    return {name: (each, s.st_mode, s.st_mtime_ns) for name, (s, each) in statuses.items()}


def snapshot(top, but=()):
    """A digest of each file, the target of each link and None for each folder, by relative path."""
    found = {}
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = [name for name in subfolders if Path(folder, name) not in but]
        for path in (Path(folder, name) for name in (*subfolders, *names)):
            if path.is_symlink():
                content = path.readlink()
            else:
                content = hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None
            found[str(path.relative_to(top))] = content
    return found
