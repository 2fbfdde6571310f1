"""Replacing a key: one that signs packages, and the one that signs the policy."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

from pi_host.security.signatures.handovers import handover_text
from tests.packages.test_servers import SCRIPT, configure
from tests.support.packages import advisory, folder, skill


@dataclass
class Company:
    """Two keys, a policy that every machine reads, and a server that keeps several signatures of a wheel."""

    user: object
    server: object
    old: Path
    new: Path

    def lists(self, *keys, **more):
        signers = [{"packages": "*", "key": f"{key}.pub"} for key in keys]
        rules = {"requireSignature": True, "signers": signers} | more
        Path(self.user.env["PI_SYSTEM_POLICY"]).write_text(json.dumps(rules))

    def release(self, name, version, key):
        self.server.sign(link := self.server.wheel(name, version), partial(self.user.sign, key=key))
        return link

    def sign_again(self, link, key):
        bundle = self.user.sign(self.server.documents[link["url"]], key)
        self.server.documents[f"{link['url']}.signatures.json"] = {"signatures": [{"bundle": bundle}]}


@pytest.fixture
def company(user, server):
    user.env["PI_SYSTEM_POLICY"] = str(user.home / "system.json")
    company = Company(user, server, user.key("old"), user.key("new"))
    company.lists(company.old)
    return company


def findings(user):
    folder(user.home / "osv", {"a.json": advisory("absent")})
    return {each["kind"] for each in user.json("audit", "--osv", user.home / "osv", code=None)["findings"]}


def signer_in_lock(user, name):
    return user.lock(True)[name]["signer"]["key"]


@pytest.mark.parametrize("kind", ["wheel", "npm", "approved git", "approved server"])
def test_a_release_that_is_signed_again_outlasts_the_old_key(company, user, server, kind):
    if kind == "wheel":
        source, link = "kit@^1", server.wheel("kit")
        sign = partial(company.sign_again, link)
    elif kind == "npm":
        source = "npm:kit@^1"
        server.npm("kit", "1.0.0", skill("a"))

        def sign(key):
            server.sign({"url": "/npm/kit/-/1.0.0.tgz"}, partial(user.sign, key=key))
    else:
        source = approved = server.git("kit", skill("a")).at("v1")
        if kind == "approved server":
            source, approved = "mcp:files", "npm:kit@1.0.0"
            server.npm("kit", "1.0.0", {"run": SCRIPT}, bin={"kit": "run"})
            configure(user, True, files={"command": "npx", "args": ["-y", "kit@1.0.0"]})

        def sign(key):
            user("approve", "-l", approved, "--key", key)

    sign(company.old)
    user.install("-l", "--full-access", source)
    company.lists(company.old, company.new)
    sign(company.new)
    user.colleague("while-both-are-listed").install("--frozen")
    company.lists(company.new)
    lock, old_signer = user.lock_text(True), signer_in_lock(user, "kit")

    newcomer = user.colleague("newcomer")
    assert not findings(newcomer) & {"tampered", "policy", "unchecked"}
    newcomer.install("--frozen")
    for machine in (newcomer, user):
        machine("verify")
        assert not findings(machine) & {"tampered", "policy", "unchecked"}
        assert [each["level"] for each in machine.json("list", "--approve")] == ["verified"]
        assert machine.lock_text(True) == lock
    assert f"replaces {old_signer} in the lock" in user("install", "--approve").stderr
    assert signer_in_lock(user, "kit") != old_signer


@pytest.mark.long
def test_a_start_after_a_key_is_dropped_asks_until_it_has_the_other_signature(
    company, pi, user, server, model
):
    link = company.release("kit", "1.0.0", company.old)
    user.install("--full-access", "kit")
    company.sign_again(link, company.new)
    company.lists(company.new, require=["kit"])
    server.demand_login("out", "of reach")
    assert "requires the package kit" in pi("-p", "hi", code=1).stderr
    server.authorization = None
    pi("-p", "hi")
    assert "kit" in model.tools() and '"signed again"' in (user.agent_dir / "audit.jsonl").read_text()
    server.requests.clear()
    pi("-p", "hi")
    assert not server.requests


def test_a_start_asks_for_no_signature_that_no_rule_depends_on(company, pi, user, server, model):
    company.release("kit", "1.0.0", company.old)
    user.install("--full-access", "kit")
    company.lists(company.new, requireSignature=False)
    server.requests.clear()
    pi("-p", "hi")
    assert "kit" in model.tools() and not server.requests


@pytest.mark.parametrize("is_signed_again", [True, False])
def test_an_update_passes_to_the_new_key_only_if_that_signed_the_locked_release(
    company, user, is_signed_again
):
    link = company.release("kit", "1.0.0", company.old)
    user.install("-l", "kit@^1")
    company.lists(company.new)
    company.release("kit", "1.1.0", company.new)
    job = user.colleague()
    if is_signed_again:
        company.sign_again(link, company.new)
        job("update", "-l", "--lock-only")
    else:
        assert "--accept-signer kit" in job.refused("update", "-l", "--lock-only")
        job("update", "-l", "--lock-only", "kit", "--accept-signer", "kit")
    assert job.lock(True)["kit"]["version"] == "1.1.0"


def test_a_known_key_that_is_not_listed_for_a_package_cannot_take_it_over(company, user):
    link = company.release("kit", "1.0.0", company.old)
    user.install("-l", "kit@^1")
    locked = signer_in_lock(user, "kit")
    company.lists(signers=[{"packages": "other", "key": f"{company.new}.pub"}], requireSignature=False)
    company.sign_again(link, company.new)
    company.release("kit", "1.1.0", company.new)
    assert "--accept-signer kit" in user.colleague().refused("update", "-l", "--yes")
    (other := user.colleague("other")).install("-l")
    assert signer_in_lock(other, "kit") == locked


def test_what_only_a_dropped_key_signed_is_refused_alone_until_it_is_signed_again(company, user):
    link = company.release("stranded", "1.0.0", company.old)
    company.lists(company.old, company.new)
    company.release("kit", "1.0.0", company.new)
    user.install("-l", "stranded@^1", "kit@^1")
    (colleague := user.colleague()).install("--frozen")
    company.lists(company.new)
    company.release("kit", "1.1.0", company.new)

    assert "pi approve pypi:stranded@1.0.0" in user.colleague("ci").refused("install", "--frozen", "--yes")
    assert "policy" in (kinds := findings(user)) and "tampered" not in kinds
    assert [each["rule"] for each in user.json("verify", code=1)["faults"]] == ["requireSignature"]
    for name, words in [("job", ["--lock-only"]), ("clone", ["--yes", "kit"])]:
        (fresh := user.colleague(name))("update", "-l", *words)
        assert fresh.lock(True)["kit"]["version"] == "1.1.0"
        assert fresh.lock(True)["stranded"] == user.lock(True)["stranded"]
    assert fresh.versions("stranded@^1 was not loaded: it is not installed") == {"kit": "1.1.0"}
    assert "stranded 1.0.0 stays in the lock" in user("update", "-l", "--yes").stderr
    assert "requireSignature" in user.refused("update", "-l", "--yes", "stranded")
    colleague.write("pi.lock", user.lock_text(True), True)
    colleague.install("--frozen")
    assert colleague.versions("requireSignature") == {"kit": "1.1.0"}

    company.sign_again(link, company.new)
    user("install")
    assert user.versions() == {"kit": "1.1.0", "stranded": "1.0.0"}


@pytest.fixture
def publish(user, server):
    """Serve the admin's policy.json, as any static server would."""

    def serve():
        for name in ("policy.json", "policy.json.sigstore.json"):
            server.documents[f"/{name}"] = (user.cwd / name).read_bytes()

    return serve


def sign_policy(user, key, **rules):
    folder(user.cwd, {"policy.json": rules})
    user("sign", "policy.json", "--key", key)


def machine_with(user, server, key, name):
    machine = user.colleague(name)
    machine.policy(extends={"url": f"{server.url}/policy.json", "key": f"{key}.pub"})
    return machine


def serial_on(machine):
    return machine.json("policy", "--refresh")[0]["rules"]["serial"]


def test_machines_follow_a_policy_from_key_to_key_and_never_go_back(user, server, publish):
    first, second, third, thief = map(user.key, ("first", "second", "third", "thief"))
    sign_policy(user, first, serial=1), publish()
    daily, offline = (machine_with(user, server, first, name) for name in ("daily", "offline"))
    assert serial_on(daily) == serial_on(offline) == 1
    user("handover", "policy.json", "--key", first, "--to", second), publish()
    assert serial_on(daily) == 2
    user("handover", "policy.json", "--key", second, "--to", third), publish()
    newer = [machine_with(user, server, key, f"with-{key.name}") for key in (first, second, third)]
    assert {serial_on(each) for each in (daily, offline, *newer)} == {3}
    handovers = json.loads((user.cwd / "policy.json").read_text())["handovers"]

    for key, chain in [(first, []), (second, handovers[:1]), (first, handovers)]:
        sign_policy(user, key, serial=9, handovers=chain), publish()
        assert "has handed over" in daily("policy", "--refresh", code=1).stderr
    sign_policy(user, first, serial=9)
    user("handover", "policy.json", "--key", first, "--to", thief), publish()
    assert "not known here" in daily("policy", "--refresh", code=1).stderr
    sign_policy(user, third, serial=2, handovers=handovers), publish()
    assert "older one" in daily("policy", "--refresh", code=1).stderr
    assert daily.json("policy")[0]["rules"]["serial"] == 3
    sign_policy(user, third, serial=4), publish()
    assert serial_on(daily) == 4


def test_a_handover_that_the_key_in_charge_did_not_sign_is_not_followed(user, server, publish):
    key, thief = user.key(), user.key("thief")
    public, thiefs = (each.with_suffix(".pub").read_text() for each in (key, thief))
    forged = {"key": thiefs, "signature": user.sign(handover_text(public, thiefs), thief)}
    machine = machine_with(user, server, key, "machine")
    for handovers in ([forged], [3, None, {"key": 1}, {"key": thiefs, "signature": []}], "text"):
        sign_policy(user, thief, handovers=handovers), publish()
        assert "not known here" in machine("policy", code=1).stderr


def test_a_handover_that_machines_would_not_follow_is_neither_made_nor_published(user, server):
    first, second, other = map(user.key, ("first", "second", "other"))

    def hand_over(old, new, code=1):
        return user("handover", "policy.json", "--key", old, "--to", new, code=code).stderr

    (user.cwd / "policy.json").write_bytes('{\r\n"deny": ["zoë"]}'.encode("utf-8-sig"))
    assert "is not signed by" in hand_over(first, second)
    user("sign", "policy.json", "--key", first)
    assert "is not signed by" in hand_over(other, second)
    assert "not a P-256 private key" in hand_over(first, f"{second}.pub")
    hand_over(first, second, code=0)
    assert json.loads((user.cwd / "policy.json").read_text())["deny"] == ["zoë"]
    assert "was last handed over" in hand_over(first, other)
    assert "has signed this policy before" in hand_over(second, first)
    user("sign", "policy.json", "--key", first)
    said = user("registry", "policy", "acme", "policy.json", "--index", server.url, code=1).stderr
    assert "to which it was handed over" in said and not server.requests
