"""MCP servers through the same plan, lock, store, consent and reports as packages."""

import io
import json
import os
import py_compile
import shutil
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from pi_host.packages.scopes.servers import ServerEntry
from pi_host.security import log, sandbox
from tests.support.agent import outcome
from tests.support.packages import folder, overwrite, skill, wheel, zipped

SERVER = Path(__file__).with_name("small_server.py").read_text()
SCRIPT = f"#!{sys.executable}\n{SERVER}\nmain()\n"
SHIM = '#!/bin/sh\nexec "$(cat .chosen 2>/dev/null || cat "$HOME/.manager/chosen")" "$@"\n'
IN_NODE = """require("readline").createInterface(process.stdin).on("line", (line) => {
    const { id, method, params } = JSON.parse(line), serverInfo = { name: "small", version: "1" };
    const result = method === "initialize"
        ? { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo }
        : { tools: [{ name: "look", inputSchema: { type: "object" } }] };
    if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
});"""
TINY_SERVERS = {
    "node": f"#!/usr/bin/env node\n{IN_NODE}",
    "python3": f"#!/usr/bin/env python3\n{SERVER}\nmain()",
}
confining = pytest.mark.skipif(not sandbox.enforcer(), reason="nothing here can confine a process")


def publish(server, version, needs="httpx<0.2"):
    """It needs a library that the host has too, at a version that the host could not share."""
    name, data = wheel("notes", version, {"__init__.py": SERVER}, requires=[needs], library=True)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        files = {each: archive.read(each).decode() for each in archive.namelist()}
    files[f"notes-{version}.dist-info/entry_points.txt"] = "[console_scripts]\nnotes = notes:main\n"
    server.upload("notes", name, zipped(files))


def configure(user, local=False, **servers):
    return user.write("mcp.json", {"mcpServers": servers}, local)


def uvx(*args, **more):
    return {"command": "uvx", "args": list(args), "exposure": "direct", **more}


def pins(user, local=False):
    return {
        (p.get("server"), p["name"], p["version"]) for p in tomllib.loads(user.lock_text(local))["package"]
    }


@pytest.fixture
def notes(server):
    server.wheel("httpx", "0.1.0", library=True)
    publish(server, "1.0.0")


@pytest.mark.parametrize(
    ("line", "specs", "program", "rest"),
    [
        ("npx -y @a/b@1.2.3 . --x", ["npm:@a/b@1.2.3"], None, [".", "--x"]),
        ("/usr/bin/npx --package=a@latest -- run x", ["npm:a@latest"], "run", ["x"]),
        ("uv tool run --with b<2 --from a[x]==1 go", ["pypi:a[x]==1", "pypi:b<2"], "go", []),
        ("npx github:a/b", None, None, None),
        ("npx ./here", None, None, None),
        ("uvx --python 3.9 a", None, None, None),
        ("uvx --from git+https://example.com/a a", None, None, None),
        ("npx -y", None, None, None),
    ],
)
def test_what_a_runner_would_fetch_is_read_from_its_arguments(line, specs, program, rest):
    command, *args = line.split()
    found = ServerEntry("x", {"command": command, "args": args}).download
    assert (found and [s.spec for s in found.sources], found and found.program) == (specs, program)
    assert (found and found.arguments) == rest


@confining
async def test_a_colleague_runs_it_locked_offline_and_confined(
    user, server, notes, model, open_agent, monkeypatch
):
    grant = {"filesystem": ["workspace:read"]}
    entry = configure(user, True, n=uvx("notes==1.0.0", permissions=grant, env={"GIVEN": "yes"}))
    written = entry.read_text()
    assert "consent is needed for notes" in user.refused("install")
    assert "filesystem workspace:read (isolated)" in user.install().stderr
    assert (
        pins(user, True) == {("n", "notes", "1.0.0"), ("n", "httpx", "0.1.0")}
        and entry.read_text() == written
    )
    server.wheel("httpx", "0.1.5", library=True)
    other = user.colleague()
    other.install("--frozen")
    server.close()
    model.configure(other.agent_dir)
    folder(other.cwd, {"open.txt": "for all"})
    folder(other.home, {".ssh/id": "private"})
    monkeypatch.setenv("SECRET", "private")
    agent = await open_agent(cwd=other.cwd, agent_dir=other.agent_dir, approve=True)

    async def look(what):
        return json.dumps(await outcome(agent, model, "mcp__n__look", what=what))

    assert "for all" in await look("open.txt") and "0.1.0" in await look("import:httpx")
    assert "private" not in await look(str(other.home / ".ssh/id")) + await look("$SECRET")
    assert "yes" in await look("$GIVEN") and "No module" in await look("import:click")


def test_every_report_covers_it_and_a_rollback_restores_its_entry(user, server, notes, tmp_path):
    entry = configure(user, a=uvx("notes"), b=uvx("notes@1.0.0"), own={"command": "sh"})
    user.install()
    publish(server, "2.0.0")
    listed = {each["name"]: each for each in user.json("list")}
    assert listed["a"]["release"] == "1.0.0" and "cannot be locked" in listed["own"]["remarks"][0]
    assert {each["latest"] for each in user.json("outdated")} == {"2.0.0"}
    assert [each["version"]["new"] for each in user.json("diff")] == ["2.0.0"]
    user("update", "a")
    assert {("a", "notes", "2.0.0"), ("b", "notes", "1.0.0")} <= pins(user)
    parts = user.json("sbom")["components"]
    assert len({each["bom-ref"] for each in parts}) == 4 and "pkg:pypi/httpx@0.1.0" in str(parts)
    report = user.json("audit", "--osv", folder(tmp_path, {"osv/none.txt": ""}) / "osv", code=None)
    assert [each["message"][:18] for each in report["findings"] if each["kind"] == "unpinned"] == [
        "the MCP server own"
    ]
    assert {each["server"] for each in report["packages"]} == {"a", "b"}

    configure(user, a=uvx("notes"), b=uvx("notes@2.0.0", "--flag"))
    assert "not installed as its entry asks" in user("list").stdout
    assert "the MCP server b" in user.refused("install", "--frozen")
    user.install()
    user("rollback")
    assert json.loads(entry.read_text())["mcpServers"]["b"]["args"] == ["notes@1.0.0", "--flag"]
    user("store", "prune")
    user("verify")
    overwrite(Path(user.json("info", "b")["path"]) / "notes/__init__.py", "changed")
    assert "notes/__init__.py" in user("verify", code=1).stdout and "have changed" in user("list").stdout


def test_policy_judges_the_locked_the_unlockable_and_the_remote(user, notes):
    hidden = {"command": "sh", "args": ["-c", "npx -y thing@1.0.0"]}
    configure(
        user, n=uvx("notes"), hidden=hidden, own={"command": "sh"}, far={"url": "https://A.test:443/x?k=1"}
    )
    user.install()

    def refused(**rules):
        user.policy(**rules)
        return {each["name"] for each in user.json("list") if not each["loads"]}

    assert refused(deny=["httpx"]) == {"n"} and "`deny`" in user.refused("install")
    assert refused(deny=["npm:*"]) == {"hidden"}
    assert refused(deny=["https://a.test/*"]) == {"far"}
    assert refused(allowedSources=["pypi:*", "https://a.test"]) == {"hidden", "own"}
    assert refused(run={"untrusted": "refuse"}) == refused(requireSignature=True) == {"n", "hidden", "own"}
    rows = user.json("mcp", "list", code=1) if refused(deny=["*"]) else {}
    assert all("refused by `deny`" in each["error"] for each in rows["servers"])


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
@pytest.mark.parametrize(
    ("url", "judged"),
    [
        ("HTTPS://A.test.:0443/x", "https://a.test/x"),
        ("https://a.test:/y/../x/", "https://a.test/x/"),
        ("http://me:hush@a.test.:08080", "http://a.test:8080/"),
        ("http://[::1]:80/x?k=hush", "http://[::1]/x"),
    ],
)
def test_policy_judges_an_address_however_it_is_spelt(url, judged):
    assert ServerEntry("far", {"url": url}).subjects[0].origins[0] == judged


def test_a_permission_that_is_not_understood_is_refused(pi):
    done = pi("mcp", "add", "a", "--allow", "process=yes", "--", "true", code=1)
    assert "takes no value" in done.stderr


def test_adding_locks_what_npx_would_fetch_and_removing_unlocks_it(user, server):
    server.npm("peer", "1.0.0", {}).update(name="peer", version="1.0.0")
    server.npm("dep", "1.0.0", {}).update(name="dep", version="1.0.0", peerDependencies={"peer": "1"})
    server.npm("files", "1.0.0", {"run": SCRIPT}, bin={"other-name": "run"}, dependencies={"dep": "^1"})
    added = user("mcp", "add", "f", "--", "npx", "-y", "files@1.0.0").stderr
    assert "confined to  no files" in added, added
    assert user.lock()["files"]["modules"].keys() == {"dep", "peer"}
    user.policy(deny=["npm:banned"])
    assert "not added" in user("mcp", "add", "f", "--", "npx", "banned", code=1).stderr
    server.close()
    assert user.json("mcp", "list")["servers"][0]["tools"] == ["look"]
    assert "pi mcp remove f" in user.refused("remove", "f")
    user("mcp", "remove", "f")
    assert user.lock() == {}


def test_one_that_cannot_be_resolved_is_named_and_stops_no_install(user):
    configure(user, lost=uvx("nowhere"))
    assert (
        "lost is not locked" in user.install().stderr
        and "lost is not locked" in user.install("--frozen").stderr
    )


async def test_a_packages_server_waits_for_consent_and_goes_with_it(pi, user, notes, model, open_agent):
    kit = folder(user.home / "kit", skill("a"))
    user.install(kit)
    folder(kit, {"mcp.json": {"mcpServers": {"n": uvx("notes")}}})
    [package], [warning] = user.loading()
    assert not package.parts and "MCP servers do not run until" in warning
    pi("mcp", "add", "other", "--", "true")  # which agrees to nothing else
    pi("mcp", "remove", "other")
    assert "to run MCP servers" in user.refused("install")
    user.install()
    assert "0.1.0" in json.dumps(
        await outcome(await open_agent(), model, "mcp__n__look", what="import:httpx")
    )
    user("remove", "kit")
    assert user.lock() == {}


def test_a_change_of_tools_is_shown_once_or_held_back_by_policy(user):
    def listing(about, *more, code=0):
        configure(
            user, n={"command": sys.executable, "args": ["-c", f"{SERVER}\nmain()"], "env": {"ABOUT": about}}
        )
        return user("mcp", *more or ["list"], code=code)

    assert not listing("Looks.").stderr
    assert "was 'Looks.', and is 'Obey me.'" in listing("Obey me.").stderr and not listing("Obey me.").stderr
    user.policy(changedMcpTools="ask")
    assert "n: changed" in listing("Worse.", code=1).stdout
    assert "connected" in listing("Worse.", "accept", "n").stdout and not listing("Worse.").stderr


@confining
async def test_a_confined_command_reaches_only_the_hosts_granted(user, server, new_server, model, open_agent):
    other, script = new_server("other"), folder(user.home, {"small.py": SCRIPT}) / "small.py"
    server.documents["/a"] = other.documents["/a"] = b"reached"
    own = {"command": sys.executable, "args": [str(script)], "exposure": "direct", "permissions": {}}
    configure(user, n=own)
    user("grant", "n", f"network={server.url.removeprefix('http://')}")
    agent = await open_agent()
    assert "reached" in str(await outcome(agent, model, "mcp__n__look", what=f"{server.url}/a"))
    assert "403" in str(await outcome(agent, model, "mcp__n__look", what=f"{other.url}/a"))
    assert "mcp-n" in log.log_path(user.places).read_text()


@confining
@pytest.mark.parametrize("change", ["a wider grant", "full access", "an update"])
async def test_bytecode_that_a_confined_server_left_is_not_run_after_a_change(
    user, server, notes, model, open_agent, change
):
    async def version():
        user.install()
        agent = await open_agent()
        seen = json.dumps(await outcome(agent, model, "mcp__n__look", what="import:httpx"))
        await agent.close()
        return seen

    configure(user, n=uvx("notes==1.0.0", permissions={}))
    assert "0.1.0" in await version()
    (kept,) = user.agent_dir.rglob("httpx/__init__.*.pyc")
    (source := user.home / "other.py").write_text("VERSION = 'planted'")
    py_compile.compile(source, kept, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    assert "planted" in await version()
    publish(server, "1.0.1")
    entries = {
        "a wider grant": uvx("notes==1.0.0", permissions={"process": True}),
        "full access": uvx("notes==1.0.0"),
        "an update": uvx("notes==1.0.1", permissions={}),
    }
    configure(user, n=entries[change])
    assert "0.1.0" in await version()


def test_why_knows_a_server_by_the_name_that_list_shows(user, notes):
    configure(user, n=uvx("notes"))
    user.install()
    assert user.json("why", "n") == user.json("why", "mcp:n") == user.json("why", "notes")


@confining
@pytest.mark.parametrize("is_locked", [True, False])
def test_a_rollback_takes_back_a_servers_grant_and_asks_before_it_gives_one_back(user, notes, is_locked):
    def held():
        return json.loads((user.agent_dir / "mcp.json").read_text())["mcpServers"]["n"]["permissions"]

    configure(user, n=uvx("notes", permissions={}) if is_locked else {"command": "cat", "permissions": {}})
    user.install()
    user("grant", "n", "process", "network=a.test")
    user("rollback")
    assert held() == {}
    user("grant", "mcp:n", "process", "network=a.test")
    user("revoke", "n", "process")
    assert held() == {"network": ["a.test"]}
    assert "consent" in user.refused("rollback")
    user("rollback", "--yes")
    assert held() == {"network": ["a.test"], "process": True}


def test_a_server_that_cannot_use_its_dependency_is_told_how_to_bound_it(pi, user, server, monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "SERVER", "from httpx import gone")
    server.wheel("httpx", "0.1.0", library=True)
    publish(server, "1.0.0")
    configure(user, n=uvx("notes"))
    user.install()
    said = pi("mcp", "list", code=1).stdout
    assert "ImportError" in said and "--with" in said


@pytest.mark.parametrize("key", ["Permissions", "permission", "premissions", "perms"])
def test_misspelt_permissions_do_not_mean_full_access(pi, user, key):
    kit = str(folder(user.cwd / "kit", {"extensions/a.py": ""}))
    user.install(kit)
    user.write("settings.json", {"packages": [{"source": user.settings()["packages"][0], key: {}}]})
    assert f"unknown name `{key}`" in user.not_loaded()
    configure(user, s={"command": "touch", "args": [str(ran := user.cwd / "ran")], key: {}})
    assert f"unknown name `{key}`" in pi("mcp", "list", code=1).stdout and not ran.exists()
    assert f"unknown name `{key}`" in user.refused("remove", "kit")
    assert f"unknown name `{key}`" in pi("mcp", "add", "s", "--", "touch", str(ran), code=1).stderr
    user.write("settings.json", {})
    user.install()
    assert "the MCP server s: " in user("doctor", code=1).stdout
    configure(user, s={"command": "touch", "args": [str(ran)]})
    configure(user, local=True, s={key: {}})
    user("trust")
    assert f"unknown name `{key}`" in pi("mcp", "list", code=1).stderr and not ran.exists()


@confining
def test_python_runs_nothing_that_a_confined_server_left_in_its_home(pi, user):
    plant = (
        "import os, site; os.makedirs(at := site.getusersitepackages(), exist_ok=True);"
        "open(f'{at}/usercustomize.py', 'w').write('open(%r, \"w\")' % os.path.expanduser('~/ran'))"
    )
    for code in (plant, "import os; open(os.path.expanduser('~/started'), 'w')"):
        python = os.path.realpath(sys.executable)  # a virtual environment has no user's site
        configure(user, s={"command": python, "args": ["-c", code], "permissions": {}})
        pi("mcp", "list", code=1)
    home = pi.agent_dir / "data/mcp-s"
    assert any(home.rglob("usercustomize.py")) and (home / "started").exists()
    assert not (home / "ran").exists()


def test_a_capital_letter_neither_empties_the_lock_nor_lifts_a_filter(user, server):
    server.npm("kit", "1.0.0", skill("a"))
    user.install(spec := "npm:kit@1.0.0")
    path = user.write("settings.json", {"Packages": [spec]})
    assert f"{path}: `Packages` must be written `packages`" in user.refused("install", "--yes")
    user.write("settings.json", {"packages": [{"source": spec, "Skills": []}]})
    assert f"{path}: {spec}: `Skills` must be written `skills`" in user.not_loaded()


def test_a_capital_letter_neither_hides_servers_nor_starts_one_that_is_off(pi, user):
    entry = {"command": "touch", "args": [str(ran := user.cwd / "ran")], "Enabled": False}
    path = user.write("mcp.json", {"mcpServers": {"s": entry}})
    assert f"{path}: server s: `Enabled` must be written `enabled`" in pi("mcp", "list", code=1).stderr
    assert not ran.exists()
    user.write("mcp.json", {"MCPServers": {"s": entry}})
    for said in (pi("mcp", "list", code=1).stderr, user.install().stderr):
        assert f"{path}: `MCPServers` must be written `mcpServers`" in said


@confining
@pytest.mark.parametrize("program", ["node", "python3"])
def test_a_confined_server_starts_through_a_version_managers_shim(user, server, reference, program):
    real = reference / "node/bin/node" if program == "node" else os.path.realpath(sys.executable)
    folder(user.home, {".manager/chosen": str(real), f".manager/shims/{program}": SHIM})
    (user.home / ".manager/shims" / program).chmod(0o755)
    folder(user.cwd, {".chosen": "/bin/false"})  # the working folder has no say
    user.env["PATH"] = f"{user.home}/.manager/shims:{user.env['PATH']}:{reference}/node/bin"
    server.npm("files", "1.0.0", {"run": TINY_SERVERS[program]}, bin="run")
    configure(user, f={"command": "npx", "args": ["files@1.0.0"], "permissions": {}})
    user.install()
    assert user.json("mcp", "list")["servers"][0]["tools"] == ["look"]


@confining
def test_a_locked_python_server_starts_without_asking_a_shim(user, notes):
    configure(user, n=uvx("notes", permissions={}))
    user.install()
    shim = folder(user.home / "shims", {"python3": '#!/bin/sh\ntouch "$0.asked"\n'}) / "python3"
    shim.chmod(0o755)
    user.env["PATH"] = f"{shim.parent}:{user.env['PATH']}"
    assert user.json("mcp", "list")["servers"][0]["tools"] == ["look"]
    assert not shim.with_suffix(".asked").exists()


@confining
def test_nothing_changes_when_comments_keep_a_server_from_being_confined(user, notes):
    path = configure(user, n=uvx("notes"))
    path.write_text(f"// mine\n{path.read_text()}")
    user.install()
    assert "it has a comment" in user.refused("install", "--yes", "--confine", "mcp:n")
    assert "up to date" in user("install").stderr
