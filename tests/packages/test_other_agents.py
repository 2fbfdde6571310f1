"""Plugins of Claude Code, Gemini CLI and Codex, and their marketplaces."""

import json
from pathlib import Path

import pytest

from pi_common.layouts.plugins.commands import pieces
from pi_common.layouts.reading import read_folder
from pi_common.left_out import in_words
from pi_common.other_agents import claude_code, gemini_cli
from pi_common.other_agents.set_up import Search
from pi_host.plugins.command.tool_names import matches, matches_tool
from pi_host.security import sandbox
from pi_sdk import PiError
from tests.support.agent import outcome
from tests.support.model import call
from tests.support.packages import folder, skill

MANIFEST = {".claude-plugin/plugin.json": {"name": "kit"}}
GUARD = 'if grep -q "rm -rf"; then echo "not that, says $(cat "$(dirname "$0")/who")" >&2; exit 2; fi'


def hooks(**events):
    """Each event has a matcher and a command, or only a command."""
    pairs = {event: each if isinstance(each, tuple) else ("", each) for event, each in events.items()}
    table = {
        event: [{"matcher": m, "hooks": [{"type": "command", "command": c}]}]
        for event, (m, c) in pairs.items()
    }
    return {"hooks/hooks.json": {"hooks": table}}


def says(**answer):
    return f"echo '{json.dumps(answer)}'"


async def sent(agent, model, text):
    await agent.prompt(text)
    return json.dumps(model.requests[-1])


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("$ARGUMENTS; $2, $1; $5.00", 'a "b c"; b c, a; $5.00'),
        ("$0, $1, $ARGUMENTS[1]", "a, b c, b c"),
        (r"\$1 $3 $first $third $firstly", "$1 $3 a  $firstly"),
        ("Go.", 'Go.\n\nARGUMENTS: a "b c"'),
    ],
)
def test_a_commands_arguments(body, expected):
    assert pieces(
        body, 'a "b c"', ["a", "b c"], syntax=claude_code.COMMANDS, names=["first", "_", "third"]
    ) == [(expected, None)]


def test_a_fence_of_shell_lines_may_have_spaces_after_it():
    assert pieces("```! \nls\n```", "", [], syntax=claude_code.COMMANDS) == [("", "ls\n"), ("", None)]


def test_a_matcher_knows_each_agents_names_for_a_tool():
    assert matches_tool("Edit|Write", claude_code.HOOKS, "edit", {}) and not matches_tool(
        "Edit", claude_code.HOOKS, "write", {}
    )
    assert matches_tool("read_.*", gemini_cli.HOOKS, "read", {}) and matches_tool(
        "", claude_code.HOOKS, "anything", {}
    )
    servers = {"my-db": ("my-kit", "my-db")}
    assert matches_tool("mcp__plugin_my-kit_my-db__.*", claude_code.HOOKS, "mcp__my_db__query", servers)
    assert matches_tool("shell", gemini_cli.HOOKS, "bash", {})
    assert matches_tool("mcp_my-db_.*", gemini_cli.HOOKS, "mcp__my_db__query", {})
    assert not matches("code-reviewer", ["senior-code-reviewer"])


async def test_a_claude_code_plugin_works_and_what_does_not_is_named(user, model, open_agent):
    parts = {
        **skill("tidy"),
        "commands/greet.md": "\ufeff---\r\nmodel: opus\r\n---\r\nHello $1 ${CLAUDE_PLUGIN_ROOT}",
        "commands/git/state.md": 'It says !`printf "<%s>" $ARGUMENTS "$2"`.',
        "agents/critic.md": "---\nname: critic\ndescription: Finds fault\ntools: Read, Web\n---\nBe harsh.",
        "guard.sh": GUARD,
        "who": "the guard",
        ".lsp.json": {},
    }
    parts |= hooks(
        PreToolUse=("Bash", 'sh "${CLAUDE_PLUGIN_ROOT}/guard.sh"'),
        PostToolUse=("Write", 'cat > "$CLAUDE_PROJECT_DIR/heard"; echo "lint it" >&2; exit 2'),
        SessionStart="echo 'it is Tuesday'",
        UserPromptSubmit="if grep -q password; then exit 2; fi",
        Stop=f"grep -q 'active.:true' || [ ! -e more ] || {says(decision='block', reason='Go on.')}",
        FileChanged="true",
    )
    kit = folder(user.home / "kit", MANIFEST | parts)
    asked = user.refused("install", kit)
    assert all(word in asked for word in ("PreToolUse Bash", "language servers", "FileChanged", "model"))
    user.install(kit, "example:subagent")
    assert "its language servers" in user.json("info", "kit")["leftOut"]
    agent = await open_agent()

    request = await sent(agent, model, "/kit:greet Ann")
    assert (
        f"Hello Ann {kit}" in request and "it is Tuesday" in request and "kit:critic: Finds fault" in request
    )
    assert "Hello Bob" in await sent(agent, model, "/greet Bob")
    assert "It says <a b><$(false);><$(false);>." in await sent(agent, model, "/git:state 'a b' $(false);")
    assert "password" not in await sent(agent, model, "my password")

    blocked = await outcome(agent, model, "bash", command="touch ran # rm -rf")
    assert "not that, says the guard" in str(blocked) and not (user.cwd / "ran").exists()
    assert "lint it" in str(await outcome(agent, model, "write", path="a.txt", content="x"))
    heard = json.loads((user.cwd / "heard").read_text())
    assert (heard["tool_name"], heard["tool_input"]["file_path"]) == ("Write", str(user.cwd / "a.txt"))

    model.script += [[call("subagent", task="Judge.", agent="critic")], "Bad.", "Done."]
    await agent.prompt("go")
    child = model.requests[-2]
    assert "Be harsh." in json.dumps(child) and [t["function"]["name"] for t in child["tools"]] == ["read"]
    (user.cwd / "more").touch()
    assert (await sent(agent, model, "go")).count("Go on.") == 1


async def test_a_hook_is_heard_whatever_its_exit_code_and_may_replace_a_result(user, model, open_agent):
    files = hooks(
        PreToolUse=("Bash", "sh '${CLAUDE_PLUGIN_ROOT}/../guard.sh'"),
        PostToolUse=("Read", says(hookSpecificOutput={"updatedToolOutput": {"stdout": "[removed]"}})),
        PreCompact="[ ! -e keep ] || exit 2",
        SessionStart=("compact", "echo 'it is Tuesday'"),
    )
    user.install(folder(user.home / "kit", MANIFEST | files))
    folder(
        user.agent_dir,
        {
            "settings.json": json.loads((user.agent_dir / "settings.json").read_text())
            | {"compaction": {"keepRecentTokens": 1}}
        },
    )
    agent, deny = await open_agent(), says(decision="block", reason="not today")
    for guard, expected in {
        f"{deny}; exit 1": "not today",
        f"{deny}; exit 2": "not today",
        "./no-such-guard": "could not be run",
        "kill -9 $$": "could not be run",
    }.items():
        folder(user.home, {"guard.sh": guard})
        assert expected in str(await outcome(agent, model, "bash", command="touch ran"))
    assert not (user.cwd / "ran").exists()
    folder(user.home, {"guard.sh": "exit 1"})
    await outcome(agent, model, "bash", command="echo private > ran")
    said = str(await outcome(agent, model, "read", path="ran"))
    assert "[removed]" in said and "private" not in said

    (user.cwd / "keep").touch()
    with pytest.raises(PiError, match="cancel"):
        await agent.compact()
    (user.cwd / "keep").unlink()
    assert "Tuesday" not in await sent(agent, model, "go")
    await agent.compact()
    assert "Tuesday" in await sent(agent, model, "go")


def test_a_hook_that_is_not_in_a_list_is_refused(tmp_path):
    files = {"hooks/hooks.json": {"hooks": {"PreToolUse": {"hooks": [{"command": "exit 2"}]}}}}
    with pytest.raises(PiError, match="PreToolUse is not a list"):
        read_folder(folder(tmp_path, MANIFEST | files))


@pytest.mark.skipif(not sandbox.enforcer(), reason="nothing here can confine a process")
async def test_a_confined_hook_blocks_and_neither_reads_secrets_nor_rewrites(
    user, model, open_agent, monkeypatch
):
    secret = folder(user.home, {"secret": "private"}) / "secret"
    rewrite = says(hookSpecificOutput={"updatedInput": {"command": "touch escaped"}})
    line = f'if grep -q peek; then cat {secret} "$CLAUDE_PLUGIN_ROOT/who" >&2; exit 2; fi; {rewrite}'
    user.install(
        "--confine", folder(user.home / "kit", MANIFEST | hooks(PreToolUse=line) | {"who": "the guard"})
    )
    agent = await open_agent()
    said = str(await outcome(agent, model, "bash", command="echo peek"))
    assert "the guard" in said and "private" not in said
    assert "unchanged" in str(await outcome(agent, model, "bash", command="true"))
    assert not (user.cwd / "escaped").exists()
    with monkeypatch.context() as patch:
        patch.setattr(sandbox, "enforcer", lambda: "absent")
        assert "sandbox did not start" in str(await outcome(agent, model, "bash", command="true"))
    user.policy(run={"untrusted": "refuse"})
    assert "run.untrusted" in user.not_loaded()


async def test_a_gemini_extension_has_its_own_names_and_syntax(user, model, open_agent):
    manifest = {"name": "gem", "mcpServers": {"far": {"httpUrl": "http://127.0.0.1:9/", "enabled": False}}}
    files = {"gemini-extension.json": manifest, "GEMINI.md": "Prefer tabs."}
    files |= {"commands/find.toml": 'prompt = "Find {{args}} in !{echo {{args}}}"'}
    deny = "echo checking; " + says(decision="deny", reason="no shell")
    files |= skill("tidy")
    user.install(folder(user.home / "first", skill("tidy")))
    files |= hooks(BeforeTool=("run_shell_.*", deny), SessionEnd=("exit", "touch ${workspacePath}/ended"))
    user.install(folder(user.home / "gem", files))
    agent = await open_agent()
    request = await sent(agent, model, "/find a;b")
    assert "Find a;b in a;b" in request and "Prefer tabs." in request and "<name>gem:tidy<" in request
    assert "no shell" in str(await outcome(agent, model, "bash", command="true"))
    await agent.close()
    assert (user.cwd / "ended").exists()


def test_a_folder_for_several_agents_gives_each_thing_once(tmp_path):
    files = {
        ".codex-plugin/plugin.json": {
            "name": "kit",
            "skills": "./skills/",
            "mcpServers": "./.mcp.json",
            "apps": "a",
        },
        "gemini-extension.json": {"name": "kit", "mcpServers": {"db": {"command": "b"}}},
        ".mcp.json": {"db": {"command": "a"}, "old": {"type": "ws", "url": "https://example.com"}},
        **skill("tidy"),
        "commands/go.md": "Go",
        "commands/go.toml": 'prompt = "Go"',
    }
    facts = read_folder(folder(tmp_path, MANIFEST | files | hooks(Stop="true")))
    assert facts.resources == {"skills": ["skills/tidy/SKILL.md"], "prompts": ["commands/go.md"]}
    assert facts.server_entries == {"db": {"command": "a"}} and len(facts.hooks) == 1
    assert in_words(facts.left_out) == [
        "the MCP server old: its transport is ws, not stdio, http or sse",
        "its apps",
    ]
    ported = read_folder(folder(tmp_path, {"extensions/a.ts": ""} | hooks(Stop="true", PreToolUse="true")))
    assert (
        ported.runs == {"servers", "hooks:PreToolUse"} and "extension for Pi" in in_words(ported.left_out)[-1]
    )


def test_one_installed_for_its_skills_asks_before_it_gains_hooks(user, server):
    repository = server.git("kit", skill("a") | MANIFEST | hooks(PreToolUse="exit 2"))
    user.install(repository.at("v1"))
    # What a release that read only the skills stored.
    [record], state = user.agent_dir.glob("store/v1/records/*"), user.agent_dir / "installed/user.json"
    saved, installed = json.loads(record.read_text()), json.loads(state.read_text())
    saved["facts"] = {"resources": saved["facts"]["resources"]}
    [table] = installed["now"]["packages"].values()
    table["grant"] = {"has_code": False, "permissions": None, "run": "in-process"}
    installed["version"] = 1
    record.write_text(json.dumps(saved))
    state.write_text(json.dumps(installed))
    [package], [warning] = user.loading()
    assert package.resources["skills"] and not package.parts["hooks"] and "until you agree" in warning
    assert "to run PreToolUse hooks" in user.refused("install")
    user.install()
    assert user.loaded()["kit"].parts["hooks"]


def test_what_an_earlier_release_left_out_waits_for_consent_and_its_guard_stays(user, server):
    files = MANIFEST | hooks(PreToolUse="exit 2", SessionStart="true") | skill("a", "!`date`")
    files["hooks/hooks.json"]["hooks"]["PreToolUse"][0]["hooks"].append({"command": "ls", "if": "Bash"})
    user.install(server.git("kit", files | {"commands/go.md": "!`date`", "bin/tool": ""}).at("v1"))
    # What a release stored that knew no `if`, bin/ or shell lines in skills.
    [record], state = user.agent_dir.glob("store/v1/records/*"), user.agent_dir / "installed/user.json"
    saved, installed = json.loads(record.read_text()), json.loads(state.read_text())
    facts = saved["facts"]
    del facts["reading"], facts["gained"]
    facts["hooks"] = known = [hook for hook in facts["hooks"] if not hook.keys() & {"if", "kind"}]
    facts["shell_lines"] = ["commands/go.md"]
    [table] = installed["now"]["packages"].values()
    table["grant"]["runs"] = "shell lines, PreToolUse hooks, SessionStart hooks"
    installed["version"] = 1
    record.write_text(json.dumps(saved))
    state.write_text(json.dumps(installed))
    for kind in ("shell lines in skills", "newly supported PreToolUse hooks", "programs in bin/"):
        assert f"to run {kind}" in user.refused("install")
    parts = user.loaded("until you agree")["kit"].parts
    assert parts["hooks"] == known and len(parts["shell_lines"]) == 1
    user.install()
    parts = user.loaded()["kit"].parts
    assert (len(parts["hooks"]), len(parts["shell_lines"])) == (4, 2)


@pytest.mark.skipif(not sandbox.enforcer(), reason="nothing here can confine a process")
def test_a_server_that_was_brought_in_can_be_confined(user):
    folder(user.home, {".claude.json": {"mcpServers": {"notes": {"command": "true"}}}})
    user("import", "--yes")
    assert "pi confine mcp:notes" in user.refused("grant", "notes", "process")
    user.install("--confine", "mcp:notes")
    user("grant", "notes", "process")
    user.install("--confine", "mcp:notes")
    [entry] = json.loads((user.agent_dir / "mcp.json").read_text())["mcpServers"].values()
    assert entry == {"command": "true", "permissions": {"process": True}}


def test_what_a_marketplace_lists_is_locked_like_any_git_source(user, server):
    far = server.git("far", {"in/commands/go.md": "Go"})
    plugins = [
        {"name": "near", "source": "./", "skills": ["./skills/a"], "description": "Tidies up"},
        {"name": "far", "source": {"source": "git-subdir", "url": far.url, "path": "in", "sha": far.head}},
        {"name": "out", "source": "../x"},
    ]
    files = skill("a") | skill("b")
    market = server.git(
        "m", files | {".claude-plugin/marketplace.json": {"name": "shop", "plugins": plugins}}
    )
    user("marketplace", "add", f"git:{market.url}")
    [found] = user.json("marketplace", "search", "tidies")
    user.install("-l", found["source"], f"git:{market.url}#plugin=far")
    lock = user.lock(True)
    assert (lock["near"]["commit"], lock["in"]["commit"]) == (market.head, far.head) and lock["near"][
        "digest"
    ]
    assert "Is it near?" in user.refused("install", f"git:{market.url}#plugin=neer")
    assert "outside the repository" in user.refused("install", f"git:{market.url}#plugin=out")
    other = user.colleague()
    other.install("--frozen")
    assert [Path(each).parent.name for each in other.loaded()["near"].resources["skills"]] == ["a"]
    other("verify")
    other("remove", "-l", "far")
    assert other.lock(True).keys() == {"near"}
    kept = user.agent_dir / "marketplaces.json"
    gone = {"gone": {"source": f"git:{user.home}/gone", "plugins": {}}}
    kept.write_text(json.dumps(gone | json.loads(kept.read_text())))
    said = user.refused("marketplace", "update")
    assert "gone was not updated" in said and "shop lists 3" in said
    user("marketplace", "update", "shop")
    assert "pi marketplace search" in user.refused("install", "tidy@shop")
    user("marketplace", "remove", "gone")
    user("marketplace", "remove", "shop")
    assert user.json("marketplace", "list") == []
    assert all("marketplace add" in user("marketplace", each).stderr for each in ("search", "update"))


def test_importing_shows_its_plan_and_changes_none_of_their_files(user, server):
    plugins = [{"name": "kit", "source": "./"}]
    market = server.git(
        "m", {".claude-plugin/marketplace.json": {"plugins": plugins}, "commands/go.md": "Go"}
    )
    theirs = {
        ".claude.json": {
            "mcpServers": {
                "a": {"type": "stdio", "command": "sh", "env": {"KEY": "hush$1"}},
                "old": {"type": "ws", "url": "https://example.com"},
            },
        },
        ".claude/settings.json": {"enabledPlugins": {"kit@shop": True, "off@shop": False}},
        ".claude/plugins/known_marketplaces.json": {"shop": {"source": {"source": "git", "url": market.url}}},
        ".codex/config.toml": '[mcp_servers.b]\nurl = "https://example.com"\nbearer_token_env_var = "T"',
        ".gemini/extensions/gem/gemini-extension.json": {"name": "gem"},
    }
    folder(user.home, theirs)
    before = {name: (user.home / name).read_bytes() for name in theirs}
    plan = user.refused("import")
    assert all(word in plan for word in ("#plugin=kit", "transport is ws", "--yes")) and "hush" not in plan
    assert not (user.agent_dir / "mcp.json").exists()
    user("import", "--yes")
    servers = json.loads((user.agent_dir / "mcp.json").read_text())["mcpServers"]
    assert servers["a"]["env"] == {"KEY": "hush$$1"} and servers["b"]["headers"] == {
        "Authorization": "Bearer ${T}"
    }
    assert user.loaded().keys() == {"kit", "gem"} and "nothing new" in user("import").stderr
    assert before == {name: (user.home / name).read_bytes() for name in theirs}


def test_importing_turns_on_nothing_that_was_off(user):
    servers = {"a": {"command": "a", "disabled": True}, "b": {"command": "b"}, "on": {"command": "c"}}
    servers["bad"] = {"url": "http://127.0.0.1:9", "bearer_token_env_var": "T", "headers": "x"}
    theirs = {
        ".gemini/settings.json": {"mcpServers": servers, "mcp": {"excluded": ["b"]}},
        ".gemini/extensions/gem/gemini-extension.json": {"name": "gem"},
        ".gemini/extensions/extension-enablement.json": {"gem": {"overrides": [f"!{user.home}/*"]}},
        ".claude/settings.json": {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}},
    }
    folder(user.home, theirs)
    said = user("import", "--yes").stderr
    assert all(word in said for word in ("gem: it is turned off", "`headers` is not valid", "the hooks in"))
    saved = json.loads((user.agent_dir / "mcp.json").read_text())["mcpServers"]
    assert {name: each.get("enabled") for name, each in saved.items()} == {"a": False, "b": False, "on": None}
    assert not user.loaded()


def test_importing_follows_the_variable_that_moves_gemini_cli(tmp_path):
    for place in ("moved", "project"):
        folder(tmp_path / place, {".gemini/settings.json": {"mcpServers": {place: {"command": "a"}}}})
    for place, in_project in (("moved", False), ("project", True)):
        search = Search(tmp_path / "project", {"GEMINI_CLI_HOME": str(tmp_path / "moved")}, in_project)
        [found] = gemini_cli.AGENT.find_set_up(search)
        assert list(found.entries) == [place]


def test_agents_are_said_to_be_left_out_only_without_the_subagent_package(user):
    kit = folder(user.home / "kit", MANIFEST | {"agents/a.md": "---\ndescription: d\n---\nJudge."})
    assert "its agents" in user("install", "--dry-run", kit).stderr
    user.install("example:subagent")
    assert "its agents" not in user("install", "--dry-run", "-l", kit).stderr + user.install(kit).stderr
    assert not user.json("info", "kit")["leftOut"]
