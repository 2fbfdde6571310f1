"""Repositories that do not arrive in one piece, and addresses that name a part of one."""

import shutil
from pathlib import Path

import pytest

from pi_host.packages.sources.parsing import parse_source
from tests.support.packages import Repository, skill


def with_submodule(repository, path, commit, url, more=""):
    file = repository.path / ".gitmodules"
    before = file.read_text() if file.exists() else ""
    file.write_text(f'{before}[submodule "{path}"]\n\tpath = {path}\n\turl = {url}\n{more}')
    (repository.path / path).mkdir(parents=True)
    repository.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    return repository.commit({}, "v1")


def skills_of(user, name="kit"):
    return sorted(Path(file).parent.name for file in user.loaded()[name].resources["skills"])


@pytest.fixture
def kit(server):
    """Its skills are its own, in a submodule, and in one of that submodule."""
    deep = server.git("deep", {"SKILL.md": "---\nname: deep\ndescription: d\n---\n"})
    shared = with_submodule(server.git("shared", skill("shared")), "skills/deep", deep.head, deep.url)
    kit = with_submodule(server.git("kit", skill("own")), "skills/vendor", shared.head, "../shared")
    shared.commit(skill("later"))
    return kit


def test_submodules_are_fetched_locked_and_exported(user, server, kit, tmp_path):
    assert "submodules" in user.install("-l", kit.at("v1")).stderr
    assert skills_of(user) == ["deep", "own", "shared"]
    assert list(user.lock(local=True)["kit"]["submodules"]) == ["skills/vendor", "skills/vendor/skills/deep"]
    lock = user.lock_text(local=True)
    user.install(), user("update", "--yes"), user("verify")
    assert user.lock_text(local=True) == lock
    colleague, offline, unlucky = (user.colleague(name) for name in ("colleague", "offline", "unlucky"))
    colleague.install("--frozen")
    user("store", "export", "-l", tmp_path / "export")
    shutil.rmtree(server.folder / "git/deep")
    assert "its submodule skills/vendor/skills/deep" in unlucky.refused("install", "--frozen", "--yes")
    offline.install("--from", tmp_path / "export")
    assert skills_of(colleague) == skills_of(offline) == ["deep", "own", "shared"]


def test_a_folder_or_a_plugin_may_lie_in_a_submodule(user, server, kit):
    market = {"name": "m", "plugins": [{"name": "listed", "source": "./skills/vendor"}]}
    kit.commit({".claude-plugin/marketplace.json": market}, "v1")
    user.install(f"{kit.at('v1')}#plugin=listed")
    assert "shared" in skills_of(user, "listed")
    server.requests.clear()
    user.install(f"{kit.at('v1')}#subdirectory=skills/own")
    assert not any("shared" in each for each in server.requests)
    user.install(f"{kit.at('v1')}#subdirectory=skills/vendor/skills/deep")
    assert skills_of(user, "deep")


def test_policy_covers_where_a_submodule_comes_from(user, server, kit):
    user.policy(deny=["git:*/deep"])
    assert "skills/deep was left out" in user.install(kit.at("v1")).stderr
    assert not any("/git/deep" in each for each in server.requests)
    user.policy(deny=["git:*/shared"])
    assert "a submodule of kit" in user.not_loaded()


def test_a_lock_from_before_submodules_keeps_its_bytes_until_an_update(user, server, kit):
    (server.folder / "git/shared").rename(server.folder / "away")
    user.install("-l", kit.at("main"))
    assert "version = 1" in user.lock_text(local=True)
    (server.folder / "away").rename(server.folder / "git/shared")
    colleague = user.colleague()
    assert "`pi update` adds it" in colleague.install("--frozen").stderr and skills_of(colleague) == ["own"]
    colleague("update", "--yes")
    assert skills_of(colleague) == ["deep", "own", "shared"]


def test_a_tag_gains_its_submodules_in_an_update(user, server, kit):
    (server.folder / "git/shared").rename(server.folder / "away")
    user.install(kit.at("v1"))
    (server.folder / "away").rename(server.folder / "git/shared")
    commit = kit.head
    kit.commit(skill("moved"), "v1")
    user("update", "--yes")
    assert skills_of(user) == ["deep", "own", "shared"] and user.lock()["kit"]["commit"] == commit


@pytest.mark.parametrize("part", ["#subdirectory=skills", "#plugin=skills"])
def test_a_part_of_a_tag_gains_its_submodules_too(user, server, kit, part):
    market = {"name": "m", "plugins": [{"name": "skills", "source": "./skills", "skills": ["./own"]}]}
    kit.commit({".claude-plugin/marketplace.json": market}, "v1")
    (server.folder / "git/shared").rename(server.folder / "away")
    user.install(kit.at("v1") + part)
    (server.folder / "away").rename(server.folder / "git/shared")
    user("update", "--yes")
    assert "skills/vendor" in user.lock()["skills"]["submodules"]
    shutil.rmtree(server.folder / "git")
    assert "up to date" in user("update", "--yes").stderr


def test_gitmodules_may_have_a_byte_order_mark_and_a_space_in_an_address(user, tmp_path):
    shared = Repository(tmp_path / "my skills", "").commit(skill("shared"))
    kit = Repository(tmp_path / "kit", f"file://{tmp_path}/kit").commit({".gitmodules": "\ufeff"})
    user.install(with_submodule(kit, "skills/vendor", shared.head, "../my skills").at("v1"))
    assert skills_of(user) == ["shared"]


def test_whatever_does_not_arrive_is_named_once(user, server, tmp_path):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"
    kit, private = server.git("kit", skill("own") | {"model.bin": pointer}), server.git("private", skill("x"))
    with_submodule(kit, "gone", private.head, f"{server.url}/git/none")
    with_submodule(kit, "local", private.head, private.path)
    with_submodule(kit, "unwanted", private.head, private.url, "\tupdate = none\n")
    with_submodule(kit, "odd", private.head, "ext::sh -c true")
    with_submodule(kit, "login", private.head, "me:hush@127.0.0.1/private")
    said = user.install(kit.at("v1")).stderr
    assert "submodule login was left out" in said and "hush" not in said
    assert all(f"submodule {name} was left out" in said for name in ("gone", "local", "unwanted", "odd"))
    assert "Git LFS were not fetched: model.bin" in said and skills_of(user) == ["own"]
    assert "warning" not in user.install().stderr


@pytest.mark.parametrize(
    "address, location, ref, folder",
    [
        ("https://github.com/a/b/tree/main/kits/c", "https://github.com/a/b", "main", "kits/c"),
        ("https://github.com/a/b/tree/v1", "https://github.com/a/b", "v1", ""),
        ("https://github.com/a/b/blob/main/c/SKILL.md#L3", "https://github.com/a/b", "main", "c"),
        ("https://github.com/a/b/tree/main/my%20kit/", "https://github.com/a/b", "main", "my kit"),
        ("https://github.com/a/b?tab=readme-ov-file#readme", "https://github.com/a/b", "", ""),
        ("git:github.com/a/tree/tree/main/src/branch/x", "https://github.com/a/tree", "main", "src/branch/x"),
        ("https://gitlab.com/a/b/c/-/tree/dev/d?ref_type=heads", "https://gitlab.com/a/b/c", "dev", "d"),
        ("https://codeberg.org/a/b/src/branch/main/c", "https://codeberg.org/a/b", "main", "c"),
        ("https://bitbucket.org/a/b/src/main/c/", "https://bitbucket.org/a/b", "main", "c"),
        ("https://git.example.com/a/b/src/c", "https://git.example.com/a/b/src/c", "", ""),
        ("git:github.com/a/b@v1#subdirectory=x/tree/y", "https://github.com/a/b", "v1", "x/tree/y"),
    ],
)
def test_an_address_from_a_browser_is_a_source(address, location, ref, folder):
    source = parse_source(address, Path("/"))
    assert (source.location, source.want, source.subfolder) == (location, ref, folder)


def test_the_server_says_where_the_name_of_a_branch_ends(user, server):
    repository = server.git("many", {f"kits/kit/{path}": text for path, text in skill("own").items()})
    repository.git("branch", "feature/new")
    user.install(f"{repository.url}/tree/feature/new/kits/kit")
    assert user.settings()["packages"] == [f"pi-host:git:{repository.url}@feature/new#subdirectory=kits/kit"]
    assert skills_of(user) == ["own"]


def test_a_package_whose_only_files_were_never_built_says_so(user, server):
    repository = server.git("kit", {"package.json": {"pi": {"extensions": ["./dist/index.js"]}}})
    assert "lists ./dist/index.js, which it does not hold" in user.refused("install", repository.at("v1"))
