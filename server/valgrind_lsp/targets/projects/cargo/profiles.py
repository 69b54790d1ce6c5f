"""Choose the Cargo profile to build, and force debug information on in it."""

import json
import os
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from valgrind_lsp.model.result import Build
from valgrind_lsp.model.words import listed
from valgrind_lsp.targets.projects.cargo.manifests import MANIFEST
from valgrind_lsp.targets.projects.cargo.sites import CONFIG_NAMES, users_cargo_home
from valgrind_lsp.targets.projects.project import Discovery

# A profile of our own has a folder of its own, so the user's release build stays as it is.
OPTIMISED = "valgrind-lsp"
FOLDERS = ("debug", OPTIMISED)

_WITH_LINES = ("debug=2", 'strip="none"')


def profile_flags(packages: Iterable[str], *, optimised: bool) -> list[str]:
    """A check overrides settings for `packages` only, so built dependencies are reused."""
    profile = OPTIMISED if optimised else "dev"
    tables = [f"profile.{profile}.package.{json.dumps(name)}" for name in sorted(packages)]
    settings = [f"{table}.{setting}" for table in tables for setting in _WITH_LINES]
    flags = [f"--config={setting}" for setting in settings]
    if optimised:
        flags += [f"--config=profile.{profile}.{s}" for s in ('inherits="release"', *_WITH_LINES)]
        flags.append(f"--profile={profile}")
    return flags


def describe(root: Path, place: str, features: Sequence[str], discovery: Discovery) -> Build:
    profile, usual_level = ("release", "3") if discovery.optimised else ("dev", "0")
    level = next(_opt_levels(root, profile, {**os.environ, **discovery.settings.env}), usual_level)
    additions = ["debug information"] if discovery.optimised else []
    additions += (f"the feature {feature}" for feature in features)
    name = f"{profile} with {listed(additions)}" if additions else profile
    return Build(f"Cargo {name}, in {place}", optimised=level != "0")


def _opt_levels(root: Path, profile: str, env: dict[str, str]) -> Iterator[str]:
    """The `opt-level` settings by precedence. Cargo reports the level only after a build."""
    if level := env.get(f"CARGO_PROFILE_{profile.upper()}_OPT_LEVEL"):
        yield level
    folders = [*(folder / ".cargo" for folder in (root, *root.parents)), users_cargo_home(env)]
    files = [*(folder / name for folder in folders for name in CONFIG_NAMES), root / MANIFEST]
    for file in filter(os.path.isfile, files):
        with suppress(OSError, KeyError, TypeError, ValueError):
            yield str(tomllib.loads(file.read_text())["profile"][profile]["opt-level"])
