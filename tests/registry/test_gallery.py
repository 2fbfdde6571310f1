"""The gallery in Chromium. With PI_SCREENSHOTS set to a folder, each page is also saved there."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from pi_host.authoring.pack import build
from pi_host.security.signing import generate_key, sign_with_key
from tests.registry import services
from tests.registry.site import Site
from tests.support.packages import advisory, folder, program, skill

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
def page(gallery):
    """A page that may reach only the registry, and must meet no error."""
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=[only_loopback])
        page, problems = browser.new_page(base_url=gallery.url), []
        page.on("console", lambda message: problems.append(message.text))
        page.on("dialog", lambda dialog: (problems.append("a script ran"), dialog.dismiss()))
        yield page
        browser.close()
    assert not problems


def test_a_visitor_finds_a_package_and_sees_what_it_is(page, gallery):
    page.goto("/")
    assert page.locator("h1").inner_text() == "7 packages"
    page.get_by_role("searchbox").fill("words file")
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
    page.locator(".cards a").click()
    page.get_by_role("link", name="harbour-theme").click()
    assert page.locator(".preview rect").first.get_attribute("fill") == "#0d1b24"
    assert "runs no code" in page.inner_text("#permissions")


def test_publishers_text_stays_text_and_pages_fit_a_phone_in_light_and_dark(page):
    page.goto("/packages/odd?version=1.0.0")
    assert page.inner_text("main").count(MARKUP) == 6  # summary, two notices, template, README, advisory
    assert page.locator("main :is(img, script, a[href^=javascript])").count() == 0
    assert page.inner_text("#readme strong") == "bold" and "odd@1.0.0" in page.inner_text("#install")
    assert "Affects 1.0.0" in page.inner_text("#advisories") and "yanked" in page.inner_text("#versions")
    page.goto(f"/?q={MARKUP}")
    assert MARKUP in page.inner_text("h1") and page.locator("main img").count() == 0
    backgrounds = set()
    for scheme, width in (("light", 1200), ("dark", 360)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 700})
        for name in ("", "word-count", "harbour-theme", "starter-bundle", "odd"):
            page.goto((name and f"/packages/{name}") or "/")
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
            if shots := os.environ.get("PI_SCREENSHOTS"):
                page.screenshot(path=f"{shots}/{scheme}-{name or 'home'}.png", full_page=True)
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
