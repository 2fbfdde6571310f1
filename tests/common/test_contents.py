"""A package's contents, as the store keeps them."""

import json
from pathlib import PurePosixPath

from pi_common.layouts.interface import Contents
from pi_common.layouts.reading import read_folder, read_stored
from pi_common.left_out import in_words
from pi_common.other_agents.known import MANIFESTS
from pi_host.packages.resolve.consent import left_out
from pi_host.packages.store import own_files
from tests.packages.test_other_agents import MANIFEST, hooks
from tests.support.packages import folder, skill

# What the first release recorded of a plugin with a guard, a server and a subagent.
FIRST_RELEASE = {
    "plugin": "kit",
    "reading": 1,
    "servers": {"db": {"command": "db"}},
    "hooks": [
        {
            "event": "PreToolUse",
            "name": "PreToolUse",
            "dialect": "claude",
            "matcher": "Bash",
            "command": ["bash", "-c", "exit 2"],
            "seconds": 600,
        }
    ],
    "left_out": ["its agents, unless the subagent package is installed", "its {odd} apps"],
    "gained": ["['PreToolUse', 'Bash', None, ['bash', '-c', 'exit 2']]"],
}


def test_contents_come_back_from_json_as_they_were(tmp_path):
    events = {
        "PreToolUse": [{"hooks": [{"command": "a", "if": "Bash", "async": True}, {"type": "prompt"}]}],
        "Stop": [{"hooks": [{"command": "b", "args": ["c"], "timeout": 3}]}],
    }
    files = {"hooks/hooks.json": events, ".mcp.json": {"db": {"command": "db"}}, "bin/tool": ""}
    facts = read_folder(folder(tmp_path, MANIFEST | files | {"pi.toml": "[permissions]\nprocess = true"}))
    again = Contents.from_table(json.loads(json.dumps(facts.table())))
    assert again.hooks == [hook._replace(file="") for hook in facts.hooks] and len(again.hooks) == 3
    assert (again.code, again.left_out, again.permissions) == (facts.code, facts.left_out, facts.permissions)
    assert again.server_entries == {"db": {"command": "db"}} and again.guards_left_out == 1


def test_a_record_of_the_first_release_keeps_its_meaning_without_its_files(tmp_path):
    facts = read_stored(tmp_path / "gone", FIRST_RELEASE)
    assert facts.runs == {"servers", "new:hooks:PreToolUse"} and facts.hooks[0].is_guard
    assert in_words(facts.left_out)[1:] == FIRST_RELEASE["left_out"][1:]
    assert facts.left_out[0].needed_package == "subagent"
    assert left_out(facts, installed=["subagent"]) == ["its {odd} apps"]


def test_a_plugin_that_the_first_release_could_not_read_still_counts_as_unreadable(tmp_path):
    sentence = "all that it has for other agents: its hooks for Claude Code are not valid"
    facts = read_stored(tmp_path, {"reading": 1, "left_out": [sentence]})
    assert str(facts.unreadable) == sentence


def test_an_unreadable_plugin_does_not_hide_what_else_is_left_out(tmp_path):
    files = MANIFEST | skill("a") | hooks(Stop=("(", "true")) | {"mcp.json": {"mcpServers": []}}
    facts = read_folder(folder(tmp_path, files))
    assert facts.unreadable and len(facts.left_out) == 2


def test_no_package_may_write_itself_a_manifest_for_any_agent():
    assert {PurePosixPath(file).name for file in MANIFESTS} <= own_files.MANIFESTS
