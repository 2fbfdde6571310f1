import pytest

from pi_host.security.approval import ToolPolicy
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
    "rules", [{}, ["deny"], [{"action": "block"}], [{"tools": "bash", "action": "deny"}]]
)
def test_a_malformed_rule_is_an_error_and_never_allows(tmp_path, rules):
    with pytest.raises(PiError, match="file: toolPolicy"):
        ToolPolicy({"file": rules}, tmp_path)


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
    agent.workspace.view = Screen(False, True)
    for allowed in (False, True):
        await outcome(agent, model, "write", path="docs/a", content="x")
        assert (pi.cwd / "docs/a").exists() == allowed
