"""Signatures at install, for every kind of source, and the signer in the lock."""

import subprocess
from functools import partial

import pytest

from tests.support.package_sigstore import ISSUER, RELEASES, Sigstore, provenance
from tests.support.packages import folder, program, skill, wheel_file


def require(user, *keys):
    user.policy(requireSignature=True, signers=[{"packages": "*", "key": f"{key}.pub"} for key in keys])


@pytest.fixture
def acme(user):
    require(user, key := user.key())
    return partial(user.sign, key=key)


@pytest.fixture
def sigstore(user, server):
    sigstore = Sigstore(server)
    user.write("root.json", sigstore.root)
    rule = {"packages": "*", "identity": "https://git.example.invalid/acme/*", "issuer": ISSUER}
    user.policy(requireSignature=True, trustedRoot="root.json", signers=[rule])
    return sigstore


def test_a_signed_wheel_installs_and_its_signer_goes_into_the_lock(user, server, acme):
    server.sign(server.wheel("lint", requires=["words"]), acme)
    server.wheel("words", library=True)
    shown = user.install("lint").stderr
    assert f"{user.lock()['lint']['signer']['key']} (verified)" in shown
    assert user.json("verify") == {"ok": True, "checked": 2, "faults": []}


def test_a_local_wheel_is_checked_against_the_bundle_beside_it(user):
    require(user, key := user.key())
    file = wheel_file(user.cwd, "lint")
    assert "requireSignature" in user.refused("install", file, "--yes")
    user("sign", file, "--key", key)
    user.install(file)
    assert user.json("list")[0]["level"] == "verified"


def test_nothing_is_unpacked_before_its_signature_is_checked(user, server, acme, monkeypatch):
    server.sign(server.wheel("lint"), lambda data: acme(data + b"x"))
    monkeypatch.setattr("pi_common.archives.unpack", lambda *_, **__: pytest.fail("unpacked"))
    assert "for other bytes" in user.refused("install", "lint", "--yes")
    user.policy()  # a wrong signature is worse than none, whatever policy asks
    assert "for other bytes" in user.refused("install", "lint", "--yes")


def test_an_old_signed_release_cannot_pass_for_a_new_one(user, server, acme):
    old = server.documents[server.wheel("lint")["url"]]
    server.sign(server.upload("lint", "lint-2.0.0-py3-none-any.whl", old), acme)
    server.documents["/files/lint-2.0.0-py3-none-any.whl.metadata"] = (
        b"Metadata-Version: 2.1\nName: lint\nVersion: 2.0.0\n"
    )
    server.page("lint")["files"][-1]["core-metadata"] = True
    assert "served as lint 2.0.0, and holds lint 1.0.0" in user.refused("install", "lint", "--yes")


@pytest.mark.parametrize("second", ["other", "unknown", None])
def test_a_changed_or_missing_signer_stops_an_update_until_it_is_accepted_by_name(user, server, second):
    keys = {name: user.key(name) for name in ("acme", "other", "unknown")}
    signers = {"lint": "acme", "another": "other"}  # a move between two keys listed for it needs no word
    user.policy(signers=[{"packages": name, "key": f"{keys[key]}.pub"} for name, key in signers.items()])
    server.sign(server.wheel("lint"), partial(user.sign, key=keys["acme"]))
    user.install("lint@^1")
    link = server.wheel("lint", "1.1.0")
    if second:
        server.sign(link, partial(user.sign, key=keys[second]))
    for command in (["update"], ["install", "lint@1.1.0"], ["update", "--accept-signer", "another"]):
        assert "--accept-signer lint" in user.refused(*command, "--yes")
    user("update", "--yes", "--accept-signer", "lint")
    assert user.versions() == {"lint": "1.1.0"}
    assert '"signer accepted"' in (user.agent_dir / "audit.jsonl").read_text()


def test_a_frozen_install_refuses_a_release_whose_signature_was_taken_away(user, server, acme):
    server.sign(link := server.wheel("lint"), acme)
    user.install("-l", "lint")
    del server.documents[f"{link['url']}.sigstore.json"]
    assert "but it is unsigned" in user.colleague().refused("install", "--frozen", "--yes")


def test_a_signer_written_into_the_lock_by_hand_earns_nothing(user, server):
    server.sign(server.wheel("lint"), partial(user.sign, key=user.key("unknown")))
    user.install("-l", "lint")
    signer = user("keygen", user.home / "acme").stdout.strip()
    user.write("pi.lock", f'{user.lock_text(True)}[package.signer]\nkey = "{signer}"\n', True)
    require(other := user.colleague(), user.home / "acme")
    assert "requireSignature" in other.refused("install", "--frozen", "--yes")


def test_a_keyless_signer_is_checked_and_stays_the_same_from_tag_to_tag(user, server, sigstore):
    server.sign(server.wheel("lint"), sigstore.sign)
    user.install("lint@^1")
    assert user.lock()["lint"]["signer"] == {"identity": RELEASES, "issuer": ISSUER}
    sigstore.identity = RELEASES + ".1"
    server.sign(server.wheel("lint", "1.1.0"), sigstore.sign)
    user("update")
    user("verify", "--offline")
    sigstore.identity = RELEASES.replace("acme", "acme-fake")
    server.sign(server.wheel("lint", "1.2.0"), sigstore.sign)
    assert "whom `signers` does not list" in user.refused("update", "--yes", "--accept-signer", "lint")


def test_a_pep_740_attestation_must_name_the_file(user, server, sigstore):
    link = server.wheel("lint")
    data, link["provenance"] = server.documents[link["url"]], "/provenance"
    server.documents["/provenance"] = provenance(sigstore.attest(data, "lint-0.9-py3-none-any.whl"))
    assert "the signature is for lint-0.9" in user.refused("install", "lint", "--yes")
    server.documents["/provenance"] = provenance(sigstore.attest(data, link["filename"]))
    user.install("lint")
    assert user.lock()["lint"]["signer"]["identity"] == RELEASES


def test_npm_provenance_must_name_the_package_and_version(user, server, sigstore):
    server.npm("@acme/kit", "1.0.0", skill("kit"))["dist"]["attestations"] = {"url": "unused"}

    def attest(name):
        bundle = sigstore.attest(server.documents["/npm/@acme/kit/-/1.0.0.tgz"], f"pkg:npm/{name}", "sha512")
        answer = {"attestations": [{"predicateType": "https://slsa.dev/provenance/v1", "bundle": bundle}]}
        server.documents["/npm/-/npm/v1/attestations/@acme/kit@1.0.0"] = answer

    for name in ("%40acme/kit@2.0.0", "kit@1.0.0"):
        attest(name)
        assert "the signature is for pkg:npm" in user.refused("install", "npm:@acme/kit", "--yes")
    attest("%40acme/kit@1.0.0")
    user.install("npm:@acme/kit")
    assert user.lock()["@acme/kit"]["signer"]["identity"] == RELEASES


@pytest.fixture(params=["ssh", "openpgp"])
def signing_repo(request, user, server, tmp_path_factory):
    """A repository that can sign, with a key that policy requires."""
    repo, home = server.git("tools", skill("one"), None), tmp_path_factory.mktemp("key")
    repo.git("config", "gpg.format", request.param)
    require(user, home / "key")
    if request.param == "ssh":
        subprocess.run([program("ssh-keygen"), "-qted25519", "-N", "", "-f", home / "key"], check=True)
        repo.git("config", "user.signingKey", home / "key")
        yield repo
        return
    gpg = folder(home, {"gpg": f'#!/bin/sh\nexec {program("gpg")} --batch --homedir {home} "$@"\n'}) / "gpg"
    gpg.chmod(0o755)
    repo.git("config", "gpg.program", gpg)
    try:
        subprocess.run([gpg, "--passphrase=", "--quick-gen-key", "Test <test@example.invalid>", "ed25519"])
        subprocess.run([gpg, "--armor", "--output", home / "key.pub", "--export"], check=True)
        yield repo
    finally:
        subprocess.run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"])


def test_a_git_tag_or_commit_is_signed_and_a_tag_cannot_be_renamed(user, signing_repo):
    repo = signing_repo
    assert "requireSignature" in user.refused("install", repo.at("main"), "--yes")
    repo.git("tag", "--sign", "--message=One", "v1")
    repo.git("update-ref", "refs/tags/v2", "refs/tags/v1")
    assert "made for another name" in user.refused("install", repo.at("v2"), "--yes")
    user.install(repo.at("v1"))
    signer = user.lock()["tools"]["signer"]
    repo.git("commit", "--allow-empty", "--gpg-sign", "--message=Two")
    user.install(repo.at("main"))
    assert user.lock()["tools"]["signer"] == signer
    user("verify")

    forged = repo.git("cat-file", "commit", "HEAD").replace("\n\nTwo", "\n\nThree") + "\n"
    commit = repo.git("hash-object", "-tcommit", "-w", folder(user.home, {"forged": forged}) / "forged")
    repo.git("update-ref", "refs/heads/main", commit)
    assert "signature does not verify" in user.refused("update", "--yes")


@pytest.mark.parametrize("signing_repo", ["ssh"], indirect=True)
def test_a_tag_that_is_signed_again_outlasts_the_old_key(user, signing_repo):
    signing_repo.git("tag", "--sign", "--message=One", "v1")
    user.install("-l", signing_repo.at("v1"))
    subprocess.run(
        [program("ssh-keygen"), "-qted25519", "-N", "", "-f", new := user.home / "new"], check=True
    )
    signing_repo.git("config", "user.signingKey", new)
    signing_repo.git("tag", "--sign", "--force", "--message=Again", "v1")
    for machine in (user.colleague(), user):
        require(machine, new)
        machine.install("--frozen")
        machine("verify")
        assert "tools" in machine.loaded()


def test_an_npm_tarball_may_be_signed_with_a_key(user, server, acme):
    server.npm("kit", "1.0.0", skill("kit"))
    server.sign({"url": "/npm/kit/-/1.0.0.tgz"}, acme)
    user.install("npm:kit")
    assert user.json("list")[0]["level"] == "verified"
