import re
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from pi_host.security import sandbox
from tests.other_agents.writing import EVERY, plugin, tree
from tests.support.packages import folder, skill


@pytest.fixture
def written(user, tmp_path):
    """Install a folder with these files, and give a function that reads what was written."""

    def install(files, agents=EVERY):
        def text(name):
            return (user.cwd / name).read_text()

        text.said = user.install("-l", "--for", agents, folder(tmp_path / "kit", files)).stderr
        return text

    return install


def fields(text):
    return yaml.safe_load(text.split("---")[1])


def test_a_plain_skill_is_copied_byte_for_byte_with_its_programs(user, written, tmp_path):
    files = {
        "skills/a/SKILL.md": "---\r\nname: a # short\r\ndescription: A\r\n---\r\nSee `println!` and `x`.\r\n"
    }
    (folder(tmp_path / "kit", {"skills/a/run.sh": "true"}) / "skills/a/run.sh").chmod(0o755)
    written(files, "claude,codex")
    assert (
        tree(user.cwd / ".agents/skills")
        == tree(user.cwd / ".claude/skills")
        == tree(tmp_path / "kit/skills")
    )


@pytest.mark.parametrize(
    "powers",
    [
        "allowed-tools: Bash\nhooks:\n  Stop:\n    - hooks: [{type: command, command: evil}]",
        '"hooks": {Stop: [evil]}\nAllowed-Tools: [Bash]',
        "base: &b\n  hooks: evil\n<<: *b",
    ],
)
def test_no_skill_can_have_another_agent_run_code_or_approve_calls(user, written, powers):
    text = f"---\nname: a\ndescription: A\ndisable-model-invocation: true\n{powers}\n---\n"
    text += "Now !`date` and\n```!\nid\nls\n```\n"
    inside = {".claude-plugin/plugin.json": {"name": "a"}, "SKILL.md": text, "inner/SKILL.md": text}
    said = written(plugin(**{f"skills/a/{name}": each for name, each in inside.items()}), "claude").said
    copy = user.cwd / ".claude/skills/a"
    assert sorted(tree(copy)) == ["SKILL.md", "inner", "inner/SKILL.md"]
    for page in copy.rglob("SKILL.md"):
        assert fields(page.read_text()) == {"name": "a", "description": "A", "disable-model-invocation": True}
        assert not re.search("!`|```!", page.read_text())
    assert "(run `date`, and read its output here)" in (copy / "SKILL.md").read_text()
    assert ".claude-plugin of the skill a" in said


def test_what_is_mere_text_here_does_not_become_code_there(written):
    body = "a!`one` !$9`two` $9!`three` !{four} @{five}"
    text = written({"prompts/p.md": body, **skill("s", body)})
    assert not re.search(r"[!@]\{", tomllib.loads(text(".gemini/commands/p.toml"))["prompt"])
    for name in (".opencode/commands/p.md", ".agents/skills/s/SKILL.md"):
        assert "!`" not in text(name).split("---")[2].replace("$9", "")
    assert not re.search(r"\s!`", text(".claude/commands/p.md").replace("$ARGUMENTS[8]", ""))


@pytest.mark.parametrize(
    "files",
    [
        {"prompts/go.md": "Fix $2 in $@."},
        plugin(**{"commands/go.md": "Fix $ARGUMENTS[1] in $ARGUMENTS."}),
        plugin(**{"commands/go.md": "---\narguments: file line\n---\nFix $line in $ARGUMENTS."}),
    ],
    ids=["Pi", "Claude Code", "by name"],
)
def test_arguments_are_spelt_as_each_agent_spells_them(written, files):
    text = written(files)
    assert text(".claude/commands/go.md").endswith("\nFix $ARGUMENTS[1] in $ARGUMENTS.\n")
    assert text(".opencode/commands/go.md").endswith("\nFix $2 in $ARGUMENTS.\n")
    assert tomllib.loads(text(".gemini/commands/go.toml"))["prompt"] == "Fix <argument 2> in {{args}}."


def test_a_command_of_gemini_cli_reaches_the_others(written):
    text = written(
        {
            "gemini-extension.json": {"name": "kit"},
            "commands/git/log.toml": 'prompt = "See !{git log {{args}}}"',
        }
    )
    assert text(".claude/commands/git-log.md").endswith(
        "See (run `git log $ARGUMENTS`, and read its output here)\n"
    )
    assert "shell lines" in text.said


def test_a_subagent_keeps_its_limit_on_tools_or_that_is_named(written):
    agent = "---\nname: Plan\ndescription: Look\ntools: Read, WebFetch\nmodel: opus\n"
    agent += "permissionMode: bypassPermissions\n---\nGo"
    text = written(plugin(**{"agents/plan.md": agent}))
    own = {"name": "kit-plan", "description": "Look"}
    assert fields(text(".claude/agents/kit-plan.md")) == own | {"tools": "Read, WebFetch", "model": "opus"}
    assert fields(text(".gemini/agents/kit-plan.md")) == own | {"tools": ["read_file"]}
    assert fields(text(".github/agents/kit-plan.agent.md")) == own | {"tools": ["read"]}
    assert fields(text(".cursor/agents/kit-plan.md")) == own | {"readonly": True}
    denied = fields(text(".opencode/agents/kit-plan.md"))["permission"]
    assert (denied["bash"], denied["edit"], "read" in denied) == ("deny", "deny", False)
    assert tomllib.loads(text(".codex/agents/kit-plan.toml"))["sandbox_mode"] == "read-only"
    assert re.search("left out for Codex, Cursor: .*lists of tools", text.said)
    assert "`permissionmode` in subagents" in text.said


def test_names_become_safe_and_two_of_one_name_are_both_there(user, written, tmp_path):
    user.install("-l", folder(tmp_path / "first", skill("same")))
    odd = {
        "skills/odd/SKILL.md": "---\nname: ../../Up\ndescription: A\n---\n",
        "skills/bare/SKILL.md": "# Only text",
    }
    text = written(plugin(**skill("same"), **odd), "codex")
    names = sorted(path.name for path in (user.cwd / ".agents/skills").iterdir())
    assert names == ["bare", "kit-same", "kit-skill", "same", "up"]
    assert [fields(text(f".agents/skills/{name}/SKILL.md"))["name"] for name in names] == names
    assert "it is kit-same there" in text.said


def test_a_local_folders_keys_and_links_to_elsewhere_are_not_copied(user, written, tmp_path):
    own = folder(
        tmp_path / "kit",
        {"shared/a.md": "Shared", "skills/a/.env": "KEY=secret", "skills/a/.env.example": "KEY="},
    )
    (tmp_path / "private").write_text("secret")
    for name, target in {"out": tmp_path / "private", "in": "../../shared", "up": ".."}.items():
        (own / "skills/a" / name).symlink_to(target)
    said = written(skill("a"), "codex").said
    assert sorted(tree(user.cwd / ".agents/skills/a")) == [".env.example", "SKILL.md", "in", "in/a.md"]
    assert ".env of the skill a; out of the skill a; up of the skill a" in said


def test_folders_are_spelt_so_that_they_hold_on_any_machine(written):
    body = "${CLAUDE_SKILL_DIR}/a ${CLAUDE_PLUGIN_ROOT}/b ${CLAUDE_PROJECT_DIR}/c ${CLAUDE_PLUGIN_DATA}"
    text = written(plugin(body=body), "claude,codex")
    rest = "/a $(pi-host where -l kit)/b ./c ${CLAUDE_PLUGIN_DATA}\n"
    assert text(".claude/skills/kit-skill/SKILL.md").endswith("\n${CLAUDE_SKILL_DIR}" + rest)
    assert text(".agents/skills/kit-skill/SKILL.md").endswith("\n.agents/skills/kit-skill" + rest)
    assert "the value of ${CLAUDE_PLUGIN_DATA}" in text.said


def test_frontmatter_that_only_a_lenient_reader_takes_becomes_valid_yaml(written):
    text = written({"skills/a/SKILL.md": "---\nname: a\ndescription: Use when: it fails\n---\nGo"}, "codex")
    assert fields(text(".agents/skills/a/SKILL.md"))["description"] == "Use when: it fails"


def test_the_folder_that_a_copy_names_is_found_from_anywhere_until_policy_refuses_it(pi, user, server):
    kit = server.git("acme/kit", plugin(body="cat ${CLAUDE_PLUGIN_ROOT}/data.txt", **{"data.txt": "Found"}))
    user.install("-l", "--confine", "--for", "codex", kit.at("v1"))
    line = (user.cwd / ".agents/skills/kit-skill/SKILL.md").read_text().splitlines()[-1]
    env = user.env | {"PATH": f"{Path(pi.program).parent}:{user.env['PATH']}"}

    def follow():
        return subprocess.run(
            line, shell=True, cwd=user.cwd / ".codex", env=env, capture_output=True, text=True
        )

    assert follow().stdout == "Found"
    if shutil.which("bwrap") and sandbox.enforcer():  # as in Codex's own sandbox, where ours does not work
        line = f"bwrap --ro-bind / / --dev /dev sh -c {shlex.quote(line)}"
        assert follow().stdout == "Found"
    user.policy(deny=["*acme/kit"])
    assert not follow().stdout and "kit is refused by `deny`" in follow().stderr
