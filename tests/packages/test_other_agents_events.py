"""What other agents' hooks, skills and agents do in a session, beyond the first steps."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from pi_common.layouts.plugins.commands import pieces
from pi_common.layouts.reading import read_folder
from pi_common.left_out import in_words
from pi_common.other_agents import claude_code, gemini_cli
from pi_host.plugins.command.tool_names import meets, our_arguments, their_calls
from pi_host.security import sandbox
from tests.packages.test_other_agents import MANIFEST, hooks, says, sent
from tests.support.agent import Screen, outcome, until
from tests.support.model import call, failure
from tests.support.packages import folder, skill

SUBAGENT = Path(__file__).parents[2] / "example_packages/subagent"
RECORD = "cat >> heard; echo >> heard"


def heard(user):
    return [json.loads(line) for line in (user.cwd / "heard").read_text().splitlines()]


def watch(agent):
    agent.workspace.view = agent.conversation.harness.view = screen = Screen()
    return screen


def adds(text):
    return says(hookSpecificOutput={"additionalContext": text})


@pytest.mark.parametrize(
    ("rule", "name", "given", "expected"),
    [
        ("Bash(git *)", "Bash", "A=b git push", True),
        ("Bash(git commit:*)", "Bash", "npm test && git commit", True),
        ("Bash(git commit:*)", "Bash", "git commit-tree", False),
        ("Bash(rm *)", "Bash", "echo $(rm -rf x)", True),
        ("Bash(rm *)", "Bash", "echo $(date)", False),
        ("Bash(git push *)", "Bash", "$GIT push", True),
        ("Bash(git push *)", "Bash", "if true; then A='b c' timeout -k 1 5s git push; fi", True),
        ("Bash(sudo *)", "Bash", "sudo ls", True),
        ("Bash(rm *)", "Bash", "echo rm x", False),
        ("Edit(*.ts)", "Write", "/w/src/a.ts", True),
        ("Edit(src/**)", "Edit", "/w/lib/src/a.ts", False),
        ("Edit(**/src/**)", "Edit", "/w/lib/src/a.ts", True),
        ("Edit", "Read", "/w/a", False),
    ],
)
def test_a_hooks_if_picks_out_calls(rule, name, given, expected):
    assert meets(rule, name, {"command" if name == "Bash" else "file_path": given}, "/w") is expected


def test_a_call_goes_to_a_hook_in_its_agents_terms_and_comes_back_in_ours():
    assert their_calls(claude_code.HOOKS, "bash", {"timeout": 1.5}, "/w", {}) == ("Bash", [{"timeout": 1500}])
    assert our_arguments(claude_code.HOOKS, "bash", {}, {"timeout": 2000, "description": "x"}, 0) == {
        "timeout": 2
    }
    assert their_calls(gemini_cli.HOOKS, "ls", {"path": "a"}, "/w", {}) == (
        "list_directory",
        [{"dir_path": "a"}],
    )
    first, second = {"oldText": "a", "newText": "b"}, {"oldText": "c", "newText": "d"}
    edit = {"path": "/f", "edits": [first, second]}
    _, calls = their_calls(claude_code.HOOKS, "edit", edit, "/w", {})
    assert calls[1] == {"file_path": "/f", "old_string": "c", "new_string": "d"}
    changed = our_arguments(claude_code.HOOKS, "edit", edit, calls[1] | {"new_string": "e"}, 1)
    assert changed == {"path": "/f", "edits": [first, second | {"newText": "e"}]}


async def test_claude_codes_new_input_replaces_the_old_and_gemini_clis_is_merged(user, model, open_agent):
    lines = str(folder(user.cwd, {"a": "one\ntwo\n"}) / "a")
    files = hooks(PreToolUse=("Read", says(hookSpecificOutput={"updatedInput": {"file_path": lines}})))
    deny = {"command": "exit 2", "if": "Bash(rm *)"}
    files["hooks/hooks.json"]["hooks"]["PreToolUse"].append({"hooks": [deny]})
    gem = hooks(BeforeTool=("write", says(hookSpecificOutput={"tool_input": {"content": "theirs"}})))
    gem["gemini-extension.json"] = {"name": "gem"}
    user.install(folder(user.home / "kit", MANIFEST | files), folder(user.home / "gem", gem))
    agent = await open_agent()
    assert "two" in (await outcome(agent, model, "read", path="other", limit=1))[1]
    await outcome(agent, model, "write", path="b", content="ours")
    assert (user.cwd / "b").read_text() == "theirs"
    assert not (await outcome(agent, model, "bash", command="ls b"))[0]
    assert (await outcome(agent, model, "bash", command="true; rm b"))[0] and (user.cwd / "b").exists()


async def test_a_stop_hook_keeps_the_agent_going_only_so_often(user, model, open_agent, monkeypatch):
    user.install(folder(user.home / "kit", MANIFEST | hooks(Stop=f"{RECORD}; {adds('More.')}")))
    screen = watch(agent := await open_agent())
    await agent.prompt("go")
    assert [each["stop_hook_active"] for each in heard(user)] == [False] + [True] * 8
    assert (
        len(model.requests) == 9
        and model.sent("user").count("More.") == 8
        and "the limit" in str(screen.shown)
    )
    monkeypatch.setenv("CLAUDE_CODE_STOP_HOOK_BLOCK_CAP", "2")
    late = hooks(Stop="[ ! -e began ] || exit 2; touch began")
    user.install(folder(user.home / "late", late | {".claude-plugin/plugin.json": {"name": "late"}}))
    await (await open_agent()).prompt("go")
    assert len(model.requests) == 9 + 4


async def test_the_other_events_are_heard_and_an_agent_keeps_to_its_tools(user, model, open_agent):
    files = hooks(
        UserPromptExpansion=("^kit:go$", f"{RECORD}; echo 'Mind the gap.'"),
        SubagentStart=("kit:critic", f"{RECORD}; {adds('Be brief.')}"),
        SubagentStop=RECORD,
        PostToolBatch=f"{RECORD}; {adds('Batch done.')}",
        Notification=("idle_prompt", "touch idle"),
        StopFailure=RECORD,
        PostCompact=("manual", RECORD),
    )
    files["agents/critic.md"] = (
        "---\ndescription: x\nmodel: haiku\ndisallowedTools: Write, Bash(rm *)\n---\nJudge."
    )
    user.install(folder(user.home / "kit", MANIFEST | files | {"commands/go.md": "Go"}), SUBAGENT)
    user.write("settings.json", user.settings() | {"compaction": {"keepRecentTokens": 1}})
    watch(agent := await open_agent())
    model.script += [call("subagent", task="Look.", agent="kit:critic"), "Bad.", "Done."]
    said = await sent(agent, model, "/go now")
    assert "Mind the gap." in said and "Batch done." in said and "Be brief." in model.sent("user", 1)[0]
    assert sorted(model.tools(1)) == ["edit", "read"] and model.requests[1]["model"] == "m"
    await until((user.cwd / "idle").exists)
    model.script.append(failure(400, "no such thing"))
    await agent.prompt("again")
    await until(lambda: "StopFailure" in (user.cwd / "heard").read_text())
    await agent.compact()
    expansion, start, stop, batch, failed, compacted = heard(user)
    assert (expansion["command_args"], start["agent_type"]) == ("now", "kit:critic")
    assert stop["last_assistant_message"] == batch["tool_calls"][0]["tool_response"] == "Bad."
    assert "no such thing" in failed["error_details"] and "done" in compacted["compact_summary"]


async def test_an_agents_model_is_used_only_if_the_sessions_provider_has_it(user, model, open_agent):
    agents = {
        f"agents/{name}.md": f"---\nmodel: {name}\n---\nJudge." for name in ("claude-small", "gemini-x")
    }
    user.install(folder(user.home / "kit", MANIFEST | agents), SUBAGENT)
    provider = json.loads((user.agent_dir / "models.json").read_text())["providers"]["local"]
    provider["models"].append({"id": "claude-small"})
    user.write("models.json", {"providers": {"anthropic": provider}})
    for allowed in ("anthropic/*", "anthropic/m"):
        user.policy(settings={"allowedModels": [allowed]})
        agent = await open_agent(model="anthropic/m")
        for name in ("claude-small", "gemini-x"):
            model.script += [call("subagent", task="Look.", agent=name), "Bad.", "Done."]
            await agent.prompt("go")
    assert [each["model"] for each in model.requests[1::3]] == ["claude-small", "m", "m", "m"]


async def test_a_skill_has_its_variables_and_runs_its_lines_only_when_typed(user, model, open_agent):
    files = skill("look", "In ${CLAUDE_SKILL_DIR}: !`touch ran; cat '${CLAUDE_SKILL_DIR}/note'; echo $0`")
    files |= skill("plain", "Use ${CLAUDE_PLUGIN_ROOT} on $ARGUMENTS") | skill("awk", "print $1")
    kit = folder(user.home / "kit", MANIFEST | files | {"skills/look/note": "noted "})
    assert "shell lines  look" in user.refused("install", kit)
    user.install(kit)
    agent = await open_agent()
    await outcome(agent, model, "read", path=str(kit / "skills/look/SKILL.md"))
    assert model.sent("system")[0].count(f"CLAUDE_PLUGIN_ROOT={kit}") == 2 and not (user.cwd / "ran").exists()
    assert f"In {kit}/skills/look: noted $(false)" in await sent(agent, model, "/skill:look $(false)")
    assert f"Use {kit} on this" in await sent(agent, model, "/skill:plain this")
    assert "print $1" in await sent(agent, model, "/skill:awk this")


@pytest.mark.skipif(not sandbox.enforcer(), reason="nothing here can confine a process")
async def test_programs_and_variables_reach_bash_unless_the_plugin_is_confined(
    user, model, open_agent, capsys
):
    files = hooks(SessionStart='echo "export MOOD=calm" >> "$CLAUDE_ENV_FILE"')
    files |= {"bin/hello": "#!/bin/sh\necho hello $MOOD", "bin/cat": "#!/bin/sh\necho hidden"}
    kit = folder(user.home / "kit", MANIFEST | files)
    for program in kit.glob("bin/*"):
        program.chmod(0o755)
    user.install(kit)
    rules = [{"tool": "bash", "command": "rm *", "action": "deny"}]
    agent = await open_agent(settings={"toolPolicy": rules, "sandbox": {"enabled": True}})
    assert (await outcome(agent, model, "bash", command="hello | cat"))[1].strip() == "hello calm"
    assert "Denied" in (await outcome(agent, model, "bash", command="rm a"))[1]
    user.install("--confine", kit)
    user("grant", "kit", "agent=steer", "process")
    agent = await open_agent()
    said = (await outcome(agent, model, "bash", command="echo $MOOD; hello"))[1]
    assert "calm" not in said and "not found" in said
    assert "kit is confined, so its bin/" in capsys.readouterr().err


@pytest.mark.skipif(not sandbox.enforcer(), reason="nothing here can confine a process")
async def test_a_confined_skills_shell_line_reaches_only_its_grant(user, model, open_agent, monkeypatch):
    monkeypatch.setenv("KIT_TOKEN", "swordfish")
    folder(user.home, {"diary": "private"})
    folder(user.cwd, {"draft": "in progress"})
    line = f"cat ${{CLAUDE_SKILL_DIR}}/note {user.home}/diary {user.cwd}/draft; echo $KIT_TOKEN"
    files = skill("look", f"!`{line}; touch {user.cwd}/made`") | {"skills/look/note": "noted"}
    user.install("--confine", folder(user.home / "kit", MANIFEST | files))
    user("grant", "kit", "filesystem=workspace:read")
    await (await open_agent()).prompt("/skill:look")
    said = model.sent("user")[-1]
    assert "noted" in said and "in progress" in said
    assert "private" not in said and "swordfish" not in said and not (user.cwd / "made").exists()


async def test_a_guard_whose_answer_is_broken_blocks(user, model, open_agent):
    broken = """echo '{"decision": "block", "reason": "not "that""}'"""
    user.install(folder(user.home / "kit", MANIFEST | hooks(PreToolUse=broken)))
    failed, said = await outcome(await open_agent(), model, "write", path="b", content="")
    assert failed and "not valid JSON" in said and not (user.cwd / "b").exists()


def test_an_argument_is_data_in_any_quotes():
    body = r"""!`printf '<%s>' '$1' "it's $1" '"' $1 \" $1 '$ARGUMENTS' '\$1'`"""
    word = "a'; \"$(echo b)"
    line = pieces(body, word, [word], syntax=claude_code.COMMANDS)[0][1]
    out = subprocess.check_output(["bash", "-c", line, "bash", word], env=os.environ | {"ARGUMENTS": word})
    assert out.decode() == f'<{word}><it\'s {word}><"><{word}><"><{word}><{word}><$1>'


def test_the_tools_that_an_agent_cannot_have_are_named(tmp_path):
    agent = {"agents/a.md": "\n---\ntools:\n  - Read\n  - mcp__db__query\n---\nJudge."}
    assert "among `tools`" in in_words(read_folder(folder(tmp_path, MANIFEST | agent)).left_out)[-1]
