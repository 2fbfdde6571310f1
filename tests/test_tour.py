import os
import subprocess
import sys
from pathlib import Path

import pytest

from pi_host.security.sandbox import enforcer
from tests.support.model import call

TOUR = Path(__file__).parents[1] / "scripts/tour.py"


def tour(pi):
    """The tour itself stops with a failure when a step does not do what it says."""
    env = pi.env | {"PIP_CONFIG_FILE": os.devnull, "UV_CONFIG_FILE": os.devnull}
    before = sorted((pi.home / ".pi").rglob("*"))
    done = subprocess.run(
        [sys.executable, TOUR, "--installed"], cwd=pi.cwd, env=env, input="", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert sorted((pi.home / ".pi").rglob("*")) == before and not any(pi.cwd.iterdir())
    return done.stdout


@pytest.mark.long
def test_the_tour_tries_the_users_model_and_goes_on_with_a_scripted_one_if_that_fails(pi, model):
    model.script = [call("file_word_count", path="absent.txt"), "I cannot."]
    said = tour(pi)
    assert (
        "Using your model." in said and "local/m: I cannot." in said and model.tools() == ["file_word_count"]
    )
    assert "Using a scripted model, as yours did not do it" in said and "file_word_count: 13" in said
    assert ("pi grant reader" in said and "Dear diary" in said) == bool(enforcer())
    assert "That is the tour" in said and "pir_" not in said
