import shutil

import pytest

from tests.support.terminal import Tmux


@pytest.fixture
def terminal(pi):
    """Starts `pi` in tmux, and waits for its editor unless told what else to wait for."""
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    opened = []

    def start(*args, until="$0.000", **options):
        opened.append(tmux := Tmux(pi, *args, **options))
        tmux.shows(until)
        return tmux

    yield start
    for tmux in opened:
        tmux.close()
