"""A registry with an organisation, reviews and a mirror, as one archive. Run it with a name."""

import json
import os
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from tests.compatibility.sample import SAMPLES
from tests.registry import services
from tests.registry.site import Site
from tests.support.package_server import PackageServer
from tests.support.package_user import User
from tests.support.packages import advisory, skill, wheel_file

REGISTRY_SAMPLES = SAMPLES.with_name("registry_samples")


def publish(site, admin, reviewer, server):
    key = admin.key()
    for version in ("1.0.0", "1.1.0", "1.2.0"):
        admin("publish", wheel_file(admin.home / version, "acme-branches", version), "--key", key)
    reviewer("registry", "approve", "acme-branches@1.0.0", "--note", "Fine", "--key", reviewer.key())
    reviewer("registry", "reject", "acme-branches@1.1.0", "--note", "Why the network?")
    (record := admin.home / "advisory.json").write_text(json.dumps(advisory("acme-branches")))
    admin("registry", "advise", "acme-branches", record)
    (policy := admin.home / "policy.json").write_text('{"serial": 1}')
    admin("sign", policy, "--key", key), admin("registry", "policy", "acme", policy)
    site.get("/files/acme-branches/acme_branches-1.0.0-py3-none-any.whl", by="reviewer")


def mirror(site, admin, reviewer, server):
    server.npm("leaf", "1.0.0", {}).update(name="leaf", version="1.0.0")
    server.npm("@scope/kit", "1.0.0", skill("a") | {"skills/a/run.js": ""}, dependencies={"leaf": "1"})
    server.wheel("words", library=True), server.wheel("counter", requires=["words"])
    sources = ["npm:@scope/kit", "counter", server.git("plugin", skill("b")).at("v1")]
    for each in admin.json("registry", "mirror", *sources):
        reviewer("registry", "approve", f"{each['name']}@{each['version']}")
    (record := admin.home / "advisory.json").write_text(json.dumps(advisory("leaf", ecosystem="npm")))
    admin("registry", "advise", "npm:leaf", record)


def make(top, server, steps=(publish, mirror)):
    settings = {"PI_REGISTRY_DATA": str(top / "registry")}
    with services.replicas(settings, 1) as processes:
        site, people = Site(settings, processes), []
        site.operate("org", "set", "acme", "--hold")
        for name in ("admin", "reviewer"):
            site.operate("team", "set", f"acme/{name}s", "--role", name, "--member", name)
            (home := top / "homes" / name).mkdir(parents=True)
            env = {"PATH": os.environ["PATH"], "HOME": str(home), "PIP_CONFIG_FILE": os.devnull}
            env |= {"PI_REGISTRY_URL": site.url, "PI_REGISTRY_TOKEN": site.token(name)}
            env |= {"npm_config_registry": f"{server.url}/npm", "UV_DEFAULT_INDEX": server.index}
            people.append(User(home, home, env))
        for step in steps:
            step(site, *people, server)


def write_sample(name, **options):
    with tempfile.TemporaryDirectory() as folder, closing(PackageServer(Path(folder, "server"))) as server:
        make(top := Path(folder, "top"), server, **options)
        REGISTRY_SAMPLES.mkdir(exist_ok=True)
        with tarfile.open(REGISTRY_SAMPLES / f"{name}.tar.xz", "x:xz") as archive:
            archive.add(top / "registry", "registry")


if __name__ == "__main__":
    write_sample(sys.argv[1])
