"""docs/company.md, word for word, with packages that others wrote.

The job fetches from the real npm registry. The git plugin is that project's published files, in a repository
on loopback. A user's machine reaches the registry and a scripted model, and nothing else.
"""

import json
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.registry import services
from tests.registry.site import Site
from tests.support.island import island
from tests.support.model import call
from tests.support.packages import GIT_ENV, folder, program

pytestmark = pytest.mark.long
PAGE = Path(__file__).parents[3] / "docs/company.md"
TODO = "@juicesharp/rpiv-todo"


class Person:
    def __init__(self, top, name, env, before=()):
        self.home, self.cwd, self.before = top / name, top / name / "work", before
        self.env = env | {"HOME": str(self.home)}
        self.cwd.mkdir(parents=True)

    def __call__(self, line, code=0, cwd=None):
        command = [*self.before, "bash", "-o", "pipefail", "-ec", line]
        done = subprocess.run(
            command, cwd=cwd or self.cwd, env=self.env, input="", capture_output=True, text=True
        )
        said = done.stdout + done.stderr
        assert code in (None, done.returncode) and "Traceback" not in said, f"{line}\n{said}"
        return said

    def lock(self):
        return {pin["name"]: pin for pin in tomllib.loads((self.cwd / ".pi/pi.lock").read_text())["package"]}


def approve_all(browser, site):
    with browser.new_context() as context:
        page, approved = context.new_page(), []
        page.goto(f"{site.url}/sign-in?token=1&next=/reviews")
        page.fill("[name=token]", site.token("reviewer"))
        page.press("[name=token]", "Enter")
        page.wait_for_url("**/reviews")
        while page.locator(".waiting h3 a").count():
            page.locator(".waiting h3 a").first.click()
            approved.append(page.inner_text("h1"))
            assert page.locator("main section").first.get_attribute("id") == "behaviour"
            page.fill("[name=note]", "Read")
            page.get_by_role("button", name="Approve").click()
            assert "Approved by reviewer. Read" in page.inner_text("main")
            page.goto(f"{site.url}/reviews")
        return approved


def serve_plugin(server, place):
    subprocess.run(
        ["npm", "pack", "--silent", "planning-with-files@3.20.5"], cwd=place, check=True, capture_output=True
    )
    repository = server.git("planning-with-files", {}, None)
    with tarfile.open(next(place.glob("*.tgz"))) as archive:
        archive.extractall(place, filter="data")
    shutil.copytree(place / "package", repository.path, dirs_exist_ok=True)
    return repository.commit({})


@pytest.mark.timeout(480)  # two minutes by itself, and three beside other tests
def test_the_page_mirrors_reviews_installs_updates_rotates_and_recalls(
    pi, reference, model, server, browser, trust_env, tmp_path
):
    program("bwrap"), program("jq")
    plugin, etc = serve_plugin(server, tmp_path), tmp_path / "etc"
    tools = folder(tmp_path / "bin", {"gh": "#!/bin/sh\n"})
    (tools / "gh").chmod(0o755)
    settings = trust_env | {"PI_REGISTRY_DATA": str(tmp_path / "data")}
    with (
        services.replicas(settings, 1) as processes,
        island(urlsplit(processes[0].url).port, model.port) as cut_off,
    ):
        site = Site(settings, processes)
        path = f"{tools}:{Path(sys.executable).parent}:{reference}/node/bin:{pi.env['PATH']}"
        env = GIT_ENV | pi.env | {"PATH": path, "NODE_EXTRA_CA_CERTS": pi.env.get("SSL_CERT_FILE", "")}
        people = {name: Person(tmp_path, name, env) for name in ("admin", "job", "reviewer")}
        people["job"].env["npm_config_before"] = "2027-01-01"  # so that later releases change nothing
        people |= {"operator": Person(tmp_path, "operator", env | settings)}
        user = people["user"] = Person(tmp_path, "user", env, cut_off)
        early, late = (Person(tmp_path, name, env, cut_off) for name in ("early", "late"))
        for name, person in [*people.items(), ("user", early), ("user", late)]:
            if name != "operator":
                person(f"echo {site.token(name)} | pi login {site.url}")
                model.configure(person.home / ".pi/agent")
        user("git init -q --bare ../origin && git init -q -b main && git remote add origin ../origin")

        text = PAGE.read_text().replace("https://registry.example.com", site.url)
        text = text.replace("github.com/OthmanAdi", f"{server.url}/git")
        sections = re.split(r"(?m)^## \d\. ", text)[1:]
        (policy, baseline), [advisory] = (re.findall(r"```json\n(.*?)```", sections[n], re.S) for n in (0, 5))
        approved = []

        def follow(number):
            said = ""
            for line in "".join(re.findall(r"```console\n(.*?)```", sections[number - 1], re.S)).splitlines():
                if "in a browser" in line:
                    approved.append(approve_all(browser, site))
                elif line.startswith("#"):
                    person = people[re.match(r"# (\w+)", line)[1]]
                else:
                    said += person(line)
            return said

        def check_out(person, branch):
            person(f"git clone -q -b {branch} {user.home}/origin . && pi install --yes 'acme-guard@^0.1'")

        admin = people["admin"]
        (admin.cwd / "policy.json").write_text(policy)
        follow(1)
        shutil.copy(admin.cwd / "mirror", people["job"].cwd)
        folder(
            etc, {"policy.json": baseline} | {key.name: key.read_text() for key in admin.cwd.glob("*.pub")}
        )
        for person in (*people.values(), early, late):
            person.env["PI_SYSTEM_POLICY"] = str(etc / "policy.json")
        assert "requires the package acme-guard" in user("pi -p hi", code=1)

        follow(2)
        user("mkdir deep && cd deep && pi -p hi")

        assert f"pi install npm:{TODO}" in follow(3) and len(approved[0]) == 3
        assert (
            len(user.lock()[TODO]["modules"]) > 1
            and user.lock()["planning-with-files"]["commit"] == plugin.head
        )
        assert "pi registry mirror npm:pi-btw" in user("pi install --yes npm:pi-btw", code=1)
        user("echo owls > notes.txt && git add notes.txt && git commit -qm Notes && git push -q origin main")
        check_out(early, "main")
        early("pi install --frozen --yes --approve && pi verify")
        model.script = [
            call("mcp__files__read_text_file", path="notes.txt"),
            call("todo", action="create", subject="Count them"),
        ]
        early("""echo "$(jq '.mcpServers.files.exposure = "direct"' .pi/mcp.json)" > .pi/mcp.json""")
        early("pi -p --approve go")
        results = model.sent("tool")
        assert "owls" in results[0] and "Count them" in results[1]

        plugin.commit({"NEWS.md": "More"})
        follow(4)
        assert any(TODO in each for each in approved[1]) and any("planning" in each for each in approved[1])
        assert (
            user.lock()[TODO]["version"] != "2.9.0"
            and user.lock()["planning-with-files"]["commit"] == plugin.head
        )
        assert f"| `{TODO}` | `2.9.0` →" in (user.cwd / "body.md").read_text()

        server.authorization = "nobody has this"
        old_signer = user.lock()["acme-guard"]["signer"]
        follow(5)
        (people["reviewer"].cwd / "advisory.json").write_text(advisory)
        assert re.search(r"downloaded +2.9.0 +user", follow(6))

        early("pi policy --refresh")
        assert "It can lose a list" in early("pi -p --approve hi")
        early("pi update -l --yes --approve && pi verify")
        assert early.lock()[TODO]["version"] == user.lock()[TODO]["version"]
        assert early.lock()["acme-guard"]["signer"] != old_signer
        check_out(late, "main")  # a new machine, which has only the first key
        assert "It can lose a list" in late("pi install --frozen --yes --approve", code=1)
        late("git switch -q update && pi install --frozen --yes --approve && pi -p --approve hi")
        shown = json.loads((admin.cwd / "policy.json").read_text()) | {"serial": 99, "handovers": []}
        (admin.cwd / "old.json").write_text(json.dumps(shown))
        admin("pi sign old.json --key acme && pi registry policy acme old.json")
        late("pi policy --refresh", code=1)
