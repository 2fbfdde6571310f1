import html
import json
import re
import shutil
from pathlib import Path

import pytest

import pi_host
from pi_host.modes.export.prose import markdown
from tests.support.agent import lines, session_file, write
from tests.support.model import call, failure

HOSTILE = (
    "\"'></pre></title></script><script>window.owned=1</script><img src=x onerror=window.owned=1>"
    ' [a](javascript:window.owned=1) ![b](http://127.0.0.1:9/b.png)\n```"><svg onload=window.owned=1>\nx\n```'
    '\n\n![<svg>](<"\\><svg>> "<svg>")\n\n[<svg>]: <\\<svg\\>> "<svg>"\n\n|a|\n|-|\n|b|<svg>|'
)


@pytest.fixture(scope="module")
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
    page.click("nav a:has-text('the first question')")
    assert "the first answer" in page.inner_text("main") and "another question" not in page.inner_text("main")
    page.reload()
    assert "the first answer" in page.inner_text("main") and "Branch 1 of 2" in page.inner_text("main")
    page.click("button[aria-label='Next branch']:visible")
    assert "another question" in page.inner_text("main") and "Branch 2 of 2" in page.inner_text("main")
    page.go_back()
    page.wait_for_selector("article:has-text('the first answer'):visible")

    page.focus("button[aria-label='Next branch']:visible")
    for _ in range(2):  # the second time there is no next branch
        page.keyboard.press("Enter")
        assert (
            page.get_attribute("article:has-text('another question') :focus", "aria-label") == "Next branch"
        )
    page.keyboard.press("Shift+Tab"), page.keyboard.press("Enter")
    assert "the first question" in page.inner_text("article:has(:focus)")
    page.go_back()
    page.wait_for_selector("article:has-text('another question') :focus")

    plain = browse(java_script_enabled=False)
    plain.goto(page.url.partition("#")[0])
    shown = " ".join(plain.inner_text("main").split())
    assert re.search(
        r"Branch 1 of 2 after System prompt .*first answer Branch 2 of 2 after .*another q", shown
    )
    assert shown.count("$ echo hi") == 1 and "no result" not in shown
    plain.click("nav a:has-text('another question')")
    assert "another question" in plain.inner_text("article:target")


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ('[docs]: http://a.test/é "The docs"', '[docs]: http://a.test/é "The docs"'),
        ("See [it][Docs].\n\n[docs]: /a\n[docs]: /b\n\n> [other]: /c", "See it. [docs]: /b [other]: /c"),
        ("![chart](http://a.test/c.png)", "Image: chart (http://a.test/c.png)"),
        ('[![](c.png "Sales")](/big) ![a][b]\n\n[b]: b.png', "Image: Sales (c.png) Image: a (b.png)"),
        ("```python title=a.py\nx\n```\n```python\ny\n```", "python title=a.py x y"),
        ("> | a | b |\n> |-|-|\n> | 1 | `x | y` |\n> | 2 |\n> 3 | 4 | 5", "a b 1 x | y 2 3 4 | 5"),
    ],
)
def test_markdown_loses_none_of_what_was_said(source, shown):
    markup = markdown(source)
    assert " ".join(html.unescape(re.sub("<[^>]*>", "", markup.replace("</p>", " "))).split()) == shown
    assert "<img" not in markup


def troubled_session(path):
    def reply(*content, **more):
        parts = [{"type": "text", "text": each} if isinstance(each, str) else each for each in content]
        return {"role": "assistant", "content": parts, "provider": "acme", "model": "small", **more}

    def request(id, name, **arguments):
        return {"type": "toolCall", "id": id, "name": name, "arguments": arguments}

    def result(id, text, **more):
        return {"role": "toolResult", "toolCallId": id, "content": [{"type": "text", "text": text}], **more}

    table = "|" + " amount |" * 6 + "\n" + "|---" * 6 + "|\n|" + " 1,234,567.89 |" * 6
    cut = {"truncation": {"truncated": True}}
    entries = [
        {"role": "system", "content": "", "sections": {"intro": "You mend things."}},
        {"role": "user", "content": "Mend it"},
        reply(
            request("a", "bash", command="make test"),
            request("b", "bash", command="seq 200"),
            request("c", "edit", path="a.py", edits=[{"oldText": "size = 1", "newText": "size = 2"}]),
        ),
        result("b", "\n".join(map(str, range(200))), details=cut),
        result("a", "\x1b[31mFAILED\x1b[0m one", isError=True),
        result("c", "No such file", isError=True),
        {"role": "bashExecution", "command": "ls x", "output": "", "exitCode": 2, "truncated": True},
        {"type": "custom_message", "customType": "note", "content": "for the model only", "display": False},
        {"type": "model_change", "provider": "acme", "modelId": "large"},
        reply(table, request("d", "read", path="b.py"), model="large", stopReason="aborted"),
    ]
    stamp = {"timestamp": "2026-03-04T05:06:07.000Z"}
    entries = [each if "type" in each else {"type": "message", "message": each} for each in entries]
    linked = [each | stamp | {"id": str(n), "parentId": str(n - 1)} for n, each in enumerate(entries)]
    header = {"type": "session", "version": 3, "id": "s", "cwd": "/work", **stamp}
    path.write_text("\n".join(map(json.dumps, [header, *linked])))
    return path


def test_the_page_tells_what_went_wrong_and_who_said_what(pi, browse):
    pi("--export", troubled_session(pi.cwd / "in.jsonl"), "out.html")
    page = browse(locale="en-GB", timezone_id="Asia/Tokyo", viewport={"width": 375, "height": 700})
    page.goto((pi.cwd / "out.html").as_uri())
    headings = [" · ".join(each.locator("b, span").all_inner_texts()) for each in page.locator("h2").all()]
    assert headings == [
        "System prompt",
        "You",
        "Assistant · acme/small",
        "$ seq 200 · output truncated",
        "$ make test · failed",
        "edit a.py · failed",
        "You ran · exit code 2 · output truncated",
        "Model: acme/large",
        "Assistant · acme/large · stopped",
    ]
    shown = page.inner_text("main")
    assert "acme/small, acme/large" in shown and "4 Mar 2026, 14:06" in shown
    assert "FAILED one" in shown and "- size = 1\n+ size = 2" in shown and "oldText" not in shown
    assert re.findall(r".*no result", shown) == ["read b.py no result"]
    assert "for the model only" not in page.content() and "1 hidden message" in shown

    rows = "td => { const all = new Range(); all.selectNodeContents(td); return all.getClientRects().length }"
    assert page.locator("td").first.evaluate(rows) == 1, "a number stays whole on a phone"
    assert page.evaluate("document.documentElement.scrollWidth") == 375

    clipped = "[...document.querySelectorAll('pre')].some(each => each.scrollHeight > each.clientHeight + 1)"
    assert page.evaluate(clipped) and "Show all 200 lines" in shown and "You mend things." not in shown
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert not page.evaluate(clipped) and "You mend things." in page.inner_text("main")

    plain = browse(java_script_enabled=False)
    plain.goto(page.url)
    assert re.findall(r".*no result", plain.inner_text("main")) == ["read b.py no result"]


@pytest.mark.parametrize("name", ["light", "dark"])
def test_a_theme_that_names_no_page_is_readable_on_any_screen_and_on_paper(pi, browse, name):
    theme = json.loads((Path(pi_host.__file__).parent / f"builtin/themes/{name}.json").read_text())
    del theme["appearance"], theme["export"]
    write(pi.agent_dir / "themes/mine.json", theme | {"name": "mine"})
    pi("--use-theme", "mine", "--export", troubled_session(pi.cwd / "in.jsonl"), "out.html")
    page = browse()
    page.goto((pi.cwd / "out.html").as_uri())

    def is_bright(property):
        color = page.evaluate(f"getComputedStyle(document.body).{property}")
        return sum(map(int, re.findall(r"\d+", color)[:3])) > 3 * 128

    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert (is_bright("backgroundColor"), is_bright("color")) == (name == "light", name == "dark")
    page.emulate_media(media="print")
    assert not is_bright("color")


def test_a_session_is_never_exported_over_itself(pi, model):
    pi("-p", "hello")
    before = (path := session_file(pi)).read_bytes()
    assert "is the session itself" in pi("--export", path, path, code=1).stderr
    assert path.read_bytes() == before


def test_a_retry_is_not_put_down_to_an_extension(pi, model):
    write(pi.agent_dir / "settings.json", {"retry": {"baseDelayMs": 0}})
    model.script.append(failure(529, "Overloaded"))
    pi("-p", "hi")
    pi("--export", next(pi.agent_dir.glob("sessions/*/*.jsonl")), "page.html")
    assert "An earlier message was hidden from the model" in (pi.cwd / "page.html").read_text()
