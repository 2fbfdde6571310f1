import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from pi_host.authoring.scaffold import KINDS
from tests.support.packages import folder

ROOT = Path(__file__).parents[2]
EXAMPLES = [
    "word-count",
    "review-skill",
    "commit-prompts",
    "harbour-theme",
    "echo-provider",
    "starter-bundle",
]


def passes(user, *args, cwd=None):
    env = user.env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "pi_sdk.testing.plugin", "-p", "no:cacheprovider", *args]
    done = subprocess.run(command, cwd=cwd or user.cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return int(re.search(r"(\d+) passed", done.stdout)[1])


def test_every_kind_passes_its_test_and_the_check_as_it_is_made(user):
    kinds = [kind for kind in KINDS if kind != "typescript"]  # which has test_typescript.py
    for kind in kinds:
        user("new", f"my-{kind}", "--kind", kind)
        assert user.json("check", f"my-{kind}", "--strict")["name"] == f"my-{kind}"
        workflow = yaml.safe_load((user.cwd / f"my-{kind}/.github/workflows/release.yml").read_text())
        assert workflow["jobs"]["publish"]["permissions"] == {"id-token": "write"}
    assert passes(user) == len(kinds)


def test_the_example_packages_pass_their_tests(user):
    assert passes(user, *(ROOT / "example_packages" / name for name in EXAMPLES)) == len(EXAMPLES)


@pytest.mark.parametrize("name", ["two words", "9lives", "sdk", "pi-host", "x" * 51, "taken"])
def test_a_name_that_will_not_do_changes_nothing(user, name):
    folder(user.cwd, {"taken/mine.txt": "mine"})
    user("new", name, code=1)
    assert [path.name for path in user.cwd.rglob("*")] == ["taken", "mine.txt"]


def test_the_guides_commands_and_files_work(user):
    guide = (ROOT / "docs/authors.md").read_text()
    files = dict(re.findall(r"^`([\w./]+)`:\n\n```\w+\n(.*?)^```$", guide, re.DOTALL | re.MULTILINE))
    assert len(files) == 4
    for line in re.search(r"```sh\n(.*?)```", guide, re.DOTALL)[1].splitlines():
        program, *args = line.split()
        if program == "cd":
            user.cwd = folder(user.cwd / args[0], files)
        elif program == "pytest":  # as an author runs it, so through the plugin's entry point
            assert (
                subprocess.run([sys.executable, "-m", "pytest"], cwd=user.cwd, env=user.env).returncode == 0
            )
        else:
            user(*args)
    assert (user.cwd / "dist/todo_list-0.1.0-py3-none-any.whl").exists()
    user.install(".")
    assert user.loaded()["todo-list"].root == user.cwd / "src/pi_todo_list"


def test_the_hook_reference_is_what_the_specs_say():
    script = runpy.run_path(str(ROOT / "scripts/hook_reference.py"))
    assert script["PAGE"].read_text() == script["page"](), "run scripts/hook_reference.py"
