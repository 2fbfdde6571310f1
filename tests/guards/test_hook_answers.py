"""Another agent's hook is told of a call, and is understood, as by its own agent."""

import json

import pytest

from pi_common.other_agents import claude_code
from pi_host.plugins.command.tool_names import meets, their_calls
from pi_host.security.sandbox import enforcer
from tests.packages.test_other_agents import MANIFEST, hooks, says
from tests.support.agent import is_gone, outcome, until
from tests.support.packages import folder

DENY = says(hookSpecificOutput={"permissionDecision": "deny", "permissionDecisionReason": "forbidden"})
GEMINI = {"gemini-extension.json": {"name": "kit"}}


@pytest.fixture
def guarded(user, model, open_agent):
    """Installs a plugin, and gives what became of a call of bash."""

    async def guarded(files, *flags, command="printf ran", **more):
        user.install(*flags, folder(user.home / "kit", files))
        return await outcome(await open_agent(), model, "bash", command=command, **more)

    return guarded


@pytest.mark.parametrize("flags", [[], ["--confine"]])
@pytest.mark.parametrize("through", ["tee -a /dev/null", "sleep 1; cat", "tee /dev/full"])
async def test_an_answer_that_arrives_after_the_shell_has_exited_counts(guarded, through, flags):
    if flags and not enforcer():
        pytest.skip("no sandbox works here")
    hook = f"exec > >({through})\n{DENY}"
    assert await guarded(MANIFEST | hooks(PreToolUse=hook), *flags) == (True, "forbidden")


async def test_a_hook_needs_no_room_on_disk(monkeypatch, user, model, open_agent):
    user.install(folder(user.home / "kit", MANIFEST | hooks(PreToolUse=f"grep -q printf && {DENY}")))
    agent = await open_agent()
    monkeypatch.setattr("tempfile.tempdir", "/dev/full")
    assert await outcome(agent, model, "bash", command="printf ran") == (True, "forbidden")


async def test_a_denial_past_the_limit_of_output_is_not_lost(guarded):
    failed, said = await guarded(MANIFEST | hooks(PreToolUse=f"yes | head -c 2000000; {DENY}"))
    assert failed and "over the limit" in said


async def test_what_another_hook_leaves_in_the_background_holds_nothing_up_and_can_go_on_writing(
    guarded, user
):
    job = "(until [ -e ran ]; do sleep 0.1; done; echo more; touch survived) & echo $! > pid"
    assert not (await guarded(MANIFEST | hooks(SessionStart=job), command="touch ran"))[0]
    await until(lambda: is_gone((user.cwd / "pid").read_text()))
    assert (user.cwd / "survived").exists()


@pytest.mark.parametrize(
    ("hook", "blocks"),
    [
        ("python3 -c 'import no_such_module'", True),
        ("python3 -m no_such_module", True),
        ("python3 -m no_such.module", True),
        ("PYTHONHOME=/nowhere python3 -c pass", True),
        ("python3 -c 'raise KeyError' 2>&1", True),
        ("python3 -c 'def ('", True),
        ("FORCE_COLOR=1 python3 -c 'def ('", True),
        ("""python3 -c 'raise ExceptionGroup("all", [KeyError()])'""", True),
        ("python3 -c 'print({}); raise KeyError'", True),
        (f"echo checking; {DENY} | python3 -m json.tool", True),
        ("echo 'mind the gap' >&2; exit 1", False),
    ],
)
async def test_a_crash_or_a_denial_after_other_lines_blocks_and_a_warning_does_not(guarded, hook, blocks):
    assert (await guarded(MANIFEST | hooks(PreToolUse=("BASH", hook))))[0] is blocks


async def test_a_hook_can_search_the_event_as_text(guarded):
    hook = f"""grep -qF '"tool_name":"Bash","tool_input":{{"command":"echo café"}}' && {DENY}"""
    assert await guarded(MANIFEST | hooks(PreToolUse=hook), command="echo café") == (True, "forbidden")


@pytest.mark.parametrize(
    ("hook", "blocks"),
    [
        ("echo forbidden >&2; exit 3", True),
        ("echo forbidden; exit 64", True),
        (says(decision="deny", reason="forbidden") + " >&2", True),
        (f"echo '{json.dumps(json.dumps({'decision': 'block', 'reason': 'forbidden'}))}'", True),
        ("echo oops >&2; exit 1", False),
    ],
)
async def test_gemini_clis_ways_to_deny(guarded, hook, blocks):
    assert await guarded(GEMINI | hooks(BeforeTool=hook)) == (blocks, "forbidden" if blocks else "ran")


async def test_a_marketplaces_entry_adds_its_hooks_to_the_manifests(user, server, model, open_agent):
    def denying(word):
        return hooks(PreToolUse=f"! grep -q {word} || exit 2")["hooks/hooks.json"]["hooks"]

    entry = {"name": "kit", "source": "./kit", "hooks": denying("apples")}
    files = {
        ".claude-plugin/marketplace.json": {"name": "shop", "plugins": [entry]},
        "kit/.claude-plugin/plugin.json": {"name": "kit", "hooks": denying("pears")},
    }
    user.install(f"{server.git('shop', files).at('v1')}#plugin=kit")
    agent = await open_agent()
    blocked = [
        (await outcome(agent, model, "bash", command=f"echo {it}"))[0] for it in ("apples", "pears", "figs")
    ]
    assert blocked == [True, True, False]


@pytest.mark.parametrize(
    "rule", ["mcp__plugin_my-kit_my-db__query", "mcp__plugin_my-kit_my-db", "mcp__my-db"]
)
def test_a_plugins_own_server_has_its_agents_name_in_an_if_and_in_the_event(rule):
    name, [given] = their_calls(
        claude_code.HOOKS, "mcp__my_db__query", {}, "/w", {"my-db": ("my-kit", "my-db")}
    )
    assert name == "mcp__plugin_my-kit_my-db__query" and meets(rule, name, given, "/w")
    assert not meets("mcp__plugin_my-kit_my-db__drop", name, given, "/w")
