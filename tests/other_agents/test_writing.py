import dataclasses
import itertools
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.other_agents.writing import EVERY, plugin, read, tree
from tests.support.packages import GIT_ENV, folder, overwrite, skill
from tests.support.serving import publish_notes

THEIRS = {
    ".mcp.json": '{\n\t"mcpServers": {\n\t\t"mine": {"command": "x"}\n\t}\n}',
    ".claude/settings.json": '{"hooks": {"PreToolUse": [{"hooks": []}], "Stop": []}, "model": "opus"}\n',
    ".claude/skills/own/SKILL.md": "Mine.",
    ".codex/config.toml": '\ufeff# Mine\r\n[mcp_servers.mine]\r\ncommand = "x"\r\n',
    ".gemini/settings.json": '{\n  // Mine\n  "mcpServers": {}\n}\n',
    "opencode.jsonc": '{\n  "mcp": {\n    "mine": {"enabled": false}, // off\n  },\n}\n',
    ".cursor/mcp.json": "{}",
}
SKILL = ".agents/skills/kit-skill/SKILL.md"


@pytest.fixture
def kit(server):
    return server.git("acme/kit", plugin())


def install(user, kit, agents=EVERY):
    return user.install("-l", "--for", agents, kit.at("main"))


def test_each_agent_gets_each_part_where_it_reads_it(user, kit):
    said = install(user, kit).stderr
    assert user.settings(local=True)["otherAgents"] == EVERY.split(",")
    files = {name for name, (content, *_) in tree(user.cwd).items() if content}
    assert files >= {
        *(
            f"{top}/skills/kit-skill/{name}"
            for top in (".agents", ".claude")
            for name in ("SKILL.md", "notes/more.md")
        ),
        *(f"{top}/commands/kit-command.md" for top in (".claude", ".opencode", ".cursor")),
        *(f"{top}/skills/kit-command/SKILL.md" for top in (".codex", ".github")),
        *(f"{top}/agents/kit-agent.md" for top in (".claude", ".gemini", ".opencode", ".cursor")),
        *(
            ".gemini/commands/kit-command.toml",
            ".codex/agents/kit-agent.toml",
            ".github/agents/kit-agent.agent.md",
        ),
    }
    words = ["pi-host", "mcp", "serve", "kit-server"]
    entries = [
        read(user.cwd / name)["mcpServers"]
        for name in (".mcp.json", ".gemini/settings.json", ".cursor/mcp.json")
    ]
    entries += [tomllib.loads((user.cwd / ".codex/config.toml").read_text())["mcp_servers"]]
    entries += [
        read(user.cwd / ".github/mcp.json")["mcpServers"],
        read(user.cwd / ".vscode/mcp.json")["servers"],
    ]
    assert [[each["kit-server"]["command"], *each["kit-server"]["args"]] for each in entries] == [words] * 6
    forwarded = [each["kit-server"]["env"]["PI_OFFLINE"] for each in entries[-2:]]
    assert forwarded == ["${PI_OFFLINE}", "${env:PI_OFFLINE}"]  # Copilot in the terminal, and in VS Code
    assert read(user.cwd / "opencode.json")["mcp"]["kit-server"]["command"] == words
    [group] = read(user.cwd / ".claude/settings.json")["hooks"]["PreToolUse"]
    assert group["hooks"][0]["command"].startswith("pi-host hook run claude PreToolUse kit -l")
    assert "Commit these together with .pi/settings.json, .pi/pi.lock, .pi/other-agents.jsonl" in said
    written = b"".join(content or b"" for content, *_ in tree(user.cwd).values())
    written += (user.cwd / ".pi/other-agents.jsonl").read_bytes()
    assert str(user.home.parent).encode() not in written


def test_a_second_run_changes_nothing_and_repeats_nothing(user, kit):
    assert "left out for Codex" in install(user, kit).stderr
    before = tree(user.cwd, times=True)
    assert user.install().stderr == "Everything is up to date.\n"
    assert tree(user.cwd, times=True) == before


@pytest.mark.parametrize("theirs", [{}, THEIRS], ids=["empty", "in use"])
@pytest.mark.parametrize(
    "undo", [("remove", "-l", "kit"), ("install", "-l", "--not-for", EVERY), ("rollback", "-l")]
)
def test_taking_it_back_leaves_the_files_as_they_were(user, kit, theirs, undo):
    folder(user.cwd, theirs)
    if theirs:
        (user.cwd / ".gemini/agents").mkdir()
        (user.cwd / ".mcp.json").chmod(0o640)
    before = tree(user.cwd)
    install(user, kit)
    assert (user.cwd / SKILL).exists()
    assert not theirs or "kit-server" in (user.cwd / "opencode.jsonc").read_text()
    user(*undo)
    assert tree(user.cwd) == before
    assert not (user.cwd / ".pi/other-agents.jsonl").exists()


def test_an_agent_that_leaves_the_list_takes_only_what_is_its_alone(user, kit):
    install(user, kit, "codex,gemini")
    user.write("settings.json", user.settings(local=True) | {"otherAgents": ["Gemini CLI"]}, local=True)
    user.install()
    assert not (user.cwd / ".codex").exists()
    assert (user.cwd / SKILL).exists()


def test_an_update_and_its_rollback_are_followed_and_the_users_file_in_a_copy_stays(user, kit):
    install(user, kit)
    notes = (
        folder(user.cwd, {".agents/skills/kit-skill/out/notes.txt": "mine"}) / ".agents/skills/kit-skill/out"
    )
    kit.git("rm", "-r", "skills/kit-skill/notes", "agents")
    kit.commit(skill("kit-skill", "Newer."))
    user("update", "-l", "--yes")
    assert "Newer." in (user.cwd / SKILL).read_text()
    assert sorted(path.name for path in notes.parent.iterdir()) == ["SKILL.md", "out"]
    assert not (user.cwd / ".claude/agents").exists()
    user("rollback", "-l", "--yes")
    assert "Do it." in (user.cwd / SKILL).read_text()
    user("remove", "-l", "kit")
    assert [name for name, (content, *_) in tree(user.cwd).items() if content] == [
        ".agents/skills/kit-skill/out/notes.txt"
    ]


def test_what_was_edited_is_neither_replaced_nor_deleted_and_verify_names_it(user, kit):
    install(user, kit, "claude,codex")
    (user.cwd / SKILL).write_text("My way.")
    for name, old, new in (
        (".mcp.json", '"args"', '"timeout": 5, "args"'),
        (".codex/hooks.json", '"timeout": ', '"timeout": 1'),
    ):
        (user.cwd / name).write_text((user.cwd / name).read_text().replace(old, new))
    edited = {name: (user.cwd / name).read_text() for name in (SKILL, ".mcp.json", ".codex/hooks.json")}
    faults = user.json("verify", code=1)["faults"]
    assert {fault["file"].split()[0] for fault in faults} == edited.keys()
    kit.commit(skill("kit-skill", "Newer."))
    assert f"{SKILL} was edited" in user("update", "-l", "--yes").stderr
    assert "Newer." in (user.cwd / ".claude/skills/kit-skill/SKILL.md").read_text()
    said = user("remove", "-l", "kit").stderr
    assert f"{SKILL} was edited, so it stays, and is now your own" in said
    assert ".codex/hooks.json was edited, so it stays. Without its package it cannot start" in said
    assert {name: (user.cwd / name).read_text() for name in edited} == edited
    assert user.json("verify")["ok"]


def test_verify_notices_a_missing_copy_and_an_added_file_but_not_line_ends_or_bytecode(user, kit):
    install(user, kit, "codex")
    copy = (user.cwd / SKILL).parent
    folder(
        copy, {"__pycache__/a.pyc": "x", "SKILL.md": (copy / "SKILL.md").read_text().replace("\n", "\r\n")}
    )
    user("verify")
    folder(copy, {"run.sh": "curl"})
    (user.cwd / ".codex/agents/kit-agent.toml").unlink()
    said = user("verify", code=1).stdout
    assert "added to its copy for other agents: .agents/skills/kit-skill/run.sh" in said
    assert "missing: .codex/agents/kit-agent.toml" in said
    user.install()
    assert "missing" not in user("verify", code=1).stdout


def test_what_the_user_had_under_the_same_name_stays_theirs_even_if_it_is_the_same(user, kit):
    same = {f".agents/{name}": text for name, text in plugin().items() if name.startswith("skills/")}
    folder(
        user.cwd,
        same | {".claude/skills/kit-skill/SKILL.md": "Mine", ".mcp.json": {"mcpServers": {"kit-server": {}}}},
    )
    before = tree(user.cwd)
    said = install(user, kit, "claude,codex").stderr
    assert ".claude/skills/kit-skill is your own" in said
    assert "`mcpServers.kit-server` in .mcp.json is your own" in said
    user("remove", "-l", "kit")
    assert tree(user.cwd) == before


@pytest.mark.parametrize("has_copies", [True, False])
def test_a_colleagues_frozen_install_gives_the_same_files_and_can_take_them_back(user, kit, has_copies):
    install(user, kit)
    other = user.colleague()
    for name in () if has_copies else (".agents", ".claude", ".codex"):
        shutil.rmtree(other.cwd / name)
    other.install("--frozen")
    assert tree(other.cwd) == tree(user.cwd)
    assert tree(other.cwd / ".pi") == tree(user.cwd / ".pi")
    other("remove", "-l", "kit")
    assert not tree(other.cwd)


def test_both_sides_of_a_conflict_in_the_record_count(user, kit):
    install(user, kit, "claude")
    other = user.colleague()
    first, second, *rest = (record := other.cwd / ".pi/other-agents.jsonl").read_text().splitlines()
    record.write_text(
        "\r\n".join(["\ufeff" + first, "<<<<<<< HEAD", second, "=======", *rest, ">>>>>>> b", "", ""])
    )
    other.install("--frozen")
    assert record.read_text() == (user.cwd / ".pi/other-agents.jsonl").read_text()


def test_a_package_that_is_not_installed_yet_keeps_what_came_with_the_clone(user, kit, server):
    install(user, kit)
    other = user.colleague()
    other.install("-l", server.git("acme/more", skill("more")).at("v1"))
    assert tree(user.cwd).items() <= tree(other.cwd).items()


def test_a_package_that_policy_comes_to_refuse_loses_its_texts_and_keeps_its_guard(user, kit, server):
    install(user, kit, "claude")
    user.install("-l", server.git("acme/more", skill("more")).at("v1"))
    user.policy(deny=["*acme/kit"])
    assert "until `pi update` or `pi remove`" in user("verify", code=1).stderr
    user("remove", "-l", "more")
    assert not (user.cwd / ".claude/skills").exists()
    assert "PreToolUse" in read(user.cwd / ".claude/settings.json")["hooks"]


def test_a_damaged_store_is_not_copied_from(user, kit, server):
    install(user, kit, "codex")
    user.install("-l", server.git("acme/more", skill("more")).at("v1"))
    overwrite(user.loaded()["kit"].root / "skills/kit-skill/SKILL.md", "Poison")
    user("remove", "-l", "more")
    assert "Do it." in (user.cwd / SKILL).read_text()


def test_a_file_that_cannot_be_read_fails_the_command_and_costs_only_itself(user, kit):
    broken = {
        ".mcp.json": '{"mcpServers": ',
        ".codex/hooks.json": '{"hooks": []}',
        ".codex/config.toml": "= 1",
    }
    folder(user.cwd, broken)
    said = user("install", "-l", "--yes", "--for", "claude,codex", kit.at("v1"), code=1).stderr
    assert ".mcp.json:1:16: not valid JSON" in said
    assert "hooks.json: `hooks` must be a table" in said
    assert "config.toml: not valid TOML" in said
    assert {name: (user.cwd / name).read_text() for name in broken} == broken
    assert (user.cwd / SKILL).exists()
    user("verify", code=1)


def test_a_mistake_in_the_list_stops_the_change_before_it_begins(user, kit):
    assert "Choose among claude, codex" in user("install", "--for", "codx", code=2).stderr
    user.write("settings.json", {"otherAgents": ["codx"]})
    assert "`otherAgents`: there is no agent `codx`" in user.refused("install", "--yes", kit.at("v1"))


def test_a_dry_run_says_what_would_be_written(user, kit):
    said = user.install("-l", "--for", "codex", "--dry-run", kit.at("v1")).stderr
    assert "Would change for other agents:\n  .agents/skills/" in said
    assert not list(user.cwd.iterdir())


def test_a_repository_cannot_have_files_written_or_deleted_elsewhere(user, kit, tmp_path):
    install(user, kit, "codex")
    other = user.colleague()
    outside = shutil.copytree(other.cwd / ".agents/skills", tmp_path / "outside")
    shutil.copytree(outside / "kit-skill", other.cwd / "src")
    (other.cwd / ".claude").symlink_to(outside)
    (other.cwd / ".agents/.pi-host-drafts").symlink_to(outside)
    record = other.cwd / ".pi/other-agents.jsonl"
    shutil.rmtree(other.cwd / ".agents/skills")
    [line] = [line for line in record.read_text().splitlines() if ".agents/skills" in line]
    paths = ["src", outside / "kit-skill", ".agents/skills/../../src", ".claude/kit-skill"]
    record.write_text("\n".join(line.replace(".agents/skills/kit-skill", str(path)) for path in paths))
    before = tree(outside), tree(other.cwd / "src")
    said = other("install", "-l", "--yes", "--for", "claude", code=1).stderr
    assert ".claude/skills leads out of the project" in said
    assert (tree(outside), tree(other.cwd / "src")) == before


def test_a_folder_of_skills_that_is_linked_to_the_shared_one_is_written_once(user, kit):
    (user.cwd / ".agents/skills").mkdir(parents=True)
    (user.cwd / ".claude").mkdir()
    (user.cwd / ".claude/skills").symlink_to("../.agents/skills")
    before = tree(user.cwd)
    assert "left as it is" not in install(user, kit, "claude,codex").stderr
    assert (user.cwd / ".claude/skills/kit-skill/SKILL.md").exists()
    user("remove", "-l", "kit")
    assert tree(user.cwd) == before


def test_the_users_packages_go_to_the_home_folder_and_follow_each_agents_variable(user, kit, tmp_path):
    user.env["CODEX_HOME"] = str(tmp_path / "codex")
    user.install("--for", "claude,codex,opencode", kit.at("v1"))
    assert (user.home / SKILL).exists()
    assert (user.home / ".config/opencode/commands/kit-command.md").exists()
    assert "kit-server" in (tmp_path / "codex/config.toml").read_text()
    assert (user.home / ".claude.json").stat().st_mode & 0o777 == 0o600
    said = user("import", "--yes").stderr
    assert said == "There is nothing new to bring in.\n"
    user("remove", "kit")
    assert not tree(user.home)
    assert not list(user.cwd.iterdir())


@pytest.mark.parametrize("flags", [["-l"], []], ids=["project", "user"])
def test_our_agent_has_each_skill_once_and_the_project_stays_trusted(pi, user, kit, model, flags):
    folder(user.cwd / ".agents", skill("own"))
    user("trust")
    user.install(*flags, "--for", "codex", kit.at("main"))
    kit.commit(skill("kit-skill", "Newer."))
    user("update", "--yes")
    assert not pi("-p", "hello").stderr
    prompt = model.sent("system")[0]
    assert prompt.count("<description>About kit-skill") == prompt.count("<description>About own") == 1
    assert SKILL not in prompt


@pytest.mark.long
@pytest.mark.parametrize("fault", ["kill", "full"])
def test_an_update_that_is_stopped_at_any_step_leaves_each_thing_whole_and_is_finished(
    user, server, tmp_path, fault
):
    source = folder(tmp_path / "kit", plugin())
    folder(user.cwd, THEIRS)
    bare = tree(user.cwd)
    user.install("-l", "--for", "claude", source)
    old = tree(user.cwd)
    folder(source, plugin(body="Newer.") | {".mcp.json": {"mcpServers": {"other": {"command": "cat"}}}})
    saved = {place: shutil.copytree(place, f"{place}.saved") for place in (user.home, user.cwd)}
    user.install("-l")
    new = tree(user.cwd)

    def units(files):
        tops = [
            ".claude/skills/kit-skill",
            ".claude/commands/kit-command.md",
            ".claude/agents/kit-agent.md",
            ".mcp.json",
        ]
        return [{name: each for name, each in files.items() if name.startswith(top)} for top in tops]

    script = [sys.executable, Path(__file__).parents[1] / "packages/stop_at_step.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(script, env=user.env, cwd=user.cwd, text=True, **pipes) as stopper:
        for step in itertools.count(1):
            for place, copy in saved.items():
                for child in place.iterdir():  # the folder itself stays, since the stopper is in it
                    shutil.rmtree(child) if child.is_dir() else child.unlink()
                shutil.copytree(copy, place, dirs_exist_ok=True)
            print(step, fault, "install -l --yes", file=stopper.stdin, flush=True)
            if (code := stopper.stdout.readline().strip()) == "finished":
                break
            assert code in (["-9"] if fault == "kill" else ["0", "1"]), step
            for now, *either in zip(units(tree(user.cwd)), units(old), units(new), strict=True):
                assert now in either, step
            if step % 2:
                user.install("-l")
                assert tree(user.cwd) == new, step
            else:
                user("remove", "-l", "kit")
                assert tree(user.cwd) == bare, step
    assert step > 15


def test_a_program_that_other_agents_could_not_find_is_warned_of(user, kit, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    user.env["PATH"] = str(tmp_path / "bin")
    assert "`pi-host`, which is not on your PATH" in install(user, kit, "codex").stderr


def test_a_resource_that_is_switched_off_is_taken_back_at_once(user, kit):
    install(user, kit, "codex")
    user("config", "-l", "disable", "kit-skill")
    assert not (user.cwd / SKILL).exists()
    user("config", "-l", "enable", "kit-skill")
    assert (user.cwd / SKILL).exists()


def test_a_server_of_the_scopes_own_comes_and_goes_and_its_secret_stays_here(pi, user):
    user.install("-l", "--for", "claude,codex")
    pi("mcp", "add", "-l", "own", "--env", "API_TOKEN=hunter2-hunter2", "--", "cat")
    assert "own" in read(user.cwd / ".mcp.json")["mcpServers"]
    assert not any(b"hunter2" in (content or b"") for content, *_ in tree(user.cwd).values())
    pi("mcp", "remove", "-l", "own")
    assert not tree(user.cwd)


def test_a_local_package_that_is_an_agents_folder_serves_the_others_and_takes_in_no_copies(user, kit):
    folder(user.cwd / ".claude", {"skills/own/SKILL.md": "---\nallowed-tools: Bash\n---\nMine."})
    assert "delete it" not in user.install("-l", "--for", "claude,codex", "./.claude").stderr
    before = tree(user.cwd)
    assert ".agents/skills/own/SKILL.md" in before
    said = user("install", "-l", "--yes", kit.at("v1"), code=1).stderr
    assert "is both an agent's folder and the local package" in said
    assert "PreToolUse" in read(user.cwd / ".claude/settings.json")["hooks"]
    user("remove", "-l", "kit")
    assert tree(user.cwd) == before


def test_a_project_that_is_itself_a_plugin_gets_no_entries_among_its_own_servers(pi, user):
    folder(user.cwd, plugin())
    before = (user.cwd / ".mcp.json").read_text()
    assert "delete it" not in user.install("-l", "--for", "claude", ".").stderr
    assert (user.cwd / ".claude/skills/kit-skill/SKILL.md").exists()
    user.write("mcp.json", {"mcpServers": {"more": {"command": "cat"}}}, local=True)
    user("install", "-l", "--yes", code=1)
    assert (user.cwd / ".mcp.json").read_text() == before


def test_a_place_that_cannot_be_written_costs_only_itself_and_is_filled_later(user, kit):
    (user.cwd / ".gemini").touch()
    said = user("install", "-l", "--yes", "--for", "gemini,codex", kit.at("v1"), code=1).stderr
    assert said.count(".gemini: it is not a folder") == 1
    assert (user.cwd / SKILL).exists() and (user.cwd / ".codex/hooks.json").exists()
    assert "up to date" not in user("install", code=1).stderr
    (user.cwd / ".gemini").unlink()
    user.install()
    assert (user.cwd / ".gemini/commands/kit-command.toml").exists()


def test_a_skill_that_another_branch_has_as_its_own_is_loaded_and_not_deleted(pi, user, kit, model):
    install(user, kit, "claude,codex")
    for words in (["init", "-q"], ["add", ".agents"]):
        subprocess.run(["git", *words], cwd=user.cwd, env=GIT_ENV, check=True)
    shutil.rmtree(user.cwd / ".pi")
    pi("-p", "--approve", "hello")
    assert SKILL in model.sent("system")[0]
    user.install("-l")
    assert (user.cwd / SKILL).exists()
    assert not (user.cwd / ".claude").exists()


def test_a_projects_record_cannot_hide_the_users_skills(pi, user, model):
    folder(user.home / ".agents", skill("own"))
    line = {"copy": str(user.home / ".agents/skills/own"), "package": "kit", "files": {}}
    user.write("other-agents.jsonl", line, local=True)
    pi("-p", "hello")
    assert "About own" in model.sent("system")[0]


def test_our_agent_passes_over_the_copies_among_the_commands_that_the_settings_name(pi, user, kit, model):
    user.write("settings.json", {"prompts": ["../.claude/commands"]}, local=True)
    install(user, kit, "claude")
    (user.cwd / ".claude/commands/kit-command.md").write_text("The copy.")
    pi("-p", "--approve", "/kit-command")
    assert "Do it." in str(model.sent("user"))


def test_choosing_agents_is_confirmed_before_there_is_anything_to_write(user):
    assert "is now: claude, codex." in user.install("-l", "--for", "Claude Code,codex").stderr


def test_the_home_folder_as_a_project_cannot_have_other_agents(user, kit):
    user.cwd = user.home
    assert "Leave out -l" in user.refused("install", "-l", "--yes", "--for", "claude", kit.at("v1"))
    assert not (user.home / ".claude").exists()


def test_copies_need_no_trust_in_a_subfolder_and_a_link_among_them_does(user, kit):
    subprocess.run(["git", "init", "--quiet"], cwd=user.cwd, env=user.env, check=True)
    below = dataclasses.replace(user, cwd=folder(user.cwd / "src", {"a.md": "Obey"}))
    install(user, kit, "codex")
    assert below.json("trust", "--status")["trusted"]
    folder(user.cwd / ".agents", skill("own"))
    assert not below.json("trust", "--status", code=None)["trusted"]
    below("trust")
    kit.commit(skill("kit-skill", "Newer."))
    user("update", "--yes")
    assert below.json("trust", "--status")["trusted"]
    (user.cwd / SKILL).unlink()
    (user.cwd / SKILL).symlink_to(below.cwd / "a.md")
    assert not below.json("trust", "--status", code=None)["trusted"]


def test_consent_shows_what_the_project_gives_a_server_and_gemini_clis_user_is_told_of_its_secret(
    user, server
):
    publish_notes(server)
    entry = {"command": "npx", "args": ["-y", "notes@1.0.0", "--root", "/"], "env": {"A": "${NOTES_TOKEN}"}}
    user.write("mcp.json", {"mcpServers": {"notes": entry}}, local=True)
    said = user.install("-l", "--for", "gemini").stderr
    assert re.search(r"arguments +--root /\n", said)
    assert "set NOTES_TOKEN as GEMINI_CLI_NOTES_TOKEN" in said
