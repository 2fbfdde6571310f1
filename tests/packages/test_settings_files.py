import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pi_sdk import files


def test_sessions_that_change_different_keys_at_once_keep_them_all(tmp_path):
    def change(key):
        with files.editing_json(tmp_path / "settings.json") as settings:
            time.sleep(0.005)
            settings[key] = True

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(change, "abcdefgh"))
    assert sorted(files.read_json(tmp_path / "settings.json")) == list("abcdefgh")


def test_a_key_that_a_session_changes_during_an_install_is_kept(user, server):
    server.npm("kit", "1.0.0", {"prompts/hi.md": "Hi"})

    class Meddling(list):
        def append(self, request):
            user.write("settings.json", {"theme": "dark"})

    server.requests = Meddling()
    user.install("npm:kit")
    assert user.settings() == {"theme": "dark", "packages": ["npm:kit@1.0.0"]}


def test_an_old_lock_is_taken_over_only_once_its_holder_is_dead(tmp_path):
    code = "import sys, pathlib; from pi_sdk.files import locked\n"
    code += "with locked(pathlib.Path('a')): print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, **pipes) as holder:
        holder.stdout.readline()
        os.utime(tmp_path / "a.lock", (0, 0))
        with pytest.raises(BlockingIOError):
            files._remove_if_stale(tmp_path / "a.lock")
        holder.kill()
    with files.editing_json(tmp_path / "a"):
        pass
    assert os.listdir(tmp_path) == ["a"]
