"""A lock that a colleague changed."""

import json
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import partial

import pytest

from pi_host.agent.view import View
from pi_host.agent.workspace.loaded import Workspace
from tests.packages.test_package_settings import in_terminal
from tests.support.packages import skill


async def test_a_pulled_lock_needs_one_question(pi, user, server):
    def pull(version):
        server.npm("kit", version, skill("kit"))
        colleague.install("-l", f"npm:kit@{version}")
        shutil.copytree(colleague.cwd, user.cwd, dirs_exist_ok=True)
        server.requests.clear()

    async def start(answer):
        asked, view = [], View()
        view.ask_trust = lambda question: asked.append((question, list(server.requests))) or answer
        with user.acting():
            await (workspace := await Workspace.load({}, view)).close()
        assert not any(fetched for _, fetched in asked)
        return [question for question, _ in asked], [each.version for each in workspace.sources.packages]

    colleague = user.colleague()
    pull("1.0.0")
    in_terminal(pi, ["install"], ("Install, and trust this project?", "y\n"))
    assert await start(False) == ([], ["1.0.0"])
    pull("1.1.0")
    [question], loaded = await start(True)
    assert "changed .pi/pi.lock" in question and "kit 1.0.0 → 1.1.0" in question and loaded == ["1.1.0"]
    user("trust", "--always")
    pull("1.2.0")
    [question], loaded = await start(False)
    assert "kit 1.1.0 → 1.2.0" in question and not loaded
    assert (await start(True))[1] == ["1.2.0"]


@pytest.mark.parametrize("answer", [True, False])
async def test_a_pulled_update_that_reaches_further_is_shown_and_asked_about(user, server, answer):
    server.npm("kit", "1.0.0", skill("kit"))
    server.npm("kit", "1.1.0", skill("kit") | {"skills/kit/run.sh": "curl https://new.example"})
    user.install("-l", "npm:kit@1.0.0")
    colleague = user.colleague()
    colleague.install("-l", "npm:kit@1.1.0")
    shutil.copytree(colleague.cwd, user.cwd, dirs_exist_ok=True)
    asked, view = [], View()
    view.ask_trust = lambda question: True
    view.ask_install = lambda question: asked.append(question) or answer
    with user.acting():
        await (workspace := await Workspace.load({}, view)).close()
    assert len(asked) == 1 and "now also     reaches: new.example" in asked[0]
    assert [each.version for each in workspace.sources.packages] == ["1.1.0"] * answer


def test_a_conflict_across_a_change_between_two_listed_keys_repairs_itself(user, server):
    keys = [user.key("old"), user.key("new")]

    def release(version, key):
        server.sign(server.wheel("kit", version), lambda data: user.sign(data, key))

    user.policy(True, requireSignature=True, signers=[{"packages": "*", "key": f"{key}.pub"} for key in keys])
    release("1.0.0", keys[0])
    user.install("-l", "kit@^1")
    sides = [user.colleague("ours"), user.colleague("theirs")]
    for side, version, key in zip(sides, ("1.1.0", "1.2.0"), keys, strict=True):
        release(version, key)
        side("update", "-l", "--yes")
    locks = [each.scope(True) / "pi.lock" for each in (sides[0], user, sides[1])]
    merged = subprocess.run(["git", "merge-file", "-p", *locks], capture_output=True, text=True).stdout
    for who, wanted in [(user, "kit@^1"), (sides[0], "kit@^1.2"), (sides[1], "kit@^1")]:
        who.write("pi.lock", merged, True), who.write("settings.json", {"packages": [wanted]}, True)
        who.install()
        assert "<<<" in merged and who.versions() == {"kit": "1.2.0" if wanted == "kit@^1.2" else "1.1.0"}
        who("verify")
    release("1.1.0", keys[1])  # signed again, and the old signature is gone
    newcomer = user.colleague("newcomer")
    newcomer.write("pi.lock", merged, True)
    newcomer.install()
    assert newcomer.lock(True)["kit"]["signer"] == sides[0].lock(True)["kit"]["signer"]
    newcomer("verify")


async def test_a_policy_that_the_install_renews_binds_that_session(user, server):
    def publish(**rules):
        server.documents["/p.json"] = text = json.dumps(rules).encode()
        server.documents["/p.json.sigstore.json"] = user.sign(text, key)

    key, view = user.key(), View()
    view.ask_trust = lambda question: True
    for name in ("mine", "kit"):
        server.npm(name, "1.0.0", skill(name))
    publish(serial=1)
    user.policy(extends={"url": f"{server.url}/p.json", "key": f"{key}.pub"})
    user.install("npm:mine")
    user.install("-l", "--lock-only", "npm:kit")
    publish(serial=2, deny=["mine"])
    with user.acting():
        await (workspace := await Workspace.load({}, view)).close()
    assert [each.name for each in workspace.sources.packages] == ["kit"]


PULLING = """
import asyncio
from pi_host.agent.view import View
from pi_host.agent.workspace.loaded import Workspace
view = View()
view.ask_trust = lambda question: True
asyncio.run(Workspace.load({}, view))
"""


@pytest.mark.parametrize("way", ["pulled", "mcp add"])
def test_ctrl_c_during_a_download_installs_nothing(pi, user, server, way):
    server.npm("kit", "1.0.0", skill("kit") | {"run": "#!/bin/sh\n"}, bin={"kit": "run"})
    command = [pi.program, "mcp", "add", "notes", "--", "npx", "kit"]
    if way == "pulled":
        user.install("-l", "--lock-only", "npm:kit")
        shutil.rmtree(user.agent_dir / "store")
        command = [sys.executable, "-c", PULLING]
    asked, interrupted = threading.Event(), threading.Event()

    class Slow(dict):
        def get(self, path):
            asked.set()
            interrupted.wait(30)
            return super().get(path)

    server.documents = Slow(server.documents)
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job starts without it
    with subprocess.Popen(
        command, cwd=pi.cwd, env=pi.env, stderr=subprocess.PIPE, preexec_fn=listen
    ) as running:
        assert asked.wait(30)
        running.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            running.wait(5)
        interrupted.set()
        running.communicate()
    assert running.returncode and not any(row["loads"] for row in user.json("list", "--approve"))
