"""Files that a package writes beside its code are kept, and only locked code runs."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pi_host.packages.store.artefacts import PackageStore
from tests.packages.test_other_agents import MANIFEST, hooks
from tests.support.agent import outcome
from tests.support.packages import extension, folder, overwrite, skill

CODE = {"extensions/kit.py": extension("hello"), "lib/rules.js": "", "lib/table.json": "{}"}
CODE |= {"config.json.example": "{}", ".env.sample": "", "state.md": "", "state.py": ""}
OWN = {"config.json": '{"mine": true}', "logs/today.jsonl": "{}\n", "state": "1", ".env": "A=1"}


def root(user):
    return user.loaded()["kit"].root


def own_of(user):
    return {name: (root(user) / name).read_text() for name in OWN if (root(user) / name).exists()}


@pytest.fixture
def kit(user, server):
    server.npm("kit", "1.0.0", CODE)
    user.install("npm:kit@^1")
    return folder(root(user), OWN)


def test_they_do_not_count_as_a_change(user, kit):
    for _ in range(2):
        assert own_of(user) == OWN
        user("verify")
        assert "Restored" not in user.install().stderr
    assert "tampered" not in user("audit", "--osv", user.cwd, code=None).stdout


@pytest.mark.parametrize(
    "name",
    [
        "logs/x.js",
        "lib/rules",
        "lib/table",
        "lib/node_modules/@acme/x",
        "node_modules/x/lib/y",
        "lib/package.json",
        "node_modules/x",
        "bin/tool",
        "skills/new/SKILL.md",
        "a.pth",
    ],
)
def test_what_could_run_does(user, kit, name):
    user.loaded()
    folder(kit, {name: "planted"})
    assert "its files have changed" in user.not_loaded()
    assert [each["file"] for each in user.json("verify", code=1)["faults"]] == [name]


def test_a_package_with_no_code_has_written_nothing(user, server):
    server.npm("kit", "1.0.0", skill("one"))
    user.install("npm:kit")
    folder(root(user), {"skills/one/notes.txt": "planted"})
    assert "its files have changed" in user.not_loaded()


def test_a_restore_keeps_them_and_sets_aside_what_it_replaces(user, kit):
    overwrite(kit / "lib/rules.js", "my edit")
    aside = user.install().stderr.partition("kept in ")[2].splitlines()[0].removesuffix(".")
    assert own_of(user) == OWN and not (kit / "lib/rules.js").read_text()
    assert [file.read_text() for file in user.home.joinpath(aside).rglob("*.*")] == ["my edit"]
    folder(kit, {"logs/x.js": "planted"})
    assert user.not_loaded()


def test_so_does_a_restore_that_is_cut_short(user, kit, monkeypatch):
    overwrite(kit / "lib/rules.js", "my edit")
    rename = type(kit).rename

    def stop_before_the_new_tree(path, target):
        if target == kit:
            raise OSError(28, "No space left on device")
        return rename(path, target)

    with monkeypatch.context() as patched:
        patched.setattr(type(kit), "rename", stop_before_the_new_tree)
        user("install", code=1)
    assert not kit.exists()
    user.install()
    assert own_of(user) == OWN


def test_they_follow_an_update_and_a_rollback_and_outlast_pruning(user, server, kit):
    for version in ("1.1.0", "1.2.0"):
        server.npm("kit", version, CODE)
        user("update", "--yes")
    user("store", "prune")
    assert own_of(user) == OWN and not kit.exists()
    folder(root(user), {"config.json": "newer"})
    user("rollback")
    assert user.versions() == {"kit": "1.1.0"} and own_of(user) == OWN | {"config.json": "newer"}


def test_one_whose_name_the_new_version_takes_is_set_aside(user, server, kit):
    server.npm("kit", "1.1.0", CODE | {"config.json": "shipped"})
    assert "both versions have config.json" in user("update", "--yes").stderr
    assert own_of(user) == OWN | {"config.json": "shipped"}
    [kept] = PackageStore(user.places).aside(root(user).name).glob("*/config.json")
    user("remove", "kit")
    server.npm("other", "1.0.0", skill("one"))
    user.install("npm:other")
    user("store", "prune")
    assert kept.read_text() == OWN["config.json"]


async def test_a_python_hook_or_script_does_not_spoil_its_package(user, server, model, open_agent):
    run = 'python3 "$CLAUDE_PLUGIN_ROOT/guard.py"'
    files = MANIFEST | hooks(PreToolUse=run) | {"guard.py": "import rules", "rules.py": ""}
    user.install(server.git("kit", files).at("v1"))
    assert not (await outcome(await open_agent(), model, "bash", command="true"))[0]
    user("verify")
    kit = root(user)
    await outcome(
        await open_agent(), model, "bash", command=f"PYTHONDONTWRITEBYTECODE= python3 {kit}/guard.py"
    )
    assert list(kit.glob("__pycache__/*"))
    assert root(user) == kit and not list(kit.glob("__pycache__/*"))


def test_a_file_that_comes_and_goes_disturbs_no_check(user, kit):
    stop = threading.Event()

    def save_again_and_again():
        while not stop.is_set():
            (kit / "state.tmp").write_text("{}")
            (kit / "state.tmp").rename(kit / "state.json")

    with ThreadPoolExecutor() as pool:
        saving = pool.submit(save_again_and_again)
        try:
            assert all(PackageStore(user.places).intact(kit.name) for _ in range(200))
        finally:
            stop.set()
    saving.result()
