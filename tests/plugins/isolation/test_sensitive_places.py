"""No grant opens the places that hold keys, or from which an agent or a login loads code."""

import json
import os
import sys

import pytest

from pi_common.permissions import Permissions
from pi_host.config.places import Places
from pi_host.security import sandbox
from pi_host.security.sandbox import placeholders, seatbelt, watch
from pi_host.security.sandbox.profile import profile_for
from tests.plugins.isolation.conftest import PROBE
from tests.support.agent import outcome, package, write
from tests.support.model import call
from tests.support.packages import Repository
from tests.support.restricted import restricted

NO_NAMESPACES = "landlock without namespaces"
# Runs each argument as a shell command, and prints those that succeed.
TRY_EACH = 'for each in "$@"; do (eval "$each") >/dev/null 2>&1 && echo "$each"; done; true'
START = """
import asyncio, json, sys
from pathlib import Path
from pi_common.permissions import Permissions
from pi_host.config.places import Places
from pi_host.security import sandbox
from pi_host.security.sandbox.commands import PackageCommands, Oversight
from pi_sdk.network import NetworkRules
mechanism, filesystem, *words = sys.argv[1:]
sandbox.enforcer = lambda: mechanism
permissions = Permissions(filesystem=tuple(json.loads(filesystem)), process=True)
places = Places.find()
async def main():
    oversight = Oversight(places, NetworkRules(), print)
    commands = PackageCommands("kit", places.data_dir("kit"), places, permissions, oversight)
    start = commands.for_others_to_start(words, {}, Path.cwd())
    code = await (await asyncio.create_subprocess_exec(*start.pop("command"), **start)).wait()
    await oversight.close()
    return code
sys.exit(asyncio.run(main()))
"""


@pytest.fixture(params=[*sandbox.MECHANISMS, NO_NAMESPACES])
def confined(request, pi):
    """Starts commands as a confined hook or server is started. Gives those that succeeded."""
    name, words = request.param, []
    if name == NO_NAMESPACES:
        name, words = "landlock", restricted()
    if not sandbox.works(name):
        pytest.skip(f"{name} does not work here")
    pi.program, *words = [*words, sys.executable, "-c", START, name]

    def confined(*commands, cwd=pi.cwd, filesystem=("workspace",), **env):
        arguments = [*words, json.dumps(filesystem), "sh", "-c", TRY_EACH, "sh", *commands]
        env = {name: str(value) for name, value in env.items()}
        return pi(*arguments, cwd=cwd, env=env).stdout.splitlines()

    return confined


def create(path):
    return f"mkdir -p {os.path.dirname(path) or '.'} && echo planted >> {path}"


def tree(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if ".pi/agent" not in str(path))


def test_a_pipeline_ends_in_silence_when_its_reader_does(confined):
    silent = 'test -z "$( (yes | head -n 1 >/dev/null) 2>&1)"'
    assert confined(silent) == [silent]


def test_in_the_home_nothing_sensitive_can_be_made_and_nothing_is_left_there(confined, pi):
    for name in ("notes/a.txt", "todo.txt", ".config/other/x", "go/x"):
        write(pi.home / name, "mine")
    (pi.home / "shortcut").symlink_to("notes")
    before = tree(pi.home)
    missing = """
        .agents/skills/x/SKILL.md .npmrc .aws/config .ssh/authorized_keys .claude/settings.json .claude.json
        .codex/config.toml .gemini/settings.json .cursor/hooks.json .copilot/hooks/a.json .bash_profile
        .zshenv .config/opencode/plugin/a.js .config/fish/config.fish .config/autostart/a.desktop .vimrc
        .local/bin/git bin/git go/bin/git AGENTS.md node_modules/a/index.js .git/config
    """.split()  # noqa: SIM905
    closed = [*map(create, missing), "mv .config aside", "mv go aside", "rm todo.txt"]
    ordinary = [
        "echo more >> notes/a.txt",
        "grep mine todo.txt",
        "ls | grep todo",
        "grep mine shortcut/a.txt",
    ]
    path = f"{pi.env['PATH']}:{pi.home}/go/bin"
    assert confined(*closed, *ordinary, cwd=pi.home, PATH=path) == ordinary
    assert tree(pi.home) == before


@pytest.mark.parametrize("grant", ["~", "~:read", "ABOVE"])
def test_a_grant_of_the_home_or_above_reads_no_hidden_name(confined, pi, grant):
    keys = [".claude/.credentials.json", ".claude.json", ".codex/auth.json", ".bashrc", ".unheard-of/token"]
    reads = [f"grep hush {write(pi.home / name, 'hush')}" for name in (*keys, "plain.txt")]
    assert confined(*reads, filesystem=[grant.replace("ABOVE", str(pi.home.parent))]) == reads[-1:]


def test_a_hidden_folder_can_be_named_but_not_the_sensitive_places_in_it(confined, pi):
    for name in (".config/mine/a", ".config/gh/hosts.yml", ".cache/a", ".codex/auth.json", ".bashrc"):
        write(pi.home / name, "hush")
    grants = ["~/.config", "~/.cache", "~/.codex", "~/.bashrc", "~/.npmrc", "~/.zshrc"]
    closed = [f"grep hush {pi.home}/{name}" for name in (".config/gh/hosts.yml", ".codex/auth.json")]
    closed += [create(f"{pi.home}/{name}") for name in (".config/opencode/opencode.json", ".bashrc")]
    ordinary = [create(f"{pi.home}/{name}") for name in (".config/mine/b", ".cache/new/b")]
    assert confined(*closed, *ordinary, filesystem=grants) == ordinary
    assert not (pi.home / ".npmrc").exists() and not (pi.home / ".zshrc").exists()


def test_places_that_variables_move_are_protected(confined, pi, tmp_path):
    data = tmp_path / "data"
    for name in ("claude/.credentials.json", "xdg/gh/hosts.yml", "zsh/.zshrc", "work/a", "deep/a"):
        write(data / name, "hush")
    env = {"CLAUDE_CONFIG_DIR": data / "claude", "XDG_CONFIG_HOME": data / "xdg", "ZDOTDIR": data / "zsh"}
    env |= {"CODEX_HOME": data / "deep/er/codex", "GEMINI_CLI_HOME": pi.cwd / "tools"}
    closed = [f"grep hush {data}/{name}" for name in ("claude/.credentials.json", "xdg/gh/hosts.yml")]
    closed += [create(f"{data}/{name}") for name in ("xdg/fish/a", "zsh/.zshenv", "deep/er/codex/a")]
    closed += [f"mv {data}/deep {data}/aside", create("tools/.gemini/settings.json")]
    ordinary = [create(f"{data}/work/b"), create("new.txt")]
    assert confined(*closed, *ordinary, filesystem=["workspace", str(data)], **env) == ordinary
    assert not (pi.cwd / "tools").exists()


def test_what_the_home_links_to_in_a_project_is_protected(confined, pi):
    links = {".zshrc": "zshrc", ".vimrc": "vimrc", ".aws/credentials": "aws", ".claude/hooks/a.sh": "a.sh"}
    for name, target in links.items():
        (pi.home / name).parent.mkdir(parents=True, exist_ok=True)
        (pi.home / name).symlink_to(write(pi.cwd / "dot" / target, "hush"))
    write(pi.agent_dir / "settings.json", {"skills": [str(write(pi.cwd / "mine/a.md", "").parent)]})
    write(pi.cwd / "src/a", "")
    closed = [*(create(f"dot/{name}") for name in links.values()), "grep hush dot/aws", "mv dot aside"]
    ordinary = ["grep hush dot/zshrc", create("src/b")]
    assert confined(*closed, create("mine/b.md"), *ordinary) == ordinary


def test_in_a_project_agents_settings_can_be_read_but_not_changed_or_made(confined, pi):
    Repository(pi.cwd / "inner", "")
    present = [".claude/skills/a/SKILL.md", ".mcp.json", "opencode.json", "inner/.pi/extensions/a.py"]
    free = ["src/a", "src/node_modules/a/.claude/x", ".github/workflows/ci.yml", "AGENTS.md"]
    for name in (*present, *free):
        write(pi.cwd / name, "mine")
    before = tree(pi.cwd)
    missing = [".agents/skills/x/SKILL.md", ".claude/settings.json", ".codex/config.toml", ".gemini/.env"]
    missing += [".opencode/plugin/a.js", ".cursor/hooks.json", ".github/hooks/a.json", ".vscode/mcp.json"]
    closed = [*map(create, present + missing), "mv .claude aside", "mv .github aside", "rmdir .codex"]
    ordinary = [*(f"grep mine {name}" for name in present), *map(create, free)]
    ordinary += ["mv src/node_modules/a/.claude src/b && mv src/b src/node_modules/a/.claude"]
    ordinary += ["mkdir new && touch new/a b && rm -r new b"]
    assert confined(*closed, *ordinary) == ordinary
    assert tree(pi.cwd) == before


def test_a_grant_that_names_a_projects_folder_opens_only_that(confined, pi):
    tries = [create(".claude/skills/a/SKILL.md"), create(".claude/settings.json")]
    assert confined(*tries, filesystem=["workspace", "workspace/.claude/skills"]) == tries[:1]


def test_a_link_in_a_project_cannot_be_replaced_nor_what_it_leads_to(confined, pi):
    for name in ("shared/claude/settings.json", "skills/a/SKILL.md", "src/a"):
        write(pi.cwd / name, "mine")
    (pi.cwd / ".claude").symlink_to("via/claude")
    (pi.cwd / "via").symlink_to("shared")
    (pi.cwd / "shared/claude/skills").symlink_to("../../skills")
    closed = ["rm .claude", "mv via aside", "ln -sfn src .claude", "mv shared aside", create("skills/a/b")]
    closed += [create(".claude/settings.json"), "grep CapEff:.*[1-9a-f] /proc/self/status"]
    closed += [f"rm /proc/1/root{pi.cwd}/.claude"]
    ordinary = ["grep mine .claude/skills/a/SKILL.md", create("src/b")]
    assert confined(*closed, *ordinary) == ordinary


def test_a_file_that_git_would_include_cannot_be_made(confined, pi):
    Repository(pi.cwd / "repo", "").git("config", "include.path", "../conf/local.cfg")
    write(pi.cwd / "repo/conf/a", "")
    grants = ["workspace", "workspace/repo/.git/hooks/pre-commit"]
    assert (
        confined(create("repo/conf/local.cfg"), create("repo/.git/hooks/pre-commit"), filesystem=grants) == []
    )
    assert not (pi.cwd / "repo/.git/hooks/pre-commit").exists()


def test_a_worktree_in_another_agents_folder_is_an_ordinary_project(confined, pi):
    key, top = write(pi.home / ".codex/auth.json", "hush"), pi.home / ".codex/worktrees/a1/app"
    write(top / "src/a", "")
    assert confined(create("src/b"), f"grep hush {key}", cwd=top) == [create("src/b")]


@pytest.mark.skipif(sys.platform != "linux", reason="mounts are Linux's")
def test_a_confined_process_can_neither_mount_nor_write_to_a_processs_memory(confined):
    calls = [
        "c.unshare(0x10020000) or c.mount(b'none', b'.', b'tmpfs', 0, None)",  # in a namespace of its own
        "c.process_vm_writev(c.getpid(), None, 0, None, 0, 0)",
        "0",
    ]
    tries = [f'{sys.executable} -c "import ctypes; c = ctypes.CDLL(None); exit({each})"' for each in calls]
    assert confined(*tries) == tries[-1:]


async def test_a_worker_in_the_home_is_told_why_and_never_sees_a_later_key(probe, mechanism, pi):
    write(pi.home / ".claude.json", "old")
    run = await probe(options={"cwd": pi.home}, filesystem=["workspace"])
    failed, text = await run("os.makedirs('.agents/skills/x')")
    assert failed and "covers only the ordinary folders" in text
    write(pi.home / "draft", "hush").replace(pi.home / ".claude.json")
    write(pi.home / ".aws/credentials", "hush")
    for name in (".claude.json", ".aws/credentials"):
        assert (await run(f"open('{name}').read()"))[0]
    assert not (pi.home / ".agents").exists()


async def test_the_agents_tools_in_the_home_still_read_skills(open_agent, model, mechanism, pi):
    skill = "---\ndescription: Tidy.\n---\nSweep up."
    write(pi.home / ".dotfiles/tidy/SKILL.md", skill)
    write(pi.home / ".agents/skills/mop/SKILL.md", skill)
    (pi.home / ".agents/skills/tidy").symlink_to("../../.dotfiles/tidy")
    write(pi.home / "notes/a", "")
    agent = await open_agent(cwd=pi.home, settings={"sandbox": {"enabled": True}})
    for each in agent.workspace.library.named["skills"].values():
        assert "Sweep up." in (await outcome(agent, model, "read", path=each.path))[1]
    assert len(agent.workspace.library.named["skills"]) == 2
    assert not (await outcome(agent, model, "write", path="notes/b", content="x"))[0]
    for path in (".agents/skills/x/SKILL.md", ".agents/skills/mop/SKILL.md", ".npmrc"):
        assert (await outcome(agent, model, "write", path=path, content="x"))[0]


async def test_placeholders_stay_while_another_session_needs_them(probe, mechanism, pi, model, tmp_path):
    run = await probe(filesystem=["workspace"])
    assert (await run("open('.claude/settings.json', 'w')"))[0]
    model.script += [call("run", code="1")]
    pi("-p", "go", "-e", package(tmp_path / "other", PROBE, {"filesystem": ["workspace"]}))
    placeholders.release_all()  # nor may this process remove them from under its own worker
    assert (await run("os.makedirs('.claude/skills')"))[0]
    await run.agent.close()

    write(pi.cwd / ".cursor/rules/a.mdc", "the user's")
    (pi.cwd / ".vscode").rmdir(), (pi.cwd / ".vscode").mkdir()
    model.script = [call("bash", command="true")]
    pi("-p", "go", "--sandbox")
    assert sorted(os.listdir(pi.cwd)) == [".cursor", ".vscode"]


@pytest.mark.parametrize("held", [100, 0])
@pytest.mark.parametrize("place", ["project/.mcp.json", "home/code/.mcp.json"])
async def test_a_place_that_is_made_anew_is_protected_again(
    probe, mechanism, pi, place, held, monkeypatch, capsys
):
    monkeypatch.setattr(watch, "_MAX_HELD", held)
    file = write(pi.home.parent / place, "{}")
    run = await probe(filesystem=[str(file.parent)])
    for _ in range(3):
        assert (await run(f"open('{file}', 'a').write('x')"))[0]
        file.unlink()  # as git does, so that the next file may get the same inode number
        file.write_text("{}")
    assert f"{file} was deleted or replaced" in capsys.readouterr().err


def test_seatbelt_is_told_of_sealed_folders_links_and_missing_names(pi, monkeypatch):
    monkeypatch.setenv("HOME", str(pi.home))
    (pi.cwd / ".claude").symlink_to(write(pi.cwd / "shared/a", "").parent)
    grant = Permissions(filesystem=("workspace", "~"))
    profile = profile_for(grant, Places(pi.cwd, pi.agent_dir), own={}, guarded=(), memory_mb=0)
    _, _, rules, *values = seatbelt.command(profile, None)
    for value in values:
        name, _, path = value.removeprefix("-D").partition("=")
        rules = rules.replace(f'(param "{name}")', path)
    assert f"(deny file-read* file-write* (subpath {pi.home}))" in rules
    assert f"(allow file-read-data (literal {pi.home}))" in rules
    assert f"(deny file-write-unlink (literal {pi.cwd}/.github))" in rules
    assert f"(deny file-write* (literal {pi.cwd}/.claude))" in rules
    assert f"(deny file-write* (subpath {pi.cwd}/opencode.json))" in rules
