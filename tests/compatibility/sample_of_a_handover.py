"""A policy that was handed over, and the copy of a machine that followed it. Run it with a name."""

import os
import shutil

from tests.compatibility.sample import SAMPLES
from tests.compatibility.sample_of_a_team import write_sample
from tests.support.package_user import User
from tests.support.packages import folder

HANDOVER_SAMPLES = SAMPLES.with_name("handover_samples")
FILES = ("policy.json", "policy.json.sigstore.json")


def make(top, server):
    user = User(top / "home", top / "project", {"PATH": os.environ["PATH"], "HOME": str(top / "home")})
    user.cwd.mkdir(), user.agent_dir.mkdir(parents=True)
    user("trust")
    old, new = user.key("old"), user.key("new")
    folder(user.cwd, {"policy.json": {"serial": 1}, "by-old-key/policy.json": {"serial": 9}})
    user("sign", "policy.json", "by-old-key/policy.json", "--key", old)
    user("handover", "policy.json", "--key", old, "--to", new)
    server.documents |= {f"/{name}": (user.cwd / name).read_bytes() for name in FILES}
    user.policy(extends={"url": f"{server.url}/policy.json", "key": "../../old.pub"})
    user("policy")
    old.unlink(), new.unlink()
    shutil.rmtree(user.agent_dir / "cache", ignore_errors=True)


if __name__ == "__main__":
    write_sample(make, HANDOVER_SAMPLES)
