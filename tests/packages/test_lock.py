import itertools
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pi_common.signatures import Signer
from pi_host.packages.lock import Pin, format_lock, parse_both_sides, parse_lock
from pi_sdk import PiError
from tests.support.packages import bundle, folder, skill, wheel_file


def test_the_lock_is_the_same_whatever_the_order_of_installation(user, server):
    server.wheel("one", requires=["words", 'colours; os_name == "nt"'])
    server.wheel("two", requires=["words<2", "one"])
    for name, version in (("words", "1.0.0"), ("words", "2.0.0"), ("colours", "1.0.0")):
        server.wheel(name, version, library=True)
    server.npm("kit", "1.0.0", skill("kit"))
    review = server.git("review", bundle("npm:kit@^1"))
    folder(user.cwd / "mine", skill("mine") | {"pi.toml": 'requires = ["words"]'})
    sources = ["one@^1", "two", "npm:kit", review.at("v1"), "./mine"]
    numbers, at_once = itertools.count(), user.colleague()
    at_once.install("-l", *sources)

    @settings(max_examples=6)
    @given(st.permutations(sources))
    def check(order):
        other = user.colleague(f"order{next(numbers)}")
        for source in order:
            other.install("-l", source)
        assert other.lock_text(True) == at_once.lock_text(True)

    check()


@pytest.fixture
def project(user, server):
    for name, version in itertools.product(("one", "two"), ("1.0.0", "2.0.0")):
        server.npm(name, version, skill(name))
    user.install("-l", "npm:one@^1")


@pytest.mark.parametrize("packages", [[], ["npm:one@^2"], ["npm:one@>=1"], ["npm:one@^1", "npm:two"]])
def test_frozen_fails_when_settings_and_lock_disagree(user, project, packages):
    user.write("settings.json", {"packages": packages}, True)
    assert "does not agree with the settings" in user.refused("install", "--frozen", "--yes")


def test_frozen_fails_without_a_lock(user, project):
    (user.scope(True) / "pi.lock").unlink()
    assert "does not agree" in user.refused("install", "--frozen", "--yes")


def test_a_lock_checked_out_with_crlf_and_a_bom_is_the_same_lock(user, project):
    user.write("pi.lock", "\ufeff" + user.lock_text(True).replace("\n", "\r\n"), True)
    other = user.colleague()
    files = other.snapshot()[0]
    other.install("--frozen")
    assert (other.snapshot()[0], other.versions()) == (files, {"one": "1.0.0"})


def test_a_lock_with_conflict_markers_is_repaired_and_keeps_both_sides_versions(user, server, tmp_path):
    for name in ("base", "one", "two"):
        server.npm(name, "1.0.0", skill(name))
    user.install("-l", "npm:base")
    sides = [user.colleague("ours"), user.colleague("theirs")]
    for side, name in zip(sides, ("one", "two"), strict=True):
        side.install("-l", f"npm:{name}@^1")
        server.npm(name, "1.1.0", skill(name))
    locks = [each.scope(True) / "pi.lock" for each in (sides[0], user, sides[1])]
    merged = subprocess.run(["git", "merge-file", "-p", *locks], capture_output=True, text=True).stdout
    user.write("pi.lock", merged, True)
    user.write("settings.json", {"packages": ["npm:base@1.0.0", "npm:one@^1", "npm:two@^1"]}, True)
    assert "conflict markers" in user.refused("install", "--frozen")
    user.install()
    assert user.versions() == dict.fromkeys(("base", "one", "two"), "1.0.0")
    user("install", "--frozen")


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("version = 1\n", "version = 4\n", "newer than this pi-host"),
        ("[[package]]", "[[package]", "not valid TOML"),
        ("requested", "requsted", "unknown name `requsted`"),
        ('"sha512-', '"md5-', "`files` is not valid"),
    ],
)
def test_a_damaged_lock_is_a_clear_error_and_remove_still_works(user, project, old, new, reason):
    lock = user.write("pi.lock", user.lock_text(True).replace(old, new), True)
    said = user.refused("install")
    assert reason in said
    assert str(lock) in said
    user("remove", "-l", "one")
    assert user.settings(True)["packages"] == []


def test_a_pulled_lock_does_not_load_until_it_is_installed(user, server, project):
    other = user.colleague()
    server.npm("one", "1.1.0", skill("one"))
    other("update", "--yes")
    user.write("pi.lock", other.lock_text(True), True)
    assert "Run `pi install`" in user.not_loaded()
    user("install", "--frozen")
    assert user.versions() == {"one": "1.1.0"}


def test_the_lock_holds_no_path_of_this_machine(user, tmp_path):
    user.install(folder(tmp_path / "mine", skill("mine")), wheel_file(tmp_path, "lint"))
    assert user.lock().keys() == {"mine", "lint"}
    assert str(tmp_path) not in user.lock_text()


TEXT = st.text(st.sampled_from("a[]\"'\\=#<é \t\r\u2028"), min_size=1, max_size=8)
PINS = st.builds(
    Pin,
    name=TEXT,
    id=TEXT.map("npm:{}".format),
    version=st.just("1.0"),
    requested=st.none() | TEXT,
    dependencies=st.lists(TEXT.map("npm:{}x".format), max_size=2).map(tuple),
    files=st.just({"a.tgz": "sha512-AA=="}),
    signer=st.none() | st.builds(Signer, TEXT, st.none() | TEXT),
)
LINES = ["<<<<<<< a", "=======", ">>>>>>> b", "[[package]]", "[package]", "[package.permissions]", "id = 1"]
LINES += ["signer = []", "files = 1", "dependencies = [1]", "permissions = 1", "network = 1", "version = 2"]


@given(st.lists(PINS, max_size=3, unique_by=lambda pin: pin.id), st.data())
def test_a_lock_reads_back_as_written_and_any_damage_is_a_clear_error(pins, data):
    text = format_lock(pins)
    assert parse_lock(text, Path("pi.lock")) == sorted(pins, key=lambda pin: pin.id)
    lines = text.split("\n")
    for line in data.draw(st.lists(st.sampled_from([*LINES, *lines]), max_size=4)):
        place = data.draw(st.integers(0, len(lines)))
        lines[place : place + data.draw(st.integers(0, 1))] = [line]
    with suppress(PiError):
        parse_both_sides("\n".join(lines), Path("pi.lock"))


def test_a_lock_may_be_larger_than_a_manifest():
    assert parse_lock("#" * (2 << 20) + "\nversion = 1", Path("pi.lock")) == []
