import json
import os

from tests.support.packages import advisory, folder, skill, wheel_file


def test_from_login_to_a_signed_release_that_a_policy_accepts(site, name, user, pi):
    url = site.url
    assert "pi login" in user("publish", "--index", url, code=1).stderr
    assert "not known here" in pi("login", url, input="pir_wrong\n", code=1).stderr
    assert "as owner" in pi("login", f"{url}/simple/", input=f"\ufeff{site.token('owner')}\r\n").stdout
    assert os.stat(user.agent_dir / "auth.json").st_mode & 0o077 == 0
    assert site.token("owner") not in json.dumps(user.settings())
    user("keygen", "key")
    user("new", name, "--kind", "skill")
    assert f"Published {name} 0.1.0, signed by key:" in user("publish", name, "--key", "key").stdout
    assert "Already published" in user("publish", *(user.cwd / name).glob("dist/*")).stdout
    assert [(found["name"], found["signed"]) for found in user.json("search", name, "-k", "skills")] == [
        (name, True)
    ]
    user.policy(requireSignature=True, signers=[{"packages": "*", "key": str(user.cwd / "key.pub")}])
    user.install(f"pypi:{name}")
    assert user.json("info", name)["access"] == "runs no code of its own"
    user("registry", "logout")
    assert "no token" in user("publish", name, code=1).stderr


def test_users_are_told_of_yanks_deprecations_and_advisories(site, name, user):
    def owner(*args, code=0):
        return user(*args, "--index", site.url, code=code)

    user.env["PI_REGISTRY_TOKEN"] = site.token("owner")
    site.publish(name, "1.0.0"), site.publish(name, "1.0.1")
    owner("yank", f"{name}@1.0.1", "--reason", "Broken build")
    assert "no release 7" in owner("yank", name, "7", code=1).stderr
    (user.cwd / "osv.json").write_text(json.dumps(advisory(name)))
    owner("registry", "advise", name, "osv.json")
    owner("registry", "deprecate", name, "--reason", "Use another \x1b[2J")
    said = user.install(name).stderr
    assert user.versions("PI-1") == {name: "1.0.0"}
    assert "PI-1" in said and "Use another" in said and "\x1b" not in said
    assert "Broken build" in user.install(f"{name}@1.0.1").stderr
    findings = user.json("audit", "--osv", site.url, code=1)["findings"]
    assert {finding["kind"] for finding in findings} == {"vulnerability", "yanked", "unsigned"}
    assert "(deprecated)" in owner("search", name).stdout
    owner("yank", f"{name}==1.0.1", "--undo"), owner("registry", "deprecate", name, "--undo")
    assert (site.page(name)["files"][1]["yanked"], site.page(name)["project-status"]["status"]) == (
        False,
        "active",
    )
    site.token("friend")
    assert owner("registry", "owners", name, "--add", "friend").stdout.split() == ["friend", "owner"]
    assert "undeprecate" in owner("registry", "log", name).stdout


def test_what_should_not_be_published_stays_at_home(site, name, user):
    user.env["PI_REGISTRY_TOKEN"] = site.token("owner")
    leaky = wheel_file(user.cwd, name, files={".env": "KEY=1"})
    assert "seems to hold secrets" in user("publish", leaky, "--index", site.url, code=1).stderr
    broken = folder(user.cwd / name, skill("a", "See [this](absent.md)."))
    assert "absent.md" in user("publish", broken, "--index", site.url, code=1).stderr
    site.get(f"/simple/{name}/", 404)
    assert "which registry?" in user("publish", leaky, code=1).stderr


def test_a_name_from_elsewhere_that_looks_like_one_in_the_registry_is_a_finding(site, name, user):
    name += "-linter"
    site.publish(name, "1.0.0")
    user.write("settings.json", {"packageIndexes": {"ours": f"{site.url}/simple"}})
    assert f"its name looks like {name}" in user("install", wheel_file(user.cwd, f"{name}s"), code=1).stderr
    assert "looks like" not in user.install(name).stderr
