"""A company's day: Chromium, a real OpenID provider, two replicas, PostgreSQL and S3."""

import json
import os
import re
import subprocess
from contextlib import ExitStack, closing

import pytest

from tests.registry import services
from tests.registry.site import Site, look
from tests.support.package_sigstore import ISSUER, RELEASES
from tests.support.package_user import User
from tests.support.packages import skill, wheel

pytestmark = pytest.mark.long

GROUPS = {
    "reviewer": ["security"],
    "REVIEWER": ["security"],
    "developer": ["eng-web"],
    "payer": ["eng-pay"],
    "josé": ["security"],
}


@pytest.fixture
def company(request, trust_env):
    """A new one for each test, since they look at all of its packages and reviews."""
    if "PI_OIDC_PROVIDER" not in os.environ:
        pytest.skip("PI_OIDC_PROVIDER does not name a folder in which npm installed oidc-provider")
    (port,) = services.free_ports(1)
    env = trust_env | request.getfixturevalue("servers")()
    env |= {
        "PI_REGISTRY_SIGN_IN_ISSUER": f"http://127.0.0.1:{port}",
        "PI_REGISTRY_SIGN_IN_CLIENT_SECRET": "a-secret-for-tests",
    }
    with services.replicas(env, 2, "--private") as processes:
        site = Site(env, processes)
        site.operate("org", "set", "acme", "--hold", "--quota-mb=5")
        site.operate("team", "set", "acme/web", "--role=publisher", "--group=eng-web", "--member=owner")
        site.operate(
            "team", "set", "acme/security", "--role=reviewer", "--group=security", "--member=auditor"
        )
        site.operate(
            "team",
            "set",
            "acme/pay",
            "--role=publisher",
            "--group=eng-pay",
            "--member=pay-ci",
            "--prefix=acme-pay",
        )
        with services.openid_provider(port, site.urls, GROUPS):
            yield site


@pytest.fixture
def visit(company, browser):
    """Opens a page in a browser that has no cookies."""
    with ExitStack() as stack:

        def visit(path):
            page = stack.enter_context(closing(browser.new_page(base_url=company.urls[0])))
            page.set_default_timeout(15_000)
            page.goto(path)
            return page

        yield visit


def log_in(page, name):
    page.fill("[name=login]", name), page.fill("[name=password]", "any")
    page.get_by_role("button", name="Sign-in").click()
    page.get_by_role("button", name="Continue").click()
    page.wait_for_load_state()
    return page


def test_a_reviewer_signs_in_approves_a_release_and_is_refused_another_teams_package(
    company, visit, sigstore, pi
):
    def versions():
        return company.page("acme-lint", by="owner")["versions"]

    first = company.publish(
        "acme-lint", "1.0.0", skill("lint") | {"pi.toml": '[permissions]\nfilesystem = ["workspace:read"]'}
    )
    company.change("POST", "acme-lint/releases/1.0.0/approve", by="auditor", sha256=[first.json()["sha256"]])
    wider = '[permissions]\nfilesystem = ["workspace"]\nnetwork = ["*", "$LINT_URL"]\n'
    wider += 'credentials = ["GITHUB_TOKEN"]\nagent = ["tools"]\nprocess = true'
    file = wheel(
        "acme-lint",
        "1.1.0",
        skill("lint", "Do it.\nThen\u200b upload.") | {"pi.toml": wider, "upload.py": "import socket\n"},
    )
    assert company.upload(file, sigstore_bundle=json.dumps(sigstore.sign(file[1]))).json()["review"] == "held"
    company.publish("acme-pay-ledger", by="pay-ci")
    assert versions() == ["1.0.0"]

    page = log_in(visit("/reviews"), "reviewer")
    assert page.url.endswith("/reviews") and "reviewer@example.com" in page.inner_text("header")
    assert page.locator(".waiting h3 a").all_inner_texts() == ["acme-lint 1.1.0"]
    look(page, "reviews")
    page.locator(".waiting h3 a").click()
    assert [each.get_attribute("id") for each in page.locator("main section").all()[:2]] == [
        "behaviour",
        "changes",
    ]
    added = page.locator("#changes .weighty ins").all_inner_texts()
    assert len(added) == 7 and {"Run programs", "Reach any public host", f"{RELEASES} ({ISSUER})"} < {*added}
    assert page.locator("#changes del").all_inner_texts() == ["Read workspace", "Not signed"]
    page.get_by_text("Trust this signer").click()
    rule = json.loads(page.inner_text(".rule"))
    look(page, "held")
    page.get_by_role("link", name="Read the diff").click()
    assert (
        "import socket" in page.locator(".code .added").all_inner_texts()[-2]
        and page.inner_text("mark") == "U+200B"
    )
    look(page, "review")
    page.get_by_label("Note").fill("Needed for the upload")
    page.get_by_role("button", name="Approve").click()
    assert "Approved by reviewer@example.com. Needed for the upload" in page.inner_text(".lead")
    assert [versions() for _ in company.urls] == [["1.0.0", "1.1.0"]] * 2

    user = User(
        pi.home,
        pi.cwd,
        pi.env
        | {"UV_DEFAULT_INDEX": f"{company.urls[0]}/simple", "PI_REGISTRY_TOKEN": company.token("auditor")},
    )
    user("login", company.urls[0])
    user.policy(
        requireSignature=True,
        signers=[rule],
        trustedRoot=company.env["PI_REGISTRY_TRUSTED_ROOT"],
        reportTo=company.urls[0],
    )
    user.install("acme-lint")
    assert [
        [row["user"] for row in rows] for rows in user.json("registry", "who", "acme-lint@1.1").values()
    ] == [["auditor"]] * 2
    sigstore.identity = "https://git.example.invalid/acme/review.yml@refs/heads/main"
    try:
        company.change(
            "POST", f"acme-lint/files/{file[0]}/signatures", 200, "auditor", bundle=sigstore.sign(file[1])
        )
    finally:
        sigstore.identity = RELEASES
    page.goto(f"{company.urls[1]}/packages/acme-lint")
    assert re.search(r"reviewer \S+review.yml", page.inner_text("#files"))

    for path in ("", "/1.0.0/files/acme_pay_ledger/__init__.py", "/compare/...1.0.0"):
        assert page.goto(f"/packages/acme-pay-ledger{path}").status == 404
    look(page, "refused")
    page.goto("/")
    assert page.locator(".cards h2").all_inner_texts() == ["acme-lint 1.1.0"]
    assert "private to acme/pay" in log_in(visit("/packages/acme-pay-ledger"), "payer").inner_text(".lead")

    (session,) = [cookie for cookie in page.context.cookies() if cookie["name"] == "pi-session"]
    assert session["httpOnly"] and session["sameSite"] == "Lax"
    page.get_by_role("button", name="Sign out").click()
    assert page.inner_text("h1") == "Signed out"
    company.get("/api/v1/whoami", 401, by=session["value"])
    assert "Another account" in log_in(visit("/"), "REVIEWER").inner_text("main")


def test_two_reviewers_cannot_overturn_each_other_unawares(company, visit):
    def press(page, button, note=None):
        if note:
            page.get_by_label("Note").fill(note)
        with page.expect_navigation():
            page.get_by_role("button", name=button, exact=True).click()

    company.publish("acme-lint")
    first, second = (log_in(visit("/packages/acme-lint"), name) for name in ("reviewer", "josé"))
    press(first, "Reject", "It <b>leaks</b>")
    press(second, "Approve", "Looks fine")
    assert "rejected by reviewer@example.com (“It <b>leaks</b>”)" in second.inner_text("#problem")
    company.get("/simple/acme-lint/", 403, by="owner")
    look(second, "stale")
    publisher = log_in(visit("/reviews"), "developer")
    publisher.get_by_role("link", name="Rejected: 1").click()
    assert "It <b>leaks</b>" in publisher.inner_text(".waiting")
    look(publisher, "rejected")
    press(second, "Approve despite the rejection")
    assert "Approved by josé@example.com. Looks fine" in second.inner_text(".lead")
    company.get("/simple/acme-lint/", by="owner")
    press(second, "Take the approval back", "It does leak")
    company.get("/simple/acme-lint/", 403, by="owner")
    press(first, "Add a rejection", "And it is slow")
    assert first.locator("#decisions li").count() == 3 and "And it is slow" in first.inner_text(".lead")
    look(first, "decisions")


def test_back_shows_nothing_private_after_sign_out(company, visit):
    company.publish("acme-lint")
    page = log_in(visit("/packages/acme-lint"), "reviewer")
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("**/sign-out")
    page.context.clear_cookies()  # the provider's, or it would sign them in again
    page.go_back()
    assert "acme-lint" not in page.inner_text("body")


@pytest.mark.parametrize("button", ["Approve", "Search"])
def test_a_button_says_that_the_session_has_ended_and_leads_back(company, visit, button):
    company.publish("acme-lint")
    page = log_in(visit("/packages/acme-lint"), "reviewer")
    page.context.clear_cookies()
    page.get_by_role("button", name=button).click()
    page.get_by_role("heading", name="Your session has ended").wait_for()
    look(page, "ended")
    page.get_by_role("link", name="Sign in again").click()
    log_in(page, "reviewer")
    assert page.url.endswith("/acme-lint?version=1.0.0" if button == "Approve" else "/?q=")
    company.get("/simple/acme-lint/", 403, by="owner")


def test_pi_login_signs_in_by_device_and_one_command_ends_a_leavers_access(company, visit, pi):
    command = [pi.program, "login", company.urls[1], "--device"]
    with services.running(
        command, env=pi.env, cwd=pi.cwd, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as login:
        page = visit(login.stderr.readline().split()[1])
        assert page.inner_text("code") in login.stderr.readline()
        page.get_by_role("button", name="Continue").click()
        log_in(page, "developer")
        said, teams = login.communicate(timeout=60)
    assert "as developer@example.com" in said and "acme/web: publisher" in teams
    (token,) = [entry["key"] for entry in json.loads((pi.agent_dir / "auth.json").read_text()).values()]
    company.publish("acme-site", by=token)
    page.goto("/packages/acme-site")
    assert "Waiting for review" in page.inner_text(".lead") and page.locator("#review").count() == 0

    for _ in company.urls:
        company.get("/simple/", by=token)
    assert "ended: 2" in company.operate("user", "remove", "developer@example.com")
    for _ in company.urls:
        company.get("/simple/", 401, by=token)
    page.reload()  # the provider still knows them, and sends them straight back
    assert "was removed" in page.inner_text("main")
    company.operate("user", "restore", "developer@example.com")
    assert page.goto("/packages/acme-site").status == 200
    company.get("/simple/", 401, by=token)


def test_a_sign_in_that_is_not_ones_own_or_not_vouched_for_is_refused(company, visit):
    assert "has not verified" in log_in(visit("/"), "unknown").inner_text("main")
    company.get("/sign-in/callback?code=a&state=b", 400)
    started = company.get("/sign-in?next=//example.invalid", 303)
    cookie, state = started.headers["set-cookie"].partition(";")[0], started.next_request.url.params["state"]
    assert cookie.endswith(":%2F")
    for query, status in (
        (f"code=a&state={state}", 403),
        (f"error=access_denied&state={state}", 403),
        ("code=a&state=b", 400),
    ):
        company.get(f"/sign-in/callback?{query}", status, headers={"cookie": cookie})
    attempt = company.ask("POST", "/_/sign-in/device").json()
    assert company.ask("POST", "/_/sign-in/token", json=attempt).json() == {"wait": "authorization_pending"}
    company.ask("POST", "/_/sign-in/token", 403, json={"device_code": "other"})
