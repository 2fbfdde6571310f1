"""Policy over the agent itself, a remote policy, and recalls."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from pi_host.packages import upkeep
from pi_host.security.sandbox import enforcer
from pi_sdk import PiError
from tests.registry import services
from tests.registry.site import Site
from tests.support.agent import outcome, write
from tests.support.model import call
from tests.support.packages import GIT_ENV, advisory, extension, folder, skill, wheel_file

GUARD = "from pi_sdk import hookimpl\n@hookimpl\ndef pi_tool_call(event):\n    return {'block': True}\n"


@pytest.mark.long
def test_a_company_rolls_out_reviews_an_update_rotates_a_key_and_recalls_a_release(pi, user, model, tmp_path):
    settings = {"PI_REGISTRY_DATA": str(tmp_path / "data"), "PI_REGISTRY_WRITE_LIMIT": "0"}
    with services.replicas(settings, 1) as processes:
        site, admin = Site(settings, processes), user.colleague("admin")
        admin.env["PI_REGISTRY_TOKEN"] = site.token("admin")
        for words in ("org set acme --visibility public", "team set acme/admins --role admin --member admin"):
            operator = [Path(sys.executable).with_name("pi-registry"), *words.split()]
            subprocess.run(operator, env=pi.env | settings, check=True, capture_output=True)
        old, new, index = admin.key("old"), admin.key("new"), ["--index", site.url]

        def release(version, key):
            admin("publish", wheel_file(tmp_path / version, "kit", version), "--key", key, *index)

        def rules(serial, *keys):
            signers = [{"packages": "*", "key": key.with_suffix(".pub").read_text()} for key in keys]
            policy = {"serial": serial, "signers": signers, "requireSignature": True, "require": ["kit"]}
            admin(
                "sign",
                file := write(tmp_path / "policy.json", json.dumps(policy | {"blockAdvisories": "high"})),
                "--key",
                old,
            )
            admin("registry", "policy", "acme", file, *index)

        def git(who, *words):
            subprocess.run(
                ["git", *words], cwd=who.cwd, env=who.env | GIT_ENV, check=True, capture_output=True
            )

        rules(1, old)
        release("0.1.0", old)
        baseline = {"extends": {"url": f"{site.url}/policy.json", "key": f"{old}.pub"}}
        pi.env["PI_SYSTEM_POLICY"] = str(write(tmp_path / "etc/policy.json", json.dumps(baseline)))
        assert "requires the package kit" in pi("-p", "hi", code=1).stderr
        user.write("settings.json", {"packageIndexes": {"acme": f"{site.url}/simple"}})
        user.install("-l", "kit@^0.1")
        git(user, "init"), git(user, "add", "."), git(user, "commit", "-m", "Roll out")
        colleague = user.colleague()
        colleague.install("--frozen")
        assert (
            colleague.versions() == {"kit": "0.1.0"}
            and f"{site.url}/policy.json" in colleague("policy").stdout
        )

        release("0.1.1", new)
        assert "requireSignature" in user.refused("update", "-l", "--yes")
        rules(2, old, new)
        user("update", "-l", "--lock-only")
        assert "| `kit` | `0.1.0` → `0.1.1` |" in user("diff", "--base", "HEAD", "--markdown").stdout
        user.install("--frozen")
        pi("-p", "--approve", "hi")

        record = write(
            tmp_path / "a.json",
            json.dumps(advisory("kit", "0.1.2") | {"database_specific": {"severity": "CRITICAL"}}),
        )
        admin("registry", "advise", "kit", record, *index)
        colleague("policy", "--refresh")
        assert "pi update kit" in colleague.not_loaded()
        assert "blockAdvisories" in user.colleague("newcomer").refused("install", "--frozen", "--yes")
        heard = json.loads((user.agent_dir / "advisories.json").read_text())
        aged = {name: when - 2 * upkeep.ADVISORIES_SECONDS for name, when in heard["scopes"].items()}
        user.write("advisories.json", heard | {"scopes": aged})
        assert "Leaks tokens" in pi("-p", "--approve", "hi", code=1).stderr
        release("0.1.2", new)
        user("update", "-l", "--yes")
    pi("-p", "--approve", "hi")  # with the registry gone, on what is kept
    (knows_nothing := tmp_path / "osv").mkdir()
    write(knows_nothing / "other.json", json.dumps(advisory("other")))
    colleague.write("settings.json", {"advisories": [str(knows_nothing)]})
    assert "unchecked" in colleague("policy", "--refresh", code=1).stderr
    assert "pi update kit" in colleague.not_loaded()


def test_a_remote_policy_must_be_signed_never_goes_back_and_runs_out(pi, user, server, model):
    key, stranger = user.key(), user.key("stranger")

    def serve(signer=key, **rules):
        server.documents["/p.json"] = data = json.dumps(rules).encode()
        server.documents["/p.json.sigstore.json"] = user.sign(data, signer)

    serve(stranger, deny=["a"])
    user.policy(extends={"url": f"{server.url}/p.json", "key": f"{key}.pub"})
    assert "no copy of the policy" in pi("-p", "hi", code=1).stderr
    for rules, code in [
        ({"deny": ["a"]}, 0),
        ({"deny": ["b"]}, 0),
        ({"deny": ["a"]}, 1),
        ({"serial": 2}, 0),
        ({"serial": 1}, 1),
    ]:
        user.policy()
        serve(**rules)
        user.policy(extends={"url": f"{server.url}/p.json", "key": f"{key}.pub"})
        assert ("older one" in user("policy", "--refresh", code=code).stderr) == bool(code)
    asked = len(server.requests)
    pi.env["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = set(pi("-p", "hi").stderr.split())
    del pi.env["PYTHONPROFILEIMPORTTIME"]
    assert len(server.requests) == asked and "pi_host.security.policy.remote" in imported
    assert not imported & {"tomllib", "pi_common.signatures", "pi_common.manifest"}
    server.documents.clear()
    user.policy(extends={"url": f"{server.url}/p.json", "key": f"{key}.pub", "maxAgeHours": 0})
    assert "answered 404" in pi("-p", "hi", code=1).stderr


@pytest.mark.skipif(not enforcer(), reason="no sandbox works here")
async def test_no_setting_or_option_loosens_what_policy_enforces(pi, user, model, open_agent):
    rules = [{"tool": "write", "action": "deny"}]
    user.policy(settings={"toolPolicy": rules, "sandbox": {"enabled": True}, "allowedModels": ["local/m"]})
    loose = {"toolPolicy": [{"action": "allow"}], "sandbox": {"enabled": False, "paths": [str(pi.home)]}}
    user.write("settings.json", loose | {"defaultProvider": "local", "defaultModel": "other"})
    agent = await open_agent(settings=loose)
    assert (
        agent.model["id"] == "m"
        and "policy.json" in (await outcome(agent, model, "write", path="x", content=""))[1]
    )
    assert (await outcome(agent, model, "read", path=str(write(pi.home / "diary", "private"))))[0]
    with pytest.raises(PiError, match="allowedModels"):
        await agent.set_model("local/other")
    user.policy(settings={"sandbox": {"enabeld": True}})
    with pytest.raises(PiError, match="enabeld"):
        await open_agent()


def test_what_is_required_stays_and_what_no_lock_holds_is_shown_and_refused(pi, user, model, server):
    server.npm("guard", "1.0.0", {"extensions/guard.py": GUARD})
    user.install("--full-access", "npm:guard")
    local = folder(pi.home / "local", {"extensions/a.py": extension("from_folder")})
    user.write("settings.json", {"packages": [{"source": "npm:guard@1.0.0", "extensions": []}, str(local)]})
    loose = write(pi.agent_dir / "extensions/loose.py", extension("from_file"))
    assert str(loose) in user("list").stdout
    assert "unmanaged" in user("audit", "--osv", pi.cwd, code=None).stdout
    draft = write(pi.home / "draft.json", '{"deny": ["guard"], "require": ["other"]}')
    assert len(user.json("policy", "--test", draft, code=1)) == 2
    user.policy(require=["guard"], unmanaged="refuse")
    for flags in (["-ne"], []):
        model.script = [call("bash", command="touch ran")]
        said = pi("-p", "go", *flags).stderr
        assert not (pi.cwd / "ran").exists() and not {"from_file", "from_folder"} & {*model.tools()}
    assert said.count("`unmanaged`") == 2 and "`unmanaged`" in pi("-p", "go", "-e", loose, code=1).stderr


@pytest.mark.skipif(not enforcer(), reason="no sandbox works here")
def test_policy_confines_chooses_indexes_and_steers_round_a_denied_version(user, server, new_server):
    for version in ("0.1.0", "0.1.1"):
        server.wheel("kit", version)
        server.npm("other", version, skill("s"))
    permissions = {"k*": {"network": ["a.test"]}}
    user.policy(
        deny=["*@0.1.1"], permissions=permissions, settings={"packageIndexes": {"ours": server.index}}
    )
    user.install("kit@^0.1", "npm:other@^0.1")
    assert user.versions() == {"kit": "0.1.0", "other": "0.1.0"}
    assert user.loaded()["kit"].run == "isolated" and user.loaded()["kit"].permissions.network == ("a.test",)
    assert "`deny`" in user.refused("install", "--yes", "kit@0.1.1")
    assert "packageIndexes" in user.refused("install", "--yes", "kit", "--index", new_server("theirs").index)


def test_a_recall_outlasts_its_source_where_a_service_stands_in(user, server):
    server.wheel("kit", "0.1.0")
    user.install("kit", "--index", server.index)
    osv = folder(user.home / "osv", {"other.json": advisory("other")})
    user.policy(blockAdvisories="high", settings={"advisories": [str(osv)]})
    known = {"pypi:kit@0.1.0": [["vulnerability", "kit", "Leaks tokens", "critical", "PI-1"]]}
    user.write("advisories.json", {"checked": 0, "known": known})
    server.demand_login("nobody", "here")
    user("policy", "--refresh")
    assert "Leaks tokens" in user.not_loaded()


def test_a_published_mistake_ends_when_it_is_mended(user, server):
    key = user.key()
    texts = [b'{"serial": 1, "denny": []}', b'{"serial": 2, "deny": ["mended"]}']
    signatures = [user.sign(text, key) for text in texts]
    user.policy(extends={"url": f"{server.url}/p.json", "key": f"{key}.pub"})
    server.documents |= {"/p.json": texts[0], "/p.json.sigstore.json": signatures[0]}
    assert "denny" in user("policy", code=1).stderr
    server.documents |= {"/p.json": texts[1], "/p.json.sigstore.json": signatures[1]}
    assert "mended" in user("policy").stdout


@pytest.mark.parametrize("text", [None, "", '{"serial": 3, "ext', '{"allowedModels": ["a/b"]}'])
async def test_a_system_policy_that_is_missing_cut_short_or_misplaced_stops_the_agent(
    pi, open_agent, monkeypatch, text
):
    monkeypatch.setenv("PI_SYSTEM_POLICY", str(path := pi.home / "system.json"))
    if text is not None:
        write(path, text)
    with pytest.raises(PiError, match=r"system\.json"):
        await open_agent()


def test_a_draft_with_a_mistaken_tool_rule_fails_its_test(user):
    draft = user.write("draft.json", {"settings": {"toolPolicy": [{"tool": "bash", "action": "denny"}]}})
    assert "settings.toolPolicy[0]" in user("policy", "--test", draft, code=1).stderr


def test_a_policy_holds_no_password_and_the_doctor_misses_what_it_requires(user):
    user.policy(settings={"packageIndexes": {"ours": "https://me:hush@127.0.0.1/simple"}})
    said = user("policy", code=1).stderr
    assert "cannot hold a login" in said and "hush" not in said
    user.policy(require=["guard"])
    assert "requires the package guard" in user("doctor", code=1).stdout


def test_to_require_a_bundle_is_to_require_its_members(pi, user, model, server):
    server.npm("guard", "1.0.0", {"extensions/guard.py": GUARD})
    server.npm("team", "1.0.0", {"pi.toml": 'api = 1\npackages = ["npm:guard@1.0.0"]'})
    user.install("--full-access", "npm:team")
    user.write("settings.json", {"packages": [{"source": "npm:team@1.0.0", "extensions": []}]})
    user.policy(require=["team"])
    model.script = [call("bash", command="touch ran")]
    pi("-p", "go", "-ne")
    assert model.sent("tool") and not (pi.cwd / "ran").exists()
    user.policy(require=["team"], deny=["guard"])
    assert "requires the package guard" in pi("-p", "go", code=1).stderr


def test_a_policy_with_a_mistake_is_not_published(user, server):
    user("sign", draft := write(user.home / "draft.json", '{"denny": []}'), "--key", user.key())
    assert "denny" in user("registry", "policy", "acme", draft, "--index", server.url, code=1).stderr
    assert not server.requests


def test_a_servers_key_is_kept_from_other_users(user):
    user("mcp", "add", "a", "--env", "KEY=hush", "--", "true")
    assert (user.agent_dir / "mcp.json").stat().st_mode & 0o777 == 0o600


def test_a_reviewer_approves_one_release_from_any_source(user, server):
    server.npm("kit", "1.0.0", skill("a"), license="MIT")
    server.npm("kit", "1.0.1", skill("b"))
    sources, key = ["npm:kit@1.0.0", server.git("theirs", skill("c")).at("v1")], user.key()
    user.policy(requireSignature=True, signers=[{"packages": "*", "key": f"{key}.pub"}])
    for source in sources:
        assert "requireSignature" in user.refused("install", "--yes", "-l", source)
        user("approve", "-l", source, "--key", key)
        user.install("-l", source)
    user("verify")
    assert "requireSignature" in user.refused(
        "install", "--yes", "-l", "npm:kit@1.0.1", "--accept-signer", "kit"
    )
    [kit] = [each for each in user.json("sbom")["components"] if each["name"] == "kit"]
    assert kit["licenses"] == [{"license": {"id": "MIT"}}]


def test_a_damaged_approval_is_named_in_place_of_the_release_that_it_is_for(user, server):
    server.npm("kit", "1.0.0", skill("a"))
    approval = Path(user("approve", "npm:kit@1.0.0", "--key", user.key()).stdout.strip())
    approval.write_text("")
    assert f"{approval}: not a valid Sigstore bundle" in user.refused("install", "--yes", "npm:kit@1.0.0")


def test_two_names_for_one_index_are_one_and_a_token_installs(user, server, new_server):
    (private := new_server("private")).wheel("kit", "0.1.0")
    private.demand_login("__token__", "hush")
    user.env["PI_REGISTRY_TOKEN"] = "hush"
    user.write("settings.json", {"packageIndexes": {"mine": private.index}})
    user.install("-l", "kit@^0.1", "--index", f"acme={private.index}")
    private.wheel("kit", "0.1.1")
    user("update", "-l", "--yes")
    assert user.versions() == {"kit": "0.1.1"}
    assert "hush" not in user.colleague().refused(
        "install", "--yes", "--frozen"
    )  # the project is not trusted
    user.colleague("ci").install("--frozen", "--approve")


def test_the_doctor_names_what_is_wrong_and_the_remedy(pi, user):
    assert all(each["ok"] for each in user.json("doctor", code=None) if each["check"] != "sandbox")
    user.write("settings.json", {"packages": ["npm:absent"]})
    write(pi.agent_dir / "extensions/a.ts", "")
    said = pi("doctor", env={"PATH": "/nonexistent"}, code=1).stdout
    assert "Run `pi install`" in said and "Install Node 22.19" in said


def test_the_doctor_says_where_keys_come_from_and_uses_none(pi, user):
    def found(**env):
        rows = json.loads(pi("doctor", "--json", env=env, code=None).stdout)
        return next((row["ok"], row["found"]) for row in rows if row["check"] == "keys")

    assert found()[0] and "pi auth login PROVIDER" in found()[1]
    user.write("auth.json", {"openai": {"type": "api_key", "key": f"!touch {pi.cwd}/ran"}})
    both = "anthropic (ANTHROPIC_API_KEY), openai (auth.json); no model was tried"
    assert found(ANTHROPIC_API_KEY="hunter2") == (True, both)
    user.write("models.json", {"providers": {"mine": {"apiKey": "k", "models": [{"id": "m"}]}}})
    assert found() == (False, f'{pi.agent_dir}/models.json: providers.mine.models[0] has no "api"')
    write(pi.agent_dir / "extensions/mine.py", f"open('{pi.cwd}/ran', 'w')")
    is_ok, said = found()
    assert is_ok and said.startswith("mine (models.json)") and "Extensions were not asked" in said
    assert not (pi.cwd / "ran").exists()


def test_the_doctor_tells_each_fault_once_and_on_a_line_of_its_own(user):
    user.write("settings.json", {"packages": ["npm:absent", "npm:gone"]})
    [line] = [line for line in user("doctor", code=1).stdout.splitlines() if "is not installed" in line]
    assert "npm:absent, npm:gone" in line
    user.write("settings.json", {})
    user.policy(requires=["kit"])
    assert user("doctor", code=1).stdout.count("requires") == 1


@pytest.mark.parametrize("kind", ["pypi", "npm"])
def test_a_recall_names_the_release_to_take_instead(user, server, kind):
    def release(version):
        server.npm("kit", version, skill("a")) if kind == "npm" else server.wheel("kit", version)

    def recall(first):
        record = advisory("kit", "1.2.0", {"pypi": "PyPI"}.get(kind, kind))
        record["affected"][0]["ranges"][0]["events"][0] = {"introduced": first}
        write(osv / "a.json", json.dumps(record | {"database_specific": {"severity": "CRITICAL"}}))
        user.policy(blockAdvisories="high", settings={"advisories": [str(osv)]})

    osv = user.home / "osv"
    release("1.0.0"), release("1.1.0")
    user.install("-l", f"{kind}:kit@^1")
    recall("1.1.0")
    assert f"`pi install -l {kind}:kit@1.0.0`" in user("update", "kit", code=1).stderr
    user.install("-l", f"{kind}:kit@1.0.0")
    assert "1.1.0" not in user("update").stderr
    recall("0")
    assert "`pi remove -l kit`" in user("update", "kit", code=1).stderr
    release("1.2.0")
    assert f"`pi install -l {kind}:kit@1.2.0`" in user("update", "kit", code=1).stderr


async def test_a_dead_source_stops_only_the_sessions_that_rest_on_it(pi, user, new_server, open_agent):
    theirs = new_server("theirs")
    (elsewhere := pi.home / "elsewhere").mkdir()
    user.write("settings.json", {"advisories": [str(pi.home / "absent")]})
    theirs.wheel("kit")
    user.install("-l", "kit", "--index", theirs.index)
    user.install(theirs.git("mine", skill("b")).at("v1"))
    theirs.demand_login("nobody", "here")
    user.policy(blockAdvisories="high")
    await open_agent(cwd=elsewhere)  # the user's own service is out of reach too, and only warns
    with pytest.raises(PiError, match=f"{user.scope(True)} are unchecked"):
        await open_agent()
    (user.agent_dir / "advisories.json").unlink()
    user.policy(blockAdvisories="high", settings={"advisories": [str(pi.home / "absent")]})
    with pytest.raises(PiError, match=f"{user.agent_dir} are unchecked"):
        await open_agent(cwd=elsewhere)


def test_the_token_goes_to_a_policys_host_only_if_it_is_for_it(user, server, new_server):
    key, other = user.key(), new_server("other")
    server.documents |= {"/p.json": b"{}", "/p.json.sigstore.json": user.sign(b"{}", key)}
    user.policy(extends={"url": f"{server.url}/p.json", "key": f"{key}.pub"})
    for indexes, url, is_sent in [
        ([], "", False),
        ([other], "", False),
        ([server, other], "", False),
        ([server], other.url, False),
        ([server], "", True),
        ([server, other], server.url, True),
    ]:
        user.write(
            "settings.json", {"packageIndexes": {f"i{n}": each.index for n, each in enumerate(indexes)}}
        )
        user.env |= {"PI_REGISTRY_TOKEN": "hush", "PI_REGISTRY_URL": url}
        server.logins.clear()
        user("policy", "--refresh")
        assert any(server.logins) == is_sent
    other.wheel("kit")
    user.install("kit")
    assert other.logins and not any(other.logins)


def test_reports_go_on_past_a_closed_folder_and_say_a_thing_once(user, server):
    server.wheel("kit")["_advisories"] = [advisory("kit")]
    user.install("kit")
    assert user("info", "kit").stdout.count("Leaks tokens") == 1
    (user.agent_dir / "skills").mkdir(mode=0)
    findings = user.json("audit", "--osv", user.cwd, code=1)["findings"]
    (user.agent_dir / "skills").chmod(0o700)
    assert {"vulnerability", *["unchecked"] * bool(os.getuid())} <= {each["kind"] for each in findings}


def test_a_remote_policy_is_read_as_it_was_signed_or_its_fault_is_named(user, server):
    key = user.key()
    user.policy(extends={"url": f"{server.url}/p.json", "key": f"{key}.pub", "maxAgeHours": 0})

    def serve(data):
        server.documents["/p.json"] = data
        server.documents["/p.json.sigstore.json"] = json.dumps(user.sign(data, key)).encode("utf-8-sig")

    for data, cause in [
        ('{\n"deny": ["path:/home/zoë/*"]}'.encode("cp1252"), "the policy:2: not UTF-8 text"),
        (b'{"serial": "2"}', "`serial` must be a whole number"),
    ]:
        serve(data)
        assert cause in user("policy", code=1).stderr
    serve('{\r\n"deny": ["path:/home/zoë/*"]}'.encode("utf-8-sig"))
    assert user.json("policy")[0]["rules"] == {"deny": ["path:/home/zoë/*"]}
    public = key.with_suffix(".pub")
    public.write_text(public.read_text()[:80])
    assert "the `key` of `extends`: not a PEM public key" in user("policy", code=1).stderr


@pytest.mark.long
def test_a_start_that_lacks_a_required_package_gives_a_command_that_works(pi, user, server, model):
    server.wheel("guard", "0.1.0")
    user.policy(require=["guard"])
    assert "`pi install guard`" in pi("-p", "hi", code=1).stderr
    user.install("-l", "--full-access", "guard@^0.1", "--index", f"acme={server.index}")
    assert "`pi trust`" in pi("-p", "--no-approve", "hi", code=1).stderr
    (below := user.cwd / "src").mkdir()
    said = pi("-p", "hi", cwd=below, code=1).stderr
    command = shlex.split(said.split("`")[-2])
    assert command == ["pi", "install", "guard@^0.1", "--index", f"acme={server.index}"]
    pi(*command[1:], "--yes", cwd=below)
    (elsewhere := pi.home / "elsewhere").mkdir()
    for place in (below, elsewhere):
        pi("-p", "hi", cwd=place)
        assert "guard" in model.tools()
