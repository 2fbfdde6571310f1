from datetime import UTC, datetime

import pytest

from tests.support.packages import folder, skill


@pytest.mark.parametrize(
    ("want", "version"),
    [
        ("", "1.3.0"),
        ("@^0.1.0", "0.1.5"),
        ("@~1.2", "1.2.3"),
        ("@next", "2.0.0-rc.1"),
        ("@0.1 || 0.2", "0.2.0"),
    ],
)
def test_ranges_and_dist_tags_choose_as_npm_does(user, server, want, version):
    for each in ("0.1.0", "0.1.5", "0.2.0", "1.2.3", "1.3.0"):
        server.npm("@acme/kit", each, skill("kit"))
    server.npm("@acme/kit", "2.0.0-rc.1", skill("kit"), tag="next")
    user.install("-l", f"npm:@acme/kit{want}")
    assert user.versions() == {"@acme/kit": version}
    assert user.settings(True)["packages"] == [f"npm:@acme/kit{want or '@1.3.0'}"]
    user.colleague().install("--frozen")


def test_a_package_for_pi_loads_its_resources_and_runs_no_script(user, server, tmp_path):
    files = {"src/index.ts": "", "say/hi.md": "Hi", "looks/dark.json": "{}", **skill("kit")}
    manifest = {
        "extensions": ["./src/index.ts"],
        "skills": ["skills"],
        "prompts": ["say/*.md"],
        "themes": ["looks"],
    }
    server.npm("kit", "1.0.0", files, pi=manifest, scripts={"postinstall": f"touch {tmp_path}/ran"})
    assert "full access" in user.install("--full-access", "npm:kit").stderr
    assert all(user.loaded()["kit"].resources[kind] for kind in manifest)
    assert not (tmp_path / "ran").exists()


def test_a_manifest_cannot_name_files_outside_its_package(user, server):
    folder(user.home, {"secret.md": "secret"})
    server.npm("kit", "1.0.0", {}, pi={"prompts": [str(user.home / "secret.md")]})
    assert "outside the package" in user.refused("install", "npm:kit", "--yes")


def test_a_tarball_that_fails_its_integrity_is_refused(user, server):
    server.npm("kit", "1.0.0", skill("kit"))
    server.documents["/npm/kit/-/1.0.0.tgz"] += b"x"
    assert "does not match its pinned hash" in user.refused("install", "npm:kit", "--yes")


def test_npmrc_gives_a_scope_its_registry_and_token(user, new_server):
    private = new_server("private")
    private.npm("@acme/kit", "1.0.0", skill("kit"))
    private.authorization, user.env["TOKEN"] = "Bearer hunter2", "hunter2"
    npmrc = f"\ufeff; ours\r\n@acme:registry = {private.url}/npm/\r\n"
    npmrc += f"//{private.host}/npm/:_authToken=${{TOKEN}}\r\n"
    folder(user.cwd, {".npmrc": npmrc})
    assert "401" in user.refused("install", "-l", "npm:@acme/kit")  # a stranger cannot spend the variables
    user.write("settings.json", {"packages": ["npm:@acme/kit"]}, True)
    user("trust")
    assert "--approve" in user.refused("install", "--yes")  # nor can one whose resources are trusted
    user.install("--approve")
    folder(user.home, {".npmrc": npmrc})
    user.install("npm:@acme/kit")
    assert "@acme/kit" in user.lock()


def test_young_and_deprecated_versions_are_passed_over(user, server):
    server.npm("kit", "1.0.0", skill("kit"))
    server.npm("kit", "1.1.0", skill("kit"))["deprecated"] = "buggy"
    server.npm("kit", "1.2.0", skill("kit"), published=datetime.now(UTC).isoformat())
    user.policy(minReleaseAgeDays=2)
    user.install("npm:kit@^1")
    assert user.versions() == {"kit": "1.0.0"}
    assert "deprecated: buggy" in user.install("npm:kit@1.1.0").stderr


def test_a_missing_package_or_version_says_what_there_is(user, server):
    server.npm("kit", "1.0.0", skill("kit"))
    assert "latest is 1.0.0" in user.refused("install", "npm:kit@^2")
    assert "404" in user.refused("install", "npm:absent")


def test_a_version_with_no_file_is_passed_over(user, server):
    server.npm("kit", "1.0.0", skill("kit"))
    odd = [{}, {"dist": None}, {"dist": {}}, {"dist": {"tarball": None}}, None]
    server.documents["/npm/kit"]["versions"] |= {f"1.1.{n}": each for n, each in enumerate(odd)}
    user.install("npm:kit@^1")
    assert user.versions() == {"kit": "1.0.0"}


def test_a_registry_with_no_scheme_is_blamed_on_npmrc(user, server):
    folder(user.home, {".npmrc": f"@acme:registry={server.host}/npm/"})
    assert "`@acme:registry` in .npmrc" in user.refused("install", "--yes", "npm:@acme/kit")
