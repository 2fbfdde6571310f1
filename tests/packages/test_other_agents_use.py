"""Using other agents' plugins as people have them: skills as commands, settings, hooks and servers."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from pi_host.agent.workspace.commands import slash_commands
from pi_host.builtin.mcp.config import read_config
from pi_host.plugins.command.shell_words import ready_to_run
from tests.common.test_plugin_layouts import AGENT, SHARED, servers
from tests.packages.test_other_agents import MANIFEST, hooks, sent
from tests.packages.test_package_settings import in_terminal
from tests.support.agent import outcome
from tests.support.packages import folder, skill

# A server that writes down how it was started, in the file that its first argument names.
RECORDER = f"""#!{sys.executable}
import json, os, runpy, sys
seen = {{"args": sys.argv[2:], "cwd": os.getcwd(), "env": dict(os.environ)}}
open(sys.argv[1], "w").write(json.dumps(seen))
runpy.run_path({str(Path(__file__).parents[1] / "builtin/mcp/careless_server.py")!r}, run_name="__main__")
"""


async def test_a_plugins_skill_is_a_command_and_an_odd_one_starts_in_silence(user, model, open_agent):
    hint, use = 'argument-hint: "[a]" or "[b]"', "when_to_use: On Mondays"
    files = {
        "skills/commit/SKILL.md": f"---\nname: ce-commit\ndescription: d\n{hint}\n---\nSave.",
        "skills/state/SKILL.md": "Shows the state.\n\nIt is !`echo $ARGUMENTS`.",
        "skills/when/SKILL.md": f"---\nname: An Odd_Title\ndescription: {'x' * 1100}\n{use}\n---",
        "skills/lore/SKILL.md": "---\ndescription: @broken: [\nuser-invocable: false\n---\nLore.",
    }
    folder(user.agent_dir, skill("state"))
    user.install(folder(user.home / "kit", MANIFEST | files))
    agent = await open_agent()
    assert not agent.workspace.warnings
    for typed in ("/ce-commit", "/kit:ce-commit", "/kit:commit", "/skill:ce-commit"):
        await agent.prompt(f"{typed} now")
        assert "Save." in json.dumps(model.requests[-1]["messages"][-1])
    request = await sent(agent, model, "/kit:state fine")
    assert "It is fine." in request and "<description>Shows the state.<" in request
    assert "x - On Mondays<" in request and "<name>lore<" in request
    rows = {row["name"]: row for row in slash_commands(agent.workspace)}
    assert rows["kit:ce-commit"]["argumentHint"] == '"[a]" or "[b]"' and "kit:when" in rows
    assert "kit:lore" not in rows and "Lore." not in await sent(agent, model, "/lore")


async def test_a_downloaded_packages_faulty_skill_is_named_at_install_only(user, server, open_agent):
    files = {"skills/a/SKILL.md": "---\nname: Odd_Name\ndescription: d\n---", "skills/b/SKILL.md": "None."}
    assert (
        "skills/b/SKILL.md: it has no `description`" in user.install(server.git("kit", files).at("v1")).stderr
    )
    workspace = (await open_agent()).workspace
    assert [*workspace.library.named["skills"]] == ["Odd_Name"] and not workspace.warnings


@pytest.mark.parametrize("way", ["typed", "read"])
async def test_a_skills_hooks_run_once_it_has_been_used(user, model, open_agent, way):
    text = """---
description: Careful
hooks:
  PreToolUse:
    - matcher: Bash
      hooks:
        - {type: command, command: 'echo x >> count', once: true}
        - type: command
          command: ${CLAUDE_SKILL_DIR}/no.sh
---
Take care."""
    files = {"skills/careful/SKILL.md": text, "skills/careful/no.sh": "echo not now >&2; exit 2"}
    kit = folder(user.home / "kit", MANIFEST | files)
    assert "PreToolUse Bash" in user.refused("install", kit)
    user.install(kit)
    agent = await open_agent()
    assert not (await outcome(agent, model, "bash", command="true"))[0]
    if way == "typed":
        await agent.prompt("/careful")
    else:
        await outcome(agent, model, "read", path=str(kit / "skills/careful/SKILL.md"))
    for _ in range(2):
        assert "not now" in str(await outcome(agent, model, "bash", command="true"))
    assert (user.cwd / "count").read_text() == "x\n"


async def test_user_config_is_asked_for_and_reaches_hooks_servers_and_text(pi, user, model, open_agent):
    options = {
        "site": {"type": "string", "title": "Site", "required": True},
        "token": {"type": "string", "sensitive": True},
        "depth": {"type": "number", "default": 3},
    }
    words = ["${user_config.site}", "${user_config.token}", "${user_config.depth}"]
    db = {
        "command": "${CLAUDE_PLUGIN_ROOT}/db",
        "args": [str(user.home / "seen"), *words],
        "env": {"T": words[1]},
    }
    write = 'printf "%s|" "$@" "$CLAUDE_PLUGIN_OPTION_TOKEN" > heard'
    table = [
        {"command": "sh", "args": ["-c", write, "sh", *words]},
        {"command": f"printf %s {words[0]} > shell"},
    ]
    files = {
        ".claude-plugin/plugin.json": {"name": "kit", "userConfig": options, "mcpServers": {"db": db}},
        "hooks/hooks.json": {"SessionStart": [{"hooks": table}]},
        "commands/go.md": " ".join(words),
        "db": RECORDER,
    }
    answers = [("Install?", "y\n"), ("site:", "a b;$(c)\n"), ("token:", "hu$h\n")]
    assert "hu$h" not in in_terminal(pi, ["install", str(folder(user.home / "kit", files))], *answers)
    assert "hu$h" not in (user.agent_dir / "settings.json").read_text() + pi("mcp", "list").stdout
    seen = json.loads((user.home / "seen").read_text())
    assert (seen["args"], seen["env"]["T"]) == (["a b;$(c)", "hu$h", "3"], "hu$h")
    request = await sent(await open_agent(), model, "/go")
    assert "a b;$(c) ${user_config.token} 3" in request and "hu$h" not in request
    assert (user.cwd / "heard").read_text() == "a b;$(c)|hu$h|3|hu$h|"
    assert (user.cwd / "shell").read_text() == "a b;$(c)"


async def test_gemini_settings_come_from_the_configuration_or_their_variables(user, open_agent, monkeypatch):
    settings = [{"name": "Site", "envVar": "GEM_SITE"}, {"envVar": "GEM_KEY", "sensitive": True}]
    files = {"gemini-extension.json": {"name": "gem", "settings": settings}}
    gem = folder(user.home / "gem", files | hooks(SessionStart='echo "$GEM_SITE $GEM_KEY" > heard'))
    assert "no value for GEM_SITE, GEM_KEY" in user.install(gem).stderr
    user("config", "set", "gem", "GEM_SITE=here")
    monkeypatch.setenv("GEM_KEY", "hush")
    await open_agent()
    assert (user.cwd / "heard").read_text() == "here hush\n"


def test_an_agent_plugins_server_starts_as_the_specification_says(pi, user, server):
    literal = ["${HOME}", "~/x", "${CLAUDE_PLUGIN_ROOT}"]
    entry = {"type": "stdio", "command": "./bin/db", "args": ["${PLUGIN_DATA}/seen", *literal]}
    entry["env"] = {"PRICE": "$5 ${HOME} $$", "NAME": "$HOME", "BANG": "!id", "AT": "${PLUGIN_ROOT}/a"}
    files = {"plugin.json": SHARED, "bin/db": RECORDER} | servers(db=entry)
    user.install("--full-access", server.git("repo", files).at("v1"))
    pi("mcp", "list")
    [file] = user.agent_dir.glob("data/**/seen")
    seen, root = json.loads(file.read_text()), str(user.loaded()["acme.kit"].root)
    assert (seen["args"], seen["cwd"]) == (literal, root)
    expected = entry["env"] | {"AT": f"{root}/a", "PLUGIN_ROOT": root, "PLUGIN_DATA": str(file.parent)}
    assert {name: seen["env"][name] for name in expected} == expected


async def test_copilots_marketplace_and_agents_load(user, server, open_agent):
    files = {
        ".github/plugin/marketplace.json": {
            "name": "m",
            "plugins": [{"name": "kit", "source": "plugins/kit"}],
        },
        "plugins/kit/plugin.json": {
            "name": "kit",
            "mcpServers": {"far": {"type": "local", "command": "absent"}},
        },
        "plugins/kit/agents/judge.agent.md": "---\nname: A Judge\ndescription: d\ntools: [search, web]\n---",
        "plugins/kit/agents/any.md": AGENT,
    }
    user("marketplace", "add", f"git:{server.git('m', files).url}")
    [found] = user.json("marketplace", "search", "kit")
    assert "until the program absent is installed" in user.install(found["source"]).stderr
    agent = await open_agent(tools=["read", "grep", "bash"])
    await agent.prompt("hello")
    agents = agent.workspace.programs.agents(pytest.fail)
    assert {each["name"]: each["tools"] for each in agents} == {"kit:any": None, "kit:judge": ["grep"]}


@pytest.mark.parametrize("kind", ["git", "folder"])
def test_a_plugin_goes_by_its_own_name_unless_it_was_locked_under_another(user, server, monkeypatch, kind):
    files = MANIFEST | skill("a") | {"package.json": {"name": "kit-installer"}}
    source = server.git("repo", files).at("v1") if kind == "git" else folder(user.cwd / "repo", files)
    user.install("-l", source)
    assert user.loaded().keys() == user.lock(True).keys() == {"kit"}
    # What a release wrote that went by package.json.
    for file in [user.cwd / ".pi/pi.lock", *user.agent_dir.glob("installed/*.json")]:
        file.write_text(re.sub(r'(name\\?"? ?[=:] ?\\?")kit\b', r"\1kit-installer", file.read_text()))
    lock = (user.cwd / ".pi/pi.lock").read_text()
    user("trust")
    user.install("--frozen")
    user.install()
    assert user.loaded().keys() == {"kit-installer"} and (user.cwd / ".pi/pi.lock").read_text() == lock


def test_curated_skills_install_and_other_hidden_ones_are_pointed_to(user, server):
    files = {f"skills/{place}/SKILL.md": AGENT for place in (".curated/a", ".experimental/b")}
    catalogue = server.git("catalogue", files).at("v1")
    assert "#subdirectory=skills/.experimental" in user.install(catalogue).stderr
    user.install(f"{catalogue}#subdirectory=skills/.experimental")
    found = [Path(file).parent.name for each in user.loaded().values() for file in each.resources["skills"]]
    assert sorted(found) == ["a", "b"]
    own = server.git("own", {".claude/skills/c/SKILL.md": AGENT}).at("v1")
    assert "#subdirectory=.claude/skills" in user.refused("install", own)


@pytest.mark.parametrize(
    "line",
    [
        "${ROOT}/say ${ROOT}/x",
        '"${ROOT}"/say "$ROOT/x"',
        "true && A=1 $ROOT/say ${ROOT:-.}/x",
        "'${ROOT}/say' '${ROOT}/x'",
        'echo "$(${ROOT}/say ${ROOT}/x)"',
        "sh \\\n ${ROOT}/say ${ROOT}/x",
        "cat <<END\n${ROOT}/x\nEND",
    ],
)
def test_a_hooks_line_survives_a_space_in_its_folder_and_a_script_that_is_not_executable(tmp_path, line):
    root = folder(tmp_path / "my home", {"say": '#!/bin/sh\r\necho "$1"'})
    words = ready_to_run(["bash", "-c", line], {"ROOT": str(root)}, {}, root)
    done = subprocess.run(
        words, env={"ROOT": str(root), "PATH": "/usr/bin:/bin"}, capture_output=True, check=True
    )
    assert done.stdout.decode() == f"{root}/x\n"


async def test_a_guard_with_no_x_bit_runs_and_long_context_goes_to_a_file(user, model, open_agent):
    files = hooks(
        PreToolUse="${CLAUDE_PLUGIN_ROOT}/guard.py",
        SessionStart="cat >> heard; echo >> heard; head -c 900000 /dev/zero | tr '\\0' x",
    )
    files["guard.py"] = f"#!{sys.executable}\nimport sys\nsys.exit(2 * ('rm' + ' -rf' in sys.stdin.read()))"
    user.install(folder(user.home / "my plugins/kit", MANIFEST | files))
    agent = await open_agent()
    assert (await outcome(agent, model, "bash", command="echo fine"))[1].strip() == "fine"
    assert (await outcome(agent, model, "bash", command="true # rm -rf"))[0]
    request = json.dumps(model.requests[-1])
    whole = Path(re.search(r"All of it is in (\S+\.txt)", request)[1])
    assert len(request) < 30_000 and len(whole.read_text()) == 900_000
    whole.unlink()


async def test_a_session_that_is_continued_starts_as_resumed(pi, user, model):
    user.install(folder(user.home / "kit", MANIFEST | hooks(SessionStart="cat >> heard; echo >> heard")))
    pi("-p", "hello")
    pi("-c", "-p", "again")
    heard = (user.cwd / "heard").read_text().splitlines()
    assert [json.loads(line)["source"] for line in heard] == ["startup", "resume"]


@pytest.mark.parametrize("route", ["mcp.json", "package", "plugin", "import"])
def test_an_entry_means_the_same_by_every_route(pi, user, route):
    script = folder(user.home, {"db.py": RECORDER}) / "db.py"
    db = {"type": "local", "command": sys.executable, "excludeTools": ["bare"]}
    db |= {"args": [str(script), str(user.home / "seen"), 80, "${HOME}", "${UNSET:-else}"]}
    db["env"] = {"PORT": 5432, "MODE": "${UNSET:-quick}"}
    off = {"command": "touch", "args": [str(user.home / "started")], "disabled": True}
    text = f"""{{"mcpServers": {{
        // "old": {{"command": "old"}},
        "//older": {{"command": "older"}}, "db": {json.dumps(db)}, "off": {json.dumps(off)},
    }}}}"""
    if route == "mcp.json":
        folder(user.agent_dir, {"mcp.json": text})
        assert read_config([user.agent_dir / "mcp.json"]).entries["db"].exposure_of("bare") == "hidden"
    elif route == "import":
        folder(user.home, {".gemini/settings.json": text})
        user("import", "--yes")
    else:
        files = {"mcp.json": text} if route == "package" else MANIFEST | {".mcp.json": text}
        user.install(folder(user.home / "kit", files))
    assert re.findall(r"^(\S+):", pi("mcp", "list").stdout, re.M) == ["db", "off"]
    assert not (user.home / "started").exists()
    seen = json.loads((user.home / "seen").read_text())
    assert seen["args"] == ["80", str(user.home), "else"]
    assert (seen["env"]["PORT"], seen["env"]["MODE"]) == ("5432", "quick")
