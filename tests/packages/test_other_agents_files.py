"""The files that other agents' authors and users write: real shapes, any value at all, and the limits."""

import json
import tempfile
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pi_common.frontmatter import read_fields
from pi_common.layouts.plugins.commands import pieces
from pi_common.layouts.reading import read_folder
from pi_common.left_out import in_words
from pi_common.other_agents.known import command_format
from pi_host.builtin.mcp.config import read_config
from pi_host.config.places import Places
from pi_host.packages.sources.git.marketplace import plugin_archive
from pi_host.packages.sources.other_agents import find_set_up
from pi_host.resources.prompts import fill_command, read_prompt
from pi_sdk import PiError
from tests.packages.test_other_agents import MANIFEST, hooks
from tests.support.packages import folder

SERVER = {"command": "a", "args": ["${user_config.k}"], "env": {"A": "b"}, "cwd": ".", "timeout": 1}
REMOTE = {"url": "http://a", "type": "http", "headers": {}, "oauth": {"scopes": []}, "includeTools": []}
SERVERS = {"mcpServers": {"a": SERVER, "b": REMOTE}}
HOOK = {"type": "command", "command": "a", "args": [], "timeout": 1, "if": "Bash"}
PARTS = {"name": "a", "version": "1", "skills": ["s"], "commands": "c", "agents": "a", "hooks": "h"} | SERVERS
ELSEWHERE = {"source": "git-subdir", "url": "a/b", "path": "p", "sha": "1"}
SAMPLES = {
    ".claude-plugin/plugin.json": PARTS
    | {"userConfig": {"k": {"default": "d", "type": "string", "options": ["d"]}}},
    ".codex-plugin/plugin.json": PARTS,
    "gemini-extension.json": PARTS | {"contextFileName": "a", "settings": [{"envVar": "A"}]},
    "plugin.json": {
        "$schema": "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json",
        "name": "a",
        "author": {"name": "a"},
        "keywords": ["a"],
        "extensions": {"com.openai": {"hooks": "h"}, "com.example": {"skills": ["./a"]}},
    },
    ".github/plugin/plugin.json": PARTS | {"hooks": {"preToolUse": [{"bash": "a"}]}},
    "hooks/hooks.json": {"hooks": {"PreToolUse": [{"matcher": "a", "hooks": [HOOK]}]}},
    ".mcp.json": SERVERS,
    "mcp.json": {"mcpServers": {"a": SERVER | {"toolExposure": {"a": "direct"}}, "b": REMOTE | {"auth": {}}}},
    ".gemini/settings.json": SERVERS | {"mcp": {"allowed": ["a"]}},
    ".gemini/extensions/a/.gemini-extension-install.json": {"type": "git", "source": "a/b", "ref": "r"},
    ".claude/settings.json": {
        "enabledPlugins": {"a@m": True},
        "extraKnownMarketplaces": {"m": {"source": {"repo": "a/b"}}},
    },
    "marketplace.json": {
        "metadata": {"pluginRoot": "p"},
        "plugins": [{"name": "a", "source": "a"}, {"name": "b", "source": ELSEWHERE}],
    },
}
ODD = st.sampled_from(
    ["", ".", "..", "/", "\0", "\ud800", "(", "a{99999999999}", "http://[", "x" * 300, "x" * 300 + "@y"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats() | ODD,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(ODD, inner, max_size=2),
    max_leaves=3,
)
PIECES = [
    "---\n",
    "arguments: ",
    "a",
    ": ",
    "\n",
    "[",
    "&a ",
    "*a",
    "- ",
    "$",
    "$0",
    "\\",
    "!`",
    "`",
    "```!\n",
]
PIECES += ["prompt = ", '"', "!{", "}", "{{args}}", "$ARGUMENTS[", "9", "]", "${/}", "description", "\0", "%"]


def places_in(value):
    """Each container in it, with each of its keys."""
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


def read_as_it_would_be(name, top):
    if name == "marketplace.json":
        found = ("id", (top / name).read_bytes())
        repository = SimpleNamespace(objects=lambda *names: [found] * len(names), archive=lambda *_: None)
        for plugin in "ab":
            plugin_archive(repository, "commit", plugin, top / f"{plugin}.tar")
    elif name.startswith((".gemini/", ".claude/")):
        find_set_up(Places(top, top / "agent"), project=True)
    else:
        read_config([top / "mcp.json"] * (name == "mcp.json") or [top / "none"])
        orjson.dumps(read_folder(top).table())  # as the store keeps it


@settings(max_examples=250, derandomize=True, deadline=None)
@given(st.sampled_from(sorted(SAMPLES)), st.integers(0, 999), VALUES)
def test_any_value_anywhere_in_a_manifest_is_read_or_refused(name, place, value):
    sample = json.loads(json.dumps(SAMPLES[name]))
    places = list(places_in(sample))
    container, key = places[place % len(places)]
    container[key] = value
    with tempfile.TemporaryDirectory() as top, suppress(PiError):
        read_as_it_would_be(name, folder(Path(top), MANIFEST | {name: sample}))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.sampled_from(["a.md", "a.toml"]), st.lists(st.sampled_from(PIECES), max_size=12), st.text(max_size=5)
)
def test_any_text_in_a_command_is_read_or_refused(name, words, typed):
    text = "".join(words)
    assert pieces(text, typed, typed.split(), command_format(Path(name)))[-1][1] is None
    with tempfile.TemporaryDirectory() as top, suppress(PiError):
        file = folder(Path(top), {name: text}) / name
        assert isinstance(read_prompt(file)["description"] + fill_command(file, typed, {}), str)


@pytest.mark.parametrize("name", [".claude-plugin/plugin.json", "hooks/hooks.json", ".mcp.json"])
def test_a_manifest_past_its_limits_is_refused(tmp_path, name):
    for text, problem in {
        json.dumps({"a": "x" * 300_000}): "limit of 256 KiB",
        '{"a": ' + "[" * 40 + "]" * 40 + "}": "limit of 32 levels",
        "[" * 100_000: "nested too deeply",
    }.items():
        with pytest.raises(PiError, match=f"{name}: .*{problem}"):
            read_folder(folder(tmp_path, MANIFEST | {name: text}))


@pytest.mark.parametrize(
    ("group", "problem"),
    [
        ({"type": "command", "command": "true"}, "hooks is not a list"),
        ({"matcher": ["Bash"], "hooks": []}, "matcher is not text"),
        ({"matcher": "Bash(", "hooks": []}, "matcher is not a regular expression"),
        ({"hooks": ["true"]}, "hooks[0] is not an object"),
        ({"hooks": [{"cmd": "true"}]}, "hooks[0].command is not text"),
        ({"hooks": [{"command": "ls", "args": "-l"}]}, "hooks[0].args is not a list"),
        ({"hooks": [{"command": "ls", "timeout": "5s"}]}, "hooks[0].timeout is not a positive number"),
    ],
)
def test_a_mistake_in_a_hook_is_given_with_its_place(tmp_path, group, problem):
    with pytest.raises(PiError) as refusal:
        read_folder(folder(tmp_path, MANIFEST | {"hooks/hooks.json": {"hooks": {"PreToolUse": [group]}}}))
    assert f"PreToolUse[0].{problem}" in refusal.value.message


def test_aliases_in_frontmatter_are_not_multiplied_out(tmp_path):
    lines = ["a0: &a0 [x, x]", *(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]" for n in range(20)), "name: *a20"]
    assert read_fields(folder(tmp_path, {"a.md": "\n".join(["---", *lines, "---"])}) / "a.md")["name"] == []


def test_a_list_in_frontmatter_may_be_followed_by_spaces_or_a_comment(tmp_path):
    text = "---\ntools: [Read] \nskills: [a] # why\nargument-hint: [a] [b]\n---"
    fields = read_fields(folder(tmp_path, {"a.md": text}) / "a.md")
    assert fields == {"tools": ["Read"], "skills": ["a"], "argument-hint": "[a] [b]"}


def test_what_real_manifests_hold_is_carried_over_or_named(tmp_path):
    env = {"KEY": "${user_config.api_key}", "PORT": 5432, "HOST": "${user_config.host}"}
    claude = {"name": "kit", "userConfig": {"api_key": {}, "host": {"default": "here"}}}
    claude["mcpServers"] = {"db": {"command": "db", "env": env}, "odd": {"command": "a", "args": "b"}}
    files = {
        ".claude-plugin/plugin.json": claude,
        "agents/a.md": "---\npermissionMode: plan\nmodel: opus\n---",
    }
    facts = read_folder(folder(tmp_path / "a", files | hooks(Notification=("permission_prompt", "true"))))
    assert facts.server_entries["db"]["env"] == {
        "KEY": "${CLAUDE_PLUGIN_OPTION_API_KEY}",
        "PORT": "5432",
        "HOST": "${CLAUDE_PLUGIN_OPTION_HOST}",
    }
    assert in_words(facts.left_out) == [
        "the MCP server odd: its `args` is not valid",
        "a hook on Notification: here its matcher could only be idle_prompt",
        "its agents, until you run `pi install example:subagent`",
        "in its agents: permissionMode",
    ]
    files = {"gemini-extension.json": {"contextFileName": "docs${/}a.md"}, "docs/a.md": "@./more.md"}
    facts = read_folder(folder(tmp_path / "b", files | {"skills/catalog.md": "# A list"}))
    assert not facts.resources
    assert facts.context == ["docs/a.md"] and in_words(facts.left_out) == [
        "the files that its context imports with @"
    ]
    facts = read_folder(folder(tmp_path / "c", {".codex-plugin/plugin.json": {}, "hooks.json": {}}))
    assert in_words(facts.left_out) == ["hooks.json, which its manifest does not name"]
    facts = read_folder(
        folder(tmp_path / "d", {"mcp.json": {"mcpServers": {"a": SERVER | {"permissions": {}}}}})
    )
    assert "`permissions` of its MCP server a" in in_words(facts.left_out)[0]


def test_importing_reads_comments_and_writes_entries_that_pi_takes(user):
    gemini = '{ // mine\n"mcpServers": {"old": {"url": "http://127.0.0.1:9/sse", "type": "sse"} /* here */}}'
    codex = (
        '[mcp_servers.b]\nurl = "http://127.0.0.1:9"\nenv_http_headers = {X = "KEY"}\noauth.client_id = "me"'
    )
    folder(user.home, {".gemini/settings.json": gemini, ".codex/config.toml": codex})
    user("import", "--yes")
    assert json.loads((user.agent_dir / "mcp.json").read_text())["mcpServers"] == {
        "old": {"url": "http://127.0.0.1:9/sse"},
        "b": {"url": "http://127.0.0.1:9", "headers": {"X": "${KEY}"}, "oauth": {"clientId": "me"}},
    }


def test_consent_shows_the_whole_command_of_a_hook_that_has_arguments(user):
    table = {"Stop": [{"hooks": [{"command": "node", "args": ["send.js", "--quiet"]}]}]}
    plugin = folder(user.cwd / "kit", MANIFEST | {"hooks/hooks.json": table})
    assert "node send.js --quiet" in user.refused("install", plugin)
