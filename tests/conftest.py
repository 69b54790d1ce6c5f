import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support")

from support.check import Check  # noqa: E402
from support.editor import Editor, make_client  # noqa: E402
from support.programs import link_usual_programs  # noqa: E402
from support.project import REPOSITORY, Project  # noqa: E402

HOME = Path.home()

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """A test with a time limit of its own is long, so it must not be left until last."""
    items.sort(key=lambda item: item.get_closest_marker("timeout") is None)


@pytest.fixture(scope="session")
def usual_programs(tmp_path_factory):
    return link_usual_programs(tmp_path_factory.getbasetemp())


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch, usual_programs):
    """No test sees the user's cache or answers, or another test's."""
    monkeypatch.setenv("PATH", str(usual_programs))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for name in ("CC", "CXX", "FC", "FORCE_COLOR", "NO_COLOR", "PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def elsewhere():
    """A folder that is no workspace, and is not in `/tmp`."""
    parent = HOME if "tmp" in REPOSITORY.parts[:3] else REPOSITORY / "build"
    parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent) as name:
        yield Path(name)


@pytest.fixture
def check(project):
    return Check(project)


@pytest.fixture
async def editor(private_home, project):
    """Its server starts with `start`, so a test that skips before that leaves nothing to end."""
    editor = Editor(make_client(), project)
    yield editor
    await editor.stop()
