"""Ask git what files held at a commit. Each function waits for git, so call it from a thread."""

import io
import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from valgrind_lsp.model.problem import Problem

_SECONDS = 30
# A repository's configuration can name commands to run, such as a file monitor.
_GIT = ("git", "--literal-pathspecs", "--no-optional-locks", "-c", "core.fsmonitor=false")
_OFFLINE = {"GIT_ALLOW_PROTOCOL": ""}  # A partial clone would fetch what it lacks.


def commit_named(root: Path, revision: str) -> str:
    _git(root, "rev-parse", "--git-dir")  # With no repository, git's own complaint is the best.
    try:
        # The suffix cannot go on the revision itself, since `:/text` would take it as text.
        found = _git(root, "rev-parse", "--verify", "--end-of-options", revision)
        name = found.decode().strip()
        _git(root, "cat-file", "-e", f"{name}^{{commit}}")
    except Problem:
        raise Problem(
            f"Git knows no commit `{revision}` in {root}. "
            "Check the name; a shallow clone may have to fetch it first."
        ) from None
    return name


def paths_changed_since(root: Path, commit: str) -> list[Path]:
    """Files under `root` that differ from the commit, or are new and not ignored."""
    tracked = _git(root, "diff", "--name-only", "--no-renames", "--relative", "-z", commit, "--")
    untracked = _git(root, "ls-files", "-z", "--others", "--exclude-standard")
    return sorted(_paths(root, tracked + untracked))


def texts_at(
    root: Path, commit: str, paths: Iterable[Path], *, offline: bool = False
) -> dict[Path, str]:
    """A new file was empty. One that git ignores, or leaves to a submodule, is left out."""
    names = {
        path: os.fsencode(path.relative_to(root))
        for path in paths
        if path.is_relative_to(root) and "\n" not in str(path)  # Git reads one name a line.
    }
    asked = b"".join(b"%s:./%s\n" % (commit.encode(), name) for name in names.values())
    answers = io.BytesIO(
        _git(root, "cat-file", "--batch=%(objectsize)", given=asked, offline=offline)
    )
    texts = {}
    for path in names:
        if (size := answers.readline().strip()).isdigit():
            texts[path] = answers.read(int(size) + 1)[:-1].decode("utf-8-sig", "replace")
    if absent := [str(path) for path in names if path not in texts]:
        new = _git(root, "ls-files", "-z", "-co", "--exclude-standard", "--", *absent)
        texts |= dict.fromkeys(_paths(root, new), "")
    return texts


def last_committed(root: Path, paths: Iterable[Path]) -> dict[Path, str]:
    """Empty if git cannot tell, or if nothing under `root` has been committed."""
    try:
        _git(root, "rev-parse", "--verify", "HEAD:./", offline=True)
        return texts_at(root, "HEAD", paths, offline=True)
    except Problem:
        return {}


def tracked(root: Path) -> set[Path]:
    """Empty if git cannot tell."""
    try:
        return _paths(root, _git(root, "ls-files", "-z"))
    except Problem:
        return set()


def _paths(root: Path, listing: bytes) -> set[Path]:
    return {root / os.fsdecode(name) for name in listing.split(b"\0") if name}


def _git(root: Path, *words: str, given: bytes = b"", offline: bool = False) -> bytes:
    try:
        done = subprocess.run(
            [*_GIT, *words],
            cwd=root,
            env=os.environ | _OFFLINE if offline else None,
            input=given,
            capture_output=True,
            timeout=_SECONDS,
            check=False,
        )
    except OSError as error:
        raise Problem(f"Cannot run git: {error.strerror}. Is it installed?") from None
    except subprocess.TimeoutExpired:
        raise Problem(f"Git did not answer within {_SECONDS} seconds.") from None
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").partition("\n")[0].removeprefix("fatal: ")
        raise Problem(f"Git cannot tell what changed in {root}: {complaint.rstrip('.')}.")
    return done.stdout
