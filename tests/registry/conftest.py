import itertools
import json
import os
from contextlib import ExitStack, closing

import pytest

from tests.registry import services
from tests.registry.site import Site
from tests.support.package_server import PackageServer
from tests.support.package_sigstore import Sigstore
from tests.support.package_user import User

_NUMBERS = itertools.count(2)


@pytest.fixture(scope="session")
def outside(tmp_path_factory):
    """The server of the private Sigstore and of the OIDC issuer."""
    with closing(PackageServer(tmp_path_factory.mktemp("outside") / "server")) as server:
        yield server


@pytest.fixture(scope="session")
def sigstore(outside):
    return Sigstore(outside)


@pytest.fixture(scope="session")
def trust_env(tmp_path_factory, outside, sigstore):
    root = tmp_path_factory.mktemp("sigstore") / "root.json"
    root.write_text(json.dumps(sigstore.root))
    return {"PI_REGISTRY_TRUSTED_ROOT": str(root), "PI_REGISTRY_OIDC_ISSUER": outside.url}


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def site(request, tmp_path_factory, trust_env):
    """One replica on SQLite and a folder, or two on PostgreSQL and S3."""
    folder = tmp_path_factory.mktemp(request.param)
    env = trust_env | {"PI_REGISTRY_DATA": str(folder), "PI_REGISTRY_WRITE_LIMIT": "0"}
    with ExitStack() as stack:
        if request.param == "postgres":
            env["PI_REGISTRY_DATABASE"] = stack.enter_context(services.postgres())
            env |= stack.enter_context(services.seaweedfs(folder)) | {"PI_REGISTRY_FILES": "s3://wheels/pi"}
        count = 1 + (request.param == "postgres")
        yield Site(env, stack.enter_context(services.replicas(env, count, "--max-upload-mb=2")))


@pytest.fixture
def name():
    """One that no other test has published."""
    return f"demo-{next(_NUMBERS)}"


@pytest.fixture
def user(pi, site):
    """Runs `pi` in this process. The registry is the only index that there is."""
    pi.env |= {
        "UV_DEFAULT_INDEX": f"{site.url}/simple",
        "UV_CONFIG_FILE": os.devnull,
        "PIP_CONFIG_FILE": os.devnull,
    }
    return User(pi.home, pi.cwd, pi.env)
