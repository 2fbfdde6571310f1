"""What confining stores, with a project's restrictions and a recall, as one archive. Run it with a name."""

import os
import shutil
from contextlib import closing

from pi_host.security.audit.findings import Finding
from pi_host.security.audit.recall import Recalls
from tests.compatibility.sample import SAMPLES
from tests.compatibility.sample_of_a_team import write_sample
from tests.conftest import Pi
from tests.support.model import ScriptedModel, call
from tests.support.package_user import User
from tests.support.packages import bundle, extension

CONFINEMENT_SAMPLES = SAMPLES.with_name("confinement_samples")
PERMISSIONS = {"agent": ["calls", "events"], "filesystem": ["~/.pi/agent/kit.json"]}
RECALL = Finding("vulnerability", "old 1.0.0", "Leaks tokens", "high", "PI-1", hint="Update it.")
READING = "open(__import__('os').path.expanduser('~/.pi/agent/kit.json')).read()"


def make(top, server):
    env = {"PATH": os.environ["PATH"], "HOME": str(top / "home"), "npm_config_registry": f"{server.url}/npm"}
    pi, user = Pi(top / "home", top / "project", env), User(top / "home", top / "project", env)
    user.write("settings.json", {"defaultTools": ["-bash"]}, local=True)
    user("trust")
    server.npm("kit", "1.0.0", {"extensions/a.py": extension("from_kit", READING)})
    server.npm("all", "1.0.0", bundle("npm:kit@1.0.0"))
    entry = {"source": "npm:all@1.0.0", "memberPermissions": {"npm:kit": PERMISSIONS}}
    user.write("settings.json", {"packages": [entry]})
    user.write("kit.json", '"first"')
    user.install()
    with closing(ScriptedModel()) as model:  # a run copies the file into the package's home
        model.configure(pi.agent_dir)
        model.script.append(call("from_kit"))
        pi("-p", "--no-session", "--model", "local/m", "go")
    user.write(
        "mcp.json", {"mcpServers": {"notes": {"command": "true", "enabled": False, "permissions": {}}}}
    )
    user("grant", "notes", "network=a.test")
    Recalls(user.places).learn({"npm:old@1.0.0": [RECALL]})
    (pi.agent_dir / "models.json").unlink()
    for made_again in (user.home / ".cache", user.home / ".npm", user.agent_dir / "cache"):
        shutil.rmtree(made_again, ignore_errors=True)


if __name__ == "__main__":
    write_sample(make, CONFINEMENT_SAMPLES)
