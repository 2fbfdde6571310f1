import json
import shutil

import pytest

from tests.support.agent import lines, session_file
from tests.support.model import call

HOSTILE = (
    "\"'></pre></title></script><script>window.owned=1</script><img src=x onerror=window.owned=1>"
    ' [a](javascript:window.owned=1) ![b](http://127.0.0.1:9/b.png)\n```"><svg onload=window.owned=1>\nx\n```'
)


@pytest.fixture
def browse():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        yield lambda **options: browser.new_page(**options)


def hostile_session(path):
    x, text = HOSTILE, {"type": "text", "text": HOSTILE}
    image = {"type": "image", "mimeType": x, "data": x}
    reply = [
        text,
        {"type": "thinking", "thinking": x},
        {"type": "toolCall", "id": x, "name": x, "arguments": {x: x}},
    ]
    messages = [
        {"role": "user", "content": [text, image, {"type": x}]},
        {"role": "assistant", "content": reply, "errorMessage": x, "model": x},
        {"role": "toolResult", "toolName": x, "toolCallId": x, "content": [text], "details": {"diff": x}},
        {"role": "bashExecution", "command": x, "output": x},
    ]
    entries = [{"type": "message", "message": each} for each in messages]
    entries += [{"type": kind, "summary": x} for kind in ("compaction", "branch_summary")]
    entries += [
        {"type": "custom_message", "customType": x, "content": x},
        {"type": "session_info", "name": x},
    ]
    entries += [{"type": "label", "targetId": f"{x}0", "label": x}]
    header = {"type": "session", "version": 3, "id": x, "cwd": x, "timestamp": x}
    linked = [e | {"id": f"{x}{n}", "parentId": f"{x}{n - 1}", "timestamp": x} for n, e in enumerate(entries)]
    path.write_text("\n".join(map(json.dumps, [header, *linked])))


def test_hostile_text_in_every_field_stays_text(pi, browse):
    """With the page's own policy off, so that only the escaping stands between text and browser."""
    hostile_session(pi.cwd / "in.jsonl")
    pi("--export", "in.jsonl", "out.html")
    page, requests = browse(bypass_csp=True), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((pi.cwd / "out.html").as_uri())
    assert page.evaluate("window.owned") is None and len(requests) == 1
    assert page.locator("img, svg, [onerror], a[href^=javascript]").count() == 0
    assert page.locator("script").count() == 1
    assert page.locator("article:visible").count() == 7
    assert HOSTILE in page.locator("article.user").first.text_content()


def test_the_tree_switches_between_branches(pi, model, browse):
    model.script += [call("bash", command="echo hi"), "the first answer"]
    pi("-p", "the first question")
    path = session_file(pi)
    root = next(entry for entry in lines(path.read_text()) if entry.get("message", {}).get("role") == "user")
    other = root | {"id": "other", "message": {"role": "user", "content": "another question"}}
    path.write_text(f"{path.read_text()}{json.dumps(other)}\n")
    page = browse()
    page.goto("file://" + pi("--export", path).stdout.strip())
    assert "the first answer" not in page.inner_text("main") and "another question" in page.inner_text("main")
    page.click("nav button:has-text('the first question')")
    assert "the first answer" in page.inner_text("main") and "another question" not in page.inner_text("main")


def test_a_session_is_never_exported_over_itself(pi, model):
    pi("-p", "hello")
    before = (path := session_file(pi)).read_bytes()
    assert "is the session itself" in pi("--export", path, path, code=1).stderr
    assert path.read_bytes() == before
