"""An export, a carried signature, a bundle's terms, a secret and dated advisories, as one archive.

Run it with a name.
"""

import hashlib
import io
import os
import shutil
from unittest import mock

from pi_host.cli.packages import settings as package_settings
from pi_host.packages.sources.index.carriers import carrier
from tests.compatibility.sample import SAMPLES
from tests.compatibility.sample_of_a_team import write_sample
from tests.support.package_user import User
from tests.support.packages import skill, wheel_file

EXPORT_SAMPLES = SAMPLES.with_name("export_samples")
SETTINGS = "[settings.site]\nrequired = true\n[settings.TOKEN]\ntype = 'secret'\nrequired = true\n"
TERMS = "packages = [{source = 'kit', skills = ['!old'], config = {site = 'a.test'}}]"


def make(top, server):
    env = {"PATH": os.environ["PATH"], "HOME": str(top / "home"), "UV_DEFAULT_INDEX": server.index}
    user = User(top / "home", top / "project", env)
    user.cwd.mkdir(), user.agent_dir.mkdir(parents=True)
    user("trust")
    key, wheels = user.key(), user.cwd / "wheels"
    file = wheel_file(wheels, "kit", files={"pi.toml": SETTINGS} | skill("old") | skill("new"))
    data = file.read_bytes()
    name, content = carrier(file, hashlib.sha256(data).hexdigest(), user.sign(data, key))
    (wheels / name).write_bytes(content)
    user.policy(signers=[{"packages": "kit", "key": "../../acme.pub"}], blockAdvisories="high")
    user.install(server.git("team", {"pi.toml": TERMS}).at("v1"), "--index", "vendor=./wheels")
    with mock.patch.object(package_settings, "sys", mock.Mock(stdin=io.StringIO("hush"))):
        user("config", "set", "kit", "TOKEN")
    user("store", "export", top / "export")
    key.unlink()
    shutil.rmtree(user.agent_dir / "cache")


if __name__ == "__main__":
    write_sample(make, EXPORT_SAMPLES)
