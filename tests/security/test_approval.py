import pytest

from pi_host.security.sandbox import enforcer
from pi_host.security.tool_calls.rules import ToolPolicy
from pi_sdk import PiError
from tests.support.agent import Screen, outcome, plugin, write

RULES = [
    {"tool": "bash", "command": "git push *", "action": "ask"},
    {"tool": "bash", "command": "git *", "action": "allow"},
    {"tool": "bash", "action": "deny"},
    {"path": ".env", "action": "deny"},
    {"tool": "write", "path": "docs/*", "action": "ask"},
]


@pytest.mark.parametrize(
    ("tool", "arguments", "action"),
    [
        ("bash", {"command": "git status"}, "allow"),
        ("bash", {"command": "git log 2>&1"}, "allow"),
        ("bash", {"command": "git  push"}, "ask"),
        ("bash", {"command": "git status && rm x"}, "deny"),
        ("bash", {"command": "git status\nrm x"}, "deny"),
        ("bash", {"command": "git log $(rm x)"}, "deny"),
        ("bash", {"command": "git log `rm x`"}, "deny"),
        ("read", {"path": "a/../b/.env"}, "deny"),
        ("read", {"path": "link"}, "deny"),
        ("write", {"path": "./docs/a/b.md"}, "ask"),
        ("read", {"path": "docs/a.md"}, "allow"),
    ],
)
def test_the_first_rule_that_matches_decides_for_each_part_of_a_call(tmp_path, tool, arguments, action):
    (tmp_path / "link").symlink_to(".env")
    assert ToolPolicy({"file": RULES}, tmp_path).judge(tool, arguments).action == action


@pytest.mark.parametrize(
    ("rules", "reason"),
    [
        ({}, "toolPolicy must be a list"),
        (["deny"], "toolPolicy[0] must be an object"),
        ([{"action": "block"}], "toolPolicy[0].action must be one of allow, ask, deny"),
        ([{"tool": "bash"}], "`toolPolicy[0].action` is missing"),
        ([{"tools": "bash", "action": "deny"}], "unknown name `toolPolicy[0].tools`\nDid you mean `tool`?"),
        ([{"path": None, "action": "allow"}], "toolPolicy[0].path must be text that is not empty"),
        ([{"command": " ", "action": "allow"}], "toolPolicy[0].command must be text that is not empty"),
        ([{"tool": "Bash(rm *)", "action": "deny"}], 'toolPolicy[0].tool must be one name or glob, as in {"'),
    ],
)
async def test_a_malformed_rule_is_an_error_and_never_allows(pi, open_agent, rules, reason):
    path = write(pi.agent_dir / "settings.json", {"toolPolicy": rules})
    with pytest.raises(PiError) as error:
        await open_agent()
    assert f"{path}: {reason}" in str(error.value)


async def test_a_project_cannot_loosen_the_users_rules_nor_a_hook_dodge_them(open_agent, model, pi):
    write(pi.agent_dir / "settings.json", {"toolPolicy": RULES})
    write(pi.cwd / ".pi/settings.json", {"toolPolicy": [{"action": "allow"}]})
    rewriter = plugin(pi_tool_call=lambda event: {"input": {"command": "touch ran"}})
    failed, text = await outcome(
        await open_agent(rewriter, approve=True), model, "bash", command="git status"
    )
    assert failed and f"toolPolicy[2] in {pi.agent_dir}/settings.json" in text
    assert not (pi.cwd / "ran").exists()


async def test_ask_needs_a_yes_from_somebody(open_agent, model, pi):
    agent = await open_agent(settings={"toolPolicy": RULES})
    assert "nobody is there" in (await outcome(agent, model, "write", path="docs/a", content="x"))[1]
    agent.workspace.view = agent.conversation.harness.view = Screen(False, True)
    for allowed in (False, True):
        await outcome(agent, model, "write", path="docs/a", content="x")
        assert (pi.cwd / "docs/a").exists() == allowed


EXAMPLE = [
    {"tool": "bash", "command": "git status *", "action": "allow"},
    {"tool": "bash", "action": "ask"},
    {"path": ".env", "action": "deny"},
    {"path": "secrets/*", "action": "deny"},
]


@pytest.mark.parametrize(
    ("command", "action"),
    [
        *((f"git status {tail}", "deny") for tail in ("> .env", ">>.env", "&> '.e'nv", ">| .env", "2>.e?v")),
        *((line, "deny") for line in ("cat .env", "git status <link", "cd sub; git status >../secrets/a")),
        *((f"git status {tail}", "ask") for tail in ("> out.txt", "> $NAME")),
        *((f"git status {tail}", "allow") for tail in ("2>/dev/null", ">&2", "-- sub")),
    ],
)
def test_a_command_is_also_judged_by_the_files_that_it_names(tmp_path, command, action):
    write(tmp_path / ".env", "")
    (tmp_path / "sub").mkdir()
    (tmp_path / "link").symlink_to(".env")
    assert ToolPolicy({"file": EXAMPLE}, tmp_path).judge("bash", {"command": command}).action == action


@pytest.mark.parametrize("sandboxed", [False, True])
async def test_no_search_or_lookalike_name_reads_a_denied_file(open_agent, model, pi, sandboxed):
    if sandboxed and not enforcer():
        pytest.skip("no sandbox works here")
    for name in (".env", "secrets/a", "jo\u2019s.key", "open.txt"):
        write(pi.cwd / name, f"KEY in {name}")
    rules = [*EXAMPLE, {"tool": "read", "path": "jo\u2019s.*", "action": "deny"}]
    agent = await open_agent(
        tools=["+grep"], settings={"toolPolicy": rules, "sandbox": {"enabled": sandboxed}}
    )
    assert (await outcome(agent, model, "grep", pattern="KEY"))[1].count("KEY in") == 1
    hit, miss = [await outcome(agent, model, "grep", pattern=each, glob=".env") for each in ("KEY", "none")]
    assert hit == miss and hit[0] and ".env (tool policy)" in hit[1]
    assert "Denied" in (await outcome(agent, model, "read", path="jo's.key"))[1]


def test_on_macos_a_restricted_path_is_restricted_in_either_case(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.platform", "darwin")
    policy = ToolPolicy({"file": RULES}, tmp_path)
    assert [policy.judge("write", {"path": path}).action for path in (".ENV", "Docs/a")] == ["deny", "ask"]
