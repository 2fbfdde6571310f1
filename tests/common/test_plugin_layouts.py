"""Each agent's folders are read by that agent's rules."""

import json
import re

import pytest

from pi_common.frontmatter import read_fields
from pi_common.layouts.reading import read_folder, read_stored
from pi_common.left_out import in_words
from pi_sdk import PiError
from tests.packages.test_other_agents import MANIFEST, hooks
from tests.support.packages import folder, skill

SCHEMA = "https://agent-plugins.org/schemas/1.0.0/{}.schema.json"
SHARED = {"$schema": SCHEMA.format("plugin"), "name": "acme.kit", "version": "1.2.0"}
AGENT = "---\ndescription: Judges\n---\nJudge."


def servers(**entries):
    return {"mcp.json": {"$schema": SCHEMA.format("mcp"), "mcpServers": entries}}


def said(facts):
    return "\n".join(in_words(facts.left_out))


def test_an_agent_plugin_has_its_parts_in_fixed_places_and_other_vendors_are_named(tmp_path):
    extensions = {
        "com.example.ide": {"panel": True},
        "com.example.site": {"skills": ["./skills/elsewhere/"]},
        "com.github.copilot": {"logo": "a.png"},
        "com.openai": {"hooks": "./codex.json"},
    }
    files = {
        "plugin.json": SHARED | {"skills": "./more", "extensions": extensions},
        **skill("a"),
        "skills/group/deep/SKILL.md": AGENT,
        "skills/mute/SKILL.md": "No fields.",
        "more/b/SKILL.md": AGENT,
        "codex.json": hooks(Stop="true")["hooks/hooks.json"],
        "com.github.copilot/agents/judge.agent.md": AGENT,
        "com.github.copilot/commands/go.md": "Go",
        "com.github.copilot/rules/a.md": "",
    }
    facts = read_folder(folder(tmp_path, files))
    assert (facts.name, facts.version, facts.laid_out_for) == ("acme.kit", "1.2.0", ["Agent Plugins"])
    assert facts.resources == {
        "skills": ["skills/a/SKILL.md"],
        "prompts": ["com.github.copilot/commands/go.md"],
    }
    assert facts.agents == ["com.github.copilot/agents/judge.agent.md"] and facts.runs == {"hooks:Stop"}
    for words in (
        "plugin.json: skills",
        "ide (panel)",
        "@BRANCH",
        "(rules)",
        "group/deep",
        "mute/SKILL.md: it",
    ):
        assert words in said(facts)
    assert "logo" not in said(facts)


@pytest.mark.parametrize(
    "change",
    [
        {"$schema": SCHEMA.format("plugin").replace("1.0.0", "9.0.0")},
        {"name": "Kit"},
        {"name": "a--b"},
        {"version": 1},
        {"author": {"phone": "1"}},
    ],
)
def test_an_agent_plugin_with_an_invalid_manifest_gives_nothing(tmp_path, change):
    files = {"plugin.json": SHARED | change} | skill("a") | servers(a={"type": "stdio", "command": "a"})
    with pytest.raises(PiError, match=re.escape(f"plugin.json: its `{next(iter(change))}`")):
        read_folder(folder(tmp_path, files))
    beside = read_folder(folder(tmp_path, MANIFEST))
    assert beside.resources["skills"] and not beside.unreadable and "for Agent Plugins" in said(beside)


@pytest.mark.parametrize(
    ("entry", "key"),
    [
        ({"command": "a"}, "type"),
        ({"type": "stdio", "command": "../a"}, "command"),
        ({"type": "stdio", "command": "node a.js"}, "command"),
        ({"type": "stdio", "command": "a", "cwd": "data"}, "cwd"),
        ({"type": "stdio", "command": "a", "cwd": "${PLUGIN_DATA}/../x"}, "cwd"),
        ({"type": "stdio", "command": "a", "env": {"PLUGIN_ROOT": "/"}}, "env"),
        ({"type": "stdio", "command": "a", "url": "https://example.com"}, "url"),
        ({"type": "streamable-http", "url": "http://example.com"}, "url"),
        ({"type": "sse", "url": "https://example.com", "headers": {"A": "1", "a": "2"}}, "headers"),
    ],
)
def test_an_invalid_server_of_an_agent_plugin_costs_only_itself(tmp_path, entry, key):
    good = {"type": "streamable-http", "url": "http://127.0.0.1:9"}
    facts = read_folder(folder(tmp_path, {"plugin.json": SHARED} | servers(bad=entry, good=good)))
    assert [*facts.server_entries] == ["good"] and said(
        facts
    ) == f"the MCP server bad: its `{key}` is not valid"


def test_copilots_plugins_are_known_by_a_manifest_or_by_their_agents(tmp_path):
    files = skill("a") | {"agents/judge.agent.md": AGENT, "agents/mute.agent.md": "Nothing."}
    bare = read_folder(folder(tmp_path / "bare", files))
    assert bare.agents == ["agents/judge.agent.md"] and "mute.agent.md: it has no `description`" in said(bare)
    files |= {".github/plugin/plugin.json": {"name": "kit", "agents": "./team"}, "team/b.agent.md": AGENT}
    files |= {"hooks.json": {"version": 1, "hooks": {"preToolUse": [{"bash": "exit 1"}]}}}
    named = read_folder(folder(tmp_path / "named", files))
    assert (named.name, named.agents, named.guards_left_out) == ("kit", ["team/b.agent.md"], 1)
    assert read_folder(folder(tmp_path / "other", {"plugin.json": {"name": "a panel"}})).plugin is None


def test_pis_folders_count_in_a_plugin_only_if_it_is_for_pi_too(tmp_path):
    files = MANIFEST | {"prompts/worker.md": "You are", "themes/dark.json": {}, "agents/judge.md": AGENT}
    files |= {"agents/AGENTS.md": "# Notes", "commands/README.md": "# Ours", "commands/go/SKILL.md": "Go"}
    facts = read_folder(folder(tmp_path, files | {"commands/go/reference.md": "More"}))
    assert facts.resources == {"prompts": ["commands/go/SKILL.md"]} and [*facts.commands.values()] == ["go"]
    assert facts.agents == ["agents/judge.md"] and "agents/AGENTS.md" in said(facts)
    both = read_folder(folder(tmp_path, {"package.json": {"keywords": ["pi-package"]}}))
    assert "prompts/worker.md" in both.resources["prompts"]


def test_a_manifests_places_replace_the_usual_ones_where_its_agent_says_so(tmp_path):
    files = skill("a") | {"commands/old.md": "Old", "more/new.md": "New", "agents/old.md": AGENT}
    files |= {"extra/b/SKILL.md": AGENT, "skills/i18n/de/SKILL.md": AGENT} | hooks(Stop="usual")
    files |= {"own.json": hooks(Stop="named")["hooks/hooks.json"]}
    manifest = {"name": "kit", "commands": "./more", "agents": [], "skills": "./extra", "hooks": "./own.json"}
    claude = read_folder(folder(tmp_path / "a", files | {".claude-plugin/plugin.json": manifest}))
    assert claude.resources == {
        "skills": ["skills/a/SKILL.md", "extra/b/SKILL.md"],
        "prompts": ["more/new.md"],
    }
    assert not claude.agents and [hook.line for hook in claude.hooks] == ["usual", "named"]
    assert "commands/old.md, since" in said(claude) and "skills/i18n/de, where" in said(claude)
    both = read_folder(folder(tmp_path / "a", {".codex-plugin/plugin.json": {"name": "kit"}}))
    assert both.resources["prompts"] == ["more/new.md"] and not both.agents
    for given, expected in (("./own.json", ["named"]), ({}, [])):
        codex = read_folder(folder(tmp_path / "b", files | {".codex-plugin/plugin.json": {"hooks": given}}))
        assert [hook.line for hook in codex.hooks] == expected


def test_a_field_that_is_not_yaml_costs_a_plugin_no_other_field(tmp_path):
    hint = '"[file] in [style]" or "[file]"'
    file = folder(tmp_path, {"a.md": f"---\nargument-hint: {hint}\nname: 'it''s' # why\n---"}) / "a.md"
    assert read_fields(file) == {"argument-hint": hint, "name": "it's"}
    file.write_text("---\ndescription: `x` is\n  fine\ntools:\n  - Read\nmodel: [a\n---")
    assert read_fields(file, is_lenient=True) == {
        "description": "`x` is fine",
        "tools": ["Read"],
        "model": "[a",
    }


def test_a_mistake_in_a_skills_hooks_is_named_and_the_skill_stays(tmp_path):
    aliases = "".join(f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
    files = {
        "skills/a/SKILL.md": "---\nhooks:\n  PreToolUse: exit 2\n---",
        "skills/b/SKILL.md": f"---\nhooks:\n  a0: &a0 [x]\n{aliases}---",
    }
    facts = read_folder(folder(tmp_path, files))
    assert len(facts.resources["skills"]) == 2 and facts.guards_left_out == 1
    assert "PreToolUse is not a list" in said(facts) and "over the limit" in said(facts)


def test_a_plugin_that_is_read_again_needs_no_new_answer_and_its_new_hooks_wait(tmp_path):
    manifest = {"name": "kit", "userConfig": {"site": {"type": "string", "required": True}}}
    text = "---\nhooks:\n  Stop:\n    - hooks:\n        - command: 'true'\n---"
    top = folder(
        tmp_path, {".claude-plugin/plugin.json": manifest, "skills/a/SKILL.md": text} | hooks(Stop="true")
    )
    saved = json.loads(json.dumps(read_folder(top).table()))
    facts = read_stored(top, saved | {"reading": 3, "settings": {}, "hooks": saved["hooks"][:1]})
    assert facts.runs == {"hooks:Stop", "new:hooks:Stop"} and not facts.settings["site"]["required"]
