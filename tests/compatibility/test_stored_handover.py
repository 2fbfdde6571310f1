"""Handovers that earlier releases signed are followed, and those that a machine has followed bind it."""

import json

import pytest

from pi_host.security.policy.remote import RemotePolicy
from tests.compatibility.sample import unpack
from tests.compatibility.sample_of_a_handover import FILES, HANDOVER_SAMPLES
from tests.support.package_user import new_server, server, user  # noqa: F401


@pytest.mark.parametrize("name", sorted(path.name for path in HANDOVER_SAMPLES.iterdir()))
def test_the_old_key_stays_retired_and_the_new_one_counts(name, tmp_path, user, server):  # noqa: F811
    def serve(place):
        server.documents |= {f"/{file}": (place / file).read_bytes() for file in FILES}

    unpack(HANDOVER_SAMPLES / name, tmp_path)
    url = f"{server.url}/policy.json"
    user.policy(extends={"url": url, "key": "../../old.pub"})
    [copy] = (user.agent_dir / "policies").iterdir()
    copy = copy.rename(RemotePolicy(url, "", 0, user.places).path)  # it is filed under the server's address
    serve(user.cwd / "by-old-key")
    assert "has handed over" in user("policy", "--refresh", code=1).stderr
    copy.unlink()
    serve(user.cwd)
    assert json.loads(user("policy", "--json").stdout)[0]["rules"]["serial"] == 2
