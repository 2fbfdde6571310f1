"""What was written for other agents in both scopes, with its records and consents. Run it with a name."""

import json
import os
import shutil

from tests.compatibility.sample import SAMPLES
from tests.compatibility.sample_of_a_team import write_sample
from tests.other_agents.writing import EVERY, plugin
from tests.support.package_user import User
from tests.support.packages import folder

OTHER_AGENTS_SAMPLES = SAMPLES.with_name("other_agents_samples")
THEIRS = {".mcp.json": '{\n  "mcpServers": {}\n}\n', ".codex/config.toml": '# Mine\nmodel = "x"\n'}


def make(top, server):
    env = {"PATH": os.environ["PATH"], "HOME": str(top / "home"), "npm_config_registry": f"{server.url}/npm"}
    user = User(top / "home", top / "project", env)
    user.cwd.mkdir(), user.agent_dir.mkdir(parents=True)
    user("trust")
    folder(user.cwd, THEIRS)
    for name in ("kit", "own"):
        files = {
            path: each if isinstance(each, str) else json.dumps(each) for path, each in plugin(name).items()
        }
        server.npm(name, "1.0.0", files)
    user.write("settings.json", {"packageConfig": {"kit": {"level": 1}}}, local=True)
    user.install("-l", "--full-access", "--for", EVERY, "npm:kit@1.0.0")
    user.install("--full-access", "--for", EVERY, "npm:own@1.0.0")
    for made_again in (user.home / ".cache", user.home / ".npm", user.agent_dir / "cache"):
        shutil.rmtree(made_again, ignore_errors=True)


if __name__ == "__main__":
    write_sample(make, OTHER_AGENTS_SAMPLES)
