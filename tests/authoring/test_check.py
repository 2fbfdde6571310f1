import pytest

from tests.support.packages import extension, folder, skill, wheel_file

CODE, MANIFEST = "src/pi_demo/__init__.py", "src/pi_demo/pi.toml"
HEAD = "from pi_sdk import hookimpl, tool\n"
PROJECT = """
[build-system]
requires = ["uv_build"]
build-backend = "uv_build"
[project]
name = "demo"
version = "1"
dependencies = []
entry-points.pi_host.demo = "pi_demo"
[tool.uv.build-backend]
module-name = "pi_demo"
"""
SOUND = {"pyproject.toml": PROJECT, CODE: extension("answer")}


def inside(files):
    return {f"src/pi_demo/{path}": text for path, text in files.items()}


def tool(decorator):
    return {CODE: extension("answer").replace("@tool", decorator)}


FAULTS = {
    "Did you mean `network`": {MANIFEST: "[permissions]\nnetwrok = []"},
    "somebody else's project": {"pyproject.toml": PROJECT.replace("[]", '["pi-sdk"]')},
    "pi-host runs on": {"pyproject.toml": PROJECT.replace("[]", '["pydantic<2"]')},
    "does not contain": {"pyproject.toml": PROJECT.replace('demo = "pi_demo"', 'demo = "pi_dmeo"')},
    "does not build": {"pyproject.toml": PROJECT.replace('version = "1"', 'version = "one"')},
    "src/pi_demo/__init__.py:2: ": {CODE: "\ndef broken(:"},
    "No module named 'absent'": {CODE: "print('noise')\nimport absent"},
    "is it pi_tools?": {CODE: extension("answer").replace("pi_tools", "pi_tols")},
    "pi_tools lacks @hookimpl": {CODE: extension("answer").replace("@hookimpl", "")},
    "pi_tols lacks @hookimpl": {CODE: "def pi_tols(): pass"},
    "declares nothing": {CODE: "from pi_sdk import tool"},
    '"conversation"': {CODE: HEAD + "@hookimpl\ndef pi_message_end(): pass", MANIFEST: "[permissions]"},
    "not a valid JSON Schema": tool(
        '@tool(parameters={"type": "object", "properties": {"a": {"type": "text"}}})'
    ),
    "must be 1 to 64 letters": tool('@tool(name="two words")'),
    "has no description": tool('@tool(description="")'),
    "src/pi_demo/skills/a/SKILL.md: it has no `description`": inside({"skills/a/SKILL.md": "Just text"}),
    "must be named SKILL.md": inside({"skills/a/skill.md": "---\ndescription: A\n---\n"}),
    "ZERO WIDTH SPACE": inside(skill("a", "Do\u200b it")),
    "also named p": inside({"prompts/p.md": "One", "prompts/more/p.md": "Two"}),
    '"colors" lacks accent': inside({"themes/t.json": {"name": "t", "colors": {}}}),
    "is a path": {MANIFEST: 'packages = ["./other"]'},
    "skills is not read where it is": skill("a"),
    "SKILL.md is missing from the wheel": inside(skill("a"))
    | {"pyproject.toml": PROJECT + 'wheel-exclude = ["*.md"]'},
    "links to notes.md": inside(
        skill("a", "See [notes](notes.md#top), not `[x](y)` or [z](https://z.invalid).")
    ),
    "keys.py:2: the wheel seems to hold a GitHub token": inside({"keys.py": f"\nKEY = 'ghp_{'a' * 36}'"}),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_what_would_fail_for_users_is_named(user, fault):
    report = user.json("check", folder(user.cwd / "demo", SOUND | FAULTS[fault]), code=1)
    errors = [problem["message"] for problem in report["problems"] if problem["level"] == "error"]
    assert any(fault in error for error in errors), errors
    assert "ghp_" not in str(report) and not report["ok"]


def test_a_sound_package_passes_and_full_access_is_a_warning(user):
    said = user("check", folder(user.cwd / "demo", SOUND)).stdout
    assert "warning: pi.toml has no [permissions]" in said and "tools: answer" in said
    user("check", "demo", "--strict", code=1)
    assert sorted(path.name for path in (user.cwd / "demo").rglob("*")) == [
        "__init__.py",
        "pi_demo",
        "pyproject.toml",
        "src",
    ]
    assert not any(user.agent_dir.iterdir())


def test_where_the_code_and_its_permissions_disagree_is_named(user):
    code = extension("answer") + (
        "\ndef never_called():\n    import os, urllib.request\n"
        '    urllib.request.urlopen("https://api.example.com", os.environ["DEMO_TOKEN"])\n'
        '    open("notes.txt", "w")\n'
    )

    def warnings(permissions):
        top = folder(user.cwd / "demo", SOUND | {CODE: code, MANIFEST: f"[permissions]\n{permissions}"})
        return [each["message"].partition(": it needs ")[::2] for each in user.json("check", top)["problems"]]

    line = code.count("\n")
    assert warnings('filesystem = ["workspace:read"]') == [
        (f"pi_demo/__init__.py:{line - 1}", '`network = ["api.example.com"]`, which pi.toml lacks'),
        (f"pi_demo/__init__.py:{line}", '`filesystem = ["workspace"]`, which pi.toml lacks'),
        (f"pi_demo/__init__.py:{line - 1}", '`credentials = ["DEMO_TOKEN"]`, which pi.toml lacks'),
    ]
    enough = 'filesystem = ["workspace"]\nnetwork = ["*.example.com"]\ncredentials = ["demo"]\n'
    assert warnings(enough) == []
    assert warnings(enough + "process = true") == [
        ("pi.toml asks for `process`, and no use of that was seen", "")
    ]


def test_a_skills_link_may_start_from_base_dir_or_hold_a_placeholder(user):
    files = skill("a", "[a]({baseDir}/here.md) [b]({baseDir}/gone.md) [c](issues/{number}.md)")
    report = user.json("check", folder(user.cwd / "demo", files | {"skills/a/here.md": ""}), code=1)
    assert ["gone.md" in problem["message"] for problem in report["problems"]] == [True]


def test_a_tool_that_no_hook_returns_is_a_warning(user):
    code = extension("answer") + "\n@tool\ndef forgotten(): pass"
    assert (
        "forgotten is not returned by pi_tools"
        in user("check", folder(user.cwd, SOUND | {CODE: code})).stdout
    )


def test_a_wheel_can_be_checked_and_what_is_no_package_is_told_so(user):
    assert user.json("check", wheel_file(user.cwd, "demo"))["contents"] == {"tools": ["demo"]}
    assert (
        "no `pi_host` entry point" in user("check", wheel_file(user.cwd, "lib", library=True), code=1).stdout
    )
    assert "pi new NAME" in user("check", code=1).stdout


def test_the_draft_that_it_tries_is_not_announced_as_unsigned(user):
    assert "unsigned" not in user("check", folder(user.home / "demo", SOUND)).stderr
