"""A TypeScript author's path, from `pi new` to a user of either agent."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

from pi_host.authoring.rehearsal import rehearse
from pi_sdk import PiError
from tests.support.model import call
from tests.support.node import fetched_libraries, with_node  # noqa: F401
from tests.support.packages import folder, skill


@pytest.mark.usefixtures("with_node")
def test_the_scaffold_passes_its_test_and_the_check_and_runs_in_pi_too(pi, peer, model, user):
    user("new", "hello", "--kind", "typescript")
    top = user.cwd / "hello"
    steps = yaml.safe_load((top / ".github/workflows/release.yml").read_text())["jobs"]["build"]["steps"]
    assert {"run": "npm test"} in steps and "pytest" not in str(steps)

    env = pi.env | {"PATH": f"{Path(pi.program).parent}:{pi.env['PATH']}"}
    done = subprocess.run(["npm", "test"], cwd=top, env=env, capture_output=True, text=True)
    assert done.returncode == 0 and "pass 1" in done.stdout, done.stdout

    checked = user("check", top, "--strict")
    assert "tools: greet" in checked.stdout and not checked.stderr

    model.script = [call("greet", name="Pi")]
    peer("-p", "-e", top, "Go")
    assert model.sent("tool") == ["Hello, Pi!"]


def test_without_node_the_check_says_what_it_could_not_do(user):
    user("new", "hello", "--kind", "ts")
    user.env["PATH"] = str(user.home)
    assert "its TypeScript was not loaded" in user("check", "hello", code=1).stdout


def test_a_rehearsal_takes_a_workspace_and_fails_where_the_fixture_would(pi):
    package = folder(pi.home / "kit", skill("a") | {"notes.txt": "mine"})
    asked = {"prompts": ["Go"], "workspace": str(package)}
    script = [["Reading.", {"call": "read", "arguments": {"path": "notes.txt"}}], "Read."]
    run = json.loads(pi("rehearse", package, input=json.dumps(asked | {"script": script})).stdout)
    assert (run["answer"], run["results"][0]["text"]) == ("Read.", "mine")
    unsaid = pi("rehearse", package, input=json.dumps(asked | {"script": ["One.", "Two."]}), code=1)
    assert "never asked for" in unsaid.stderr


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ({}, "prompts"),
        ({"prompts": ["a\0"]}, "NUL"),
        ({"prompts": ["a"], "scirpt": []}, "scirpt"),
        ({"prompts": ["a"], "script": [5]}, "script[0]"),
        ({"prompts": ["a"], "script": ["a", {"name": "read"}]}, "script[1]"),
        ({"prompts": ["a"], "workspace": "/absent"}, "not a folder"),
    ],
)
def test_a_mistake_in_a_rehearsal_is_named(tmp_path, written, said):
    with pytest.raises(PiError) as raised:
        rehearse(tmp_path, written)
    assert said in str(raised.value)
