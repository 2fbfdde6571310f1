"""A company whose registry holds each release for review, and a server that is every upstream."""

import json
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from tests.registry import services
from tests.registry.site import Site
from tests.support.package_server import PackageServer
from tests.support.package_user import User, new_server, server, user  # noqa: F401
from tests.support.packages import program, skill


@contextmanager
def registry_of_acme(env):
    env = env | {"PI_REGISTRY_WRITE_LIMIT": "0", "PI_REGISTRY_BROWSE_LIMIT": "0"}
    with services.replicas(env, 1) as processes:
        site = Site(env, processes)
        site.operate("org", "set", "acme", "--hold")
        for team, role in (("job", "publisher"), ("reviewer", "reviewer"), ("member", "reader")):
            site.operate("team", "set", f"acme/{team}s", "--role", role, "--member", team)
        yield site


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def acme(request, tmp_path_factory, trust_env):
    env = trust_env | {"PI_REGISTRY_DATA": str(tmp_path_factory.mktemp("acme"))}
    if request.param == "postgres":
        env |= request.getfixturevalue("servers")()
    with registry_of_acme(env) as site:
        yield site


@dataclass
class Company:
    """`job` mirrors, `reviewer` approves, and each `member` has the policy."""

    site: Site
    upstream: PackageServer
    user: User

    def __post_init__(self):
        self.job, self.reviewer = self.signed_in("job"), self.signed_in("reviewer")

    def signed_in(self, name, home=None):
        person = self.user.colleague(home or name)
        person.env |= {"PI_REGISTRY_URL": self.site.url, "PI_REGISTRY_TOKEN": self.site.token(name)}
        return person

    def member(self, home="member", **rules):
        person = self.signed_in("member", home)
        person.policy(mirror=self.site.url, **rules)
        return person

    def mirror(self, *args, approve=True):
        """Returns NAME@VERSION for each release that is new."""
        answers = self.job.json("registry", "mirror", *args)
        new = [f"{each['name']}@{each['version']}" for each in answers if each["created"]]
        for release in new if approve else ():
            self.reviewer("registry", "approve", release)
        return new

    def npm(self, name, version, files=None, **about):
        """By default a package whose skill has a script, so that its dependencies are installed."""
        program("npm")
        usual = skill("a") | {"skills/a/run.js": f"// {version}"}
        entry = self.upstream.npm(name, version, usual if files is None else files, **about)
        entry |= {"name": name, "version": version, **about}
        return entry

    def advise(self, name, record, code=0):
        (file := self.reviewer.home / "advisory.json").write_text(json.dumps(record))
        return self.reviewer("registry", "advise", name, file, code=code)

    def cut_off(self):
        """Nothing is upstream any more, and `upstream.requests` starts afresh."""
        self.upstream.documents.clear()
        self.upstream.authorization = "nobody has this"
        self.upstream.requests.clear()


@pytest.fixture
def company(acme, server, user):  # noqa: F811
    return Company(acme, server, user)


@pytest.fixture
def new_company(tmp_path, trust_env, server, user):  # noqa: F811
    """One whose mirror has nothing from other tests."""
    with registry_of_acme(trust_env | {"PI_REGISTRY_DATA": str(tmp_path / "registry")}) as site:
        yield Company(site, server, user)
