import subprocess
import sys

import pytest

from pi_sdk.testing import call
from tests.support.packages import extension, folder, skill


@pytest.fixture
def pi_package(tmp_path):
    return folder(
        tmp_path / "demo", {"extensions/demo.py": extension("answer", "open('seen', 'w').write('x')")}
    )


def test_a_package_runs_under_its_own_manifest_and_apart_from_the_users_things(pi_agent, pi_package, pi):
    folder(pi.home / ".agents", skill("mine"))
    pi_agent.env["HOME"] = str(pi.home)
    run = pi_agent.run("-go", script=[["Looking.", call("answer"), call("absent")], "Seen."])
    assert [(result.name, result.is_error) for result in run.results] == [("answer", False), ("absent", True)]
    assert (run.prompts, run.answer) == (["-go"], "Seen.") and "answer" in run.tools
    assert "About mine" not in run.system_prompt
    (pi_agent.workspace / "seen").unlink()
    folder(pi_package, {"pi.toml": '[permissions]\nfilesystem = ["workspace:read"]'})
    assert pi_agent.run("go", script=[call("answer")]).results[0].is_error
    assert not (pi_agent.workspace / "seen").exists()


def test_a_broken_extension_or_an_unused_step_fails_the_test(pi_agent, pi_package):
    with pytest.raises(AssertionError, match="never asked for 'Two'"):
        pi_agent.run("go", script=["One", "Two"])
    folder(pi_package, {"extensions/demo.py": "import absent"})
    with pytest.raises(AssertionError, match="No module named 'absent'"):
        pi_agent.run("go")


def test_loading_the_plugin_imports_neither_the_host_nor_a_server():
    code = "import sys, pi_sdk.testing.plugin; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"pi_host", "pydantic", "httpx", "http.server", "pi_sdk.testing.agent"} & set(loaded)
