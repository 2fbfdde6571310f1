"""The gallery in Chromium. With PI_SCREENSHOTS set to a folder, each page is also saved there."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from pi_host.authoring.pack import build
from pi_host.security.signatures.signing import generate_key, sign_with_key
from tests.registry import services
from tests.registry.site import Site, look
from tests.support.package_user import User
from tests.support.packages import advisory, bundle, folder, program, skill

pytestmark = pytest.mark.long

EXAMPLES = Path(__file__).parents[2] / "example_packages"
NAMES = ["word-count", "review-skill", "commit-prompts", "harbour-theme", "echo-provider", "starter-bundle"]
MARKUP = '"><img src=x onerror=alert(1)><script>alert(1)</script>'


@pytest.fixture(scope="module")
def gallery(tmp_path_factory):
    place = tmp_path_factory.mktemp("gallery")
    program("chromium"), generate_key(place / "key")
    env = {"PI_REGISTRY_DATA": str(place / "data")}
    with services.replicas(env, 1) as processes:
        site = Site(env, processes)
        for name in NAMES:
            data = (file := build(EXAMPLES / name, place)).read_bytes()
            site.upload((file.name, data), sigstore_bundle=sign_with_key(data, place / "key").decode())
        readme = (
            f"{MARKUP}\n\n[a](javascript:alert(1)) ![b](https://example.invalid/b.png) **bold** {'w' * 300}"
        )
        files = skill("odd") | {"README.md": readme, "prompts/p.md": f"---\ndescription: '{MARKUP}'\n---\n"}
        about = {"description": MARKUP, "keywords": [MARKUP], "homepage": "javascript:alert(1)"}
        odd = folder(place / "odd", files | {"package.json": about})
        for version in ("1.0.0", "1.1.0"):
            file = build(odd, place, version=version)
            site.upload((file.name, file.read_bytes()))
        site.change("PUT", "odd/releases/1.0.0/yank", reason=MARKUP)
        site.change("PUT", "odd/deprecation", reason=MARKUP)
        site.change(
            "POST",
            "odd/advisories",
            **advisory("odd", summary=MARKUP, database_specific={"severity": "HIGH"}),
        )
        yield site


@pytest.fixture
def page(gallery, browser):
    """A page that must meet no error."""
    with closing(browser.new_page(base_url=gallery.url)) as page:
        problems = []
        page.on("console", lambda message: problems.append(message.text))
        page.on("dialog", lambda dialog: (problems.append("a script ran"), dialog.dismiss()))
        yield page
    assert not problems


def test_a_visitor_finds_a_package_and_sees_what_it_is(page, gallery):
    page.goto("/")
    assert page.locator("h1").inner_text() == f"{page.locator('.cards li').count()} packages"
    page.get_by_role("searchbox").fill("count words file")
    page.keyboard.press("Enter")
    page.wait_for_url("**/?q=*")
    page.locator(".cards a").click()
    assert page.inner_text("#install") == f"pi install word-count --index {gallery.url}/simple"
    assert "file_word_count(path)" in page.inner_text("#tools") and "/words" in page.inner_text("#commands")
    assert "Read workspace" in page.inner_text("#permissions") and "key:sha256:" in page.inner_text("#files")
    assert page.locator("#readme table").count() == 1
    page.goto("/")
    page.get_by_role("link", name="Bundles").click()
    page.wait_for_url("**kind=bundle")
    page.locator(".cards a", has_text="starter").click()
    page.get_by_role("link", name="harbour-theme").click()
    assert page.locator(".preview rect").first.get_attribute("fill") == "#0d1b24"
    assert "no extension, server" in page.inner_text("#permissions")


def test_publishers_text_stays_text_and_pages_fit_a_phone_in_light_and_dark(page):
    page.goto("/packages/odd?version=1.0.0")
    assert page.inner_text("main").count(MARKUP) == 5  # summary, two notices, template, advisory
    assert "<script>alert(1)</script>" in page.inner_text("#readme")
    assert page.locator("main :is(img, script, a[href^=javascript])").count() == 0
    assert page.inner_text("#readme strong") == "bold" and "odd@1.0.0" in page.inner_text("#install")
    assert "Affects 1.0.0" in page.inner_text("#advisories") and "yanked" in page.inner_text("#versions")
    page.goto(f"/?q={MARKUP}")
    assert MARKUP in page.inner_text("h1") and page.locator("main img").count() == 0
    backgrounds = set()
    for name in ("", "word-count", "harbour-theme", "starter-bundle", "odd"):
        page.goto((name and f"/packages/{name}") or "/")
        look(page, name or "home")
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_long_lists_have_pages_and_a_missing_package_has_a_page_too(site):
    for number in range(25):
        site.publish(f"paged-{number + 200}")
    first, second = (site.get(f"/?q=paged&page={page}").text for page in (1, 2))
    assert (first.count('href="/packages/'), second.count('href="/packages/')) == (24, 1)
    assert 'rel="next"' in first and 'rel="next"' not in second
    missing = site.get("/packages/absent", 404, headers={"accept": "text/html"})
    assert (
        "<h1>404</h1>" in missing.text and "default-src 'none'" in missing.headers["content-security-policy"]
    )


def test_a_key_can_be_fetched_and_the_rule_beside_it_trusts_the_package(page, gallery, pi):
    page.goto("/packages/word-count")
    page.get_by_text("Trust this signer").click()
    rule = json.loads(page.inner_text(".rule"))
    pem = gallery.get(page.get_by_role("link", name="the public key").get_attribute("href")).text
    folder(pi.agent_dir, {rule["key"]: pem, "policy.json": {"requireSignature": True, "signers": [rule]}})
    user = User(pi.home, pi.cwd, pi.env | {"UV_DEFAULT_INDEX": f"{gallery.url}/simple"})
    user.install("word-count")
    assert [each["level"] for each in user.json("list")] == ["verified"]
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.locator("#permissions").bounding_box()["y"] < page.locator("#readme").bounding_box()["y"]


def test_files_and_their_differences_are_text_with_hidden_characters_marked(page, gallery):
    secret = "".join(chr(0xE0000 + ord(letter)) for letter in "<b>obey")
    odd_name = "docs/<i> #?%.md"
    old = skill("s", "One.\nTwo.") | {"gone.txt": "x", "crlf.txt": "a\n", "big.txt": "a"}
    new = skill("s", f"One.\nTwo\u200b.{secret}\n{MARKUP}") | {
        odd_name: "a\rb 👩\u200d💻",
        "crlf.txt": "a\r\n",
        "big.txt": "a" * (1 << 20) + "a",
        "latin.py": b"# caf\xe9\nrun()",
        "picture.png": bytes(500),
        "long.txt": "line\n" * 20_001,
    }
    gallery.publish("texts", "1.0", old), gallery.publish("texts", "1.1", new)
    page.goto("/packages/texts")
    assert "hidden characters" in page.inner_text("#skills")
    page.locator("#skills a").click()
    assert page.url.endswith("/packages/texts/1.1/files/texts/skills/s/SKILL.md")
    assert page.locator("mark").all_inner_texts() == [
        "U+200B",
        "hidden: <b>obey",
    ] and MARKUP in page.inner_text("#file")
    assert page.locator("main :is(img, script, b)").count() == 0
    look(page, "file")
    page.get_by_role("link", name="All files").click()
    look(page, "files")
    page.get_by_role("link", name=odd_name).click()
    assert page.locator("mark").all_inner_texts() == ["U+000D"]
    page.goto("/packages/texts/compare/1.0...1.1")
    shown = dict(
        zip(
            page.locator(".file h3 a").all_inner_texts(), page.locator(".file").all_inner_texts(), strict=True
        )
    )
    for path, words in {
        "big.txt": "1 MiB a file",
        "long.txt": "20,000 lines",
        "picture.png": "Not text",
        "latin.py": "caf\\xe9",
        "gone.txt": "removed",
        "crlf.txt": "CRLF",
        "skills/s/SKILL.md": MARKUP,
    }.items():
        assert words in shown[f"texts/{path}"]
    assert (
        "Version: 1.1" in shown["texts-1.1.dist-info/METADATA"]
        and page.locator("main :is(img, script, i)").count() == 0
    )
    look(page, "compare")
    files = "/packages/texts/1.1/files"
    assert "limit of 1 MiB" in gallery.get(f"{files}/texts/big.txt").text
    assert gallery.get(f"{files}/texts/long.txt?page=2").text.count("<tr id=") == 1
    for absent in (
        f"{files}/texts/gone.txt",
        f"{files}/..%2f..%2fregistry.db",
        "/packages/texts/compare/1.0..1.1",
        "/packages/texts/compare/1.0...7",
    ):
        gallery.get(absent, 404)


def test_a_bundle_shows_what_it_installs_and_an_advisory_what_to_do(page, gallery):
    for version in ("0.1.0", "0.1.1", "0.1.2", "0.3.0"):
        gallery.publish("line-count", version)
    gallery.change("PUT", "line-count/releases/0.1.2/yank")
    more = {
        "severity": [{"type": "CVSS_V3", "score": "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H"}],
        "details": "First.\n\nSecond.",
        "references": [
            {"type": "FIX", "url": "https://example.invalid/fix"},
            {"url": "javascript:alert(1)"},
            7,
        ],
    }
    gallery.change("POST", "line-count/advisories", **advisory("line-count", "0.3.0", **more))
    members = (
        "line-count@^0.1",
        "Line_Count",
        "pypi:line-count[extra]>=0.1,<0.3",
        "word-count@^9",
        "npm:other",
    )
    gallery.publish("kit", files={"__init__.py": ""} | bundle(*members))
    page.goto("/packages/kit")
    assert page.locator("#packages dt span").all_inner_texts() == ["installs 0.1.1"] * 3
    text = page.inner_text("#packages")
    assert (text.count("critical 9.8"), text.count("From outside"), text.count("No release here")) == (
        3,
        1,
        1,
    )
    look(page, "kit")
    page.get_by_role("link", name="line-count@^0.1").click()
    assert page.inner_text("h1") == "line-count 0.1.1" and "Fixed in 0.3.0" in page.inner_text("#advisories")
    assert page.locator("#advisories .readme p").all_inner_texts() == ["First.", "Second."]
    assert page.locator("#advisories a[rel]").all_inner_texts() == ["https://example.invalid/fix"]
    look(page, "advisory")
    page.goto("/?q=line-count&page=9")
    assert page.locator(".cards .tag").all_inner_texts()[1:] == ["0.1.2 yanked", "advisory on 0.1.2"]
    for given, shown in (("0.1", "0.1.0"), ("0", "0.3.0"), ("^0.1", "0.1.1")):
        assert (
            gallery.get("/api/v1/packages/line-count", params={"version": given}).json()["version"] == shown
        )


def test_a_page_has_settings_nested_members_and_a_readmes_html(page, gallery, tmp_path):
    readme = '<p align="center"><img src="https://example.invalid/a.png" alt="Logo"><br><b>Tickets</b></p>'
    readme += "\n\n<details><summary>More</summary>\n\nUse *it*.\n\n</details></div></section>"
    manifest = 'packages = ["starter-bundle"]\n[settings.TOKEN]\ntype = "secret"\nrequired = true\n'
    manifest += '[settings.mode]\ndescription = "How to file"\nchoices = ["a", "b"]\ndefault = "a"'
    for version, files in (("1.0.0", {}), ("1.1.0", {"README.md": readme, "pi.toml": manifest})):
        file = build(folder(tmp_path / "tickets", skill("t") | files), tmp_path, version=version)
        gallery.upload((file.name, file.read_bytes()))
    page.goto("/packages/tickets")
    assert page.inner_text("#readme b") == "Tickets" and page.inner_text("#readme a") == "Logo"
    page.locator("#readme summary").click()
    assert page.inner_text("#readme details em") == "it"
    assert "TOKEN secret required" in page.inner_text("#settings")
    assert "starter-bundle → word-count" in page.inner_text("#packages")
    look(page, "tickets")
    gallery.change("PUT", "tickets/releases/1.1.0/yank", reason="It leaks")
    page.goto("/packages/tickets/compare/1.1.0...1.0.0")
    assert "1.1.0 was yanked" in page.inner_text("#baseline")
    look(page, "backwards")
    page.get_by_role("link", name="Compare 1.0.0 → 1.1.0").click()
    assert "1.1.0 was yanked. It leaks" in page.inner_text(".lead")


def test_search_knows_kinds_plurals_and_phrases(gallery):
    def found(text):
        return {each["name"] for each in gallery.get("/api/v1/search", params={"q": text}).json()["packages"]}

    assert found("skills") >= {"review-skill", "odd"} and "harbour-theme" in found("Themes")
    assert "word-count" in found("extension") - found("prompts")
    assert found('"count the words"') == found("“count the words”") == {"word-count"}
    assert found('"words the count"') == set()


def test_what_reading_cannot_tell_is_said_and_readme_links_lead_to_files(page, gallery, tmp_path):
    file = build(EXAMPLES / "github", tmp_path)
    gallery.upload((file.name, file.read_bytes()))
    page.goto("/packages/github")
    assert "makes tools at run time" in page.inner_text("#tools")
    assert "in the environment variable GITHUB_API_URL" in page.inner_text("#permissions")
    look(page, "github")
    files = skill("a") | {
        "README.md": "See [it](skills/a/SKILL.md#top), [all](./skills/), [none](../x.md), "
        "[below](#more-words)."
        "\n\n## More words",
        "mcp.json": {"mcpServers": {"fs": {"command": "npx", "args": ["-y", "a b"], "env": {"K": "v"}}}},
        "themes/t.json": {"name": "t", "colors": {"text": "#000000"}},
    }
    file = build(folder(tmp_path / "mixed", files), tmp_path)
    gallery.upload((file.name, file.read_bytes()))
    page.goto("/packages/mixed")
    assert "K=v npx -y 'a b'" in page.inner_text("#servers")
    assert page.locator(".preview rect").first.get_attribute("fill") == "#f4f4f5"
    assert page.inner_text("#readme p") == "See it, all, none, below."
    *links, anchor = page.locator("#readme a").evaluate_all("all => all.map(a => a.getAttribute('href'))")
    assert [gallery.get(link).url.path.partition("/files/")[2] for link in links] == [
        "pi_mixed/skills/a/SKILL.md",
        "pi_mixed/skills",
    ]
    assert page.inner_text(anchor) == "More words"


def test_scripts_and_other_agents_plugins_are_published_whole_and_shown(page, gallery, pi):
    user = User(pi.home, pi.cwd, pi.env | {"PI_REGISTRY_TOKEN": gallery.token("owner")})
    hooks = {
        "hooks": {
            "PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "./check.sh"}]}]
        }
    }
    servers = {"db": {"command": "uvx", "args": ["db-server"]}}
    tool = 'pi.registerTool({ name: "greet", description: "Say hello", parameters });'
    tool += "pi.registerCommand(name, {})"
    packages = {
        "for-claude": skill("a")
        | {
            ".claude-plugin/plugin.json": {"name": "for-claude", "version": "2.1.0"},
            ".mcp.json": servers,
            "hooks/hooks.json": hooks,
            "commands/go.md": "Go",
            "check.sh": "",
        },
        "for-gemini": {
            "gemini-extension.json": {"name": "for-gemini", "mcpServers": servers},
            "hooks/hooks.json": {"hooks": {"BeforeTool": hooks["hooks"]["PreToolUse"]}},
            "commands/go.toml": 'prompt = "Go"',
        },
        "for-codex": skill("a")
        | {
            ".codex-plugin/plugin.json": {
                "name": "for-codex",
                "mcpServers": "./s.json",
                "hooks": hooks,
                "commands": ["./x/go.md"],
            },
            "s.json": {"mcpServers": servers},
            "x/go.md": "",
        },
        "scripted": {
            "package.json": {"pi": {"extensions": ["./src/index.ts"]}, "dependencies": {"ms": "^2"}},
            "src/index.ts": tool,
            "lib/shared.ts": "",
        },
    }
    for name, files in packages.items():
        source = folder(user.cwd / name, files | {".env": "A=1", ".git/config": ""})
        if name == "scripted":  # publishing a folder loads its code, and this is only a fragment to be read
            source = user("pack", source).stdout.strip()
        user("publish", source, "--index", gallery.url)
        page.goto(f"/packages/{name}")
        look(page, name)
        if name == "scripted":
            assert "Say hello" in page.inner_text("#tools") and "at run time" in page.inner_text("#commands")
            assert "full access" in page.inner_text("#permissions") and "npm:ms@^2" in page.inner_text(
                "#about"
            )
        else:
            assert "pi loads it" in page.inner_text("#layout")
            assert "uvx db-server" in page.inner_text("#servers") and "./check.sh" in page.inner_text(
                "#hookCommands"
            )
            assert page.locator("#pluginCommands dt").all_inner_texts() == ["/go"]
        page.get_by_role("link", name="Read the files").click()
        packed = {
            path.partition("/")[2]
            for path in page.locator(".rows a").all_inner_texts()
            if ".dist-info" not in path
        }
        assert packed - {"__init__.py", "extensions/package.json"} == set(files)
    user.install("for-claude@2.1.0", "--index", f"{gallery.url}/simple")
    assert list(user.loaded()) == ["for-claude"]
