"""The workflow packages and the team's bundle, installed from a real registry and put to work."""

import asyncio
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from pi_host.agent import navigation
from pi_host.security.sandbox import enforcer
from tests.authoring.test_new import passes
from tests.registry import services
from tests.registry.site import Site
from tests.support.model import call
from tests.support.package_user import User
from tests.support.packages import folder
from tests.support.terminal import Tmux

pytestmark = pytest.mark.long

EXAMPLES = Path(__file__).parents[2] / "example_packages"
MEMBERS = ["git-checkpoint", "guard", "memory", "plan", "subagent", "todo"]
AUTHOR = {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
needs_sandbox = pytest.mark.skipif(not enforcer(), reason="no sandbox works here")


def shell(user, script):
    env = user.env | AUTHOR | {"PATH": f"{Path(sys.executable).parent}:{user.env['PATH']}"}
    done = subprocess.run(["sh", "-ec", script], cwd=user.cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def recipe(heading):
    readme = (EXAMPLES / "team-bundle/README.md").read_text()
    return re.search(rf"## {heading}.*?```sh\n(.*?)```", readme, re.DOTALL)[1]


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    """All eight are published once, the way that the bundle's README says."""
    top = tmp_path_factory.mktemp("workflows")
    settings = {"PI_REGISTRY_DATA": str(top / "data"), "PI_REGISTRY_WRITE_LIMIT": "0"}
    with services.replicas(settings, 1) as processes:
        site = Site(settings, processes)
        env = {"PI_REGISTRY": site.url, "EXAMPLES": str(EXAMPLES), "UV_DEFAULT_INDEX": f"{site.url}/simple"}
        env |= {"UV_CONFIG_FILE": os.devnull, "PIP_CONFIG_FILE": os.devnull}
        own = {"HOME": str(top), "PATH": os.environ["PATH"], "PI_REGISTRY_TOKEN": site.token("team")}
        author = User(top, top, env | own)
        said = shell(author, recipe("Publish"))
        author("publish", EXAMPLES / "evals", "--index", site.url)
        yield SimpleNamespace(env=env, key=top / "team.pub", said=said)


@pytest.fixture
def user(pi, registry):
    pi.env |= registry.env
    return User(pi.home, pi.cwd, pi.env)


def said(agent, text):
    """The id of the entry in which the user said this."""
    return next(
        e["id"] for e in agent.tree.every("message/user") if e["message"]["content"][0]["text"] == text
    )


@pytest.mark.parametrize("names", [[*MEMBERS, "evals", "team-bundle"], ["bedrock"], ["vertex"]], ids=min)
def test_the_packages_pass_their_own_tests(pi, names):
    tests = [EXAMPLES / name / "tests" for name in names]
    assert passes(pi, "-p", "pytest_asyncio.plugin", *tests) >= len(names)


def test_the_index_lists_every_example():
    listed = re.findall(r"^\| \[([\w-]+)\]", (EXAMPLES / "README.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(path.parent.name for path in EXAMPLES.glob("*/README.md"))


def test_they_publish_with_no_warning_and_install_from_the_checkout_too(user, registry):
    assert "warning" not in registry.said
    user.install(*(EXAMPLES / name for name in (*MEMBERS, "evals")))
    assert sorted(user.loaded()) == sorted([*MEMBERS, "evals"])
    user("remove", *MEMBERS)
    user.install(EXAMPLES / "team-bundle")
    assert sorted(user.loaded()) == sorted([*MEMBERS, "evals", "team-bundle"])


@needs_sandbox
def test_children_work_at_once_inside_the_parents_sandbox_and_trust_and_at_its_cost(pi, user, model):
    user.install("subagent")
    model.configure(pi.agent_dir, cost={"input": 1000, "output": 0, "cacheRead": 0, "cacheWrite": 0})
    folder(pi.cwd, {".pi/APPEND_SYSTEM.md": "Untrusted words"})
    (outside := pi.home / "outside").write_text("private")
    both = threading.Barrier(2, timeout=30)

    def child(request):
        both.wait()
        return call("bash", command=f"echo in > inside; cat {outside}")

    model.script = [[call("subagent", task="One"), call("subagent", task="Two", model="other")], child, child]
    pi("-p", "--sandbox", "--model", "local/m", "Go")
    assert sorted(request["model"] for request in model.requests[1:3]) == ["m", "other"]
    assert (pi.cwd / "inside").exists() and model.sent("tool") == ["done", "done"]
    assert "private" not in str(model.requests) and "Untrusted" not in str(model.requests)
    (session,) = (pi.agent_dir / "sessions").rglob("*.jsonl")
    entries = [entry for entry in map(json.loads, session.read_text().splitlines()) if "usage" in entry]
    costs = sorted((entry["kind"], entry["model"], entry["usage"]["cost"]["total"]) for entry in entries)
    assert costs == [("subagent", "m", 0.01)] * 2 + [("subagent", "other", 0)] * 2


async def test_an_abort_ends_a_childs_command(user, model, open_agent):
    user.install("subagent")
    agent, mark = await open_agent(), user.cwd / "pid"
    model.script = [
        call("subagent", task="Wait"),
        call("bash", command="echo $$ > p; mv p pid; exec sleep 60"),
    ]
    await agent.submit("Go")
    while not mark.exists():
        await asyncio.sleep(0.01)
    process = psutil.Process(int(mark.read_text()))
    await agent.abort()
    async with asyncio.timeout(10):
        while process.is_running():
            await asyncio.sleep(0.01)
    assert agent.stats()["tokens"]["input"] == 20 and len(model.requests) == 2


async def test_plan_mode_holds_a_child_survives_a_resume_and_follows_the_branch(user, model, open_agent):
    user.install("plan", "subagent")
    write, target = call("write", path="a", content="x"), user.cwd / "a"
    agent = await open_agent(flags={"plan": True})
    model.script = [
        write,
        call("subagent", task="Write"),
        write,
        "no luck",
        call("submit_plan", plan="Write a"),
    ]
    await agent.prompt("Plan it")
    assert "Plan mode is on" in model.sent("system")[0]
    assert (
        model.sent("tool", 1)
        == model.sent("tool", 3)
        == ["Plan mode: write is blocked until a plan is approved."]
    )
    await agent.close()

    agent, model.script = await open_agent(continue_recent=True), [write]
    await agent.prompt("Just do it")
    assert not target.exists()
    model.script = [write]
    await agent.prompt("/plan approve")
    assert (
        target.exists() and model.sent("user")[-1].endswith("Write a") and "submit_plan" not in model.tools()
    )

    await navigation.move_to(agent, said(agent, "Just do it"))
    model.script = [call("write", path="b", content="x")]
    await agent.prompt("Another")
    assert not (user.cwd / "b").exists() and "submit_plan" in model.tools()


async def test_two_sessions_lose_no_note_and_a_third_starts_with_them(user, model, open_agent, tmp_path):
    user.install("memory")
    agents = [await open_agent(), await open_agent()]
    steps = iter([[call("remember", text=f"Fact {side}{n}.") for n in range(20)] for side in "ab"])
    model.otherwise = lambda request: next(steps, "done") if len(request["messages"]) == 2 else "done"
    await asyncio.gather(*(agent.prompt("Note these") for agent in agents))
    await agents[0].prompt(f"/memory forget {model.sent('tool')[0].split()[-1].rstrip('.')}")
    await (await open_agent()).prompt("Hello")
    assert len(set(re.findall(r"Fact \w+", model.sent("system")[0]))) == 39
    await (await open_agent(cwd=tmp_path)).prompt("Hello")
    assert "Fact" not in model.sent("system")[0]


async def test_files_follow_the_tree_and_git_and_edits_by_hand_are_kept(user, model, open_agent):
    user.install("git-checkpoint")
    shell(
        user, "git init -q; echo 1 >a; git add a; git commit -qm1; echo 2 >a; git stash; echo 3 >a; git add a"
    )
    shell(user, "echo by hand > a")

    def contents(top, pattern):
        return {path.name: path.read_bytes() for path in top.glob(pattern) if path.is_file()}

    repository, agent, questions = contents(user.cwd, ".git/**/*"), await open_agent(), []

    async def agree(method, params):
        questions.append(params["message"])
        return True

    agent.workspace.view.has_ui, agent.workspace.view.ask = True, agree
    model.script = [call("bash", command="echo first > a"), "done", call("bash", command="mv a b")]
    await agent.prompt("One")
    await agent.prompt("Two")
    (user.cwd / "c").write_text("unsaved")
    await navigation.move_to(agent, next(iter(agent.tree.every("message/toolResult")))["id"])
    assert contents(user.cwd, "*") == {"a": b"first\n"} and questions == ["a, b, c"]
    await agent.prompt("/checkpoint undo")
    assert contents(user.cwd, "*") == {"b": b"first\n", "c": b"unsaved"}
    await navigation.fork(agent, said(agent, "One"))
    assert contents(user.cwd, "*") == {"a": b"by hand\n"}
    assert contents(user.cwd, ".git/**/*") == repository


def test_guard_blocks_when_nobody_is_there(pi, user, model):
    user.install("guard")
    model.script = [
        [call("bash", command="touch a; false && git reset --hard"), call("bash", command="touch b")]
    ]
    pi("-p", "Go")
    assert "discards uncommitted work. Nobody is here" in model.sent("tool")[0]
    assert [path.name for path in pi.cwd.iterdir()] == ["b"]


@needs_sandbox
def test_evals_compares_a_package_with_its_absence_even_if_it_is_installed(pi, user, model):
    user.install("--full-access", "evals", "todo")
    model.configure(pi.agent_dir, cost={"input": 1000, "output": 0, "cacheRead": 0, "cacheWrite": 0})
    tasks = 'repeat = 1\n[[task]]\nname = "a"\nfolder = "start"\nprompt = "Go"\ncheck = "cmp given made"'
    folder(pi.cwd, {"tasks.toml": tasks, "start/given": "x"})

    def helped_by_the_package(request):
        is_first = request["messages"][-1]["role"] == "user"
        return (
            call("write", path="made", content="x") if is_first and "todo" in str(request["tools"]) else "."
        )

    model.otherwise = helped_by_the_package
    report = pi("-p", "--model", "local/m", "/eval tasks.toml todo").stdout
    assert report.split()[-7:] == ["total", "0/1", "1/1", "$0.0100", "$0.0200", "15", "30"]
    assert not (pi.cwd / "start/made").exists()


def test_plan_todo_guard_and_subagent_in_a_terminal(pi, user, model):
    user.install("plan", "todo", "guard", "subagent")
    user.write("settings.json", user.settings() | {"branchSummary": {"skipPrompt": True}})
    items = [{"text": "Look around", "status": "done"}, {"text": "Make the file", "status": "doing"}]
    model.script = [
        call("submit_plan", plan="1. Make a file"),
        call("todo", items=items),
        call("subagent", task="Make it"),
        call("bash", command="echo sudo > made; false && sudo true"),
        "The child's report",
        "All finished",
    ]
    with closing(Tmux(pi, "--plan")) as terminal:
        terminal.shows("plan mode")
        assert "1. Make a file" in terminal.enter("Do the work", "Carry out this plan?")
        screen = terminal.enter("Approve", "runs as another user. Run it?")
        assert "Tasks: 1 of 2 done" in screen and "plan mode" not in screen and not (pi.cwd / "made").exists()
        screen = terminal.enter("Yes", "All finished")
        assert "The child's report" in screen
        assert (pi.cwd / "made").exists()
        terminal.enter("/tree", "Tree (default)")
        terminal.enter("Do the work", "plan mode")
        terminal.hides("Tasks: 1 of 2 done")


@needs_sandbox
def test_the_teams_recipe_runs_and_its_policy_refuses_what_is_not_signed(pi, user, model, registry):
    shell(user, f"git init -q; cp {registry.key} ~\n{recipe('Adopt')}")
    assert "requireSignature" in user.refused("install", "-l", "--yes", "evals")
    shell(user, "echo 'a new line' > a; git add a; git commit -qm Change; git clone -q . ../ci")
    runner = User(pi.home.parent / "runner", pi.home.parent / "ci", {})
    runner.env = pi.env | {"HOME": str(runner.home)}
    runner.agent_dir.mkdir(parents=True)
    model.configure(runner.agent_dir)
    model.script = [call("subagent", task="Read a"), call("read", path="a"), "Read", "No faults."]
    assert "sh .pi/ci.sh" in (runner.cwd / ".github/workflows/pi.yml").read_text()
    [warning] = [line for line in shell(runner, "sh .pi/ci.sh").splitlines() if "warning" in line]
    assert "The price of local/m is unknown" in warning
    assert (runner.cwd / "pi-review.md").read_text() == "No faults.\n"
    assert "+a new line" in model.sent("user")[0] and "a new line" in model.sent("tool", 2)[0]
    assert sorted(model.tools()) == ["find", "grep", "ls", "read", "subagent"]
    assert json.loads((runner.cwd / "pi-audit.sarif").read_text())["runs"][0]["results"] == []
    components = json.loads((runner.cwd / "pi-sbom.json").read_text())["components"]
    assert sorted(each["name"] for each in components) == sorted([*MEMBERS, "team-bundle"])
