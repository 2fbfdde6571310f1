import socket
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.agent import wait_for
from tests.support.packages import advisory, extension, folder, tarred, wheel, wheel_file


@pytest.fixture
def pypiserver(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    wheel_file(tmp_path / "wheels", "lint", requires=["words"])
    wheel_file(tmp_path / "wheels", "words", library=True)
    options = ["--disable-fallback", "-i", address[0], "-p", str(address[1]), "-a.", "-P."]
    command = [sys.executable, "-m", "pypiserver", "run", *options, tmp_path / "wheels"]

    def is_up():
        with socket.socket() as client:
            return client.connect_ex(address) == 0

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(is_up)
            yield f"http://{address[0]}:{address[1]}"
        finally:
            process.kill()


def test_a_team_gets_the_same_bytes_from_pypiserver(user, pypiserver):
    user.install("-l", "lint", "--index", pypiserver)
    assert "127.0.0.1" not in user.lock_text(True)
    other = user.colleague()
    other.install("--frozen")
    assert other.loaded()["lint"].digest == user.loaded()["lint"].digest


def test_a_bare_name_is_saved_with_its_version_and_all_that_it_needs_is_hashed(user, server):
    server.wheel("lint", "1.2.0", requires=["words>=1"])
    server.wheel("words", requires=["letters"], library=True)
    link = server.wheel("letters", library=True)
    user.install("--full-access", "Lint")
    assert user.settings()["packages"] == ["Lint@1.2.0"]
    assert user.lock()["letters"]["files"] == {link["filename"]: f"sha256:{link['hashes']['sha256']}"}
    assert user.versions() == {"lint": "1.2.0"}
    assert "lint 1.2.0 → words 1.0.0 → letters 1.0.0" in user("why", "letters").stdout


@pytest.mark.parametrize(
    ("source", "version"),
    [("@0.1.0", "0.1.0"), ("@^0.1", "0.1.5"), ("@~1.2", "1.2.3"), ("@^1.2", "1.3.0"), (">=1,<3", "2.0.0")],
)
def test_a_range_picks_the_newest_that_fits(user, server, source, version):
    for each in ("0.1.0", "0.1.5", "0.2.0", "1.2.3", "1.3.0", "2.0.0", "2.1.0rc1"):
        server.wheel("lint", each)
    user.install(f"lint{source}")
    assert user.versions() == {"lint": version}


def test_update_moves_ranges_and_leaves_exact_versions(user, server):
    for name in ("one", "two", "three"):
        server.wheel(name)
    user.install("one@^1", "two@1.0.0", "three@^1")
    for name in ("one", "two", "three"):
        server.wheel(name, "1.1.0")
    assert user.install().stdout == ""
    wanted = {row["name"]: (row["wanted"], row["latest"]) for row in user.json("outdated")}
    assert (wanted["one"], wanted["two"]) == (("1.1.0", "1.1.0"), ("1.0.0", "1.1.0"))
    assert user("update", "one").stdout == "~ one 1.0.0 → 1.1.0 (user)\n"
    user("update")
    assert user.versions() == {"one": "1.1.0", "two": "1.0.0", "three": "1.1.0"}


def test_adding_a_package_leaves_the_other_versions_alone(user, server):
    server.wheel("one", requires=["words"])
    server.wheel("words", library=True)
    user.install("one@^1")
    server.wheel("one", "1.1.0")
    server.wheel("words", "2.0.0", library=True)
    server.wheel("two", requires=["words"])
    assert user.install("two").stdout == "+ two 1.0.0 (user)\n"


def test_a_conflict_names_both_packages_and_changes_nothing(user, server):
    server.wheel("one", requires=["words<2"])
    server.wheel("two", requires=["middle"])
    server.wheel("middle", requires=["words>=2"], library=True)
    for version in ("1.0.0", "2.0.0"):
        server.wheel("words", version, library=True)
    user.install("one")
    said = user.refused("install", "two", "--yes")
    assert all(word in said for word in ("one", "two", "middle", "words<2", "words>=2"))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"files": {"pi.toml": "api = 2"}}, "api 2"),
        ({"requires": ["click<1"]}, "needs click<1"),
        ({"requires": ["pi-host>=99"]}, "needs pi-host>=99"),
        ({"requires": ["pi-sdk"]}, "somebody else's project"),
        ({"python": ">=3.99"}, "3.99"),
        ({"library": True}, "not a pi package"),
    ],
)
def test_a_package_that_could_not_load_is_refused(user, server, options, reason):
    server.wheel("lint", **options)
    assert reason in user.refused("install", "lint", "--yes")


def test_the_hosts_libraries_are_checked_and_never_locked(user, server):
    server.wheel("lint", requires=["click>=8", "pi-host"])
    user.install("lint")
    assert user.lock().keys() == {"lint"}


def test_the_lock_holds_what_every_platform_needs(user, server):
    server.wheel("lint", requires=['colours; sys_platform == "win32"', "fast"])
    server.wheel("colours", library=True)
    for tag in ("py3-none-any", "cp311-abi3-win_amd64"):
        server.wheel("fast", library=True, tag=tag)
    assert "colours" not in user.install("-l", "lint").stdout
    assert user.lock(True).keys() == {"lint", "colours", "fast"}
    assert len(user.lock(True)["fast"]["files"]) == 2
    user.colleague().install("--frozen")


def test_extras_bring_their_dependencies(user, server):
    server.wheel("lint", requires=['words; extra == "spell"'])
    server.wheel("words", library=True)
    user.install("lint[spell]")
    assert "words" in user.lock()


def test_a_public_namesake_cannot_replace_a_private_package(user, server, new_server):
    private = new_server("private")
    private.wheel("lint")
    server.wheel("lint", "9.0.0")
    user.install("lint>=1", "--index", f"acme={private.index}")
    user("update")
    assert user.versions() == {"lint": "1.0.0"}
    assert user.lock()["lint"]["index"] == "acme"
    private.demand_login("me", "hunter2")
    assert "401" in user.refused("install", "-l", "lint", "--yes")
    private.authorization = None
    private.documents.clear()
    assert "locked from the index acme" in user.refused("update", "--yes")


def test_a_file_uploaded_again_is_refused_and_update_does_not_adopt_it(user, server):
    server.wheel("lint")
    user.install("-l", "lint@^1")
    server.wheel("lint", files={"more.py": "x = 1"})
    other = user.colleague()
    for command in (["install", "--frozen"], ["install"], ["update"]):
        assert "does not match its pinned hash" in other.refused(*command, "--yes")


def test_a_wheel_served_under_another_name_is_refused(user, tmp_path):
    (tmp_path / "lint-2.0.0-py3-none-any.whl").write_bytes(wheel("lint", "1.0.0")[1])
    said = user.refused("install", tmp_path / "lint-2.0.0-py3-none-any.whl", "--yes")
    assert "served as lint 2.0.0, and holds lint 1.0.0" in said


def test_a_yanked_release_is_skipped_unless_locked_or_exact(user, server):
    server.wheel("lint")
    server.wheel("lint", "1.1.0")["yanked"] = "broken"
    user.install("-l", "lint@^1")
    assert user.versions() == {"lint": "1.0.0"}
    assert "yanked: broken" in user.install("-l", "lint@1.1.0").stderr
    assert "yanked: broken" in user.colleague().install("--frozen").stderr


def test_a_locked_release_that_is_yanked_with_no_successor_holds_up_no_other_update(user, server):
    lint, words = server.wheel("lint"), server.wheel("words", library=True)
    server.wheel("other", requires=["words"])
    user.install("lint@^1", "other@^1")
    lint["yanked"] = words["yanked"] = "broken"
    server.wheel("other", "1.1.0", requires=["words"])
    assert "yanked: broken" in user("update").stderr
    assert user.versions("lint: yanked: broken") == {"lint": "1.0.0", "other": "1.1.0"}
    server.wheel("lint", "1.0.1")
    user("update")
    assert user.versions("words: yanked: broken")["lint"] == "1.0.1"


def test_a_release_that_is_too_young_is_skipped_unless_locked_or_exact(user, server):
    server.wheel("lint")
    for name, version in (("lint", "1.1.0"), ("fresh", "1.0.0")):
        server.wheel(name, version)["upload-time"] = datetime.now(UTC).isoformat()
    policy = user.policy(True, minReleaseAgeDays=2)
    user.install("-l", "lint")
    assert user.versions() == {"lint": "1.0.0"}
    assert f"`minReleaseAgeDays` in {policy}" in user.refused("install", "-l", "fresh")
    user.install("-l", "lint@1.1.0")
    user.colleague().install("--frozen")


def test_install_info_and_audit_show_what_the_index_says_against_a_release(user, server, tmp_path):
    server.wheel("lint")["_advisories"] = [advisory("lint")]
    server.page("lint")["project-status"] = {"status": "deprecated", "reason": "use 2"}
    outputs = [
        user("info", "lint").stdout,
        user.install("lint").stderr,
        user.install("-l", "lint").stderr,
        user("info", "lint").stdout,
        user("audit", "-l", "--osv", server.url, code=1).stdout,
    ]
    for text in outputs:
        for words in ("deprecated: use 2", "PI-1: Leaks tokens (fixed in 1.1.0)"):
            assert text.count(words) == 1, text
    assert "unchecked" in user("info", "lint", "--offline").stdout
    server.wheel("lint", "1.1.0")
    assert "PI-1" not in user.install("lint").stderr


def test_an_indexs_credentials_are_used_and_kept_out_of_files_and_output(user, new_server):
    private = new_server("private")
    private.wheel("lint")
    private.demand_login("me", "hunter2")
    done = user.install("-l", "lint", "--index", f"acme={private.index.replace('://', '://me:hunter2@')}")
    assert "hunter2" not in repr(done)
    files = [*user.home.rglob("*"), *user.cwd.rglob("*")]
    assert not [file for file in files if file.is_file() and b"hunter2" in file.read_bytes()]
    other = user.colleague()
    other.env |= {"UV_INDEX_ACME_USERNAME": "me", "UV_INDEX_ACME_PASSWORD": "hunter2"}
    assert "401" in other.refused("install", "--frozen", "--yes")  # the project chose the host
    other.install("--frozen", "--approve")


@pytest.mark.parametrize(
    ("variable", "text"),
    [("PIP_CONFIG_FILE", "[global]\nindex-url = URL\n"), ("UV_CONFIG_FILE", 'index-url = "URL"\n')],
)
def test_the_default_index_comes_from_the_users_pip_or_uv_file(user, server, variable, text):
    server.wheel("lint")
    folder(user.home, {"config": text.replace("URL", user.env.pop("UV_DEFAULT_INDEX"))})
    user.env[variable] = str(user.home / "config")
    user.install("lint")
    assert user.lock()["lint"]["index"] == "default"


def test_a_source_archive_is_built_only_when_allowed_by_name(user, server, tmp_path):
    name, data = wheel("words", library=True)
    backend = (
        f"open({str(tmp_path / 'ran')!r}, 'w')\n"
        "def build_wheel(folder, *_):\n"
        f"    open(folder + '/{name}', 'wb').write({data!r})\n    return '{name}'\n"
    )
    files = {
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
        "backend.py": backend,
        "PKG-INFO": "Metadata-Version: 2.2\nName: words\nVersion: 1.0.0\n",
    }
    server.upload("words", "words-1.0.0.tar.gz", tarred({f"words-1.0.0/{n}": t for n, t in files.items()}))
    server.wheel("lint", requires=["words"])
    assert "--allow-build" in user.refused("install", "lint", "--yes")
    assert not (tmp_path / "ran").exists()
    user.install("lint", "--allow-build", "words")
    assert (user.loaded()["lint"].import_paths[1] / "words/__init__.py").exists()
    user("verify")


def test_a_folders_python_dependencies_are_locked(user, server):
    server.wheel("words", library=True)
    folder(user.cwd / "mine", {"extensions/a.py": extension("a"), "pi.toml": 'requires = ["words>=1"]'})
    user.install("./mine")
    assert user.lock()["mine"]["dependencies"] == ["pypi:words"]


def test_an_unknown_name_is_a_plain_error(user):
    assert "no index has absent" in user.refused("install", "absent")


def test_a_token_saved_by_login_opens_its_own_server_and_no_other(user, server):
    server.wheel("lint")
    server.demand_login("__token__", "hunter2")
    server.documents["/v1/query"] = {}
    user.write("auth.json", {"registry:http://127.0.0.1:1": {"type": "api_key", "key": "hunter2"}})
    assert "401" in user.refused("install", "lint", "--yes")
    user.write("auth.json", {f"registry:{server.url}": {"type": "api_key", "key": "hunter2"}})
    user.install("lint")
    user("audit", "--osv", server.url)


def test_a_wheel_whose_module_is_empty_runs_no_code(user, server):
    server.wheel("kit", files={"__init__.py": "", "prompts/hi.md": "Hi"})
    assert "runs no code" in user.install("kit").stderr
    assert (user.loaded()["kit"].modules, len(user.loaded()["kit"].resources["prompts"])) == ((), 1)


@pytest.mark.parametrize("spelling", [str, Path.as_uri])
def test_an_index_may_be_a_folder_and_a_server_may_not_name_a_file(user, server, spelling):
    file = wheel_file(user.home / "simple/lint", "lint", requires=["words"])
    folder(file.parent, {"index.html": f'<a href="{file.name}">{file.name}</a>'})
    server.wheel("words", library=True)
    user.env["PIP_EXTRA_INDEX_URL"] = spelling(user.home / "simple")
    user.install("lint")
    assert str(user.home) not in user.lock_text()
    server.npm("kit", "1.0.0", {})["dist"]["tarball"] = file.as_uri()
    assert "could not fetch" in user.refused("install", "npm:kit", "--yes")


def test_update_takes_a_wheel_that_was_added_later_only_if_no_locked_one_suits(user, server):
    server.wheel("fast", tag="py30-none-any")
    user.install("-l", "fast")
    server.wheel("fast", tag="py311-none-any")
    assert user("update").stdout == ""
    user.write("pi.lock", user.lock_text(True).replace("py30-none-any", "cp39-cp39-win32"), True)
    assert "Try `pi update fast`" in user.refused("install")
    user("update", "fast")
    assert "fast-1.0.0-py311-none-any.whl" in user.lock(True)["fast"]["files"]
    assert user.versions() == {"fast": "1.0.0"}


def test_an_update_names_what_the_settings_hold_back(user, server):
    server.wheel("kit", "1.0.0"), server.wheel("other", "1.0.0")
    user.install("kit", "other@^1")
    assert "Everything is up to date" in user("update").stderr
    server.wheel("kit", "1.1.0")
    for command in ("update", "diff"):
        said = user(command).stderr
        assert "For 1.1.0, run `pi install pypi:kit@1.1.0`" in said and "up to date" not in said
    assert "kit" not in user("update", "other").stderr
    assert "what is installed stays" in user.install("kit@^1").stderr
