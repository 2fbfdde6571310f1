import json
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import jwt
import pytest
from fastapi.routing import iter_route_contexts

from pi_host.security.signatures.signing import generate_key, sign_with_key
from pi_registry.accounts import people
from pi_registry.accounts.tokens import user_name
from pi_registry.refusal import Refusal
from pi_registry.settings import RegistrySettings
from pi_registry.storage.database import Database
from pi_registry.web.app import create_app
from tests.registry import services
from tests.registry.site import Site
from tests.support.package_user import User
from tests.support.packages import advisory, folder, skill, wheel

# Each user's teams are in `acme`. The package `acme-pay-core` is private to the team `pay`.
TEAMS = {
    "acme/pay": "--role=publisher --member=publisher --member=reviewer --member=leaver --prefix=acme-pay",
    "acme/web": "--role=publisher --member=neighbour",
    "acme/all": "--member=reader",
    "acme/security": "--role=reviewer --member=reviewer --member=auditor",
    "acme/admins": "--role=admin --member=admin",
    "other/admins": "--role=admin --member=outsider",
}
EVERYONE = {
    "anonymous",
    "outsider",
    "reader",
    "neighbour",
    "auditor",
    "publisher",
    "reviewer",
    "admin",
    "root",
}
USERS = EVERYONE - {"anonymous"}
MEMBERS = USERS - {"outsider"}
ADMINS = {"admin", "root"}


@pytest.fixture(scope="module")
def acme(tmp_path_factory, trust_env):
    place = tmp_path_factory.mktemp("acme")
    env = trust_env | {
        "PI_REGISTRY_DATA": str(place),
        "PI_REGISTRY_WRITE_LIMIT": "0",
        "PI_REGISTRY_BROWSE_LIMIT": "0",
    }
    with services.replicas(env, 1) as processes:
        site = Site(env, processes)
        site.operate("org", "set", "acme", "--hold"), site.operate("org", "set", "other", "--quota-mb=1")
        for team, flags in TEAMS.items():
            site.operate("team", "set", team, *flags.split())
        site.tokens["root"] = site.operate("token", "create", "root", "--scope=admin")
        site.key, site.signer = place / "key", generate_key(place / "key")
        yield site


@pytest.fixture
def as_user(acme, pi):
    def as_user(name):
        env = {"UV_DEFAULT_INDEX": f"{acme.url}/simple", "PI_REGISTRY_TOKEN": acme.token(name)}
        user = User(pi.home.parent / name, pi.cwd, pi.env | env | {"HOME": str(pi.home.parent / name)})
        user.agent_dir.mkdir(parents=True)
        user("login", acme.url)
        del user.env["PI_REGISTRY_TOKEN"]
        return user

    return as_user


def release(acme, name, version="1.0.0", by="publisher", **fields):
    sha256 = acme.upload(wheel(name, version), by=by, **fields).json()["sha256"]
    acme.change("POST", f"{name}/releases/{version}/approve", by="admin", sha256=[sha256])
    return sha256


@pytest.mark.parametrize(
    ("name", "owner", "visibility", "readers", "publishers", "reviewers"),
    [
        ("acme-pay-core", "acme/pay", "team", "publisher reviewer", "publisher reviewer", "reviewer"),
        (
            "acme-shared",
            "acme",
            "organisation",
            " ".join(MEMBERS),
            "publisher reviewer neighbour",
            "reviewer auditor",
        ),
        ("acme-open", "acme/pay", "public", " ".join(EVERYONE), "publisher reviewer", "reviewer auditor"),
    ],
    ids=["team", "organisation", "public"],
)
def test_every_route_against_every_role(
    acme, outside, name, owner, visibility, readers, publishers, reviewers
):
    readers, publishers, reviewers = ({*each.split(), *ADMINS} for each in (readers, publishers, reviewers))
    filename, data = wheel(name)
    signed = {"bundle": json.loads(sign_with_key(data, acme.key))}
    sha256 = release(acme, name, sigstore_bundle=json.dumps(signed["bundle"]))
    held = acme.publish(name, "2.0", by="publisher").json()["filename"]
    acme.change("PUT", f"{name}/access", by="admin", owner=owner, visibility=visibility)
    acme.change("POST", f"{name}/advisories", by="admin", **advisory(name))
    policy = {"text": "{}", "bundle": json.loads(sign_with_key(b"{}", acme.key))}
    acme.ask("PUT", "/api/v1/organisations/acme/policy", by="admin", json=policy)
    own_page, package, insiders = {"origin": acme.url}, "/api/v1/packages/{name}", publishers | reviewers
    job = {"issuer": outside.url, "claims": {"sub": "job"}}
    beside, places = (
        (".metadata", ".sigstore.json", ".signatures.json"),
        ("", "/organisations/{organisation}"),
    )
    documents = ("policy.json", "policy.json.sigstore.json")
    approval = {"decision": "approve", "sha256": sha256}

    # The route, who gets through, what they get, and what is sent. 400, 404 and 409 come after the decision.
    guarded = [
        ("GET /simple/{name}/", readers, 200, {}),
        ("GET /files/{name}/{filename}", readers, 200, {}),
        ("HEAD /files/{name}/{filename}", readers, 200, {}),
        *((f"GET /files/{{name}}/{{filename}}{end}", readers, 200, {}) for end in beside),
        ("GET /files/{name}/{held}", insiders, 200, {}),
        ("GET /packages/{name}", readers, 200, {}),
        ("GET /packages/{name}?version=2.0", insiders, 200, {}),
        ("GET /packages/{name}/compare/{pair}", insiders, 200, {}),
        ("GET /packages/{name}/{version}/files/{path:path}", readers, 200, {}),
        ("GET /packages/{name}/2.0/files/", insiders, 200, {}),
        ("GET /packages/{name}/{version}/keys/{fingerprint}.pub", readers, 200, {}),
        ("POST /packages/{name}/{version}/review", reviewers, 303, {"data": approval, "headers": own_page}),
        (f"GET {package}", readers, 200, {}),
        (f"GET {package}?version=2.0", insiders, 200, {}),
        (f"PUT {package}/releases/{{version}}/yank", publishers, 204, {"json": {}}),
        (f"DELETE {package}/releases/{{version}}/yank", publishers, 204, {}),
        (f"POST {package}/releases/{{version}}/approve", reviewers, 204, {"json": {"sha256": [sha256]}}),
        (f"POST {package}/releases/{{version}}/reject", reviewers, 409, {"json": {}}),
        (f"PUT {package}/deprecation", publishers, 204, {"json": {}}),
        (f"DELETE {package}/deprecation", publishers, 204, {}),
        (f"POST {package}/advisories", publishers, 204, {"json": advisory(name)}),
        (f"PUT {package}/owners/{{user}}", publishers, 409, {}),
        (f"DELETE {package}/owners/{{user}}", publishers, 400, {}),
        (f"POST {package}/publishers", publishers - {"root"}, 200, {"json": job}),
        (f"PUT {package}/access", ADMINS, 204, {"json": {"visibility": visibility}}),
        (f"POST {package}/files/{{filename}}/signatures", insiders, 200, {"json": signed}),
        (f"GET {package}/holders", insiders, 200, {}),
        ("GET /api/v1/log?package={name}", publishers, 200, {}),
        ("GET /api/v1/log", {"root"}, 200, {}),
        ("POST /legacy/", publishers - {"root"}, 200, {"files": {"content": (filename, data)}}),
        ("POST /legacy", publishers - {"root"}, 200, {"files": {"content": (filename, data)}}),
        ("GET /api/v1/organisations/{organisation}", ADMINS, 200, {}),
        ("PUT /api/v1/organisations/{organisation}/teams/{team}", ADMINS, 204, {"json": {}}),
        ("DELETE /api/v1/organisations/{organisation}/teams/{team}", ADMINS, 204, {}),
        ("PUT /api/v1/organisations/{organisation}/leavers/{user}", ADMINS, 400, {}),
        ("DELETE /api/v1/organisations/{organisation}/leavers/{user}", ADMINS, 400, {}),
        ("PUT /api/v1/organisations/{organisation}/policy", ADMINS, 200, {"json": policy}),
        *((f"GET {place}/{document}", MEMBERS, 200, {}) for place in places for document in documents),
        ("DELETE /api/v1/users/{user}", {"root"}, 400, {}),
        ("PUT /api/v1/installed", USERS, 204, {"json": {"machine": "m", "place": "user", "packages": []}}),
        ("GET /api/v1/whoami", USERS, 200, {}),
        ("GET /api/v1/tokens", USERS, 200, {}),
    ]  # fmt: skip
    # The route, who finds the package in its answer, and what is sent.
    listing = [
        ("GET /simple/", readers, {}),
        ("GET /", readers, {}),
        ("GET /api/v1/search", readers, {}),
        ("POST /v1/query", readers, {"json": {"package": {"name": name}}}),
        ("GET /reviews", insiders, {}),
        ("GET /api/v1/reviews", insiders, {}),
        (f"GET {package}/publishers", publishers, {}),
    ]
    # These say the same of any name, or are about the caller's own token, and are tested elsewhere.
    neutral = """/healthz /readyz /metrics /openapi.json /{name}/ /packages/{name}/{version} /sign-in
        /sign-out /sign-in/callback /_/sign-in/device /_/sign-in/token /_/oidc/audience /_/oidc/mint-token
        /api/v1/tokens/{id} /simple/_reserved.json /_reserved.json"""
    values = {
        "filename": filename,
        "held": held,
        "version": "1.0.0",
        "pair": "1.0.0...2.0",
        "user": "-",
    }
    values |= {"organisation": "acme", "team": "spare", "fingerprint": acme.signer.name.rpartition(":")[2]}

    def ask(route, who, options, about=name):
        method, path = route.replace("{path:path}", f"{name.replace('-', '_')}/__init__.py").split()
        return acme.ask(
            method, path.format(name=about, **values), None, None if who == "anonymous" else who, **options
        )

    for who in sorted(EVERYONE):
        for route, allowed, status, options in guarded:
            answer = ask(route, who, options)
            assert answer.status_code in ([status] if who in allowed else [401, 403, 404]), (
                who,
                route,
                answer.text,
            )
            if visibility != "public" or "{held}" in route:
                assert "public" not in answer.headers["cache-control"], (who, route)
            if who not in readers and "{name}" in route:
                absent = ask(route, who, options, f"{name}-not")
                same = absent.text.replace(f"{name}-not", name)
                assert (answer.status_code, answer.text) == (absent.status_code, same), (who, route)
        for route, allowed, options in listing:
            answer = ask(route, who, options)
            assert (answer.is_success and name in answer.text) == (who in allowed), (who, route, answer.text)
    for job in acme.get(f"/api/v1/packages/{name}/publishers", by="admin").json():
        for who in sorted(USERS - publishers):
            acme.change("DELETE", f"{name}/publishers/{job['id']}", 404, who)
        acme.change("DELETE", f"{name}/publishers/{job['id']}", by="publisher")

    tried = {route.partition("?")[0] for route, *_ in [*guarded, *listing]} | {
        "HEAD /simple/",
        "HEAD /simple/{name}/",
    }
    tried.add(f"DELETE {package}/publishers/{{id}}")
    routes = iter_route_contexts(create_app(RegistrySettings(), None, None).routes)
    served = {
        f"{method} {route.path}"
        for route in routes
        for method in route.methods or ()
        if route.path not in neutral.split() and "mirror" not in route.path  # which have a table of their own
    }
    assert len(served) > 40 and served <= tried


def test_a_private_name_shows_in_no_hint_count_or_bundle(acme):
    def packages_counted(by=None):
        return float(acme.get("/metrics", by=by).text.split("\npi_registry_projects ")[1].split()[0])

    before = packages_counted(), packages_counted("root")
    release(acme, "acme-pay-secret")
    assert (packages_counted(), packages_counted("root")) == (before[0], before[1] + 1)
    with ThreadPoolExecutor(8) as together:
        assert list(together.map(packages_counted, [None, "root"] * 20)) == [before[0], before[1] + 1] * 20
    assert "acme-pay-secret" not in acme.publish("acmepay-secret", by="outsider", status=403).text
    taken, free = (
        acme.publish(name, by="neighbour", status=403).text for name in ("acme-pay-secret", "acme-pay-free")
    )
    assert taken == free.replace("free", "secret")
    acme.publish("a-kit", files={"pi.toml": 'packages = ["acme-pay-secret"]'}, by="outsider")
    assert [
        "installs 1.0.0" in acme.get("/packages/a-kit", by=who).text for who in ("outsider", "publisher")
    ] == [False, True]
    assert "private" in acme.get("/simple/", by="publisher").headers["cache-control"]
    acme.get("/simple/acme-pay-secret/", 401, by=acme.operate("token", "create", "publisher", "--days=0"))
    acme.get(
        "/simple/acme-pay-secret/", 403, by=acme.operate("token", "create", "publisher", "--scope=publish")
    )
    narrow = acme.operate("token", "create", "admin", "--package=acme*")
    acme.ask("PUT", "/api/v1/organisations/acme/teams/all", 403, narrow, json={"roles": ["admin"]})


def test_a_held_release_waits_for_a_second_person_who_saw_all_its_files(acme, as_user):
    reviewer, auditor, reader = map(as_user, ("reviewer", "auditor", "reader"))
    said = reviewer("publish", folder(reviewer.cwd / "acme-held", skill("a")), "--key", acme.key)
    assert (
        "until a reviewer approves" in said.stderr
        and "acme-held@0.1.0" in auditor("registry", "reviews").stdout
    )
    assert "another must approve" in reviewer("registry", "approve", "acme-held@0.1.0", code=1).stderr
    for who in ("reader", "reviewer"):
        acme.get("/simple/acme-held/", 403, by=who)
    (seen,) = [
        file["sha256"] for file in acme.get("/api/v1/packages/acme-held", by="auditor").json()["files"]
    ]
    second = {"files": {"__init__.py": ""}, "by": "publisher"}
    acme.publish("acme-held", "0.1.0", tag="py311-none-any", **second)
    acme.change("POST", "acme-held/releases/0.1.0/approve", 409, "auditor", sha256=[seen])
    assert "not those" in auditor("registry", "approve", "acme-held@0.1.0", "--sha256", seen, code=1).stderr
    auditor("registry", "reject", "acme-held@0.1", "--note", "Why two?")
    assert "acme-held" not in auditor("registry", "reviews").stdout + reader("search").stdout
    assert "Why two?" in acme.get("/packages/acme-held", by="publisher").text
    key = auditor.key()
    approved = auditor("registry", "approve", "acme-held@0.1.0", "--key", key, "--seen=1")
    assert approved.stdout.count("as reviewer") == 2
    assert auditor("registry", "approve", "acme-held@0.1.0", "--key", key).stdout.count("already signed") == 2
    acme.publish("acme-held", "0.1.0", tag="py312-none-any", status=409, **second)
    assert "acme-held" in reader("search").stdout

    signed, bare = sorted(
        acme.page("acme-held", by="reader")["files"], key=lambda file: "py311" in file["filename"]
    )
    path = f"/files/acme-held/{bare['filename']}"
    acme.get(f"{path}.sigstore.json", 404, by="reader")  # a reviewer's never passes for the author's
    as_user("publisher")("registry", "sign", "acme-held@0.1.0", "--key", acme.key)
    kept = acme.get(f"{path}.signatures.json", by="reader").json()["signatures"]
    roles = {each["role"]: each["bundle"] for each in kept}
    assert len(roles) == 2 and acme.get(f"{path}.sigstore.json", by="reader").json() == roles["publisher"]
    acme.change(
        "POST", f"acme-held/files/{signed['filename']}/signatures", 400, "auditor", bundle=roles["reviewer"]
    )


def test_a_form_works_only_from_the_registrys_own_page(acme):
    sha256 = acme.publish("acme-form", by="publisher").json()["sha256"]
    own, path = {"origin": acme.url}, "/packages/acme-form/1.0.0/review"
    assert "not known" in acme.ask("POST", "/sign-in", 403, data={"token": "pir_x"}, headers=own).text
    answer = acme.ask(
        "POST", "/sign-in", 303, data={"token": acme.token("auditor"), "next": "/\\x"}, headers=own
    )
    assert answer.headers["location"] == "/"
    cookie, form = (
        {"cookie": answer.headers["set-cookie"].partition(";")[0]},
        {"decision": "approve", "sha256": sha256},
    )
    for origin in ({}, {"origin": "null"}, {"origin": "http://127.0.0.1:1"}):
        acme.ask("POST", path, 403, data=form, headers=cookie | origin)
    acme.ask("POST", path, 303, data=form, headers=cookie | own)
    proxied = {"x-forwarded-proto": "https", "origin": acme.url.replace("http", "https")}
    secure = acme.ask("POST", "/sign-in", 303, data={"token": acme.token("auditor")}, headers=proxied)
    assert secure.headers["set-cookie"].startswith("__Host-") and "Secure" in secure.headers["set-cookie"]
    acme.ask("POST", "/sign-out", headers=cookie | own)
    assert acme.page("acme-form", by="auditor")["versions"] == ["1.0.0"]


def test_an_organisation_takes_over_a_package_and_keeps_to_its_names_and_quota(acme, as_user):
    outsider = as_user("outsider")
    acme.publish("adopted", by="outsider"), acme.publish("not-theirs")
    assert "does not own" in outsider("registry", "access", "not-theirs", "--owner=other", code=1).stderr
    assert "no organisation acme" in outsider("registry", "access", "adopted", "--owner=acme", code=1).stderr
    assert (
        "only if"
        in outsider("registry", "access", "adopted", "--owner=other", "--visibility=team", code=1).stderr
    )
    assert "ci" in outsider("registry", "team", "other/tools", "--role=publisher", "--member=CI").stdout
    outsider("registry", "access", "adopted", "--owner=other/tools", "--visibility=team")
    acme.get("/simple/adopted/", 404), acme.publish("adopted", "2", by="ci")
    assert "still has packages" in outsider("registry", "team", "other/tools", "--remove", code=1).stderr
    outsider("registry", "team", "other/tools", "--member=")
    acme.get("/simple/adopted/", 404, by="ci")
    assert "overlaps" in outsider("registry", "team", "other/tools", "--prefix=acme-x", code=1).stderr
    assert (
        "must start with other-" in outsider("registry", "team", "other/tools", "--prefix=pi", code=1).stderr
    )
    for name in ("acme-new", "acrne-new"):
        acme.publish(name, by="outsider", status=403), acme.publish(name, by="reader", status=403)
    large = {"files": {"data": os.urandom(600_000)}, "by": "outsider"}
    acme.publish("other-large", **large), acme.publish("other-large", **large)
    assert "quota of 1 MiB" in acme.publish("other-large", "2", status=413, **large).text


def test_a_leaver_loses_tokens_jobs_teams_and_shared_packages(acme, outside, issuer_key):
    def job_token(status):
        claims = {"iss": outside.url, "sub": "leavers-job", "iat": int(time.time()), "exp": time.time() + 300}
        claims["aud"] = acme.get("/_/oidc/audience").json()["audience"]
        identity = jwt.encode(claims, issuer_key, "RS256", {"kid": "one"})
        return acme.ask("POST", "/_/oidc/mint-token", status, json={"token": identity}).json().get("token")

    release(acme, "acme-pay-left", by="leaver")
    acme.publish("leavers-own", by="leaver")
    acme.change(
        "POST", "acme-pay-left/publishers", 200, "leaver", issuer=outside.url, claims={"sub": "leavers-job"}
    )
    job = job_token(200)
    assert acme.publish("acme-pay-left", "2", by=job).json()["review"] == "held"
    done = json.loads(acme.operate("user", "remove", "Leaver", "--json"))
    assert done == {
        "user": "leaver",
        "tokens": 2,
        "trusted_publishers": ["acme-pay-left"],
        "sole_owner_of": ["leavers-own"],
    }
    (
        acme.get("/simple/acme-pay-left/", 401, by="leaver"),
        acme.publish("leavers-own", "2", by="outsider", status=403),
    )
    job_token(403), acme.publish("acme-pay-left", "3", by=job, status=401)
    assert "leaver" not in acme.operate("org", "list") and "leaver  removed" in acme.operate("user", "list")
    with pytest.raises(Exception, match="was removed"):
        acme.operate("token", "create", "leaver")


def test_a_decision_overturns_none_unseen_and_an_approval_can_be_taken_back(acme, as_user):
    def decide(action, by, status=204, **body):
        return acme.change("POST", f"acme-twice/releases/1.0.0/{action}", status, by, sha256=[sha256], **body)

    def review(by):
        return acme.get("/api/v1/packages/acme-twice", by=by).json()["review"]

    auditor, publisher = map(as_user, ("auditor", "publisher"))
    sha256 = acme.publish("acme-twice", by="publisher").json()["sha256"]
    decide("reject", "reviewer", note="Leaks"), decide("reject", "reviewer", note="Leaks")
    assert "rejected by reviewer (“Leaks”)" in decide("approve", "auditor", 409).json()["message"]
    decide("reject", "admin", note="And is slow")
    assert "Leaks" not in decide("approve", "auditor", 409, seen=1).text
    decide("approve", "auditor", 409, seen=7)
    assert "admin: And is slow" in publisher("registry", "reviews", "--rejected").stdout
    assert acme.get("/api/v1/reviews?state=rejected", by="reader").json() == []
    refused = auditor("registry", "approve", "acme-twice@1.0", code=1).stderr
    assert "Leaks" in refused and "--seen 2" in refused
    auditor("registry", "approve", "acme-twice@1.0", "--seen=2", "--note=Only a test key")
    assert [each["note"] for each in review("publisher")["decisions"]] == [
        "Leaks",
        "And is slow",
        "Only a test key",
    ]
    assert review("reader") == {"state": "approved", "by": "auditor", "note": None, "decisions": []}
    for path in ("", "/compare/...1.0.0"):
        pages = [acme.get(f"/packages/acme-twice{path}", by=who).text for who in ("reader", "publisher")]
        assert [("test key" in page, "Leaks" in page) for page in pages] == [(False, False), (True, True)]

    assert acme.page("acme-twice", by="reader")["versions"] == ["1.0.0"]
    decide("reject", "reviewer", 409, seen=2)
    assert "left the index" in auditor("registry", "reject", "acme-twice@1.0", "--seen=3").stderr
    acme.get("/simple/acme-twice/", 403, by="reader"), acme.get("/packages/acme-twice", 404, by="reader")
    assert "acme-twice" not in acme.get("/api/v1/search", by="reader").text
    acme.change("POST", "acme-twice/advisories", by="publisher", **advisory("acme-twice"))
    query = {"package": {"name": "acme-twice"}, "version": "1.0.0"}
    assert [
        "PI-1" in acme.ask("POST", "/v1/query", by=who, json=query).text for who in ("reader", "outsider")
    ] == [True, False]


def test_an_admin_removes_a_leaver_from_their_own_organisation(acme, as_user, outside):
    def teams():
        return list(acme.get("/api/v1/whoami", by=token).json()["teams"])

    admin, user = as_user("admin"), "josé@example.com"
    admin("registry", "team", "acme/contractors", "--role=publisher", "--group=contractors")
    admin("registry", "team", "acme/guests", f"--member={user}")
    acme.operate("team", "set", "other/guests", "--group=contractors")
    with (
        closing(Database(f"sqlite:///{acme.env['PI_REGISTRY_DATA']}/registry.db")) as database,
        database.writing() as db,
    ):
        token = people.sign_in(
            db, people.Person("JOSE\u0301@example.com", "id", ["contractors"]), "login", 600, ""
        )
    release(acme, "acme-contract", by=token)
    acme.change("POST", "acme-contract/publishers", 200, token, issuer=outside.url, claims={"sub": "theirs"})
    said = admin("registry", "leaver", "acme", user).stdout
    assert "acme/contractors, acme/guests" in said and "no longer publish acme-contract" in said
    assert (
        teams() == ["other/guests"]
        and f"Removed from acme: {user}" in admin("registry", "team", "acme").stdout
    )
    acme.get("/simple/acme-contract/", 404, by=token)
    assert "--restore" in admin("registry", "team", "acme/guests", f"--member={user}", code=1).stderr
    assert "in no team" in admin("registry", "leaver", "acme", "outsider", code=1).stderr
    assert "yourself" in admin("registry", "leaver", "acme", "admin", code=1).stderr
    admin("registry", "leaver", "acme", user, "--restore")
    assert sorted(teams()) == ["acme/contractors", "other/guests"]


def test_a_users_name_is_in_any_script_and_hides_nothing():
    names = ["李雷@example.com", "हिन्दी", "auth0|42", "a_b.com#ext#@example.com"]
    assert list(map(user_name, names)) == names
    for odd in ("\u212aim", "a\u200bb", "a\ufe0f", "a\u3164", "a b", "a/b", "(operator)", "a\n"):
        with pytest.raises(Refusal):
            user_name(odd)


def test_who_takes_a_range_and_refuses_what_is_none(acme, as_user):
    release(acme, "acme-ranged")
    for number, version in enumerate(("1.0.0", "1.4.2", "1.5.0-next.3", "2.0.0")):
        packages = [{"name": name, "version": version} for name in ("acme-ranged", "@acme/ranged")]
        acme.ask(
            "PUT",
            "/api/v1/installed",
            204,
            "reader",
            json={"machine": f"m{number}", "place": "user", "packages": packages},
        )
    auditor = as_user("auditor")
    for want, count in (("@^1", 3), (">=1.4", 3), ("==2.0.0", 1), ("@^3", 0)):
        assert auditor("registry", "who", f"acme-ranged{want}").stdout.count("installed") == count
        assert acme.operate("who", f"@acme/ranged{want}").count("installed") == count
    assert "not a version" in auditor("registry", "who", "acme-ranged@^one", code=1).stderr


def test_a_signed_policy_is_served_byte_for_byte(acme, as_user):
    admin = as_user("admin")
    (policy := admin.cwd / "policy.json").write_bytes(data := '\ufeff{\r\n"deny": ["é"]}\r\n'.encode())
    assert "is not signed" in admin("registry", "policy", "acme", policy, code=1).stderr
    admin("sign", policy, "--key", acme.key), admin("registry", "policy", "acme", policy)
    policy.write_text("{}")
    assert "does not verify" in admin("registry", "policy", "acme", policy, code=1).stderr
    for end in ("", ".sigstore.json"):
        (admin.cwd / f"got{end}").write_bytes(acme.get(f"/policy.json{end}", by="reader").content)
    assert (admin.cwd / "got").read_bytes() == data
    admin("verify", "got", "--key", f"{acme.key}.pub")


def test_who_has_a_release_is_known_from_downloads_and_from_machines_whose_policy_reports(acme, as_user):
    def holders(kind, *keys):
        return [[row[key] for key in keys] for row in auditor.json("registry", "who", "acme-had@0.1.1")[kind]]

    release(acme, "acme-had", "0.1.0"), release(acme, "acme-had", "0.1.1")
    quiet, telling, auditor = map(as_user, ("neighbour", "reader", "auditor"))
    quiet.install("acme-had")
    assert "nothing was sent" in quiet("registry", "report", code=1).stderr
    telling.policy(reportTo=acme.url)
    telling.install("acme-had", "--dry-run")
    assert holders("machines") == []
    telling.install("acme-had"), telling.install("acme-had", "-l")
    assert holders("downloads", "user") == [["neighbour"], ["reader"]]
    expected = [["reader", socket.gethostname(), place] for place in (str(telling.cwd), "user")]
    assert holders("machines", "user", "machine", "place") == expected
    assert acme.operate("who", "Acme_Had@0.1.1").count("installed") == 2
    telling("remove", "acme-had", "-l")
    telling.policy(reportTo=f"http://127.0.0.1:{services.free_ports(1)[0]}")
    assert "was not reported" in telling.install("acme-had@0.1.0").stderr
    assert holders("machines", "place") == [["user"]]
    telling.policy(reportTo=acme.url), telling("registry", "report")
    assert holders("machines") == []
    telling.policy(local=True, reportTo=acme.url)
    assert "a project cannot set `reportTo`" in telling("install", "-l", "--approve", code=1).stderr
