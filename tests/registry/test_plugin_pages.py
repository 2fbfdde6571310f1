"""A release's page lists the hooks and servers that the host runs: no fewer, and no more."""

import html
import json
import sqlite3
from contextlib import closing

import pytest

from tests.packages.test_other_agents import MANIFEST, hooks
from tests.registry import services
from tests.registry.site import Site
from tests.support.package_user import User
from tests.support.packages import skill, wheel

GUARD = hooks(PreToolUse="./guard.sh")
SERVERS = {"db": {"command": "db-server"}}
# Each plugin's files, and the commands that the host runs of it.
PLUGINS = {
    "no-manifest": (GUARD | skill("a"), ["./guard.sh"]),
    "path-with-separator": (
        {
            "gemini-extension.json": {
                "hooks": "deep${/}own.json",
                "mcpServers": "deep${pathSeparator}s.json",
            },
            "deep/own.json": hooks(BeforeTool="./guard.sh")["hooks/hooks.json"],
            "deep/s.json": SERVERS,
        },
        ["./guard.sh", "db-server"],
    ),
    "marketplace-entry": (
        {
            ".claude-plugin/marketplace-entry.json": {
                "hooks": GUARD["hooks/hooks.json"],
                "mcpServers": SERVERS,
            }
        },
        ["./guard.sh", "db-server"],
    ),
    "hooks-for-two-agents": (
        MANIFEST | GUARD | {".codex-plugin/plugin.json": {"hooks": hooks(Stop="other")["hooks/hooks.json"]}},
        ["./guard.sh"],
    ),
    "unknown-event": (MANIFEST | hooks(PreToolUse="./guard.sh", TeammateIdle="never"), ["./guard.sh"]),
    "unreadable": (skill("a") | GUARD | {".claude-plugin/plugin.json": {"commands": "../../out"}}, []),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    env = {"PI_REGISTRY_DATA": str(tmp_path_factory.mktemp("registry"))}
    with services.replicas(env, 1) as processes:
        yield Site(env, processes)


def plugin_wheel(name, files, **options):
    texts = {path: each if isinstance(each, str) else json.dumps(each) for path, each in files.items()}
    return wheel(name, files=texts | {"__init__.py": ""}, **options)


def listed_commands(site, name):
    contents = site.get(f"/api/v1/packages/{name}").json()["contents"]
    return [each["command"] for each in contents["hookCommands"] + contents["servers"]]


def make_description_old(site, name):
    """Store what the first release made of a plugin that it took to have no hooks."""
    with closing(sqlite3.connect(f"{site.env['PI_REGISTRY_DATA']}/registry.db")) as db, db:
        [(stored,)] = db.execute("SELECT contents FROM releases WHERE project = ?", [name])
        old = json.loads(stored) | {"format": 2, "hookCommands": [], "hasCode": False, "kinds": ["skill"]}
        del old["leftOut"], old["behaviour"], old["edition"]
        db.execute("UPDATE releases SET contents = ? WHERE project = ?", [json.dumps(old), name])


@pytest.mark.parametrize("plugin", PLUGINS)
def test_the_page_lists_what_the_host_runs(plugin, site, user: User):
    files, expected = PLUGINS[plugin]
    site.upload(plugin_wheel(plugin, files))
    user.install(plugin, "--index", f"{site.url}/simple")
    parts = user.loaded()[plugin].parts
    running = [hook["command"][-1] for hook in parts.get("hooks", ())]
    running += [server["command"] for server in parts.get("servers", {}).values()]
    assert listed_commands(site, plugin) == running == expected

    page = html.unescape(site.get(f"/packages/{plugin}").text)
    assert all(f"<code>{command}</code>" in page for command in expected)
    assert ("It has no extension, server, hook" in page) == (not expected)
    left_out = site.get(f"/api/v1/packages/{plugin}").json()["contents"]["leftOut"]
    assert left_out == json.loads(user("info", plugin, "--json").stdout)["leftOut"]
    assert all(part in page for part in left_out)


def test_shell_lines_programs_and_every_argument_of_a_hook_are_shown(site, name):
    with_arguments = {
        "PreToolUse": [{"hooks": [{"command": "node", "args": ["a b.js", "-x"], "if": "Bash"}]}]
    }
    files = MANIFEST | {"hooks/hooks.json": with_arguments, "bin/tool": "", "commands/git/go.md": "!`date`"}
    site.upload(plugin_wheel(name, files))
    page = html.unescape(site.get(f"/packages/{name}").text)
    for text in ("PreToolUse if Bash", "node 'a b.js' -x", "programs in bin/", "/git:go", "runs shell lines"):
        assert text in page
    assert "programs in bin/" in site.get(f"/packages/{name}/compare/...1.0.0").text


def test_a_release_that_an_earlier_registry_described_shows_its_hooks(site, name):
    site.upload(plugin_wheel(name, GUARD | skill("a")))
    make_description_old(site, name)
    assert "./guard.sh" in site.get(f"/packages/{name}").text
    assert name in [each["name"] for each in site.get("/api/v1/search?kind=plugin").json()["packages"]]


def test_a_hook_that_only_one_wheel_of_a_release_has_is_listed(site, name):
    site.upload(plugin_wheel(name, GUARD))
    make_description_old(site, name)
    site.upload(plugin_wheel(name, hooks(PreToolUse="./other.sh"), tag="py3-none-linux_x86_64"))
    assert listed_commands(site, name) == ["./guard.sh", "./other.sh"]
    make_description_old(site, name)
    assert listed_commands(site, name) == ["./guard.sh", "./other.sh"]
