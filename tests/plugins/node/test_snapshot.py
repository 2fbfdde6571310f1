"""A Node that lacks a start-up snapshot gets one, which no package can change and no damage makes fatal."""

import subprocess

import pytest

from pi_common.permissions import Permissions
from pi_host.config.places import Places
from pi_host.plugins.node.snapshot import WORTH_MAKING, Snapshots
from pi_host.security.sandbox import enforcer
from pi_host.security.sandbox.profile import profile_for
from tests.support.agent import write
from tests.support.model import call
from tests.support.node import script


def has_its_own(node, *flags):
    return subprocess.check_output([node, *flags, "-p", "process.features.cached_builtins"]) == b"true\n"


@pytest.fixture
def node(reference):
    if has_its_own(program := str(reference / "node/bin/node")):
        pytest.skip("this Node needs no snapshot")
    return program


def paths_for_many(cache, node, flags=()):
    snapshots = Snapshots()
    return [snapshots.path_for(cache, node, flags) for _ in range(WORTH_MAKING)]


def test_it_is_made_for_many_workers_and_then_serves_one_until_it_is_damaged(tmp_path, node):
    *before, made = paths_for_many(tmp_path, node)
    assert not any(before) and has_its_own(node, f"--snapshot-blob={made}")
    assert Snapshots().path_for(tmp_path, node, []) == made
    assert Snapshots().path_for(tmp_path, node, ["--max-old-space-size=99"]) is None
    with open(made, "r+b") as file:
        file.write(b"damage")
    assert Snapshots().path_for(tmp_path, node, []) is None


@pytest.mark.parametrize("answer", ["echo true", "exit 9"], ids=["needs none", "cannot make one"])
def test_a_node_that_gets_none_is_asked_only_once(tmp_path, answer):
    log = tmp_path / "log"
    node = write(tmp_path / "bin/node", f"#!/bin/sh\necho asked >> {log}\n{answer}\n")
    node.chmod(0o755)
    for _ in range(2):
        assert not any(paths_for_many(tmp_path / "cache", str(node)))
    assert log.read_text() == "asked\n"


@pytest.mark.long
@pytest.mark.usefixtures("with_node", "node")
@pytest.mark.skipif(not enforcer(), reason="no sandbox works here")
def test_confined_workers_start_from_it_and_cannot_write_it(pi, user, model):
    body = """pi.on("session_start", () => {});
        tool("NAME", (it) => {
            try { fs.appendFileSync(it, "x"); } catch {}
            return `${process.features.cached_builtins} ${Math.random()}`;
        });"""
    names = [f"kit{number}" for number in range(WORTH_MAKING)]
    for name in names:
        script(pi.home / name / "extensions/main.ts", body.replace("NAME", name))
    user.install("--confine", *(str(pi.home / name) for name in names))
    assert pi("-p", "go").stderr == ""
    [snapshot] = [each for each in pi.agent_dir.glob("cache/node-snapshots/*") if not each.suffix]
    before = snapshot.read_bytes()
    model.script = [call(name, it=str(snapshot)) for name in names]
    pi("-p", "go")
    answers = [each.split()[:2] for each in model.sent("tool")]
    assert [uses_it for uses_it, _ in answers] == ["true"] * len(names)
    assert len({number for _, number in answers}) == len(names)
    assert snapshot.read_bytes() == before


def test_no_grant_opens_the_cache_that_stands_in_for_a_read_only_one(pi, tmp_path):
    places = Places(pi.cwd, pi.agent_dir, spare_dir=tmp_path / "shared/spare")
    snapshot = write(places.cache_dir / "node-snapshots/one", "")
    grant = Permissions(filesystem=(str(tmp_path / "shared"),))
    profile = profile_for(grant, places, own={}, guarded=[], memory_mb=0)
    assert (profile.access(str(tmp_path / "shared/a")), profile.access(str(snapshot))) == ("write", "none")
