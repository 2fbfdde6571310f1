"""What users agreed to under earlier releases still stands: no less, and no more."""

import pytest

from pi_host.security.sandbox import enforcer
from tests.compatibility.sample import unpack
from tests.compatibility.sample_of_consent import CONSENT_SAMPLES, plugin
from tests.support.model import call
from tests.support.package_user import new_server, server, user  # noqa: F401


@pytest.mark.skipif(not enforcer(), reason="nothing here can confine a process")
@pytest.mark.parametrize("name", sorted(path.name for path in CONSENT_SAMPLES.iterdir()))
def test_consent_covers_what_it_did(name, tmp_path, pi, user, server, model):  # noqa: F811
    unpack(CONSENT_SAMPLES / name, tmp_path)
    assert user.loaded()["held"].permissions.network == ("a.test",)
    model.script = [call("bash", command="true")]
    assert not pi("-p", "go").stderr
    assert "the guard says no" in model.sent("tool")[0] and "from_held" in model.tools()
    assert user.json("install", "--frozen", "--offline")["changes"] == []

    server.npm("kit", "1.1.0", plugin("PreToolUse"))
    assert "1.1.0" in user("update", "kit").stdout  # with no question
    server.npm("kit", "1.2.0", plugin("PreToolUse", "PostToolUse"))
    assert "now asks for permission to run PostToolUse hooks\n" in user.refused("update", "kit")
    assert "1.0.0" in user("rollback").stdout
