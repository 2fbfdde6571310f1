"""Confinement starts any program, not only Python."""

import socket
import subprocess
import sys

import pytest

from pi_common.permissions import Permissions
from pi_host.config.places import Places
from pi_host.security import sandbox
from pi_host.security.sandbox import entry
from pi_host.security.sandbox.profile import profile_for
from pi_sdk.wire import dumps
from tests.support.agent import write


@pytest.mark.parametrize("name", sandbox.MECHANISMS)
def test_a_shell_gets_the_rest_of_stdin_and_only_its_grant(pi, name):
    if not sandbox.works(name):
        pytest.skip(f"{name} does not work here")
    inside, outside = write(pi.cwd / "a", "inside\n"), write(pi.home / "b", "outside\n")
    profile = profile_for(
        Permissions(filesystem=("workspace:read",)),
        Places(pi.cwd, pi.agent_dir),
        own={},
        guarded=(),
        memory_mb=0,
    )
    profile = profile._replace(may_exec=True)
    script = f"read a; read b < {inside}; read c < {outside}; echo $a $b $c; /bin/echo child; :"
    ours, theirs = socket.socketpair()
    with ours, theirs:
        setup = dumps(
            {"mechanism": name, "profile": list(profile), "handover": theirs.fileno(), "proxyPort": None}
        )
        command = [*sandbox.mechanism(name).command(profile, None), sys.executable, "-m", entry.__name__]
        given = b"%d\n%stold\n" % (len(setup), setup)
        done = subprocess.run(
            [*command, "/bin/sh", "-c", script],
            input=given,
            pass_fds=[theirs.fileno()],
            capture_output=True,
            cwd=pi.cwd,
        )
    assert done.stdout == b"told inside\n"
