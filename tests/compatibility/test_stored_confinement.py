"""What earlier releases stored of confinements, restrictions and recalls still holds."""

import hashlib
import json

import pytest

from pi_common.permissions import Permissions
from pi_host.security.audit.recall import Recalls
from pi_host.security.sandbox import enforcer
from tests.compatibility.sample import unpack
from tests.compatibility.sample_of_confinement import CONFINEMENT_SAMPLES, PERMISSIONS, RECALL
from tests.support.model import call
from tests.support.package_user import new_server, server, user  # noqa: F401


@pytest.mark.skipif(not enforcer(), reason="nothing here can confine a process")
@pytest.mark.parametrize("name", sorted(path.name for path in CONFINEMENT_SAMPLES.iterdir()))
def test_a_members_permissions_its_copied_file_and_a_servers_earlier_grant(name, tmp_path, pi, user, model):  # noqa: F811
    unpack(CONFINEMENT_SAMPLES / name, tmp_path)
    new = hashlib.sha256(bytes(pi.cwd)).hexdigest()[:32]  # a project's records go by its path
    [restrictions] = pi.agent_dir.glob("restrictions/" + "?" * 32 + ".json")
    restrictions.rename(restrictions.with_stem(new))
    assert user.loaded()["kit"].enforced == Permissions.from_table(PERMISSIONS)
    assert Recalls(user.places).against(["npm:old@1.0.0"]) == [RECALL]

    user.write("settings.json", {}, local=True)  # which ends trust, and not the restriction
    user.write("kit.json", '"second"')
    model.script = [call("from_kit")]
    pi("-p", "--model", "local/m", "go")
    assert model.sent("tool") == ['"second"'] and "bash" not in model.tools()
    assert not list(pi.agent_dir.rglob("*.kept")), "the record says that the package did not change its copy"

    user("rollback")
    assert json.loads((pi.agent_dir / "mcp.json").read_text())["mcpServers"]["notes"]["permissions"] == {}
