import zipfile

import pytest

from pi_common.archives import unpack
from pi_common.layouts.reading import read_wheel
from pi_host.authoring.pack import build, refuse_differences
from pi_sdk import PiError
from tests.support.packages import folder, skill


def test_a_script_package_keeps_its_paths_and_offers_only_what_its_manifest_lists(tmp_path):
    about = {
        "pi": {"extensions": ["dist/main.js"], "skills": ["skills/a", "more"]},
        "files": ["skills", "extensions"],
    }
    files = (
        skill("a") | skill("unlisted") | {"more/b/SKILL.md": "x", "extensions/off.ts": "", "notes.txt": ""}
    )
    files |= {
        "package.json": about,
        ".gitignore": "dist",
        "dist/main.js": "",
        "dist/part.js": "",
        "dist/old.whl": "",
    }
    wheel = build(folder(tmp_path / "demo", files), tmp_path)
    unpack(wheel, tmp_path / "out", is_wheel=True)
    assert read_wheel(tmp_path / "out").resources == {
        "extensions": ["pi_demo/dist/main.js"],
        "skills": ["pi_demo/skills/a/SKILL.md", "pi_demo/skills/b/SKILL.md"],
    }
    with zipfile.ZipFile(wheel) as archive:
        packed = {name.removeprefix("pi_demo/") for name in archive.namelist()}
    assert set(files) - packed == {"notes.txt", ".gitignore", "dist/old.whl", "more/b/SKILL.md"}


def test_a_plugins_npmrc_is_packed_unless_it_holds_a_login(tmp_path):
    top = folder(
        tmp_path / "demo", {"gemini-extension.json": "\ufeff{}\r\n", ".npmrc": "_authToken=${TOKEN}"}
    )
    with zipfile.ZipFile(build(top, tmp_path)) as archive:
        assert "pi_demo/.npmrc" in archive.namelist()
    with pytest.raises(PiError, match="holds a login"):
        build(folder(top, {".npmrc": "//npm.example.invalid/:_authToken=abc"}), tmp_path)


def packed_files(top, out):
    with zipfile.ZipFile(wheel := build(top, out)) as archive:
        refuse_differences(top, wheel)
        return {name.removeprefix("pi_demo/") for name in archive.namelist() if ".dist-info" not in name}


PLUGIN = {".claude-plugin/plugin.json": {"name": "demo"}}
SERVER = {"mcpServers": {"notes": {"command": "python3", "args": ["${CLAUDE_PLUGIN_ROOT}/srv.py"]}}}
TEMPLATE = {"skills/fill/SKILL.md": "---\nname: fill\ndescription: Fills\n---\nUse $ARGUMENTS"}
WHOLE = {
    "a skill that is also a command": PLUGIN | TEMPLATE | {"prompts/read-by-a-skill.md": "x"},
    "the same, also for Pi": PLUGIN | TEMPLATE | {"pi.toml": ""},
    "a server with no manifest": {".mcp.json": SERVER, "srv.py": ""},
    "a server beside Pi's folders": skill("a") | {"mcp.json": SERVER, "srv.py": ""},
    "a hook with no manifest": {"hooks/hooks.json": {"hooks": {}}, "commands/a.md": "x", ".tools/a.sh": ""},
}


@pytest.mark.parametrize("case", WHOLE)
def test_a_plugin_or_a_server_keeps_every_file_and_nothing_is_hidden(tmp_path, case):
    assert packed_files(folder(tmp_path / "demo", WHOLE[case]), tmp_path) == {*WHOLE[case], "__init__.py"}


def test_an_extension_in_dot_pi_is_packed_without_the_authors_own_set_up(tmp_path):
    files = {"package.json": {"pi": {"extensions": [".pi/extensions/a.ts"]}}, ".pi/extensions/a.ts": ""}
    own = {".pi/settings.json": {}, ".pi/extensions/.env": "", ".pi/extensions/node_modules/x.js": ""}
    packed = packed_files(folder(tmp_path / "demo", PLUGIN | files | own), tmp_path)
    assert packed >= files.keys() and not packed & own.keys()


def test_curated_skills_move_to_where_a_wheel_is_read(tmp_path):
    files = {path.replace("skills", "skills/.curated"): text for path, text in skill("a").items()}
    top = folder(tmp_path / "demo", files | {"skills/.curated/a/.env": ""})
    assert packed_files(top, tmp_path) == {"skills/a/SKILL.md", "__init__.py"}


@pytest.mark.parametrize(("target", "error"), [("skills", None), (".", "another link"), ("..", "outside")])
def test_a_link_to_a_folder_is_packed_as_a_copy_if_that_is_the_packages_own(tmp_path, target, error):
    top = folder(tmp_path / "demo", PLUGIN | skill("a") | {"skills/a/.env": ""})
    (top / "alias").symlink_to(target)
    if error:
        with pytest.raises(PiError, match=error):
            build(top, tmp_path)
    else:
        assert {name for name in packed_files(top, tmp_path) if "alias" in name} == {"alias/a/SKILL.md"}


@pytest.mark.parametrize(
    ("ignored", "said"),
    [
        ("srv.py", "the server notes needs srv.py, which is missing from the wheel"),
        ("guard.sh", "needs bin/guard.sh, which is missing from the wheel"),
        ("commands", "commands/a.md is missing from the wheel"),
    ],
)
def test_a_wheel_that_lacks_what_the_folder_runs_fails_the_check_and_is_not_written(user, ignored, said):
    hooks = {
        "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "$CLAUDE_PLUGIN_ROOT/bin/guard.sh"}]}]}
    }
    files = {".mcp.json": SERVER, "srv.py": "", "hooks/hooks.json": hooks, "bin/guard.sh": ""}
    top = folder(user.cwd / "demo", PLUGIN | files | {"commands/a.md": "x", ".gitignore": ignored})
    assert said in user("check", top, code=1).stdout
    assert said in user("pack", top, code=1).stderr and not (top / "dist").exists()


def test_what_git_ignores_by_any_of_its_files_stays_out(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(folder(tmp_path / "config", {"git/ignore": "*.swp"})))
    rules = {".git/info/exclude": "*.sqlite", ".gitignore": "/demo/secrets.json\n*.log"}
    kept = {"mcp.json": SERVER, "srv.py": "", "notes/wanted.log": ""}
    private = [
        "secrets.json",
        "a.log",
        "a.swp",
        "data/a.sqlite",
        "notes/mine.txt",
        "venv/x",
        "CLAUDE.local.md",
    ]
    files = kept | dict.fromkeys(private, "") | {"notes/.gitignore": "mine.txt\n!wanted.log"}
    top = folder(folder(tmp_path / "repo", rules) / "demo", files)
    assert packed_files(top, tmp_path) == {*kept, "__init__.py"}


def test_a_repository_that_ignores_the_whole_package_has_no_say(tmp_path):
    home = folder(tmp_path / "home", {".git/HEAD": "", ".gitignore": "*"})
    assert "skills/a/SKILL.md" in packed_files(folder(home / "demo", PLUGIN | skill("a")), tmp_path)


def test_a_plugin_loses_its_authors_own_settings(tmp_path):
    own = dict.fromkeys([".claude/settings.local.json", "CLAUDE.local.md", ".envrc"], "{}")
    assert not packed_files(folder(tmp_path / "demo", PLUGIN | own), tmp_path) & own.keys()


@pytest.mark.parametrize(
    "entry", [{"url": "https://example.com/mcp"}, {"command": "npx", "args": ["notes@1"]}]
)
def test_a_server_from_elsewhere_brings_no_other_files(tmp_path, entry):
    files = skill("a") | {"mcp.json": {"mcpServers": {"notes": entry}}, "customers.txt": ""}
    assert "customers.txt" not in packed_files(folder(tmp_path / "demo", files), tmp_path)


def test_an_exclusion_in_files_holds_inside_a_listed_folder(tmp_path):
    about = {"files": ["lib", "!lib/private.json", "!*.{test,spec}.ts", "!./lib/old/"]}
    private = dict.fromkeys(["lib/private.json", "lib/a.test.ts", "extensions/x/a.spec.ts", "lib/old/.a"], "")
    files = {"package.json": about, "extensions/a.ts": "", "lib/a.ts": ""}
    assert packed_files(folder(tmp_path / "demo", files | private), tmp_path) == {*files, "__init__.py"}


@pytest.mark.parametrize("target", [".env", "private", "private/a.txt"])
def test_a_link_does_not_bring_in_what_is_left_out(tmp_path, target):
    top = folder(
        tmp_path / "demo", {"extensions/a.ts": "", ".env": "", "private/a.txt": "", ".gitignore": "private"}
    )
    (top / "extensions/alias").symlink_to(f"../{target}")
    with pytest.raises(PiError, match="never packed"):
        build(top, tmp_path)


def test_a_script_that_is_imported_and_not_packed_is_named_unless_only_its_types_are(tmp_path):
    files = {
        "package.json": {"files": ["extensions", "lib"]},
        "extensions/a.ts": 'import type {\n  T,\n} from "../types.ts";\n'
        '// import "../types.ts"\nimport "../lib/b.js";',
        "lib/b.ts": 'export const later = () => import("../more/c");',
        "more/c.ts": "",
        "types.ts": "",
    }
    with pytest.raises(PiError) as raised:
        packed_files(folder(tmp_path / "demo", files), tmp_path)
    assert raised.value.message.splitlines()[1:] == [
        "  lib/b.ts needs more/c.ts, which is missing from the wheel"
    ]


def test_a_wide_glob_in_files_brings_in_nothing_that_is_never_packed(tmp_path):
    files = {"package.json": {"files": ["**/*"]}, "extensions/a.ts": ""}
    own = {"node_modules/x/index.js": "", "CLAUDE.local.md": ""}
    assert packed_files(folder(tmp_path / "demo", files | own), tmp_path) == {*files, "__init__.py"}
