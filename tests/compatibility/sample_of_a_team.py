"""A lock of format 2, a restriction, an approval and a fetched policy, as one archive. Run it with a name."""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from tests.compatibility.sample import PLACE, SAMPLES, move
from tests.packages.test_servers import SERVER
from tests.support.package_server import PackageServer
from tests.support.package_user import User
from tests.support.packages import extension

TEAM_SAMPLES = SAMPLES.with_name("team_samples")
TEN_YEARS = 87_600  # the most that a policy may say


def make(top, server):
    env = {"PATH": os.environ["PATH"], "HOME": str(top / "home"), "npm_config_registry": f"{server.url}/npm"}
    user = User(top / "home", top / "project", env)
    user.cwd.mkdir(), user.agent_dir.mkdir(parents=True)
    user("trust")
    server.npm("dep", "1.0.0", {}).update(name="dep", version="1.0.0")
    script = f"#!/usr/bin/env python3\n{SERVER}\nmain()\n"
    server.npm("files", "1.0.0", {"run": script}, bin={"files": "run"}, dependencies={"dep": "^1"})
    server.npm("kit", "1.0.0", {"extensions/a.py": extension("from_kit")})
    key = user.key()
    signers = [{"packages": "kit", "key": key.with_suffix(".pub").read_text()}]
    server.documents["/p.json"] = rules = json.dumps(
        {"serial": 2, "deny": ["old"], "signers": signers}
    ).encode()
    server.documents["/p.json.sigstore.json"] = user.sign(rules, key)
    user.policy(extends={"url": f"{server.url}/p.json", "key": "../../acme.pub", "maxAgeHours": TEN_YEARS})
    user("approve", "npm:kit@1.0.0", "--key", key)
    user.install("--confine", "npm:kit@1.0.0")
    user("mcp", "add", "f", "--", "npx", "-y", "files@1.0.0")
    user("mcp", "list")
    key.unlink()
    for made_again in (user.home / ".cache", user.home / ".npm", user.agent_dir / "cache"):
        shutil.rmtree(made_again, ignore_errors=True)


def write_sample(make, samples):
    with tempfile.TemporaryDirectory() as folder, closing(PackageServer(Path(folder, "server"))) as server:
        (top := Path(folder, "top").resolve()).mkdir()
        make(top, server)
        move(top, str(top), PLACE)
        samples.mkdir(exist_ok=True)
        with tarfile.open(samples / f"{sys.argv[1]}.tar.xz", "x:xz") as archive:
            archive.add(top, ".")


if __name__ == "__main__":
    write_sample(make, TEAM_SAMPLES)
