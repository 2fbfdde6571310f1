import json
import re

import certifi
import pytest

from tests.support.agent import write
from tests.support.model import call
from tests.support.packages import advisory, folder, overwrite, skill
from tests.support.sbom import cyclonedx_validator

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("with_node")]
KIT = """
import left from "left";
export default (pi) => pi.registerTool({ name: "which", label: "", description: "d", parameters: {},
    execute: async () => ({ content: [{ type: "text", text: left }] }) });
"""


def publish(server, name, version, files=None, **about):
    files = files or {"index.js": f"module.exports = '{name} {version}'"}
    published = about.pop("published", None)
    entry = server.npm(name, version, files, **about, **({"published": published} if published else {}))
    entry.update(name=name, version=version, **about)


@pytest.fixture
def kit(server):
    publish(server, "deep", "1.0.0", license="ISC")
    publish(server, "deep", "2.0.0", license="MIT OR ISC")
    publish(server, "for-mac", "1.0.0", os=["darwin"])
    scripts = {"install": "echo built > mark"}
    left = {"index.js": "module.exports = require('deep')"}
    publish(
        server, "left", "1.0.0", left, dependencies={"deep": "^1"}, scripts=scripts, bin={"left": "index.js"}
    )
    needs = {"dependencies": {"left": "^1", "deep": "^2"}, "optionalDependencies": {"for-mac": "1"}}
    publish(server, "kit", "1.0.0", {"extensions/kit.ts": KIT, **skill("kit")}, **needs)


def test_the_tree_is_locked_for_every_platform_and_restored_with_no_npm(pi, user, server, model, kit):
    said = user.install("-l", "npm:kit").stderr
    assert "4 packages, for deep, for-mac, left" in said and "--allow-build left" in said
    modules = user.lock(local=True)["kit"]["modules"]
    assert (
        modules["left/node_modules/deep"].startswith("deep@1.0.0 sha512-")
        and "os=darwin" in modules["for-mac"]
    )
    assert server.url not in user.lock_text(local=True)
    root = user.loaded()["kit"].root
    assert sorted(path.name for path in (root / "node_modules").iterdir()) == [".bin", "deep", "left"]
    assert not (root / "node_modules/left/mark").exists()
    model.script = [call("which")]
    pi("-p", "--approve", "go")
    assert model.sent("tool") == ["deep 1.0.0"]

    publish(server, "deep", "1.1.0")
    colleague = user.colleague()
    colleague.env["PATH"] = "/nonexistent"
    assert "want of Pi's libraries" in colleague.install("--frozen").stderr
    assert (
        "1.0.0"
        in (colleague.loaded()["kit"].root / "node_modules/left/node_modules/deep/index.js").read_text()
    )

    assert "dependency added: npm:deep@1.1.0" in user("diff", "-l").stdout
    user.install("-l", "--allow-build", "left", "npm:kit@1.0.0")
    user.install()
    assert (user.loaded()["kit"].root / "node_modules/left/mark").read_text() == "built\n"


def test_reports_and_policy_cover_the_tree_and_the_runtime(user, server, kit, tmp_path):
    user.install("npm:kit")
    assert "kit 1.0.0 → left 1.0.0 → deep 1.0.0" in user("why", "deep").stdout
    assert "kit 1.0.0 → @earendil-works/pi-coding-agent" in user("why", "jiti").stdout
    sbom = user.json("sbom")
    cyclonedx_validator().validate(sbom)
    licences = {each["purl"]: each.get("licenses") for each in sbom["components"]}
    assert licences["pkg:npm/deep@1.0.0"] == [{"license": {"id": "ISC"}}]
    assert licences["pkg:npm/deep@2.0.0"] == [{"expression": "MIT OR ISC"}]
    assert licences["pkg:npm/jiti@2.7.0"] == [{"license": {"id": "MIT"}}]
    assert licences["pkg:npm/for-mac@1.0.0"] is None  # it is locked, and not installed here
    records = {
        "a.json": advisory("deep", ecosystem="npm"),
        "b.json": advisory("jiti", "9.0.0", "npm", id="PI-2"),
    }
    found = user.json("audit", "--osv", folder(tmp_path / "osv", records), code=None)["findings"]
    assert sorted(each["package"] for each in found if each["id"]) == ["deep", "jiti"]
    for name in ("deep@1.0.0", "jiti"):
        user.policy(deny=[name])
        assert name in user.not_loaded() and name in user.refused("install")
    user.policy()
    overwrite(user.loaded("PI-1")["kit"].root / "node_modules/deep/index.js", "stolen")
    assert "changed since install" in user.not_loaded()
    assert re.findall(r"changed (\S+)", user("verify", code=1).stdout) == ["node_modules/deep/index.js"]
    user("store", "prune")
    assert "Restored" in user.install("--offline").stderr and user.loaded("PI-1")


def test_what_cannot_be_held_to_a_hash_or_an_age_is_refused(user, server, kit):
    publish(server, "deep", "2.1.0", published="2999-01-01T00:00:00Z")
    user.policy(minReleaseAgeDays=3)
    user.install("-l", "npm:kit")
    assert user.lock(local=True)["kit"]["modules"]["deep"].startswith("deep@2.0.0 ")
    server.documents["/npm/deep/-/2.0.0.tgz"] = server.documents["/npm/deep/-/2.1.0.tgz"]
    assert "deep@2.0.0 does not match its pinned hash" in user.colleague().refused(
        "install", "--yes", "--frozen"
    )
    for number, where in enumerate(
        ["file:../x", "someone/repository", f"{server.url}/x.tgz", "../x", "x.tgz"]
    ):
        publish(server, "loose", f"1.0.{number}", {"extensions/a.ts": ""}, dependencies={"x": where})
        assert "only a registry's can be locked" in user.refused("install", "--yes", "npm:loose")


def test_what_was_installed_before_typescript_ran_keeps_its_skills_and_asks_again(user, kit):
    user.install("-l", "npm:kit")
    lock, [state] = user.cwd / ".pi/pi.lock", user.agent_dir.glob("installed/*.json")
    old = lock.read_text().partition("[package.modules]")[0].replace('runtime = "node"\n', "")
    lock.write_text(old.replace("version = 2", "version = 1"))
    saved = json.loads(state.read_text())
    item = saved["now"]["packages"]["npm:kit"]
    del item["tree"], item["built"], item["pin"]["modules"], item["pin"]["runtime"]
    item["grant"] = {"has_code": False, "permissions": None, "run": "in-process", "code": []}
    state.write_text(json.dumps(saved))
    for _ in range(2):
        [package], [warning] = user.loading()
        assert package.resources["skills"] and not package.resources["extensions"] and "agree" in warning
        assert "does not run until" in user.install("--frozen").stderr
    assert "to run code" in user.refused("install")
    user.install()
    assert user.loaded()["kit"].resources["extensions"]


def test_npm_trusts_the_authorities_that_the_host_does(pi, user, server):
    server.npm("kit", "1.0.0", {"extensions/a.ts": ""}, dependencies={"left": "1"})
    write(pi.home / "bin/npm", '#!/bin/sh\necho "trusts $NODE_EXTRA_CA_CERTS" >&2; exit 1').chmod(0o755)
    env = {"PATH": f"{pi.home}/bin:{pi.env['PATH']}", "SSL_CERT_FILE": certifi.where()}
    assert f"trusts {certifi.where()}" in pi("install", "--yes", "npm:kit", env=env, code=1).stderr
