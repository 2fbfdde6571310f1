import itertools
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.packages import Repository, skill, wheel_file


@pytest.mark.parametrize("fault", ["kill", "full"])
@pytest.mark.long
def test_an_install_stopped_at_any_step_leaves_the_old_state_or_the_new(user, tmp_path, fault):
    repo = Repository(tmp_path / "review", (tmp_path / "review").as_uri()).commit(skill("review"), "v1")
    user.install("-l", wheel_file(tmp_path, "lint", "1.0.0"))
    command = ["install", "-l", "--yes", str(wheel_file(tmp_path, "lint", "2.0.0")), repo.at("v1")]
    old, new, seen = {"lint": "1.0.0"}, {"lint": "2.0.0", "review": None}, []
    folders = {place: shutil.copytree(place, f"{place}.saved") for place in (user.home, user.cwd)}
    script = [sys.executable, Path(__file__).with_name("stop_at_step.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(script, env=user.env, cwd=user.cwd, text=True, **pipes) as stopper:
        for step in itertools.count(1):
            for place, saved in folders.items():
                shutil.rmtree(place / ".pi")
                shutil.copytree(f"{saved}/.pi", place / ".pi")
            print(step, fault, *command, file=stopper.stdin, flush=True)
            if (code := stopper.stdout.readline().strip()) == "finished":
                break
            assert code in (["-9"] if fault == "kill" else ["0", "1"]), step
            seen.append(user.versions())
            assert seen[-1] in (old, new), step
            user("install", "--frozen")
            assert user.versions() == seen[-1], step
            user(*command)
            assert user.versions() == new, step
            assert not list(user.scope(True).glob(".*")), step
    assert old in seen
    assert new in seen


def test_installs_at_the_same_time_all_land(pi, user, tmp_path):
    names = ["one", "two", "three", "four"]
    running = [pi.start("install", "--yes", wheel_file(tmp_path, name)) for name in names]
    assert [(process.communicate(), process.returncode)[1] for process in running] == [0] * 4
    assert user.loaded().keys() == user.lock().keys() == set(names)


def test_a_dropped_download_is_tried_again_and_then_changes_nothing(user, server, monkeypatch):
    monkeypatch.setattr("pi_host.web.network._PAUSES", (0, 0, None))
    server.npm("kit", "1.0.0", skill("kit"))
    server.cuts = 5
    assert "could not fetch" in user.refused("install", "npm:kit", "--yes")
    user.install("npm:kit")
    assert user.versions() == {"kit": "1.0.0"}


def test_a_download_past_the_limit_is_refused(user, server, monkeypatch):
    monkeypatch.setattr("pi_host.web.network.MAX_DOWNLOAD_BYTES", 100)
    server.npm("kit", "1.0.0", skill("kit"))
    assert "larger than the limit" in user.refused("install", "npm:kit", "--yes")
