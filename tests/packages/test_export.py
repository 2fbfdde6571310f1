"""A lock's content, carried to a machine with no network."""

import json
import shutil
import subprocess

import pytest

from pi_host.packages.node import runtime
from tests.packages.test_servers import configure, publish, uvx
from tests.security.test_signed_packages import signing_repo  # noqa: F401
from tests.support.packages import program, skill, wheel_file


@pytest.fixture
def exported(user, server, tmp_path):
    key = user.key()
    server.sign(server.wheel("kit", requires=["words"]), lambda data: user.sign(data, key))
    server.wheel("words", library=True)
    server.wheel("words", library=True, tag="cp27-none-win32")
    server.npm("tips", "1.0.0", skill("tips"))
    server.wheel("httpx", "0.1.0", library=True)
    publish(server, "1.0.0")
    review = server.git("review", {f"kits/a/{path}": text for path, text in skill("review").items()})
    configure(user, True, notes=uvx("notes@1.0.0"))
    user.policy(signers=[{"packages": "kit", "key": f"{key}.pub"}])
    loose = wheel_file(tmp_path / "wheels", "loose")
    user.install("-l", "kit", "npm:tips", f"{review.at('v1')}#subdirectory=kits/a", loose, "mcp:notes")
    names = user.json("store", "export", tmp_path / "out")["files"]
    assert not [name for name in names if "win32" in name]
    assert len(user.json("store", "export", "--all-platforms", tmp_path / "out")["files"]) == len(names) + 1
    loose.unlink()
    shutil.copy(user.agent_dir / "policy.json", (island := user.colleague()).agent_dir)
    server.requests.clear()
    return island, tmp_path / "out"


def test_every_kind_installs_from_an_export_and_no_changed_byte_does(exported, user, server):
    island, out = exported
    for file in [
        each for each in sorted(out.iterdir()) if each.suffix != ".json" and "win32" not in each.name
    ]:
        good = file.read_bytes()
        file.write_bytes(good[:-30] + bytes(30))
        said = island("install", "--yes", "--from", out, code=None)
        assert "does not match its pinned hash" in said.stderr or "damaged" in said.stderr, file.name
        assert said.returncode == 1 and not island.loading()[0] and "remove the package" not in said.stderr
        file.write_bytes(good)
        shutil.rmtree(island.agent_dir / "store")
    catalogue = (out / "export.json").read_text()
    (out / "export.json").write_text(
        json.dumps({"files": {name: [] for name in json.loads(catalogue)["files"]}})
    )
    assert "as its signer" in island.refused("install", "--yes", "--from", out)
    shutil.rmtree(island.agent_dir / "store")
    (out / "export.json").write_text('{"files": {}}')
    assert "lacks" in island.refused("install", "--yes", "--from", out)
    (out / "export.json").write_text(catalogue)
    assert "warning" not in island.install("--from", out).stderr
    assert "up to date" in island.install("--from", out).stderr
    assert island.versions() == user.versions() and len(user.versions()) == 4
    assert island.json("verify", "--offline")["checked"] == 7 and not server.requests
    assert [each["level"] for each in island.json("list") if each["name"] == "kit"] == ["verified"]


def test_an_export_holds_npm_trees_and_the_runtime(user, server, tmp_path, monkeypatch):
    program("npm")
    server.npm("dep", "1.0.0", {}).update(name="dep", version="1.0.0")
    server.npm("script", "1.0.0", {"extensions/a.ts": ""}, dependencies={"dep": "^1"})
    pins = tmp_path / "runtime.json"  # a small one stands in for Pi's libraries
    pins.write_text(json.dumps({"lib": f"lib@1.0.0 {server.npm('lib', '1.0.0', {})['dist']['integrity']}"}))
    monkeypatch.setattr(runtime, "PINS", pins)
    try:
        runtime.runtime_key.cache_clear(), runtime.runtime_modules.cache_clear()
        user.install("-l", "--lock-only", "npm:script")
        assert len(user.json("store", "export", tmp_path / "out")["files"]) == 3
        server.requests.clear()
        (island := user.colleague()).install("--from", tmp_path / "out")
        assert (island.loaded()["script"].root / "node_modules/dep/package.json").exists()
        assert island.json("verify", "--offline")["ok"] and not server.requests
    finally:
        runtime.runtime_key.cache_clear(), runtime.runtime_modules.cache_clear()


def test_a_signed_tag_vouches_for_its_commit_in_an_export(user, signing_repo, tmp_path):  # noqa: F811
    signing_repo.git("tag", "--sign", "--message=One", "v1")
    user.install("-l", signing_repo.at("v1"))
    [name] = user.json("store", "export", tmp_path / "out")["files"]
    shutil.copy(user.agent_dir / "policy.json", (island := user.colleague()).agent_dir)
    signed = (tmp_path / "out" / name).read_bytes()
    other = signing_repo.commit(skill("more"))
    pack = ["git", "-C", other.path, "pack-objects", "--stdout", "--revs"]
    objects = subprocess.run(pack, input=b"HEAD\n^HEAD~\n", capture_output=True, check=True).stdout
    (tmp_path / "out" / name).write_bytes(objects)
    assert "does not hold its commit" in island.refused("install", "--yes", "--from", tmp_path / "out")
    (tmp_path / "out" / name).write_bytes(signed)
    assert "(verified)" in island.install("--from", tmp_path / "out").stderr
