"""What npm itself would install is what is locked. Each test runs with Node's own npm and with the newest."""

import json
import subprocess
from datetime import UTC, datetime

import pytest

from tests.plugins.node.test_dependencies import publish
from tests.support.agent import write
from tests.support.model import call
from tests.support.packages import folder, skill

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("with_node", "npm")]
EXTENSION = {"extensions/kit.ts": "export default () => {};"}


@pytest.fixture(params=["node/bin/npm", "newest-npm/node_modules/.bin/npm"], ids=["bundled", "newest"])
def npm(request, user, reference, tmp_path, with_node, monkeypatch):
    """Puts that npm first on the user's PATH, and runs it."""
    (link := tmp_path / "npm-bin/npm").parent.mkdir()
    link.symlink_to(reference / request.param)
    user.env["PATH"] = f"{link.parent}:{user.env['PATH']}"
    monkeypatch.setenv("PATH", user.env["PATH"])

    def npm(cwd, *words):
        subprocess.run([link, *words], cwd=cwd, env=user.env, check=True, capture_output=True)

    return npm


def versions_in(top):
    manifests = [each for each in top.rglob("package.json") if each.parent.parent.name == "node_modules"]
    return {str(each.parent.relative_to(top)): json.loads(each.read_text())["version"] for each in manifests}


def as_after_npm_install(npm, repository, tmp_path):
    repository.git("clone", "--quiet", ".", tmp_path / "clone")
    npm(tmp_path / "clone", "install", "--omit=dev", "--legacy-peer-deps", "--no-audit")
    return versions_in(tmp_path / "clone")


@pytest.fixture
def libraries(server):
    for version in ("1.0.0", "2.0.0"):
        publish(server, "deep", version)
    publish(
        server, "left", "1.0.0", {"index.js": "module.exports = require('deep')"}, dependencies={"deep": "^1"}
    )


def lockfile_of(npm, manifest, tmp_path):
    npm(
        folder(tmp_path / "author", {"package.json": manifest}),
        "install",
        "--package-lock-only",
        "--no-audit",
    )
    return (tmp_path / "author/package-lock.json").read_text()


def test_an_optional_dependency_that_the_registry_lacks_is_named_and_left_out(user, server):
    publish(server, "native", "1.0.0", optionalDependencies={"native-sunos": "1.0.0"})
    publish(server, "kit", "1.0.0", EXTENSION, dependencies={"native": "1"}, optionalDependencies={"no": "1"})
    assert "optional dependencies: native-sunos, no" in user.install("npm:kit").stderr
    assert list(user.lock()["kit"]["modules"]) == ["native"]


def test_workspaces_and_folders_are_linked_as_npm_links_them(
    pi, user, server, model, npm, libraries, tmp_path
):
    tool = """import found from "@kit/core";
    export default (pi) => pi.registerTool({ name: "which", label: "", description: "d", parameters: {},
        execute: async () => ({ content: [{ type: "text", text: found }] }) });"""
    root = {"name": "kit", "workspaces": ["packages/*"], "pi": {"extensions": ["packages/tool/index.ts"]}}
    root["dependencies"] = {"deep": "^2", "vendored": "file:vendor"}
    files = {
        "package.json": root | {"devDependencies": {"left": "1"}},
        "packages/tool/package.json": {
            "name": "tool",
            "version": "1.0.0",
            "dependencies": {"@kit/core": "*"},
        },
        "packages/tool/index.ts": tool,
        "packages/core/package.json": {
            "name": "@kit/core",
            "version": "1.0.0",
            "dependencies": {"deep": "^1"},
        },
        "packages/core/index.js": "module.exports = `${require('deep')}, ${require('vendored')}`",
        "vendor/package.json": {"name": "vendored", "version": "1.0.0"},
        "vendor/index.js": "module.exports = require('deep')",
        "fixtures/package.json": "{{ template }}",
    }
    repository = server.git("kit", files)
    user.install("-l", repository.at("v1"))
    assert versions_in(user.loaded()["kit"].root) == as_after_npm_install(npm, repository, tmp_path)
    assert not any("core" in each for each in server.requests)
    model.script = [call("which")]
    pi("-p", "--approve", "go")
    assert model.sent("tool") == ["deep 1.0.0, deep 2.0.0"]
    lock = user.lock_text(local=True)
    user.install(), user.install("--frozen"), user("verify")
    assert user.lock_text(local=True) == lock
    user.write("pi.lock", lock.replace('"packages/core"', '"../../.."'), local=True)
    assert "`links` is not valid" in user("install", "--frozen", code=1).stderr


NPMS_WORKSPACES = {"package.json": {"workspaces": ["./packages/*"]}}
PNPMS_WORKSPACES = {"pnpm-workspace.yaml": "packages:\n  - 'packages/*'\n"}


@pytest.mark.parametrize(
    "top, needs",
    [
        (NPMS_WORKSPACES, {"@kit/core": "*"}),
        (PNPMS_WORKSPACES, {"@kit/core": "workspace:^"}),
        (NPMS_WORKSPACES, {}),
    ],
)
def test_one_workspace_gets_the_siblings_that_it_imports_and_not_their_namesakes(
    user, server, libraries, top, needs
):
    publish(server, "@kit/core", "9.0.0")
    files = {
        **top,
        "packages/kit/package.json": {"name": "kit", "dependencies": needs},
        "packages/kit/extensions/kit.ts": "import '@kit/core/index.js';\nexport default () => {};",
        "packages/core/package.json": {
            "name": "@kit/core",
            "version": "1.0.0",
            "dependencies": {"base": "*"},
        },
        "packages/core/index.js": "module.exports = require('base')",
        "packages/base/package.json": {"name": "base", "version": "1.0.0", "dependencies": {"deep": "^1"}},
        "packages/base/index.js": "module.exports = require('deep')",
        "packages/other/package.json": {"name": "other", "dependencies": {"left": "^1"}},
    }
    user.install("-l", f"{server.git('many', files).at('v1')}#subdirectory=packages/kit")
    pin = user.lock(local=True)["kit"]
    assert (pin["siblings"], list(pin["modules"])) == (["packages/base", "packages/core"], ["deep"])
    if top is PNPMS_WORKSPACES:  # each case locks the same, and a new home takes long to fill
        user("verify")
        user = user.colleague()
        user.install("--frozen")
    script, root = "console.log(require('@kit/core'))", user.loaded()["kit"].root
    assert subprocess.check_output(["node", "-e", script], cwd=root, text=True) == "deep 1.0.0\n"


def test_a_sibling_that_was_never_built_is_named(user, server):
    files = {
        "packages/kit/package.json": {"name": "kit", "dependencies": {"core": "*", "built": "*"}},
        "packages/kit/extensions/kit.ts": "export default () => {};",
        "packages/core/package.json": {"name": "core", "exports": {".": {"default": "./dist/index.js"}}},
        "packages/built/package.json": {"name": "built", "main": "index.js"},
        "packages/built/index.js": "",
    }
    repository = server.git("many", NPMS_WORKSPACES | files)
    said = user.install(f"{repository.at('v1')}#subdirectory=packages/kit").stderr
    assert "core, which it names, lacks ./dist/index.js" in said and "workspace built" not in said


@pytest.mark.parametrize("name", ["package-lock.json", "npm-shrinkwrap.json"])
def test_a_repositorys_lockfile_counts_as_it_does_for_npm(user, server, npm, libraries, tmp_path, name):
    manifest = {"name": "kit", "dependencies": {"left": "^1"}}
    repository = server.git(
        "kit", EXTENSION | {"package.json": manifest, name: lockfile_of(npm, manifest, tmp_path)}
    )
    publish(server, "deep", "1.5.0")
    user.install(repository.at("v1"))
    assert versions_in(user.loaded()["kit"].root) == as_after_npm_install(npm, repository, tmp_path)


def test_a_repositorys_overrides_count(user, server, npm, libraries, tmp_path):
    manifest = {"name": "kit", "dependencies": {"left": "^1"}, "devDependencies": {"deep": "2.0.0"}}
    repository = server.git("kit", EXTENSION | {"package.json": manifest | {"overrides": {"deep": "$deep"}}})
    user.install(repository.at("v1"))
    found = versions_in(user.loaded()["kit"].root)
    assert found == as_after_npm_install(npm, repository, tmp_path) and found["node_modules/deep"] == "2.0.0"


def test_a_published_shrinkwrap_counts_as_it_does_for_npm(user, server, npm, libraries, tmp_path):
    about = {"dependencies": {"left": "^1"}}
    shrinkwrap = lockfile_of(npm, {"name": "kit", "version": "1.0.0", **about}, tmp_path)
    files = EXTENSION | {"npm-shrinkwrap.json": shrinkwrap}
    publish(server, "kit", "1.0.0", files, **about, overrides={"deep": "2.0.0"}, _hasShrinkwrap=True)
    publish(server, "deep", "1.5.0")
    user.install("npm:kit")
    npm(folder(tmp_path / "theirs", {"package.json": {}}), "install", "kit", "--no-audit")
    [theirs] = [
        version for path, version in versions_in(tmp_path / "theirs").items() if path.endswith("/deep")
    ]
    assert versions_in(user.loaded()["kit"].root)["node_modules/deep"] == theirs


def test_a_lockfile_does_not_get_round_a_cooldown(user, server, npm, libraries, tmp_path):
    publish(server, "deep", "1.5.0", published=datetime.now(UTC).isoformat())
    manifest = {"name": "kit", "dependencies": {"deep": "^1.0.0 <2"}}
    lock = lockfile_of(npm, manifest, tmp_path)
    user.policy(minReleaseAgeDays=7)
    repository = server.git("kit", EXTENSION | {"package.json": manifest, "package-lock.json": lock})
    assert "leaves out deep@1.5.0" in user.install(repository.at("v1")).stderr
    assert user.lock()["kit"]["modules"]["deep"].startswith("deep@1.0.0 ")


def test_a_switch_from_pi_keeps_its_dependencies_too(user, server, npm, libraries):
    publish(server, "kit", "1.0.0", EXTENSION, dependencies={"left": "^1"})
    publish(server, "other", "1.0.0", dependencies={"deep": "^2"})
    npm(folder(user.agent_dir / "npm", {"package.json": {}}), "install", "other", "kit", "--no-audit")
    publish(server, "deep", "1.5.0"), publish(server, "left", "1.1.0")
    user.write("settings.json", {"packages": ["npm:kit"]})
    user.install()
    assert sorted(versions_in(user.loaded()["kit"].root).values()) == ["1.0.0", "1.0.0"]


def test_a_plugins_hook_gets_its_dependencies(pi, user, server, model, npm, libraries, tmp_path):
    manifest = {"name": "kit", "dependencies": {"left": "^1"}}
    hook = {"type": "command", "command": 'node "${CLAUDE_PLUGIN_ROOT}/hook.js"'}
    files = {
        ".claude-plugin/plugin.json": {"name": "kit"},
        "hooks/hooks.json": {"hooks": {"SessionStart": [{"hooks": [hook]}]}},
        "hook.js": "console.log(`found ${require('left')}`)",
        "package.json": manifest,
        "package-lock.json": lockfile_of(npm, manifest, tmp_path),
    }
    repository = server.git("kit", files)
    publish(server, "deep", "1.5.0")
    user.install("-l", repository.at("v1"))
    user.colleague().install("--frozen"), user("verify")
    model.script = ["Hello."]
    pi("-p", "--approve", "go")
    assert "found deep 1.0.0" in json.dumps(model.requests[-1])

    repository.commit({"package.json": {"dependencies": {"left": "github:someone/left"}}}, "v2")
    assert "installed without its npm packages" in user.install("-l", repository.at("v2")).stderr
    assert "warning" not in user.install().stderr


def test_npm_command_is_used_where_path_has_no_npm(user, server, libraries, reference, tmp_path, monkeypatch):
    publish(server, "kit", "1.0.0", EXTENSION, dependencies={"left": "^1"})
    wrapper = write(tmp_path / "wrapper", f'#!/bin/sh\nshift\nPATH={user.env["PATH"]} exec "$@"\n')
    wrapper.chmod(0o755)
    user.env["PATH"] = str(tmp_path / "nothing")
    user.write("settings.json", {"npmCommand": ["pnpm"]})
    assert "only npm can choose" in user.refused("install", "--yes", "npm:kit")
    user.write("settings.json", {"npmCommand": ["false"]}, local=True)
    user.write("settings.json", {"npmCommand": [str(wrapper), "--", "npm"]})
    assert "TypeScript extensions will not run: node is needed" in user.install("-l", "npm:kit").stderr
    assert sorted(user.lock(local=True)["kit"]["modules"]) == ["deep", "left"]


@pytest.mark.parametrize("place", ["user", "variable", "global"])
def test_a_token_is_found_and_sent_wherever_npm_would(user, server, new_server, libraries, tmp_path, place):
    publish(server, "kit", "1.0.0", EXTENSION, dependencies={"left": "^1"})
    for path in [path for path in server.documents if path.endswith(".tgz")]:
        server.documents[f"/files{path}"] = server.documents.pop(path)
    for page in (page for page in server.documents.values() if isinstance(page, dict)):
        for release in page["versions"].values():
            release["dist"]["tarball"] = release["dist"]["tarball"].replace("/npm/", "/files/npm/")
    server.authorization, key = "Bearer Secret", f"//{server.host}/npm/:_authToken"
    if place == "variable":
        user.env[f"npm_config_{key}"] = "Secret"
    else:
        user.env["PREFIX"] = str(tmp_path / "prefix")
        write(user.home / ".npmrc" if place == "user" else tmp_path / "prefix/etc/npmrc", f"{key}=Secret\n")
    user.install("npm:kit")
    assert sorted(user.lock()["kit"]["modules"]) == ["deep", "left"]

    elsewhere = new_server("elsewhere")
    server.npm("moved", "1.0.0", skill("moved"))["dist"] = elsewhere.npm("moved", "1.0.0", skill("moved"))[
        "dist"
    ]
    user.install("npm:moved")
    assert set(elsewhere.logins) == {None}


def test_the_install_names_a_newer_pi_a_newer_node_and_a_file_that_was_never_built(user, server):
    about = {"peerDependencies": {"@earendil-works/pi-coding-agent": ">=99.1"}, "engines": {"node": "^99"}}
    server.npm("kit", "1.0.0", EXTENSION, **about, pi={"extensions": ["extensions", "./dist/more.js"]})
    said = user.install("npm:kit").stderr
    assert "pi-coding-agent >=99.1" in said and "Node ^99" in said and "lists ./dist/more.js" in said
    older = {"peerDependencies": {"@earendil-works/pi-coding-agent": "^0.70.0"}, "engines": {"node": ">=18"}}
    server.npm("kit", "2.0.0", EXTENSION, **older)
    assert "warning" not in user.install("npm:kit").stderr


def test_the_install_says_that_node_is_too_old(user, server, tmp_path):
    write(tmp_path / "npm-bin/node", "#!/bin/sh\necho v20.11.0\n").chmod(0o755)
    server.npm("kit", "1.0.0", EXTENSION), server.npm("other", "1.0.0", EXTENSION)
    assert user.install("npm:kit", "npm:other").stderr.count("Node 20.11, which is too old") == 1


DEEP = '{"a":' * 800 + "1" + "}" * 800


def locking(entry):
    return {"package-lock.json": {"lockfileVersion": 3, "packages": {"node_modules/deep": entry}}}


@pytest.mark.parametrize(
    "files, said",
    [
        (locking({"version": "1.0.0", "integrity": 5}), "not in the form that npm writes"),
        ({"package-lock.json": DEEP}, "not in the form that npm writes"),
        ({"package.json": f'{{"overrides": {DEEP}}}'}, "nested deeper"),
        (
            locking({"version": "1.5.0", "integrity": "sha512-AAAA"}),
            "does not have its dependency deep@1.5.0",
        ),
    ],
    ids=["a number for a hash", "a deep lockfile", "deep overrides", "a release that is gone"],
)
def test_what_is_wrong_with_a_repositorys_npm_files_is_named(user, server, libraries, files, said):
    repository = server.git("kit", EXTENSION | {"package.json": {"dependencies": {"deep": "^1"}}} | files)
    assert said in user.refused("install", "--yes", repository.at("v1"))
