"""A mechanism is used only once a worker has shown, on this machine, that it holds and that it works."""

import shutil
import sys

import pytest

from pi_host.security import sandbox
from pi_host.security.sandbox import proof_record
from tests.support.agent import write
from tests.support.restricted import restrict

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or any(sandbox.mechanism(name).obstacle() for name in sandbox.MECHANISMS),
    reason="this needs bubblewrap and Landlock",
)


def wrap_bwrap(pi, script):
    """Put a script in front of the real bwrap."""
    path = write(pi.home.parent / "bin/bwrap", "")
    path.write_text(f'#!/bin/sh\n{script}\nexec {shutil.which("bwrap")} "$@"\n')
    path.chmod(0o755)
    pi.env["PATH"] = f"{path.parent}:{pi.env['PATH']}"


REFUSING = 'case "$*" in *--perms*) echo "bwrap: Unknown option --perms" >&2; exit 1;; esac'


@pytest.mark.parametrize("name", sandbox.MECHANISMS)
def test_each_mechanism_that_is_here_passes(name):
    """Other tests are skipped if it does not, so this one must fail."""
    assert sandbox.proved(name).failures == {}


def test_a_mechanism_that_fails_only_with_a_real_worker_gives_way_to_the_next(pi):
    wrap_bwrap(pi, REFUSING)
    said = pi("doctor").stdout
    assert "landlock, proved" in said and "bubblewrap: a worker did not start: bwrap: Unknown option" in said


def test_bubblewrap_before_its_option_for_modes_is_used_without_it(pi):
    wrap_bwrap(pi, f'[ "$1" = --version ] && echo bubblewrap 0.4.1 && exit\n{REFUSING}')
    said = pi("doctor").stdout
    assert "bubblewrap, proved" in said and "weaker here: with bubblewrap before 0.5" in said


def test_a_mechanism_that_lets_a_denied_thing_through_is_not_used(pi):
    wrap_bwrap(pi, 'for word do shift; [ "$word" = --ro-bind ] && word=--bind; set -- "$@" "$word"; done')
    assert "not used: bubblewrap: a worker could change .git/config" in pi("doctor").stdout


def test_the_doctor_says_what_is_weaker_without_namespaces(pi):
    restrict(pi)
    said = pi("doctor").stdout
    assert "landlock, proved" in said and "cannot listen on a port" in said


def test_where_nothing_passes_the_cause_and_the_remedy_are_given(pi, model):
    restrict(pi, "old docker")
    for said in (pi("doctor", code=1).stdout, pi("-p", "go", "--sandbox", code=None).stderr):
        assert "landlock: it needs Linux 6.2" in said and "Let bwrap make user namespaces" in said
    assert not model.requests


def test_a_proof_is_kept_until_something_that_it_depends_on_changes(pi, monkeypatch):
    made = []
    monkeypatch.setattr(proof_record, "_try", lambda name: made.append(name) or True)
    monkeypatch.delenv("PI_PROOF_DIR")
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(pi.agent_dir))

    def count():
        assert proof_record.proof_of(sandbox.MECHANISMS).mechanism == "bubblewrap"
        return len(made)

    assert (count(), count()) == (1, 1)
    [kept] = pi.agent_dir.glob("cache/proofs/*")
    for number, damaged in enumerate(
        ["{", "[]", '{"mechanism": null, "has_own_network": true, "failures": {}}']
    ):
        kept.write_text(damaged)
        assert count() == number + 2
    wrap_bwrap(pi, "")
    monkeypatch.setenv("PATH", pi.env["PATH"])
    assert (count(), count()) == (5, 5)


def test_where_nothing_passes_an_install_says_why_and_that_it_gives_full_access(pi, user, server):
    server.npm("kit", "1.0.0", {"extensions/kit.ts": "export default () => {};"})
    restrict(pi, "old docker")
    said = pi("install", "npm:kit", code=1).stderr
    assert "nothing can be confined here (bubblewrap: " in said and "Let bwrap make user namespaces" in said
    assert "So kit would have full access" in said and "your consent is needed" in said
