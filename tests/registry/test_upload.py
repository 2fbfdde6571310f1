import base64
import io
import json
import os
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from pi_host.security.signatures.signing import generate_key, sign_with_key
from tests.registry import services
from tests.registry.site import Site
from tests.support.package_sigstore import ISSUER, RELEASES, provenance
from tests.support.packages import wheel, zipped

FILE = "bad-1.0.0-py3-none-any.whl"


def changed(**members):
    """The wheel FILE with other members. None removes one; `__` stands for its dist-info folder."""
    with zipfile.ZipFile(io.BytesIO(wheel("bad")[1])) as archive:
        files = {path: archive.read(path) for path in archive.namelist()}
    files |= {path.replace("__", "bad-1.0.0.dist-info/"): text for path, text in members.items()}
    return FILE, zipped({path: text for path, text in files.items() if text is not None})


def source(member, size):
    data, entry = io.BytesIO(), tarfile.TarInfo(member)
    entry.size = size
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        archive.addfile(entry, io.BytesIO(bytes(size)))
    return "bad-1.0.0.tar.gz", data.getvalue()


BAD = {
    "archive is damaged": (FILE, b"not a zip"),
    "is not the name of a wheel": ("../bad-1.0.0-py3-none-any.whl", wheel("bad")[1]),
    "nvalid wheel filename": ("bad.whl", wheel("bad")[1]),
    "names it other": (FILE, wheel("other")[1]),
    "gives the version 2": (FILE, wheel("bad", "2")[1]),
    "unsafe path": changed(**{"../outside.py": ""}),
    "METADATA, WHEEL and RECORD": changed(__METADATA=None),
    "METADATA is over the limit": changed(__METADATA="x" * (2 << 20)),
    "which it does not contain": changed(**{"__entry_points.txt": "[pi_host]\na = absent"}),
    "entry_points.txt cannot be read": changed(**{"__entry_points.txt": "nonsense"}),
    "unknown name `netwrok`": wheel("bad", files={"pi.toml": "[permissions]\nnetwrok = []"}),
    "depends on a URL": wheel("bad", requires=["x @ https://example.invalid/x.whl"]),
    "depends on pi_sdk": wheel("bad", requires=["pi_sdk"]),
    "has no PKG-INFO": source("bad-1.0.0/setup.py", 1),
    "PKG-INFO is over the limit": source("bad-1.0.0/PKG-INFO", 2 << 20),
    "unsafe path: /etc": source("/etc/x", 1),
}


@pytest.mark.parametrize("reason", BAD)
def test_a_bad_file_is_refused_with_its_reason_and_takes_no_name(site, reason):
    assert reason in site.upload(BAD[reason], 400).json()["message"]
    site.get("/simple/bad/", 404)


def test_the_form_must_agree_with_the_file(site, name):
    for claim in ({"sha256_digest": "0" * 64}, {"name": "other"}, {"version": "9"}, {":action": "submit"}):
        site.upload(wheel(name), 400, **claim)
    site.ask(
        "POST",
        "/legacy/",
        400,
        "owner",
        content=b"x",
        headers={"content-type": "multipart/form-data; boundary=b"},
    )
    site.ask("POST", "/legacy/", 400, "owner", json={})


def test_nothing_in_a_wheel_is_run_and_unreadable_parts_are_only_left_out(site, name, tmp_path):
    files = {
        "__init__.py": f"open({str(tmp_path / 'ran')!r}, 'w')",
        "deep.py": "(" * 5000,
        "long.py": "1+" * 100_000 + "1",
        "themes/t.json": "[]",
    }
    site.publish(name, files=files | {"prompts/p.md": "---\n- a list\n---\n", "prompts/q.md": "\0"})
    assert not (tmp_path / "ran").exists()
    assert site.get(f"/api/v1/packages/{name}").json()["contents"]["kinds"] == ["extension", "prompt"]


def test_an_upload_over_the_limit_is_refused_whether_or_not_it_states_its_length(site, name):
    for megabytes in (3, 7):
        assert (
            "limit of 2 MiB"
            in site.publish(name, files={"big": os.urandom(megabytes << 20)}, status=413).text
        )
    start = b'--b\r\nContent-Disposition: form-data; name="content"; filename="x.whl"\r\n\r\n'
    headers = {"content-type": "multipart/form-data; boundary=b"}
    site.ask("POST", "/legacy/", 413, "owner", content=iter([start, *[bytes(1 << 20)] * 8]), headers=headers)
    site.ask(
        "POST",
        "/v1/query",
        413,
        content=iter([b" " * (1 << 20)] * 2),
        headers={"content-type": "application/json"},
    )


def test_a_published_file_never_changes_under_any_spelling(site, name):
    assert [site.publish(name).json()["created"] for _ in range(2)] == [True, False]
    site.change("PUT", f"{name}/releases/1.0.0/yank")
    for spelling, version in ((name, "1.0.0"), (name.upper(), "1.0.0"), (name, "1.0")):
        assert "already exists" in site.publish(spelling, version, {"new.py": ""}, status=409).text
    site.publish(name, tag="py311-none-any", files={"pi.toml": "[permissions]"}, status=409)
    site.publish(name, "1.0", tag="py311-none-any")
    assert site.page(name)["versions"] == ["1.0.0"]


def test_of_racing_uploads_one_wins_and_its_bytes_are_served(site, name):
    racers = [(wheel(name, files={"racer": str(n)}), site.token(f"racer{n % 2}")) for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        codes = list(pool.map(lambda racer: site.upload(racer[0], None, racer[1]).status_code, racers))
    assert codes.count(200) == 1 and {*codes} <= {200, 403, 409}
    filename, data = racers[codes.index(200)][0]
    assert site.get(f"/files/{name}/{filename}").content == data
    assert site.get(f"/api/v1/packages/{name}").json()["owners"] == [f"racer{codes.index(200) % 2}"]


def test_a_crash_just_before_the_commit_leaves_nothing_and_the_version_free(site, name):
    crash = "import os, pi_registry.packages.releases as c; c.update_search_entry = lambda *_: os._exit(9)"
    with services.replicas(site.env, 1, before=crash) as doomed:
        with pytest.raises(httpx.TransportError):
            Site(site.env, doomed).publish(name, by=site.token("stranger"))
        assert doomed[0].wait() == 9
    site.get(f"/simple/{name}/", 404)
    assert site.operate("log", name) == ""
    site.publish(name, files={"other.py": ""})
    assert "files match" in site.operate("verify")


def test_a_signature_by_key_is_checked_with_no_key_given_and_then_served(site, name, tmp_path):
    signer, file = generate_key(tmp_path / "key"), wheel(name)
    generate_key(tmp_path / "other")
    good, other = (json.loads(sign_with_key(file[1], tmp_path / key)) for key in ("key", "other"))
    forged = [
        json.loads(sign_with_key(b"other bytes", tmp_path / "key")),
        good | {"messageSignature": other["messageSignature"]},  # under a fingerprint that is not its own
        good | {"messageSignature": good["messageSignature"] | {"signature": "AAAA"}},
        {},
        [],
    ]
    for bundle in [*map(json.dumps, forged), "{"]:
        assert "does not verify" in site.upload(file, 400, sigstore_bundle=bundle).text
    assert site.upload(file, sigstore_bundle=json.dumps(good)).json()["signers"][0]["name"] == signer.name
    assert site.get(f"/files/{name}/{file[0]}.sigstore.json").json() == good
    assert not site.upload(file, sigstore_bundle=json.dumps(other)).json()["created"]
    site.upload(file)
    assert site.get(f"/files/{name}/{file[0]}.sigstore.json").json() == good
    kept = site.get(f"/files/{name}/{file[0]}.signatures.json").json()["signatures"]
    assert len(kept) == 2 and good in (bundles := [each["bundle"] for each in kept]) and other in bundles


def test_a_key_of_another_type_must_come_with_the_upload(site, name):
    key, file = ed25519.Ed25519PrivateKey.generate(), wheel(name)
    signature = {"signature": base64.b64encode(key.sign(file[1])).decode()}
    bundle = json.dumps({"verificationMaterial": {"publicKey": {}}, "messageSignature": signature})
    assert "--public-key" in site.upload(file, 400, sigstore_bundle=bundle).text
    pem = key.public_key().public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    site.upload(file, sigstore_bundle=bundle, public_key=pem.decode())


def test_keyless_signatures_and_attestations_are_checked_and_served_as_provenance(site, name, sigstore):
    def attestations(data, subject):
        return provenance(sigstore.attest(data, subject))["attestation_bundles"][0]["attestations"]

    filename, data = file = wheel(name)
    for wrong in (attestations(b"other", filename), attestations(data, "other.whl"), [1], {}):
        site.upload(file, 400, attestations=json.dumps(wrong))
    site.upload(file, 400, sigstore_bundle=json.dumps(sigstore.sign(b"other")))
    good = attestations(data, filename)
    answer = site.upload(file, attestations=json.dumps(good), sigstore_bundle=json.dumps(sigstore.sign(data)))
    assert answer.json()["signers"] == [{"name": RELEASES, "issuer": ISSUER}]
    served = httpx.get(site.page(name)["files"][0]["provenance"]).json()
    assert (served["version"], served["attestation_bundles"][0]["attestations"]) == (1, good)
