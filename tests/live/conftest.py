import pytest

from support.servers import Server


@pytest.fixture
def server(project):
    return Server(project)
