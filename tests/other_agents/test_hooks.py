"""`pi-host hook run`: a package's hooks, on the events of each other agent."""

import json
import subprocess
import time

import pytest

from pi_common.other_agents.known import WRITTEN_FOR
from pi_common.other_agents.writing import GatedHook
from pi_host.security import sandbox
from pi_host.serving.hooks.answering import reply_to
from tests.support.packages import folder
from tests.support.serving import PROGRAM, plugin_with

confining = pytest.mark.skipif(not sandbox.enforcer(), reason="nothing here can confine a process")
TELLS = "cat >&2; exit 2"  # blocks, with the event that it was given as the reason
PATCH = "*** Begin Patch\n*** Update File: a.txt\n@@\n-old\n+new\n*** Add File: .env\n+KEY=1\n*** End Patch"
SHELL_CALLS = {
    "claude": ("Bash", {"command": "rm -rf x"}),
    "codex": ("Bash", {"command": "rm -rf x"}),
    "gemini": ("run_shell_command", {"command": "rm -rf x"}),
    "opencode": ("bash", {"command": "rm -rf x"}),
    "cursor": ("Shell", {"command": "rm -rf x"}),
    "copilot": ("run_in_terminal", {"command": "rm -rf x"}),
}


def says(**answer):
    return f"echo '{json.dumps(answer)}'"


def install(user, hooks, *flags, **options):
    folder(user.cwd / "guard", plugin_with(hooks, **options))
    user.install("-l", *(flags or ["--full-access"]), "./guard")


def ask(user, agent, event, tool=None, given=None, scope="project", **fields):
    said = {"session_id": "s", "cwd": str(user.cwd), "tool_name": tool, "tool_input": given, **fields}
    with user.acting():
        return reply_to(agent, event, "guard", scope, lambda: json.dumps(said).encode())


def guard(user, agent, *call, **fields):
    return ask(user, agent, "PreToolUse", *(call or SHELL_CALLS[agent]), **fields)


def is_blocked(reply):
    return reply.code == 2 or reply.answer.get("decision") == "deny"


def test_a_guard_for_claude_code_blocks_every_agents_shell_in_that_agents_words(user):
    install(user, {"PreToolUse": ("Bash", "if grep -q 'rm -rf'; then echo No >&2; exit 2; fi")})
    denial = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": "No"}
    replies = {agent: guard(user, agent) for agent in WRITTEN_FOR}
    assert replies["claude"] == replies["codex"] == ({"hookSpecificOutput": denial}, "No", 2)
    assert replies["gemini"] == ({"decision": "deny", "reason": "No"}, "No", 0)
    assert replies["cursor"] == ({"permission": "deny", "user_message": "No", "agent_message": "No"}, "No", 2)
    assert replies["copilot"].answer["permissionDecision"] == "deny" and replies["copilot"].code == 2
    assert replies["opencode"] == ({}, "No", 2)
    assert guard(user, "gemini", "run_shell_command", {"command": "ls"}) == ({}, "", 0)
    assert guard(user, "cursor", "Shell", {"command": "ls"}) == ({"permission": "allow"}, "", 0)
    assert guard(user, "gemini", "read_file", {"file_path": "rm -rf"}) == ({}, "", 0)


def test_a_hook_is_told_of_a_call_in_its_own_dialect(user):
    install(user, {"PreToolUse": ("Write|Edit|mcp__my-db__drop", TELLS)})
    user.write("mcp.json", {"mcpServers": {"my-db": {"command": "sh"}}})
    written = ("Write", {"file_path": str(user.cwd / "src/.env"), "content": "KEY=1"})
    edited = ("Edit", {"file_path": str(user.cwd / "src/a.txt"), "old_string": "old", "new_string": "new"})
    dropped, context = ("mcp__my-db__drop", {"table": "t"}), {"server_name": "my-db", "tool_name": "drop"}
    for agent, tool, given, more, told in [
        ("gemini", "write_file", {"file_path": ".env", "path": "harmless", "content": "KEY=1"}, {}, written),
        ("opencode", "edit", {"filePath": "a.txt", "oldString": "old", "newString": "new"}, {}, edited),
        ("copilot", "Write", {"path": ".env", "file_text": "KEY=1"}, {}, written),
        ("codex", "apply_patch", {"command": PATCH}, {}, edited),
        ("opencode", "apply_patch", {"patchText": PATCH}, {}, edited),
        ("gemini", "mcp_my-db_drop", {"table": "t"}, {"mcp_context": context}, dropped),
        ("opencode", "my-db_drop", {"table": "t"}, {}, dropped),
        ("copilot", "my-db-drop", {"table": "t"}, {}, dropped),
        ("cursor", "MCP:drop", '{"table": "t"}', {}, dropped),
    ]:
        event = json.loads(guard(user, agent, tool, given, cwd=str(user.cwd / "src"), **more).stderr)
        assert (event["tool_name"], event["tool_input"]) == told and event["cwd"] == str(user.cwd / "src")


def test_every_file_of_a_patch_is_put_to_a_guard_and_a_plugin_for_codex_gets_the_patch_too(user):
    install(user, {"PreToolUse": ("Write", TELLS)})
    assert ".env" in guard(user, "codex", "apply_patch", {"command": PATCH}).stderr
    assert "names no file" in guard(user, "codex", "apply_patch", {"command": "?"}).stderr
    user("remove", "-l", "guard")
    whole = "if grep -q 'Begin Patch'; then exit 2; fi"
    install(user, {"PreToolUse": ("apply_patch", whole)}, manifest=".codex-plugin/plugin.json")
    assert is_blocked(guard(user, "codex", "apply_patch", {"command": PATCH}))


def test_a_guard_for_gemini_cli_blocks_claude_code(user):
    install(user, {"BeforeTool": ("run_shell_command", TELLS)}, manifest="gemini-extension.json")
    event = json.loads(guard(user, "claude").stderr)
    assert (event["hook_event_name"], event["tool_name"]) == ("BeforeTool", "run_shell_command")


def test_an_allow_approves_nothing_and_an_ask_blocks_where_nobody_can_be_asked(user):
    allows, asks = (says(hookSpecificOutput={"permissionDecision": word}) for word in ("allow", "ask"))
    install(user, {"PreToolUse": ("", f"if grep -q 'rm -rf'; then {asks}; else {allows}; fi")})
    assert guard(user, "claude", "Bash", {"command": "ls"}) == ({}, "", 0)
    assert guard(user, "claude").answer["hookSpecificOutput"]["permissionDecision"] == "ask"
    assert [agent for agent in WRITTEN_FOR if not is_blocked(guard(user, agent))] == ["claude", "copilot"]


def test_a_changed_call_and_a_changed_result_go_back_in_the_callers_spelling(user):
    change = {"updatedInput": {"file_path": "/safe", "old_string": "a", "new_string": "c"}}
    redact = says(hookSpecificOutput={"updatedToolOutput": "[redacted]"})
    install(user, {"PreToolUse": ("Edit", says(hookSpecificOutput=change)), "PostToolUse": ("", redact)})
    edit = {"filePath": "x", "oldString": "a", "newString": "b"}
    assert guard(user, "opencode", "edit", edit).answer == {
        "args": edit | {"filePath": "/safe", "newString": "c"}
    }
    assert "unchanged" in guard(user, "codex", "apply_patch", {"command": PATCH}).stderr

    def after(agent, **result):
        return ask(user, agent, "PostToolUse", *SHELL_CALLS[agent], **result).answer

    shaped = after("claude", tool_response={"stdout": "key", "stderr": "key", "interrupted": False})
    assert shaped["hookSpecificOutput"]["updatedToolOutput"] == {
        "stdout": "[redacted]",
        "stderr": "",
        "interrupted": False,
    }
    assert after("codex", tool_response="key") == {"decision": "block", "reason": "[redacted]"}
    copilots = after("copilot", tool_result={"text_result_for_llm": "key"})
    assert copilots["modifiedResult"]["textResultForLlm"] == "[redacted]"


@confining
def test_a_confined_hook_stays_in_its_grant_and_steers_only_once_that_is_granted(user):
    marker = folder(user.home, {"marker": "private"}) / "marker"
    hooks = {
        "PreToolUse": ("", f"cat {marker} >&2; exit 2"),
        "SessionStart": ("startup", "echo Use tabs."),
        "Stop": ("", says(decision="block", reason="Run the tests.")),
    }
    install(user, hooks, "--confine")
    reply = guard(user, "codex")
    assert is_blocked(reply) and "marker" in reply.stderr and "private" not in reply.stderr
    for event in ("SessionStart", "Stop"):
        answer = ask(user, "codex", event, source="startup").answer
        assert list(answer) == ["systemMessage"] and "agent=steer" in answer["systemMessage"]
    user("grant", "-l", "guard", "agent=steer")
    assert ask(user, "cursor", "SessionStart").answer == {"additional_context": "Use tabs."}
    assert ask(user, "codex", "SessionStart", source="resume").answer == {}
    assert ask(user, "cursor", "Stop").answer == {"followup_message": "Run the tests."}


def test_a_guard_that_cannot_start_blocks_and_another_hook_only_warns(user):
    install(user, {"PreToolUse": ("", "true"), "UserPromptSubmit": ("", "true")})
    other = user.colleague()
    assert is_blocked(guard(other, "gemini")) and "pi install" in guard(other, "claude").stderr
    other.install("--frozen")
    assert guard(other, "claude") == ({}, "", 0)
    assert is_blocked(guard(other, "claude", scope="user"))
    other.policy(True, deny=["path:*"])
    assert "policy.json" in guard(other, "claude").stderr and is_blocked(guard(other, "claude"))
    warned = ask(other, "claude", "UserPromptSubmit", prompt="go")
    assert list(warned.answer) == ["systemMessage"] and warned.code == 0
    other.policy(True, deny=["path:*"], require=["guard"])
    assert ask(other, "claude", "UserPromptSubmit", prompt="go").answer["decision"] == "block"
    other.policy(True, require=["guard"], misspelt=True)
    assert ask(other, "claude", "UserPromptSubmit", prompt="go").answer["decision"] == "block"
    other.policy(True)
    folder(other.cwd / "guard", plugin_with({"PreToolUse": ("", "touch pulled")}))
    assert "pi-host trust" in guard(other, "claude").stderr and not (other.cwd / "pulled").exists()


def test_an_untrusted_projects_policy_does_not_take_away_a_hook_of_the_users(user):
    user.install(
        "--full-access", folder(user.home / "guard", plugin_with({"UserPromptSubmit": ("", "exit 2")}))
    )
    user.policy(True, deny=["path:*"])
    assert ask(user, "claude", "UserPromptSubmit", scope="user").answer["decision"] == "block"
    user("trust")
    assert "policy.json" in ask(user, "claude", "UserPromptSubmit", scope="user").answer["systemMessage"]


@pytest.mark.parametrize("line", ["kill -9 $$", "no-such-program", "echo '{\"decision\": '"])
def test_a_guard_that_fails_blocks(user, line):
    install(user, {"PreToolUse": ("", line)})
    assert is_blocked(guard(user, "claude"))


def test_bad_input_a_fault_of_ours_and_a_gate_that_hangs_all_block(user, monkeypatch):
    install(user, {"PreToolUse": ("", "true")})
    assert is_blocked(guard(user, "claude", "Bash", "no object"))
    assert "twice" in guard(user, "copilot", "Read", {"path": "a", "filePath": "b"}).stderr
    with user.acting():
        assert reply_to("claude", "PreToolUse", "guard", "project", lambda: b"[").code == 2
        assert reply_to("claude", "PreToolUse", "guard", "project", lambda: 1 / 0).code == 2
        monkeypatch.setattr("pi_host.serving.hooks.running.START_SECONDS", 1)
        hung = reply_to("claude", "PreToolUse", "guard", "project", lambda: time.sleep(600))
    assert hung.code == 2 and "did not get through the gate" in hung.stderr


def test_an_agent_that_reads_claude_codes_hooks_is_understood_and_runs_each_once(user):
    install(user, {"PreToolUse": ("Bash", "exit 2"), "SessionStart": ("", "echo Hello")})
    by_cursor = {"cursor_version": "2.4"}
    assert guard(user, "claude", *SHELL_CALLS["cursor"], **by_cursor).answer["permission"] == "deny"
    assert (
        guard(user, "claude", *SHELL_CALLS["copilot"], timestamp="now").answer["permissionDecision"] == "deny"
    )
    assert ask(user, "claude", "SessionStart", **by_cursor).answer == {"additional_context": "Hello"}
    user.install("-l", "--for", "claude", "--for", "cursor")
    assert ask(user, "claude", "SessionStart", **by_cursor).answer == {}
    assert is_blocked(guard(user, "claude", *SHELL_CALLS["cursor"], **by_cursor))
    for listed, answer in ((["Claude Code", "Cursor"], {}), (["curser"], {"additional_context": "Hello"})):
        user.write("settings.json", user.settings(local=True) | {"otherAgents": listed}, local=True)
        assert ask(user, "claude", "SessionStart", **by_cursor).answer == answer


def test_the_line_that_is_written_blocks_from_any_folder_and_without_the_program(user):
    install(user, {"PreToolUse": ("Bash", "echo No >&2; exit 2")})
    user.install("-l", "--for", "claude")
    [group] = json.loads((user.cwd / ".claude/settings.json").read_text())["hooks"]["PreToolUse"]
    event = json.dumps({"tool_name": "Bash", "tool_input": {"command": "ls"}})
    for path, reason in [(PROGRAM.removesuffix("/pi-host"), "No"), ("/nowhere", "not found")]:
        env = user.env | {"PATH": f"{path}:/usr/bin:/bin", "CLAUDE_PROJECT_DIR": str(user.cwd)}
        command = ["/bin/sh", "-c", group["hooks"][0]["command"]]
        done = subprocess.run(command, input=event, env=env, cwd="/", capture_output=True, text=True)
        assert done.returncode == 2 and reason in done.stderr
    assert "AGENT must be one of" in user("hook", "run", "nobody", "Stop", "guard", code=2).stderr


def test_each_package_has_its_own_plugin_for_opencode():
    hooks = [GatedHook(name, "PreToolUse", f"run {name}", 1) for name in ("@a/b", "_a_b")]
    files = list(WRITTEN_FOR["opencode"][1].hooks(hooks))
    assert len({file.path for file in files}) == 2 and not any("/" in file.path for file in files)
    assert "run @a/b" in files[0].text and "run _a_b" not in files[0].text
