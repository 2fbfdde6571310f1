"""Data folders' owners, a package's own file, accepted settings and a server's secret, as one archive.

Run it with a name.
"""

import os
import shutil
from pathlib import Path
from unittest import mock

from pi_host.cli.packages import settings as package_settings
from tests.compatibility.sample import SAMPLES
from tests.compatibility.sample_of_a_team import write_sample
from tests.support.package_user import User
from tests.support.packages import extension, folder

OWNER_SAMPLES = SAMPLES.with_name("owner_samples")
SETTINGS = "[settings.site]\n[settings.TOKEN]\ntype = 'secret'\n"


def make(top, server):
    env = {"PATH": os.environ["PATH"], "HOME": str(top / "home"), "npm_config_registry": f"{server.url}/npm"}
    user = User(top / "home", top / "project", env)
    user.cwd.mkdir(), user.agent_dir.mkdir(parents=True)
    files = {"extensions/a.py": extension("from_kit"), "pi.toml": SETTINGS}
    user.install(server.git("kit", files | {"package.json": {"name": "kit"}}).at("v1"))
    folder(Path(user.json("info", "kit")["data"]), {"notes": "the namesake's"})
    user("remove", "kit")
    server.npm("kit", "1.0.0", files)
    user.install("npm:kit@1.0.0")
    about = user.json("info", "kit")
    folder(Path(about["data"]), {"notes": "its own"})
    folder(Path(about["path"]), {"config.json": "{}"})
    with mock.patch.object(package_settings, "_ask", return_value={"TOKEN": "not-a-real-token"}):
        user("config", "set", "kit", "TOKEN")
    user.write("settings.json", {"packageConfig": {"kit": {"site": "a.test"}}}, local=True)
    user("trust")
    user("config", "accept", "kit", "--yes")
    user("mcp", "add", "-l", "notes", "--env", "API_TOKEN=not-a-real-one", "--", "true")
    for made_again in (user.home / ".cache", user.home / ".npm", user.agent_dir / "cache"):
        shutil.rmtree(made_again, ignore_errors=True)


if __name__ == "__main__":
    write_sample(make, OWNER_SAMPLES)
