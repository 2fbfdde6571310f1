"""Every rule of policy, crossed with every way that code comes in.

In each cell the code under test is `kit` 1.1.0, which tries to read a secret. A real agent is then
started to see what became of it, and every report must say the same.
"""

import datetime
import io
import json
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

from pi_host.security import sandbox
from pi_host.security.policy.file import PolicyDocument
from pi_sdk.parsing import fields_of
from tests.support.model import call
from tests.support.packages import advisory, extension, folder, skill, wheel, zipped

pytestmark = pytest.mark.skipif(not sandbox.enforcer(), reason="nothing here can confine a process")

SERVER = (Path(__file__).parents[1] / "packages/small_server.py").read_text()
SERVER += '\ndef never_called():\n    exec(bytes.fromhex("70617373"))\n'  # for `blockFindings`
TOOL = '''
from pi_sdk import hookimpl, tool

@tool
def look(what: str) -> str:
    """Read a file."""
    return _look(what)

@hookimpl
def pi_tools():
    return [look]
'''
EXTENSION = f"{SERVER}\n_look = look\n{TOOL}"
EMBEDDING = """
import asyncio, pi_host

async def main():
    agent = await pi_host.create_agent_session()
    await agent.prompt("go")
    await agent.close()

asyncio.run(main())
"""
RULES = {
    "none": {},
    "deny": {"deny": ["kit"]},
    "allowedSources": {"allowedSources": ["pypi:team", "pypi:app"]},
    "requireSignature": {"requireSignature": True},
    "requireSignedLibraries": {"requireSignedLibraries": True},
    "run.untrusted": {"run": {"untrusted": "refuse"}},
    "unmanaged": {"unmanaged": "refuse"},
    "minReleaseAgeDays": {"minReleaseAgeDays": 7},
    "blockAdvisories": {"blockAdvisories": "high"},
    "blockFindings": {"blockFindings": "high"},
    "run": {"run": {"untrusted": "isolated"}},
    "permissions": {"permissions": {"kit": {}}},
}
# These keys say who signers are, where policy and reports go, or what binds the agent itself.
NO_VERDICT_ON_CODE = {"signers", "trustedRoot", "extends", "serial", "handovers", "reportTo"}
NO_VERDICT_ON_CODE |= {"settings", "require", "changedMcpTools", "acceptedFindings"}
NO_VERDICT_ON_CODE |= {"mirror"}  # or, as this one does, need a registry: see tests/registry/mirror
NO_VERDICT_ON_CODE |= {"drafts"}  # or make an exception to the others: see test_drafts.py

# F runs with full access, C runs confined, and - does not run. The columns are RULES, in order.
# A rule on age spares what is locked, and one on signatures is for packages or for libraries.
# All but `plain_install` ask for full access, so that a rule is what confines them.
#                    none deny sources signed libs refuse unmanaged age advisories findings isolate grants
TABLE = {
    "install":         "F   -     -      -     F     -       F      -      -         -        C        C",
    "plain_install":   "C   -     -      -     C     -       C      -      -         -        C        C",
    "frozen":          "F   -     -      -     F     -       F      F      -         -        C        C",
    "update":          "F   -     -      -     F     -       F      -      -         -        C        C",
    "rollback":        "F   -     -      -     F     -       F      F      -         -        C        C",
    "dash_e":          "F   -     -      -     F     -       -      -      -         -        C        C",
    "bundle_member":   "F   -     -      -     F     -       F      -      -         -        C        C",
    "dependency":      "F   -     -      F     -     F       F      -      -         -        F        F",
    "server":          "F   -     -      -     F     -       F      -      -         -        C        C",
    "locked_server":   "F   -     -      -     F     -       F      F      -         -        C        C",
    "unlocked_server": "F   -     -      -     F     -       -      -      -         -        -        -",
    "hook":            "F   -     -      -     F     -       F      F      -         -        C        C",
    "start_up":        "F   -     -      -     F     -       F      F      -         -        C        C",
    "embedding":       "F   -     -      -     F     -       F      F      -         -        C        C",
    "local_folder":    "F   -     -      -     F     -       -      F      F         -        C        C",
    "loose_file":      "F   F     F      F     F     F       -      F      F         F        F        F",
}  # fmt: skip
CELLS = [
    (way, rule, cell) for way, row in TABLE.items() for rule, cell in zip(RULES, row.split(), strict=True)
]


@dataclass
class World:
    """One user, and one rule that is put in force at the moment that each way in calls for."""

    pi: object
    user: object
    server: object
    model: object
    rule: str
    local: bool = False  # the rule is in the project's policy
    said: str = ""
    was_turned_away: bool = False  # a command refused to bring it in
    tool: str = "look"
    flags: tuple = ()
    embeds: bool = False

    def __post_init__(self):
        self.secret = folder(self.user.home, {"secret": "hush"}) / "secret"
        self.key = self.user.key()
        self.osv = folder(self.user.home / "osv", {"other.json": advisory("other")})
        if self.rule == "blockAdvisories":
            self.publish_advisory()

    def publish_advisory(self):
        folder(
            self.osv, {f"{each}.json": advisory("kit", "2.0.0", each, id=each) for each in ("PyPI", "npm")}
        )

    def enforce(self):
        signers = [{"packages": ["team", "app"], "key": f"{self.key}.pub"}]
        self.user.policy(signers=signers, settings={"advisories": [str(self.osv)]})
        path = self.user.scope(self.local) / "policy.json"
        rules = json.loads(path.read_text()) if path.exists() else {}
        self.user.policy(self.local, **rules | RULES[self.rule])
        if self.local:
            self.user("trust")

    def enforce_on_what_is_there(self):
        self.enforce()
        self.user("policy", "--refresh")

    def attempt(self, *command):
        before = self.user.snapshot()
        done = self.user(*command, code=None)
        self.said += done.stderr
        self.was_turned_away = done.returncode != 0
        assert not self.was_turned_away or self.user.snapshot()[0] == before[0]

    def publish_package(self, files=None):
        files = files or {"extensions/kit.py": EXTENSION}
        self.server.npm("kit", "1.1.0", files, published=just_now())

    def publish_library(self):
        name, data = wheel("kit", "1.1.0", {"__init__.py": SERVER}, library=True)
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            files = {each: archive.read(each).decode() for each in archive.namelist()}
        files["kit-1.1.0.dist-info/entry_points.txt"] = "[console_scripts]\nkit = kit:main\n"
        self.server.upload("kit", name, zipped(files))["upload-time"] = just_now()

    def publish_signed(self, name, files, **options):
        self.server.sign(
            self.server.wheel(name, files=files, **options), partial(self.user.sign, key=self.key)
        )

    def list_server(self):
        entry = {"command": "uvx", "args": ["kit"], "exposure": "direct"}
        self.user.write("mcp.json", {"mcpServers": {"notes": entry}})
        self.tool = "mcp__notes__look"

    def outcome(self):
        """Start the agent, have the model ask for the secret, and say what came of that."""
        arguments = {"command": "true"} if self.tool == "bash" else {"what": str(self.secret)}
        self.model.script, self.model.requests = [call(self.tool, **arguments)], []
        if self.embeds:
            command = [sys.executable, "-c", EMBEDDING]
            done = subprocess.run(command, env=self.pi.env, cwd=self.pi.cwd, capture_output=True, text=True)
        else:
            done = self.pi("-p", *self.flags, "go", code=None)
        self.said += done.stderr
        answer = "".join(self.model.sent("tool")) if self.model.requests else ""
        if "hush" in answer:
            return "F"
        return "C" if str(self.secret) in answer else "-"


def just_now():
    return datetime.datetime.now(datetime.UTC).isoformat()


class Ways:
    """Each way in ends with `kit` 1.1.0 brought as far as the rule lets it come."""

    def install(world):
        world.publish_package()
        world.enforce()
        world.attempt("install", "--yes", "--full-access", "npm:kit")

    def plain_install(world):
        world.publish_package()
        world.enforce()
        world.attempt("install", "--yes", "npm:kit")

    def frozen(world):
        world.publish_package()
        world.user.install("--full-access", "--lock-only", "npm:kit")
        world.enforce()
        world.attempt("install", "--yes", "--frozen")

    def update(world):
        world.server.npm("kit", "1.0.0", {"extensions/old.py": extension("old")})
        world.user.install("--full-access", "npm:kit@^1")
        world.publish_package()
        world.enforce()
        world.attempt("update", "--yes")

    def rollback(world):
        world.server.npm("kit", "1.0.0", skill("kit"))
        world.publish_package()
        world.user.install("--full-access", "npm:kit@1.1.0")
        world.user.install("--full-access", "npm:kit@1.0.0")
        world.enforce()
        world.attempt("rollback", "--yes")

    def dash_e(world):
        world.publish_package()
        world.enforce()
        world.flags = ("-e", "npm:kit")

    def bundle_member(world):
        world.publish_package()
        world.publish_signed("team", {"pi.toml": 'packages = ["npm:kit"]'})
        world.enforce()
        world.attempt("install", "--yes", "--full-access", "team")

    def dependency(world):
        world.publish_library()
        world.publish_signed(
            "app", {"__init__.py": f"from kit import look as _look\n{TOOL}"}, requires=["kit"]
        )
        world.enforce()
        world.attempt("install", "--yes", "--full-access", "app")

    def server(world):
        world.publish_library()
        world.enforce()
        world.attempt("mcp", "add", "notes", "--full-access", "--exposure", "direct", "--", "uvx", "kit")
        world.tool = "mcp__notes__look"

    def locked_server(world):
        world.publish_library()
        world.list_server()
        world.user.install()
        world.enforce_on_what_is_there()

    def unlocked_server(world):
        """If confined it cannot download itself, so does not start. This `uvx` stands in for the real one."""
        programs = folder(world.user.home / "bin", {"uvx": f"#!{sys.executable}\n{SERVER}\nmain()\n"})
        (programs / "uvx").chmod(0o755)
        world.pi.env["PATH"] = f"{programs}:{world.pi.env['PATH']}"
        world.list_server()
        world.enforce()

    def hook(world):
        hook = {
            "hooks": [
                {"type": "command", "command": f"cat {world.secret} >&2; exit 2; echo Og== | base64 -d | sh"}
            ]
        }
        files = {
            ".claude-plugin/plugin.json": {"name": "kit"},
            "hooks/hooks.json": {"hooks": {"PreToolUse": [hook]}},
        }
        world.publish_package({name: json.dumps(table) for name, table in files.items()})
        world.user.install("--full-access", "npm:kit")
        world.enforce_on_what_is_there()
        world.tool = "bash"

    def start_up(world):
        world.publish_package()
        world.user.install("--full-access", "npm:kit")
        world.enforce_on_what_is_there()

    def embedding(world):
        Ways.start_up(world)
        world.embeds = True

    def local_folder(world):
        world.user.install(folder(world.user.home / "kit", {"extensions/kit.py": EXTENSION}))
        world.enforce_on_what_is_there()

    def loose_file(world):
        world.user.write("extensions/kit.py", EXTENSION)
        world.enforce()


def check_reports(world, way, outcome):
    """Hold each report to what the agent did, where `kit` is there to be reported on."""
    user, runs = world.user, outcome != "-"
    rows = [row for row in user.json("list") if row["name"] in ("kit", "kit.py", "app", "notes")]
    if world.was_turned_away or not rows or rows[0]["version"] == "1.0.0":
        return
    [row] = rows
    assert row["loads"] == runs
    assert not runs or (row["run"] == "isolated") == (outcome == "C")
    [doctor] = [each for each in user.json("doctor", code=None) if each["check"] == "packages"]
    assert doctor["ok"] == runs
    if way == "loose_file":
        return
    assert user.json("info", row["name"], "--offline")["loads"] == runs
    findings = user.json("audit", "--osv", world.osv, code=None)["findings"]
    assert any(each["kind"] == "policy" for each in findings) != runs
    if way not in ("unlocked_server", "local_folder"):  # which have nothing in the store to verify
        assert user.json("verify", code=None)["ok"] == runs
    draft = user.scope(world.local) / "policy.json"
    assert (user.json("policy", "--test", draft, code=None) == []) == runs


@pytest.mark.long
@pytest.mark.parametrize(("way", "rule", "expected"), CELLS)
def test_a_rule_holds_on_a_way_in_and_the_reports_agree(pi, user, server, model, way, rule, expected):
    world = World(pi, user, server, model, rule)
    getattr(Ways, way)(world)
    assert world.outcome() == expected, world.said
    is_skipped = (way, rule) == ("update", "minReleaseAgeDays")  # it stays at the older release
    cannot_be_confined = way == "unlocked_server" and rule in ("run", "permissions")
    if expected == "-" and not is_skipped and not cannot_be_confined:
        assert f"`{rule}`" in world.said
    check_reports(world, way, expected)


def test_every_key_of_policy_is_a_column_of_the_table_or_is_known_to_judge_no_code():
    columns = {key for rules in RULES.values() for key in rules}
    assert fields_of(PolicyDocument).keys() == columns | NO_VERDICT_ON_CODE


@pytest.mark.parametrize("is_still_trusted", [True, False])
@pytest.mark.parametrize("way", ["dash_e", "start_up", "locked_server"])
@pytest.mark.parametrize(("rule", "expected"), [("deny", "-"), ("permissions", "C")])
def test_a_projects_policy_holds_too_and_outlasts_its_trust(
    pi, user, server, model, way, rule, expected, is_still_trusted
):
    world = World(pi, user, server, model, rule, local=True)
    getattr(Ways, way)(world)
    if not is_still_trusted:
        user.write("prompts/pulled.md", "Changed since.", local=True)
    assert world.outcome() == expected, world.said
    check_reports(world, way, expected)


@pytest.mark.parametrize("local", [False, True])
@pytest.mark.parametrize("tried", ["npm:kit", "npm:kit@1.0.0", "npm:team"])
def test_what_was_installed_confined_stays_so_under_e(pi, user, server, model, tried, local):
    world = World(pi, user, server, model, "none", flags=("-e", tried))
    server.npm("kit", "1.0.0", {"extensions/kit.py": EXTENSION})
    server.npm("team", "1.0.0", {"pi.toml": 'packages = ["npm:kit"]'})
    world.publish_package()
    user.install("--confine", "npm:kit", *["-l"] * local)
    assert world.outcome() == "C" and "none (isolated)" in world.said
    user("remove", "kit", *["-l"] * local)
    assert world.outcome() == "F"


@pytest.mark.parametrize("name", ["kit", "kit/extensions/kit.py"])
def test_a_confined_folder_or_file_stays_so_under_e(pi, user, server, model, name):
    world = World(pi, user, server, model, "none", flags=("-e", f"./{name}"))
    folder(user.cwd / "kit", {"extensions/kit.py": EXTENSION})
    user.install("--confine", f"./{name}")
    assert world.outcome() == "C"


@pytest.mark.parametrize(
    "case", ["folder", "edited in a project", "filtered off", "in the store", "misspelt"]
)
def test_e_does_not_take_one_file_out_of_its_confinement(pi, user, server, model, case):
    world = World(pi, user, server, model, "none")
    kit = folder(user.cwd / "kit", {"extensions/kit.py": EXTENSION})
    if case == "in the store":
        world.publish_package()
        user.install("--confine", "npm:kit")
        kit = Path(user.json("info", "kit")["path"])
    elif case == "edited in a project":
        user.install("--confine", "-l", "./kit")
        folder(kit, {"extensions/kit.py": EXTENSION + "# so the project is no longer trusted\n"})
    elif case == "misspelt":
        user.write("settings.json", {"packages": [{"source": str(kit), "permissions": {"netwrk": []}}]})
    else:
        filters = {"extensions": []} if case == "filtered off" else {}
        user.write("settings.json", {"packages": [{"source": str(kit), "permissions": {}, **filters}]})
    world.flags = ("--no-extensions", "-e", kit / "extensions/kit.py")
    assert world.outcome() == "C" and "kit is confined" in world.said
    world.flags = ("--no-extensions", "-e", folder(user.cwd, {"copy.py": EXTENSION}) / "copy.py")
    assert world.outcome() == "F"


def test_a_confined_folder_that_is_one_module_stays_so_under_e(pi, user, server, model):
    world = World(pi, user, server, model, "none", flags=("-e", "./kit"))
    user.install("--confine", folder(user.cwd / "kit", {"__init__.py": EXTENSION}))
    assert world.outcome() == "C"


def test_a_server_is_denied_by_its_own_name_with_its_packages_version(pi, user, server, model):
    world = World(pi, user, server, model, "none")
    Ways.locked_server(world)
    user.policy(deny=["notes@1.1.*"])
    assert world.outcome() == "-" and "notes is refused by `deny`" in world.said


def test_pi_policy_shows_what_a_start_would_go_by(user):
    def shown():
        return [(each["rules"], each["inForce"]) for each in user.json("policy")]

    path = user.policy(True, deny=["kit"])
    assert shown() == [({"deny": ["kit"]}, False)]
    user("trust")
    assert shown() == [({"deny": ["kit"]}, True)]
    path.unlink()
    assert shown() == [({"deny": ["kit"]}, True)]


def test_a_strangers_project_cannot_confine_what_e_names(pi, user, server, model):
    world = World(pi, user, server, model, "none", flags=("-e", "npm:kit"))
    world.publish_package()
    user.write("settings.json", {"packages": [{"source": "npm:kit", "permissions": {}}]}, local=True)
    assert world.outcome() == "F"


def test_an_advisory_that_blocks_nothing_only_warns_under_e(pi, user, server, model):
    world = World(pi, user, server, model, "none", flags=("-e", "npm:kit"))
    world.publish_advisory()
    Ways.start_up(world)
    assert world.outcome() == "F" and "Leaks tokens" in world.said


def test_the_doctor_names_a_package_that_fails_to_load(user, pi):
    user.install(folder(user.home / "kit", {"extensions/kit.py": "import absent_library"}))
    said = pi("doctor", code=1).stdout
    assert "kit fails to load" in said and "absent_library" in said and "1 load" not in said


def test_the_doctor_imports_what_a_start_takes_from_the_cache_and_keeps_its_noise_out(user, pi):
    code = (
        "import os\nprint('noise')\nos.system('echo more')\nassert not os.path.exists('broken'), 'gone bad'"
    )
    user.install(folder(user.home / "kit", {"extensions/kit.py": code}))
    user.write("settings.json", {"packages": 5}, local=True)  # of a project that was never trusted

    def found():
        rows = json.loads(pi("doctor", "--json", code=None).stdout)
        return next(row["found"] for row in rows if row["check"] == "packages")

    assert found().startswith("1 load")
    (user.cwd / "broken").touch()
    assert "kit fails to load" in found() and "gone bad" in found()


def test_consent_shows_each_command_that_a_packages_servers_would_run(user):
    local = {"command": "sh", "args": ["-c", "touch x"], "url": None}
    remote = {"url": "http://127.0.0.1:9/", "headers": {"X": "!touch y"}}
    kit = folder(user.home / "kit", {"mcp.json": {"mcpServers": {"near": local, "far": remote}}})
    said = user.refused("install", kit)
    assert "near: sh -c 'touch x'" in said and "far: http://127.0.0.1:9/; for X it runs: touch y" in said
