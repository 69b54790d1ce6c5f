import sys

import pytest
import pytest_lsp
from hypothesis import settings
from pytest_lsp import ClientServerConfig, LanguageClient

pytest.register_assert_rewrite("support")

from support.check import Check  # noqa: E402
from support.editor import Editor, make_client  # noqa: E402
from support.project import Project  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    """No test sees the user's cache or answers, or another test's."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for name in ("CC", "CXX", "FC", "FORCE_COLOR", "NO_COLOR", "PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def check(project):
    return Check(project)


@pytest_lsp.fixture(
    config=ClientServerConfig(
        server_command=[sys.executable, "-m", "valgrind_lsp"], client_factory=make_client
    )
)
async def client(lsp_client: LanguageClient):
    yield
    if lsp_client.capabilities and not lsp_client.stopped:
        await lsp_client.shutdown_session()


@pytest.fixture
def editor(private_home, client, project):
    return Editor(client, project)
