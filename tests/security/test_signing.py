"""`pi keygen`, `pi sign` and `pi verify FILE`, against real bundles, cosign and a private Sigstore."""

import base64
import json
import shutil
import subprocess
from contextlib import suppress

import pytest

from pi_host.security.signatures.public_keys import read_public_key
from pi_sdk import PiError
from tests.support.package_sigstore import ISSUER, RELEASES, Sigstore, provenance
from tests.support.packages import folder, program

BEACON = (
    "https://github.com/sigstore-conformance/extremely-dangerous-public-oidc-beacon"
    "/.github/workflows/extremely-dangerous-oidc-beacon.yml@refs/heads/main"
)
GITHUB = "https://token.actions.githubusercontent.com"
KEYLESS = ["happy-path-v0.3", "happy-path-intoto-in-dsse-v3", "rekor2-happy-path"]


@pytest.fixture
def real(user, shared):
    """Runs `pi verify` on a copy of one of the real bundles."""
    shutil.copytree(shared / "data/sigstore", user.cwd, dirs_exist_ok=True, copy_function=shutil.copyfile)

    def verify(case, *flags, code=0, online=False):
        root, key = (user.cwd / case / name for name in ("trusted_root.json", "key.pub"))
        usual = ["--key", key] if key.exists() else ["--identity", BEACON, "--issuer", GITHUB]
        usual += ["--trusted-root", root] * root.exists() + ["--offline"] * (not online)
        return user("verify", "a.txt", "--bundle", f"{case}/bundle.sigstore.json", *usual, *flags, code=code)

    return verify


@pytest.mark.parametrize("case", [*KEYLESS, "managed-key-happy-path"])
def test_a_real_bundle_verifies_offline_and_fails_with_one_byte_changed(user, real, case):
    assert "is signed by" in real(case).stdout
    file, path = user.cwd / "a.txt", user.cwd / case / "bundle.sigstore.json"
    data, bundle = file.read_bytes(), json.loads(path.read_text())
    file.write_bytes(b"?" + data[1:])
    assert "for other bytes" in real(case, code=1).stderr
    file.write_bytes(data)

    envelope = bundle.get("dsseEnvelope")
    holder, name = (
        (envelope["signatures"][0], "sig") if envelope else (bundle["messageSignature"], "signature")
    )
    signature = base64.b64decode(holder[name])
    holder[name] = base64.b64encode(signature[:-1] + bytes([signature[-1] ^ 1])).decode()
    path.write_text(json.dumps(bundle))
    assert "the signature does not" in real(case, code=1).stderr


@pytest.mark.parametrize("case", KEYLESS)
@pytest.mark.parametrize("flags", [["--identity", BEACON[:-1]], ["--issuer", ISSUER]])
def test_a_real_bundle_fails_for_the_wrong_identity_or_issuer(real, case, flags):
    assert f"it is signed by {BEACON}" in real(case, *flags, code=1).stderr


def test_a_real_bundle_fails_for_the_wrong_key_or_root(user, real):
    real("managed-key-happy-path", "--key", f"{user.key()}.pub", code=1)
    real("happy-path-v0.3", "--trusted-root", "rekor2-happy-path/trusted_root.json", code=1)


def test_a_digest_rewritten_to_fit_other_bytes_does_not_verify(user, real):
    path = user.cwd / "happy-path-v0.3/bundle.sigstore.json"
    bundle = json.loads(path.read_text())
    (user.cwd / "a.txt").write_text("other")
    bundle["messageSignature"]["messageDigest"] = user.sign(b"other", user.key())["messageSignature"][
        "messageDigest"
    ]
    path.write_text(json.dumps(bundle))
    assert "does not verify" in real("happy-path-v0.3", code=1).stderr


def test_a_real_attestation_verifies_in_the_form_of_pep_740(user, real):
    path = user.cwd / KEYLESS[1] / "bundle.sigstore.json"
    path.write_text(json.dumps(provenance(json.loads(path.read_text()))))
    real(KEYLESS[1])


def test_online_the_root_is_refreshed_and_the_bundled_one_serves_if_that_fails(real, monkeypatch):
    tries = []

    def unreachable(updater):
        tries.append(updater)
        raise OSError

    monkeypatch.setattr("tuf.ngclient.Updater.refresh", unreachable)
    real("happy-path-v0.3")
    assert not tries
    real("happy-path-v0.3", online=True)
    assert len(tries) == 1


def test_cosign_and_pi_read_each_others_bundles(user, server):
    def cosign(*args):
        command, env = (
            [program("cosign"), *args],
            user.env | {"COSIGN_PASSWORD": "", "HTTPS_PROXY": server.url, "TUF_MIRROR": server.url},
        )
        return subprocess.run(command, env=env, cwd=user.cwd, stdin=subprocess.DEVNULL).returncode

    # With a root and a signing configuration that name no service, cosign has no host to ask.
    root = {"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}
    config = {"mediaType": "application/vnd.dev.sigstore.signingconfig.v0.2+json"}
    folder(user.cwd, {"ours": "text", "theirs": "text", "other": "other", "root": root, "config": config})
    user("sign", "ours", "--key", key := user.key())
    check = [
        "--key",
        f"{key}.pub",
        "--bundle=ours.sigstore.json",
        "--insecure-ignore-tlog",
        "--trusted-root=root",
    ]
    assert [cosign("verify-blob", *check, file) for file in ("ours", "other")] == [0, 1]

    cosign("generate-key-pair")
    flags = [
        "--key=cosign.key",
        "--signing-config=config",
        "--trusted-root=root",
        "--bundle=theirs.sigstore.json",
    ]
    assert cosign("sign-blob", "--yes", *flags, "theirs") == 0
    user("verify", "theirs", "--key", "cosign.pub")
    user("verify", "other", "--key", "cosign.pub", "--bundle", "theirs.sigstore.json", code=1)


def test_a_key_is_private_never_overwritten_and_may_have_a_password(user):
    user.env["PI_KEY_PASSWORD"] = "hunter2"
    key = user.key()
    assert key.stat().st_mode & 0o777 == 0o600
    assert "already exists" in user("keygen", key, code=1).stderr
    user.sign(b"text", key)
    assert user.json("verify", user.home / "signed", "--key", f"{key}.pub")["ok"]
    assert "a private key" in user("verify", user.home / "signed", "--key", key, code=1).stderr
    del user.env["PI_KEY_PASSWORD"]
    assert "PI_KEY_PASSWORD" in user("sign", key, "--key", key, code=1).stderr


def test_keyless_signing_uses_the_identity_that_ci_offers(user, server):
    sigstore = Sigstore(server)
    folder(user.cwd, {"file": "text", "config": sigstore.config, "root": sigstore.root})
    server.documents["/token"] = {"value": sigstore.token()}
    user.env |= {"GITHUB_ACTIONS": "true", "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "t"}
    user.env["ACTIONS_ID_TOKEN_REQUEST_URL"] = f"{server.url}/token"
    user("sign", "file", "--trust-config", "config")
    check = ["verify", "file", "--identity", "https://git.example.invalid/acme/*", "--issuer", ISSUER]
    assert user.json(*check, "--trusted-root", "root")["signer"]["name"] == RELEASES
    user(*check, "--offline", code=1)


def test_keyless_signing_with_no_identity_and_no_terminal_names_the_flag(user, monkeypatch):
    monkeypatch.setattr("sigstore.oidc.detect_credential", lambda: None)
    assert "Pass --key" in user("sign", folder(user.cwd, {"file": ""}) / "file", code=1).stderr


def test_verifying_a_file_needs_an_expected_signer(user):
    user("verify", folder(user.cwd, {"file": ""}) / "file", "--identity", "me", code=2)


def test_a_public_key_is_read_as_pasted_and_blamed_when_damaged(user):
    key, other = user.key(), user.key("other").with_suffix(".pub").read_text()
    public, file = key.with_suffix(".pub"), folder(user.cwd, {"x": "x"}) / "x"
    user("sign", file, "--key", key)
    clean, lines = user.json("verify", file, "--key", public), public.read_text().splitlines()
    public.write_text("\ufeff" + "\r\n\r\n".join(lines))
    assert user.json("verify", file, "--key", public) == clean
    user.policy(signers=[{"packages": "*", "key": str(public)}])
    public.write_text("\n".join([*lines, other]))
    assert user.json("verify", file, "--key", public) == clean
    public.write_text("\n".join(lines[:2] + lines[3:]))
    assert f"signers[0]: {public}: a PEM public key with a part missing" in user("policy", code=1).stderr


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa"])
def test_an_openssh_key_has_its_own_fingerprint_or_is_refused_wherever_it_is_cut(tmp_path, kind):
    keygen, public = program("ssh-keygen"), tmp_path / "key.pub"
    subprocess.run([keygen, "-qt", kind, "-N", "", "-C", "", "-f", tmp_path / "key"], check=True)
    fingerprint = subprocess.check_output([keygen, "-lf", public], text=True).split()[1]
    assert read_public_key(public)[1].name == f"ssh:{fingerprint}"
    whole = public.read_text().strip()
    for end in range(len(whole)):
        for text in (whole[:end], f"{whole[:end]}\n{whole[end:]}"):
            public.write_text(text)
            with suppress(PiError):
                assert read_public_key(public)[1].name == f"ssh:{fingerprint}", text


def test_an_openssh_certificate_is_not_taken_for_a_damaged_key(tmp_path):
    keygen, key = program("ssh-keygen"), tmp_path / "key"
    subprocess.run([keygen, "-qted25519", "-N", "", "-f", key], check=True)
    subprocess.run([keygen, "-qs", key, "-I", "releases", tmp_path / "key.pub"], check=True)
    assert read_public_key(tmp_path / "key-cert.pub")[1].name.startswith("ssh:SHA256:")
