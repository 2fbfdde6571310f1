import json
import shutil

import pytest

from tests.support.packages import overwrite, skill, wheel_file


@pytest.mark.parametrize("kind", ["index", "npm", "git"])
def test_verify_names_each_file_the_package_does_not_load_and_install_repairs_it(user, server, kind):
    files = skill("one") | skill("two")
    server.wheel("kit", files=files)
    server.npm("kit", "1.0.0", files)
    user.install({"index": "kit", "npm": "npm:kit", "git": server.git("kit", files).at("v1")}[kind])
    root = user.loaded()["kit"].root
    overwrite(root / "skills/one/SKILL.md", "changed")
    overwrite(root / "__pycache__/kit.cpython-311.pyc", "planted")
    (root / "skills/two/SKILL.md").unlink()
    assert "its files have changed" in user.not_loaded()
    faults = [(f["problem"], f["file"].removeprefix("kit/")) for f in user.json("verify", code=1)["faults"]]
    assert faults == [
        ("added", "__pycache__/kit.cpython-311.pyc"),
        ("changed", "skills/one/SKILL.md"),
        ("missing", "skills/two/SKILL.md"),
    ]
    assert "Restored the files of kit" in user("install", "--offline").stderr
    user("verify")
    assert "kit" in user.loaded()


def test_a_changed_library_stops_the_package_that_needs_it(user, server):
    server.wheel("lint", requires=["words"])
    server.wheel("words", library=True)
    user.install("lint")
    overwrite(user.loaded()["lint"].import_paths[1] / "words/__init__.py", "changed")
    assert "its dependency words" in user.not_loaded()
    assert "tampered  words" in user("audit", "--osv", user.cwd, code=1).stdout


@pytest.mark.parametrize("source", ["kit", "npm:kit"])
def test_verify_goes_by_the_lock_even_if_the_stores_record_was_changed_to_match(user, server, source):
    server.wheel("kit", files=skill("one"))
    server.npm("kit", "1.0.0", skill("one"))
    user.install(source)
    (user.loaded()["kit"].root / "skills/one/SKILL.md").unlink()
    [path] = (user.agent_dir / "store/v1/records").iterdir()
    record = json.loads(path.read_text())
    record["files"] = {name: value for name, value in record["files"].items() if "SKILL" not in name}
    path.write_text(json.dumps(record))
    assert "does not match the lock" in user("verify", code=1).stdout
    assert user.not_loaded()
    user("install")
    user("verify")


@pytest.mark.parametrize("part", ["archives", "records", "trees"])
def test_install_repairs_whatever_part_of_the_store_is_gone(user, server, part):
    server.npm("kit", "1.0.0", skill("one"))
    user.install("npm:kit")
    shutil.rmtree(user.agent_dir / "store/v1" / part)
    user("verify", code=1)
    user("install", "--frozen")
    user("verify")


def test_verify_checks_signatures_again_under_todays_policy(user):
    key, file = user.key(), wheel_file(user.cwd, "lint")
    user("sign", file, "--key", key)
    user.policy(signers=[{"packages": "*", "key": f"{key}.pub"}])
    user.install(file)
    user("verify")
    user.policy(requireSignature=True)
    assert "does not verify" in user("verify", code=1).stdout
    assert "requireSignature" in user.not_loaded()


def test_verify_fails_for_what_is_locked_and_not_installed(user, server):
    server.npm("kit", "1.0.0", skill("one"))
    user.install("-l", "npm:kit")
    assert "kit (project): not installed" in user.colleague()("verify", code=1).stdout
