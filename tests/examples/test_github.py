import base64
import json
import re
import subprocess
import time
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from pi_host.security import sandbox
from pi_sdk import PiError
from tests.examples import service_support as support
from tests.examples.github_server import PREFIX, TOKEN, FakeGitHub, description
from tests.examples.service_support import needs_sandbox, serving, work
from tests.support.model import call

pytestmark = pytest.mark.long

REPO = {"owner": "acme", "repo": "shop"}
ISSUE, PULL, PAGE = {"issue_number": 7}, {"pull_number": 8}, {"page": 2, "per_page": 5}
ORDER = {"state": "all", "sort": "updated", "direction": "asc"}
COMMENTS = [{"path": "a", "line": 3, "body": "x"}, {"path": "a", "position": 1, "body": "y"}]
FILES = [{"path": "./run.sh", "content": "é"}, {"path": "a/b", "content": ""}]
# Each tool of the REST API, with every parameter of the contract, and the operation that it must end in.
CALLS = {
    "get_repository": ({}, "repos/get"),
    "get_file_contents": ({"path": "/docs/a b#?.md", "branch": "fix/it"}, "repos/get-content"),
    "list_branches": (PAGE, "repos/list-branches"),
    "list_commits": ({"sha": "main", "path": "src", **PAGE}, "repos/list-commits"),
    "list_issues": ({"labels": "bug,ui", **ORDER, **PAGE}, "issues/list-for-repo"),
    "get_issue": ({"issue_number": 7.0}, "issues/get"),
    "list_issue_comments": (ISSUE | PAGE, "issues/list-comments"),
    "list_labels": (PAGE, "issues/list-labels-for-repo"),
    "list_pull_requests": ({"head": "acme:x", "base": "main", **ORDER, **PAGE}, "pulls/list"),
    "get_pull_request": (PULL, "pulls/get"),
    "list_pull_request_files": (PULL | PAGE, "pulls/list-files"),
    "get_pull_request_diff": (PULL, "pulls/get"),
    "list_pull_request_reviews": (PULL | PAGE, "pulls/list-reviews"),
    "list_pull_request_review_comments": (PULL | PAGE, "pulls/list-review-comments"),
    "search_repositories": ({"query": "a&b", **PAGE}, "search/repos"),
    "search_issues": ({"query": "is:issue", **PAGE}, "search/issues-and-pull-requests"),
    "search_code": ({"query": "c++", **PAGE}, "search/code"),
    "create_issue": ({"title": "t", "body": "b", "labels": ["bug"]}, "issues/create"),
    "update_issue": (
        {"title": "t", "body": "", "state": "closed", "labels": [], "assignees": ["a"], **ISSUE},
        "issues/update",
    ),
    "add_issue_comment": ({"body": "b", **ISSUE}, "issues/create-comment"),
    "add_labels": ({"labels": ["bug"], **ISSUE}, "issues/add-labels"),
    "remove_label": ({"name": "area/good first", **ISSUE}, "issues/remove-label"),
    "create_label": ({"name": "n", "color": "ff0000", "description": "d"}, "issues/create-label"),
    "create_pull_request": ({"title": "t", "body": "b", "head": "x", "base": "main"}, "pulls/create"),
    "create_pull_request_review": (
        {"body": "b", "event": "COMMENT", "comments": COMMENTS, **PULL},
        "pulls/create-review",
    ),
    "create_or_update_file": (
        {"path": "a/b.txt", "content": "é", "message": "m", "branch": "x", "sha": "1"},
        "repos/create-or-update-file-contents",
    ),
    "push_files": ({"branch": "fix/it", "files": FILES, "message": "m"}, "git/update-ref"),
    "create_branch": ({"branch": "fix/it", "from_branch": "main"}, "git/create-ref"),
    "merge_pull_request": (
        {"commit_title": "t", "commit_message": "m", "merge_method": "squash", **PULL},
        "pulls/merge",
    ),
}


@pytest.fixture
def hub(reference, tmp_path):
    hub = FakeGitHub(description(reference), tmp_path / "repositories")
    with serving(hub) as server:
        hub.env = {"GITHUB_API_URL": server.url + PREFIX, "GITHUB_TOKEN": TOKEN}
        yield hub
    assert not hub.faults


@pytest.fixture
def app(hub, tmp_path):
    """The variables of an App, whose key was saved on Windows."""
    hub.app_key, file = rsa.generate_private_key(65537, 2048), tmp_path / "app.pem"
    form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    pem = hub.app_key.private_bytes(*form, serialization.NoEncryption())
    file.write_bytes(b"\xef\xbb\xbf" + pem.replace(b"\n", b"\r\n"))
    names = {"GITHUB_APP_ID": "12", "GITHUB_APP_INSTALLATION_ID": "34"}
    return hub.env | names | {"GITHUB_APP_PRIVATE_KEY_PATH": str(file)}


@pytest.fixture
def package(monkeypatch):
    monkeypatch.syspath_prepend(support.EXAMPLES / "github/src")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    return import_module("pi_github")


@pytest.fixture
async def start(package):
    """Starts the package in this process, and gives what it did and a way to `use` its tools."""
    sessions = []

    def start(env, profile="repo-write"):
        ctx = SimpleNamespace(flags={"profile": profile}, mode="worker", local={}, tools={}, warnings=[])
        ctx.add_tool = lambda tool: ctx.tools.update({tool.name.removeprefix("github_"): tool})
        ctx.append_entry = lambda kind, data: setattr(ctx, "status", data)
        ctx.ui = SimpleNamespace(notify=lambda text, level: ctx.warnings.append(text))
        ctx.use = lambda tool, /, **arguments: ctx.tools[tool](ctx, **REPO | arguments)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(package.os, "environ", env)
            package.pi_session_start(ctx)
        sessions.append(ctx)
        return ctx

    yield start
    for ctx in sessions:
        await package.pi_session_shutdown(ctx)


@pytest.fixture
def waits(package, monkeypatch):
    """The client's sleeps, which move its clock and take no time."""
    client, waits, began = import_module("pi_github.client"), [], int(time.time())

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(client, "time", SimpleNamespace(time=lambda: began + sum(waits)))
    monkeypatch.setattr(client, "asyncio", SimpleNamespace(sleep=sleep, Lock=client.asyncio.Lock))
    return SimpleNamespace(seconds=waits, began=began)


def git(folder, *args):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-C", folder, *args]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@needs_sandbox
def test_installed_from_the_registry_every_tool_makes_valid_requests(pi, model, hub):
    consent = support.install_from_registry(pi, "github")
    assert "(isolated)" in consent and "a URL that you put in GITHUB_API_URL" in consent
    hub.script["git/get-tree"] = [(200, {}, {"tree": [{"path": "run.sh", "mode": "100755"}]})]
    file = {"type": "file", "path": "a", "sha": "1", "size": 2, "encoding": "base64", "content": "w6\nk=\n"}
    hub.script["repos/get-content"] = [(200, {}, file)]  # the description's example is not valid base64
    ended = []

    def step(name):
        return lambda _: ended.append(hub.seen[-1:]) or call(f"github_{name}", **REPO, **CALLS[name][0])

    model.script = list(map(step, CALLS))
    done = work(pi, "github", "--profile", "repo-write", **hub.env)
    assert done.status.items() >= {"status": "configured", "profile": "repo-write", "toolCount": 31}.items()
    assert [text for failed, text in done.results if failed] == [] and len(done.results) == 29
    last = dict(zip(CALLS, [each[0] for each in [*ended[1:], hub.seen[-1:]]], strict=True))
    assert {name: request.id for name, request in last.items()} == {n: op for n, (_, op) in CALLS.items()}
    for name, (arguments, _) in CALLS.items():
        given = {key: value for key, value in arguments.items() if key not in ISSUE | PULL}
        if name.startswith(("list_", "search_")):
            assert last[name].query == {k.replace("query", "q"): str(v) for k, v in given.items()}
        elif last[name].json and not re.search("file|branch", name):
            assert last[name].json == given
    assert last["get_file_contents"].path.endswith("/contents/docs/a%20b%23%3F.md")
    assert last["remove_label"].path.endswith("/issues/7/labels/area%2Fgood%20first")
    assert last["get_pull_request_diff"].headers["accept"] == "application/vnd.github.diff"
    assert last["create_or_update_file"].json["content"] == "w6k="
    assert last["create_branch"].json["ref"] == "refs/heads/fix/it"
    assert last["push_files"].path.endswith("/refs/heads/fix/it") and not last["push_files"].json["force"]
    tree = hub.sent("git/create-tree")[0].json["tree"]
    assert [(each["path"], each["mode"]) for each in tree] == [("run.sh", "100755"), ("a/b", "100644")]
    assert done.results[1][1] == '{"path":"a","sha":"1","size":2}\né'
    issue = json.loads(done.results[list(CALLS).index("get_issue")][1])
    assert (issue["title"], issue["user"]) == ("Found a bug", "octocat")
    assert not re.search(f"{TOKEN}|temp_clone_token|download_url", done.stdout + done.stderr)


@needs_sandbox
def test_git_clones_and_pushes_as_the_app_and_no_token_is_left(pi, model, hub, app, tmp_path):
    origin = tmp_path / "repositories/acme/shop.git"
    git(pi.cwd, "init", "-b", "main")
    git(pi.cwd, "commit", "--allow-empty", "-m", "first")
    git(tmp_path, "clone", "--bare", pi.cwd, origin)
    git(pi.cwd, "remote", "add", "origin", app["GITHUB_API_URL"].replace(PREFIX, "/acme/shop.git"))
    (pi.home / ".gitconfig").write_text("[credential]\nhelper = store\n[user]\nname = T\nemail = t@t\n")
    support.install_from_folder(pi, "github")
    hub.lifetimes = [200]  # so the first token is due for renewal at once

    def push_after_renewal(_):
        hub.tokens = {hub.minted[1]}
        return call("bash", command="cd shop && git commit -qm second --allow-empty && git push")

    model.script = [
        call("github_clone_repo", **REPO, branch="main"),
        call("github_get_repository", **REPO),
        push_after_renewal,
        call("bash", command="GIT_TERMINAL_PROMPT=0 git fetch"),
        call("github_refresh_git_auth", path="."),
        lambda _: call("bash", command=model.sent("tool")[-1].splitlines()[-1]),
        call("github_clone_repo", **REPO, path="../outside"),
    ]
    done = work(pi, "github", "--profile", "repo-write", **app)
    assert [failed for failed, _ in done.results] == [False, False, False, True, False, False, True], (
        done.results
    )
    assert git(pi.cwd, "log", "--format=%s", "origin/main").split() == ["second", "first"]
    assert len(hub.minted) == 2 and "ghs_" not in done.stdout + done.stderr
    files = [file for top in (pi.home, pi.cwd) for file in top.rglob("*") if file.is_file()]
    assert not [file for file in files if b"ghs_installation" in file.read_bytes()]
    assert not Path(git(pi.cwd / "shop", "config", "include.path").strip()).exists()


@needs_sandbox
def test_the_workers_other_flags_go_with_it(pi, model, hub):
    support.install_from_folder(pi, "github")
    (pi.cwd / "app").mkdir()
    git(pi.cwd / "app", "init")
    model.script = [
        call("github_refresh_git_auth", path="."),
        lambda _: call("bash", command=model.sent("tool")[-1].splitlines()[-1].replace("fetch", "config -l")),
    ]
    flags = "--cwd", "app", "--sandbox", sandbox.enforcer(), "--tools", "bash,github_refresh_git_auth"
    done = work(pi, "github", "--profile", "read", *flags, **hub.env)
    assert model.tools() == ["bash", "github_refresh_git_auth"] and not done.stderr
    assert not done.results[0][0] and "helper=!f" not in done.results[1][1]


def test_its_own_tests_pass(pi):
    assert support.own_tests(pi, "github") == 2


async def test_each_profile_adds_to_the_one_before(start, package):
    tools = [list(start({"GITHUB_TOKEN": "x"}, profile).tools) for profile in package.PROFILES]
    assert list(map(len, tools)) == [18, 24, 26, 31]
    assert [name for name in tools[-1] if name not in CALLS] == ["refresh_git_auth", "clone_repo"]
    assert [name for name in tools[-1] if name in CALLS] == list(CALLS)
    assert all(each == tools[-1][: len(each)] for each in tools)


APP = {"GITHUB_APP_ID": "1", "GITHUB_APP_INSTALLATION_ID": "2", "GITHUB_APP_PRIVATE_KEY_PATH": __file__}


@pytest.mark.parametrize(
    ("profile", "env", "reason"),
    [
        (None, {"GITHUB_TOKEN": "x"}, "no-profile"),
        ("admin", {"GITHUB_TOKEN": "x"}, "invalid-config"),
        ("read", {"GITHUB_TOKEN": " "}, "no-credentials"),
        ("read", {"GITHUB_TOKEN": "secret\nsecret"}, "invalid-config"),
        ("read", {"GITHUB_TOKEN": "x", "GITHUB_APP_ID": "1"}, "invalid-config"),
        ("read", {"GITHUB_TOKEN": "x", "GITHUB_API_URL": "example.com"}, "invalid-config"),
        ("read", APP, "pem-unreadable"),
        ("read", APP | {"GITHUB_APP_PRIVATE_KEY_PATH": "-----BEGIN secret"}, "pem-unreadable"),
    ],
)
async def test_why_it_is_skipped(start, profile, env, reason):
    ctx = start(env, profile)
    assert (ctx.status["status"], ctx.status["reason"], ctx.tools) == ("skipped", reason, {})
    assert len(ctx.warnings) == bool(profile) and "secret" not in ctx.status["message"]


@pytest.mark.parametrize(
    ("env", "site"),
    [
        ({}, "https://github.com"),
        ({"GITHUB_API_URL": "https://git.example/api/v3/"}, "https://git.example"),
        (
            {"GITHUB_API_URL": "https://a.example", "GITHUB_SERVER_URL": "https://b.example/"},
            "https://b.example",
        ),
    ],
)
async def test_where_git_goes(start, env, site):
    assert start(env | {"GITHUB_TOKEN": "x"}).local["github"].git.site == site


async def test_an_apps_token_is_kept_and_a_revoked_one_is_replaced_once(start, hub, app):
    ctx = start(app)
    await ctx.use("get_repository"), await ctx.use("get_repository")
    assert hub.seen[0].path.endswith("/installations/34/access_tokens") and len(hub.minted) == 1
    hub.tokens.clear()
    await ctx.use("get_repository")
    assert len(hub.minted) == 2
    with pytest.raises(PiError, match=r"401 .*Bad credentials: \[token\]"):
        await start(hub.env).use("get_repository")


async def test_paging_follows_the_link_header_and_long_answers_fit(start, hub):
    use, link = start(hub.env).use, '<https://h/x?page=1>; rel="prev", <https://h/x?a=b&page=3>; rel="next"'
    issues = [{"number": n, "body": "x" * 60_000} for n in range(30)]
    hub.script["issues/list-for-repo"] = [(200, {"link": link}, issues), (200, {}, [])]
    page = json.loads(text := await use("list_issues", page=2))
    assert (page["next_page"], len(page["items"])) == (3, 30) and len(text) < 52_000
    assert json.loads(await use("list_issues", page=3)) == {"items": []}
    found = json.loads(await use("search_repositories", query="tetris"))
    assert found["total_count"] and found["items"][0]["stargazers_count"] is not None


async def test_files_large_binary_and_folders(start, hub):
    use, file = start(hub.env).use, {"type": "file", "path": "a", "sha": "1", "size": 2 << 20, "content": ""}
    large = [(200, {}, file | {"encoding": "none"}), (200, {}, b"a" * 51_200 + b"end")]
    binary = file | {"encoding": "base64", "content": base64.b64encode(b"\0").decode()}
    hub.script["repos/get-content"] = [*large, *large, (200, {}, binary), (200, {}, [file])]
    assert (await use("get_file_contents", path="a")).endswith("Call again with offset=51200.]")
    assert hub.seen[-1].headers["accept"] == "application/vnd.github.raw+json"
    assert (await use("get_file_contents", path="a", offset=51_200)).endswith("}\nend")
    assert "Not text" in await use("get_file_contents", path="a")
    assert json.loads(await use("get_file_contents", path=".")) == [
        {"path": "a", "type": "file", "size": 2 << 20}
    ]


async def test_rate_limits_are_waited_out_as_github_says(start, hub, waits):
    use, secondary = start(hub.env).use, (403, {}, {"message": "You have exceeded a secondary rate limit"})
    spent = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": waits.began + 30}
    hub.script["repos/get"] = [(403, spent, {}), (429, {"retry-after": 7}, {})]
    await use("get_repository")
    hub.script["repos/get"] = [secondary, secondary]
    await use("get_repository")
    assert waits.seconds == [31, 7, 60, 120]

    hub.script["repos/get"] = [(403, {"x-accepted-github-permissions": "issues=write"}, {"message": "No"})]
    with pytest.raises(PiError, match=r"403 .* issues=write"):
        await use("get_repository")
    hub.script["repos/get"] = [(200, spent | {"x-ratelimit-reset": waits.began + 218 + 1800}, {})]
    await use("get_repository")
    asked = len(hub.seen)
    with pytest.raises(PiError, match="ends in 30 minutes"):
        await use("get_repository")
    await use("search_issues", query="has a limit of its own")
    assert len(hub.seen) == asked + 1 and len(waits.seconds) == 4


async def test_many_writes_are_paced(start, hub, waits):
    use = start(hub.env).use
    for _ in range(22):
        await use("add_issue_comment", **ISSUE, body="b")
    assert waits.seconds == [1, 1]


async def test_a_write_to_a_moved_repository_stays_a_write_and_the_token_stays_home(start, hub):
    use = start(hub.env).use
    with serving(lambda request: (200, {}, {})) as other:
        moved = [f"{PREFIX}/repos/acme/new/issues", other.url]
        hub.script["issues/create"] = [(301, {"location": url}, {}) for url in moved]
        with pytest.raises(PiError, match="another host"):
            await use("create_issue", title="t")
    assert [each.json for each in hub.sent("issues/create")] == [{"title": "t"}] * 2 and not other.requests
    assert "/new/" in hub.seen[-1].path


async def test_an_argument_cannot_leave_its_place(start, hub):
    use = start(hub.env).use
    for tool, arguments in [
        ("remove_label", ISSUE | {"name": ".."}),
        ("get_file_contents", {"path": "../../other/contents/a"}),
        ("get_repository", {"repo": ".."}),
    ]:
        with pytest.raises(PiError, match="cannot have"):
            await use(tool, **arguments)
    await use("create_issue", title="t", milestone=1)
    assert [each.json for each in hub.seen] == [{"title": "t"}]


def test_the_server_refuses_what_the_description_does(hub):
    headers = {"authorization": TOKEN, "x-github-api-version": "2022-11-28"}
    with httpx.Client(base_url=hub.env["GITHUB_API_URL"] + "/repos/a/b", headers=headers) as client:
        assert client.post("issues", json={"title": "t"}).status_code == 201
        client.get("issues?state=shut"), client.get("issues?query=a"), client.get("issue")
        client.post("issues", json={}), client.post("issues", json={"title": "t", "lables": []})
    assert len(hub.faults) == 5
    hub.faults.clear()
