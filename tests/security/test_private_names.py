"""What `pi audit` tells the service that nobody named. A server on loopback stands in for that."""

import json
from dataclasses import replace

import pytest

from pi_host.packages.sources.npm.npmrc import NpmConfig
from tests.support import package_server
from tests.support.packages import advisory, extension, folder, program, skill, wheel_file


@pytest.fixture
def service(new_server, monkeypatch):
    """Its `told` has the names and commits that it was asked about."""
    service = new_server("osv")
    service.told = set()

    def answer(query):
        service.told.add(query.get("commit") or query["package"]["name"])
        return {"vulns": [advisory("words")]} if "words" in json.dumps(query) else {}

    service.documents["/v1/query"] = answer
    monkeypatch.setattr("pi_host.packages.report.osv_service.PUBLIC_SERVICE", service.url)
    return service


@pytest.fixture
def public(server, monkeypatch):
    """`server` stands in for each ecosystem's own registry."""
    monkeypatch.setattr("pi_host.packages.sources.index.uv.public_index", lambda: server.index)
    monkeypatch.setattr(NpmConfig, "public_registry", f"{server.url}/npm")


def withheld(user, code=0):
    report = user.json("audit", "--fail-on", "unchecked", code=code)
    return {each["name"] for each in report["packages"] if each["withheld"]}


def test_only_public_names_go_to_the_default_service_and_all_to_a_named_one(
    user, server, new_server, service
):
    program("npm")
    ours = new_server("ours")
    ours.wheel("acme-lint", requires=["words", "acme-core"]), ours.wheel("acme-core", library=True)
    server.wheel("words", library=True)
    server.npm("tool", "1.0.0", {"a.js": ""}, bin="a.js", dependencies={"@acme/dep": "1", "@open/dep": "1"})
    server.npm("@open/dep", "1.0.0", {}).update(name="@open/dep", version="1.0.0")
    ours.npm("@acme/dep", "1.0.0", {}).update(name="@acme/dep", version="1.0.0")
    ours.npm("@acme/kit", "1.0.0", skill("a"))
    folder(user.home, {".npmrc": f"@acme:registry={ours.url}/npm\n@open:registry={server.url}/npm/"})
    project = '[project]\nname = "acme-py"\nversion = "1"\n[project.entry-points.pi_host]\na = "acme_py"'
    repository = ours.git("acme-py", {"pyproject.toml": project, "acme_py.py": extension("a")})
    local = wheel_file(user.cwd / "dist", "acme-local")
    user.install("-l", "acme-lint", "npm:@acme/kit", repository.at("v1"), local, "--index", ours.index)
    user("mcp", "add", "tool", "--", "npx", "tool")

    private = {"acme-lint", "acme-core", "@acme/kit", "@acme/dep", "acme-py", "acme-local"}
    done = user("audit", code=1)
    assert service.told == {"words", "tool", "@open/dep"} and "Leaks tokens" in done.stdout
    assert all(done.stderr.count(name) == 1 for name in private) and withheld(user) == private
    assert "private" not in user("audit", "--osv", service.url, code=1).stderr
    assert service.told > private | {repository.head}


def test_a_name_from_an_index_that_is_not_configured_here_stays_private(user, new_server, service):
    (ours := new_server("ours")).wheel("acme-lint")
    user.install("-l", "acme-lint", "--index", ours.index)
    user.write("settings.json", {"packages": user.settings(True)["packages"]}, True)
    assert "acme-lint" in user("audit", code=1).stderr and not service.told


def test_a_default_index_or_registry_that_wants_a_login_is_private(user, server, service):
    server.wheel("acme-lint"), server.npm("acme-kit", "1.0.0", skill("a"))
    server.demand_login("me", "hush")
    user.env["UV_DEFAULT_INDEX"] = server.index.replace("://", "://me:hush@")
    folder(user.home, {".npmrc": f"//{server.host}/npm/:_auth={server.authorization.split()[1]}"})
    user.install("acme-lint", "npm:acme-kit")
    assert withheld(user) == {"acme-lint", "acme-kit"} and not service.told


def test_a_registry_of_ours_is_private_as_the_default_index_too(user, server, service):
    server.wheel("acme-lint")["_advisories"] = []
    user.install("acme-lint")
    assert withheld(user) == {"acme-lint"} and not service.told


def test_a_login_makes_private_only_what_is_hidden_without_it(user, server, service, public, monkeypatch):
    for name in ("@acme/kit", "open", "removed"):
        server.npm(name, "1.0.0", skill(name[-3:]))
    folder(user.home, {".npmrc": f"//{server.host}/npm/:_authToken=hush"})
    user.install("npm:@acme/kit", "npm:open", "npm:removed")
    del server.documents["/npm/removed"]
    serve = package_server._Handler.do_GET

    def hiding(handler):
        is_hidden = "acme" in handler.path and "authorization" not in handler.headers
        return handler._send(404, b"") if is_hidden else serve(handler)

    monkeypatch.setattr(package_server._Handler, "do_GET", hiding)
    assert withheld(user) == {"@acme/kit"} and service.told == {"open", "removed"}


def test_a_repository_on_a_public_host_is_private_unless_anyone_can_read_it(
    user, server, service, monkeypatch
):
    monkeypatch.setattr("pi_host.packages.sources.git.origin.PUBLIC_HOSTS", {server.host: server.url})
    monkeypatch.setattr("pi_host.web.network._PAUSES", (None,))
    repository = server.git("tools.git", skill("a"))
    user.install(repository.at("v1"))
    assert not withheld(user) and service.told == {repository.head}
    service.told.clear()
    server.demand_login("me", "hush")
    assert withheld(user) == {"tools"}
    server.close()
    assert "its name may be private" in user("audit", code=1).stdout and not service.told


@pytest.mark.parametrize("is_down", [False, True], ids=["404", "unreachable"])
def test_what_a_job_with_no_login_cannot_see_is_withheld_and_named(
    user, server, service, monkeypatch, is_down
):
    monkeypatch.setattr("pi_host.web.network._PAUSES", (None,))
    server.wheel("acme-lint"), server.npm("acme-kit", "1.0.0", skill("a"))
    user.install("-l", "acme-lint", "npm:acme-kit")
    job = user.colleague()
    server.close() if is_down else server.documents.clear()
    assert withheld(job, code=1) == {"acme-lint", "acme-kit"}
    assert "acme-kit, acme-lint" in job("audit", code=1).stderr and not service.told


def test_what_the_public_registry_has_removed_is_asked_about_unless_it_may_be_private(
    user, server, service, public
):
    server.wheel("lint"), server.npm("kit", "1.0.0", skill("a")), server.npm("@a/kit", "1.0.0", skill("b"))
    user.install("-l", "lint", "npm:kit", "npm:@a/kit")
    job = user.colleague()
    server.documents.clear()
    assert withheld(job, code=1) == {"@a/kit"} and service.told == {"lint", "kit"}
    assert not withheld(user) and "@a/kit" in service.told  # this machine got it without a login


def test_a_name_stays_private_when_the_setting_with_its_login_is_lost(user, new_server, service, public):
    ours = new_server("ours")
    ours.wheel("acme-lint"), ours.npm("acme-kit", "1.0.0", skill("a"))
    ours.demand_login("me", "hush")
    login = {
        "UV_DEFAULT_INDEX": ours.index.replace("://", "://me:hush@"),
        "npm_config_registry": f"{ours.url}/npm",
    }
    folder(user.home, {".npmrc": f"//{ours.host}/npm/:_auth={ours.authorization.split()[1]}"})
    replace(user, env=user.env | login).install("acme-lint", "npm:acme-kit")
    assert withheld(user, code=1) == {"acme-lint", "acme-kit"} and not service.told


def test_the_public_npm_registry_is_npms_own_whatever_is_configured(user, server):
    program("npm")
    folder(user.home, {".npmrc": f"registry={server.url}/npm"})
    with user.acting():
        registry = NpmConfig(user.places).public_registry
    assert registry.startswith("https://")
