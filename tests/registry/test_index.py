import hashlib
import subprocess
import sys

import pytest
from uv import find_uv_bin

from tests.registry.site import JSON
from tests.support.packages import advisory, wheel


def test_a_json_page_has_what_the_peps_ask_for(site, name):
    filename, data = wheel(name, python=">=3.11")
    site.upload((filename, data))
    site.publish(name, "0.10")
    page = site.page(name)
    assert (page["name"], page["versions"], page["meta"]) == (name, ["0.10", "1.0.0"], {"api-version": "1.4"})
    link = page["files"][1]
    assert (link["size"], link["hashes"]) == (len(data), {"sha256": hashlib.sha256(data).hexdigest()})
    assert (link["requires-python"], link["yanked"], link["upload-time"][-1]) == (">=3.11", False, "Z")
    metadata = site.get(f"/files/{name}/{filename}.metadata").content
    assert link["core-metadata"] == {"sha256": hashlib.sha256(metadata).hexdigest()}
    assert f"Name: {name}".encode() in metadata
    assert {"name": name} in site.get("/simple/", headers=JSON).json()["projects"]
    assert f'<a href="{name}/">' in site.get("/simple/").text


def test_an_html_page_escapes_publishers_text(site, name):
    site.publish(name, python=">=3.11")
    site.change("PUT", f"{name}/releases/1.0/yank", reason='"><script>')
    site.change("PUT", f"{name}/deprecation", reason="<b>")
    text = site.get(f"/simple/{name}/").text
    assert 'data-requires-python="&gt;=3.11"' in text and 'data-yanked="&quot;&gt;&lt;script&gt;"' in text
    assert '<meta name="pypi:project-status-reason" content="&lt;b&gt;">' in text and "#sha256=" in text


@pytest.mark.parametrize(
    ("accept", "served"),
    [
        ("*/*", "text/html"),
        ("application/vnd.pypi.simple.v1+json, text/html;q=0.01", "v1+json"),
        ("application/vnd.pypi.simple.v1+json;q=0.2, application/vnd.pypi.simple.v1+html", "v1+html"),
        ("application/vnd.pypi.simple.latest+json", "v1+json"),
        ("image/png, text/html;q=oops", None),
    ],
)
def test_the_format_follows_the_accept_header(site, accept, served):
    response = site.get("/simple/", 200 if served else 406, headers={"accept": accept})
    assert not served or served in response.headers["content-type"]


def test_other_spellings_redirect_and_unknown_names_are_not_found(site, name):
    site.publish(name)
    for path in (f"/simple/{name.upper().replace('-', '_')}/", f"/simple/{name}", f"/{name}/"):
        assert site.get(path, follow_redirects=True).url.path == f"/simple/{name}/"
    for path in ("/simple/absent/", "/simple/a%00b/", f"/files/{name}/x.whl", "/files/a/%00", "/simple/%ff/"):
        site.get(path, 404)


def test_pages_revalidate_and_files_are_immutable(site, name):
    filename, data = wheel(name)
    site.upload((filename, data))
    known = {"if-none-match": site.get(f"/simple/{name}/").headers["etag"]}
    for _ in site.urls:
        site.get(f"/simple/{name}/", 304, headers=known)
    site.publish(name, "2.0")
    for _ in site.urls:
        assert "-2.0-" in site.get(f"/simple/{name}/", headers=known).text
    file = site.get(path := f"/files/{name}/{filename}")
    assert file.content == data and "immutable" in file.headers["cache-control"]
    site.get(path, 304, headers={"if-none-match": file.headers["etag"]})
    assert site.ask("HEAD", path).headers["content-length"] == str(len(data))
    site.get(f"{path}.sigstore.json", 404)


def test_twine_and_uv_publish_and_pip_and_uv_install_around_a_yank(site, name, pi):
    def run(*command):
        done = subprocess.run(
            command, cwd=pi.cwd, env=pi.env | {"PIP_CONFIG_FILE": "/dev/null"}, capture_output=True
        )
        assert done.returncode == 0, done.stdout + done.stderr

    uv, module, token = (find_uv_bin(), "--no-config"), name.replace("-", "_"), site.token("owner")
    pi("new", name)
    run(*uv, "build", "--offline", "--python", sys.executable, "-o", "dist", name)
    built = [f"dist/{module}-0.1.0{end}" for end in (".tar.gz", "-py3-none-any.whl")]
    run(
        sys.executable,
        "-m",
        "twine",
        "upload",
        "--repository-url",
        f"{site.url}/legacy/",
        "-u__token__",
        "-p",
        token,
        *built,
    )
    filename, data = wheel(name, "0.2.0")
    (pi.cwd / filename).write_bytes(data)
    run(*uv, "publish", "--publish-url", f"{site.url}/legacy/", "--token", token, filename)
    site.change("PUT", f"{name}/releases/0.2.0/yank")
    assert [link["yanked"] for link in site.page(name)["files"]] == [False, False, True]
    assert site.get(f"/api/v1/packages/{name}").json()["contents"]["tools"][0]["name"] == "greet"
    index = ("--index-url", f"{site.url}/simple/")
    run(sys.executable, "-m", "pip", "install", "--disable-pip-version-check", *index, "--target=pip", name)
    run(*uv, "pip", "install", "--python", sys.executable, *index, "--target=uv", name)
    run(*uv, "pip", "install", "--python", sys.executable, *index, "--target=exact", f"{name}==0.2.0")
    for folder, version in (("pip", "0.1.0"), ("uv", "0.1.0"), ("exact", "0.2.0")):
        assert (pi.cwd / folder / f"{module}-{version}.dist-info").is_dir()


def test_advisories_reach_the_page_and_the_osv_query_until_withdrawn(site, name):
    def affected(version):
        question = {"package": {"name": name, "ecosystem": "PyPI"}, "version": version}
        return [record["id"] for record in site.ask("POST", "/v1/query", json=question).json()["vulns"]]

    site.publish(name, "1.0.0"), site.publish(name, "1.1.0")
    site.change("POST", f"{name}/advisories", **advisory(name, aliases=["CVE-0"]))
    old, new = site.page(name)["files"]
    assert (old["_advisories"][0]["aliases"], new["_advisories"]) == (["CVE-0"], [])
    assert [affected(version) for version in ("0.0.dev1", "1.1.0rc1", "1.1")] == [["PI-1"], ["PI-1"], []]
    site.change("POST", f"{name}/advisories", 400, **advisory("another"))
    site.change("POST", f"{name}/advisories", 400, **advisory(name, fixed="soon"))
    site.change("POST", f"{name}/advisories", 403, by="stranger", **advisory(name))
    site.change("POST", f"{name}/advisories", **advisory(name, withdrawn="2026-01-01T00:00:00Z"))
    assert affected("1.0.0") == []


def test_search_finds_by_words_and_kind_with_the_name_first(site, name):
    def found(**query):
        return [each["name"] for each in site.get("/api/v1/search", params=query).json()["packages"]]

    skill = f"---\nname: s\ndescription: Use when: {name} Zebras fail 100%\n---\n"
    site.publish(name), site.publish(f"a{name}z", files={"__init__.py": "", "skills/s/SKILL.md": skill})
    assert found(q=name.upper()) == [name, f"a{name}z"]
    assert (
        found(q=name, kind="skill") == found(q=f"zebras {name}") == found(q=f"100% {name}") == [f"a{name}z"]
    )
    assert found(q=name, kind="extension") == [name]
    assert found(q="d%o") == found(q="\0'") == []
    site.get("/api/v1/search?kind=nonsense", 400)


def test_search_finds_a_word_in_any_form_in_the_latest_release(site, name):
    def found(text):
        return site.get("/api/v1/search", params={"q": f"{name} {text}"}).json()["total"] == 1

    def publish(version, words):
        site.publish(name, version, {"skills/s/SKILL.md": f"---\nname: s\ndescription: {words}\n---\n"})

    publish("1", "Tidy a git/branch, query the PDF in C, stop running")
    wanted = ["branches", "queries", "tidied", "stopped", "runs", "pdfs", "git-branches", "the", '"the pdf"']
    assert list(filter(found, wanted)) == wanted
    assert not any(map(found, ["c++", '"the pdfs"', "brunches", "NEAR(a", "a*b:", "__", "or", "!x|y&"]))
    publish("2", "Prune a tag")
    assert found("pruning") and not found("branches")


def test_operators_have_health_metrics_and_openapi(site):
    site.get("/healthz"), site.get("/readyz")
    for _ in site.urls:
        site.get("/simple/absent/", 404)
    assert 'pi_registry_requests_total{route="/simple/{name}/",status="404"}' in site.get("/metrics").text
    assert {"/legacy/", "/simple/{name}/", "/v1/query"} <= site.get("/openapi.json").json()["paths"].keys()
