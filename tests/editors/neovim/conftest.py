import pytest

from editors.neovim.driver import Neovim
from editors.tmux import opened


@pytest.fixture
def nvim(private_home):
    with opened(Neovim) as screen:
        yield screen
        screen.assert_untroubled()
