"""Print the tests of the Meson build folder that is its argument, as JSON.

Introspection leaves out expected failures, and how a test's variables join the inherited ones.
Invariant: `meson runpython` runs this in Meson's own Python, so it imports nothing of ours.
"""

import contextlib
import json
import os
import pickle
import sys
from pathlib import Path
from typing import Any

from mesonbuild import build  # type: ignore[import-not-found]


def default_setup(project: Any, test: Any) -> Any:
    name = project.test_setup_default_name
    if name is None:
        return None
    return project.test_setups.get(name if ":" in name else f"{test.project_name}:{name}")


def is_excluded(test: Any, setup: Any) -> bool:
    """A suite is `project:name`, and either part alone selects it too."""
    excluded = {name.strip(":") for name in getattr(setup, "exclude_suites", ())}
    return any(excluded & {suite, *suite.split(":", 1)} for suite in test.suite)


def described(test: Any, setup: Any) -> "dict[str, Any]":
    inherited = dict(os.environ)
    env = setup.env.get_env(inherited.copy()) if setup else inherited.copy()
    env.update(test.env.get_env(env.copy()))  # As in `meson test`, so `unset` removes nothing.
    return {
        "name": test.name,
        "command": [*test.fname, *test.cmd_args],
        "cwd": test.workdir,
        "env": {
            name: env.get(name)
            for name in sorted({*inherited, *env})
            if env.get(name) != inherited.get(name)
        },
        "should_fail": getattr(test, "expected_fail", getattr(test, "should_fail", False)),
        "status": getattr(test, "expected_exitcode", None) or 0,
        "protocol": str(test.protocol),
        "is_parallel": test.is_parallel,
        "depends": test.depends,
        "is_excluded": is_excluded(test, setup),
    }


def main(folder: Path) -> None:
    with contextlib.redirect_stdout(sys.stderr):  # Meson logs to standard output.
        project = build.load(str(folder))
        tests = pickle.loads((folder / "meson-private/meson_test_setup.dat").read_bytes())
        entries = [described(test, default_setup(project, test)) for test in tests]
    json.dump(entries, sys.stdout)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
