"""What a release's page and a comparison tell a reviewer."""

import html
import re
import shlex
import subprocess
import sys

import pytest
from uv import find_uv_bin

from pi_registry.web import links
from tests.registry import services
from tests.registry.site import Site
from tests.support.packages import advisory, bundle, skill, wheel_file

SAME = "are the same"
NO_CODE = {"__init__.py": ""}
ISOLATED = {"pi.toml": "[permissions]"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    env = {"PI_REGISTRY_DATA": str(tmp_path_factory.mktemp("registry"))}
    with services.replicas(env, 1) as processes:
        site = Site(env, processes)
        site.publish("unlimited")
        site.publish("carrier", files=NO_CODE | bundle("unlimited"))
        yield site


def words(site, path):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", site.get(path).text)).split())


def setting(name, more):
    return {"pi.toml": f"[permissions]\n[settings.{name}]\n{more}"}


def test_a_link_encodes_any_name_and_version():
    assert (
        links.package_url("git:h/o/r#plugin=x", "1+a") == "/packages/git:h%2Fo%2Fr%23plugin%3Dx?version=1%2Ba"
    )


def test_compare_runs_from_older_to_newer_and_names_what_is_wrong_with_either(site, name):
    def compared(pair):
        return words(site, f"/packages/{name}/compare/{pair}")

    for version in ("1.9", "1.10", "1.11"):
        site.publish(name, version)
    assert re.findall(r'compare/(\S+)" title', site.get(f"/packages/{name}?version=1.10").text) == [
        "1.10...1.11",
        "1.9...1.10",
    ]
    assert "goes back" in compared("1.10...1.9") and "goes back" not in compared("1.9...1.10")
    assert SAME in compared("1.9...1.10")
    site.change("PUT", f"{name}/releases/1.10/yank", reason="It leaks")
    assert "1.10 was yanked. It leaks" in compared("1.9...1.10")
    assert SAME not in compared("1.10...1.11") and "Compare with 1.9" in compared("1.10...1.11")
    site.change("POST", f"{name}/advisories", **advisory(name, "1.11"))
    assert "1.10 has advisories: PI-1" in compared("1.9...1.10")
    assert SAME not in compared("1.9...1.11") and "1.9 has an advisory" in compared("1.9...1.11")
    site.change("PUT", f"{name}/releases/1.9/yank")
    page = words(site, f"/packages/{name}")
    assert SAME not in page and "no earlier release is on offer Permissions Full access" in page


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (bundle("npm:a"), bundle("npm:a", "unlimited"), "unlimited installs 1.0.0. Full access"),
        (bundle("npm:a"), bundle("npm:a", "carrier"), "carrier → unlimited installs 1.0.0. Full access"),
        (
            {"pi.toml": '[[packages]]\nsource = "unlimited"\npermissions = {}'},
            bundle("unlimited"),
            "Members' terms",
        ),
        (ISOLATED | skill("a"), ISOLATED | skill("a") | {"extensions/a.py": ""}, "Code that pi runs"),
        (skill("a"), skill("a") | {"skills/a/run.sh": "#!/bin/sh\nls"}, "Code Scripts in skills"),
        (
            ISOLATED | skill("a"),
            setting("KEY", 'type = "secret"\nrequired = true') | skill("a"),
            "KEY (required)",
        ),
        (
            setting("site", "") | skill("a"),
            setting("site", "required = true") | skill("a"),
            "Required settings site",
        ),
    ],
    ids=["member", "nested-member", "terms", "code", "script", "secret", "setting"],
)
def test_a_release_that_reaches_further_is_not_called_the_same(site, name, old, new, said):
    for version, files in (("1", old), ("2", new), ("3", new)):
        site.publish(name, version, NO_CODE | files)
    for path in ("?version=2", "/compare/1...2"):
        page = words(site, f"/packages/{name}{path}")
        assert said in page and SAME not in page
    assert SAME in words(site, f"/packages/{name}")


def test_a_nested_bundle_shows_the_versions_that_an_install_takes_and_their_advisories(site, user):
    for version in ("1.0.0", "1.2.0"):
        site.publish("pinned", version), site.publish("needed", version)
    site.change("POST", "pinned/advisories", **advisory("pinned"))
    site.publish("inner", files=NO_CODE | bundle("pinned@1.0.0", "needed"), requires=["needed<1.1"])
    site.publish("outer", files=NO_CODE | bundle("pinned@^1", "inner"))
    page = words(site, "/packages/outer")
    assert "bundle have advisories: pinned" in page and "inner → pinned@1.0.0" in page
    user.install("outer")
    shown = set(re.findall(r"(\w+)\S* installs (\S+)", page))
    assert shown == {(name, pin["version"]) for name, pin in user.lock().items() if name != "outer"}


def test_bundles_that_list_each_other_or_disagree_still_have_a_page(site):
    site.publish("hen", files=NO_CODE | bundle("egg", "unlimited@^1"))
    site.publish("egg", files=NO_CODE | bundle("hen", "unlimited@^2"))
    assert "No release here satisfies ^1 and ^2" in words(site, "/packages/hen")


def test_every_wheel_is_described_with_its_settings_and_python(site, name):
    site.publish(name, files=ISOLATED, python=">=3.11")
    second = (
        setting("site", 'required = true\ndescription = "Your Jira"')
        | skill("second")
        | {"prompts/go.md": "Go"}
    )
    file = site.publish(name, files=second, requires=["httpx"], tag="py312-none-any", python=">=3.12").json()[
        "filename"
    ]
    page = words(site, f"/packages/{name}")
    for said in (
        f"second in {file}",
        "/go",
        "Needshttpx",
        "until you set site",
        "Your Jira",
        ">=3.11 or >=3.12",
    ):
        assert said in page
    assert site.get("/api/v1/search", params={"q": name, "kind": "skill"}).json()["total"] == 1


def test_a_librarys_command_finds_its_public_dependencies_and_no_namesake(site, name, user, tmp_path):
    site.publish(name, library=True, requires=["public"])
    wheel_file(tmp_path / "index/public", "public", library=True)
    wheel_file(tmp_path / "index" / name, name, "9.0", library=True)
    for folder in (tmp_path / "index").iterdir():
        (file,) = folder.iterdir()
        (folder / "index.html").write_text(f'<a href="{file.name}">{file.name}</a>')
    _, *rest = shlex.split(re.search(r"uv pip install \S+ \S+ \S+", words(site, f"/packages/{name}"))[0])
    command = [find_uv_bin(), *rest, "--target", tmp_path / "got", "--python", sys.executable, "--no-cache"]
    subprocess.run(command, env=user.env | {"UV_DEFAULT_INDEX": (tmp_path / "index").as_uri()}, check=True)
    got = sorted(each.stem for each in (tmp_path / "got").glob("*.dist-info"))
    assert got == [f"{name.replace('-', '_')}-1.0.0", "public-1.0.0"]
