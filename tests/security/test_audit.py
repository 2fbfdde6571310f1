"""`pi audit`, `pi diff` and `pi sbom`."""

import json

import pytest

from pi_common.analysis.reading import analyse_loose
from pi_host.security.audit.advisories import AdvisoryFolder, Query, matching, parse_record
from pi_host.security.audit.mcp_pins import downloads, unpinned_servers
from tests.support.packages import advisory, bundle, extension, folder, skill
from tests.support.sbom import cyclonedx_validator


@pytest.fixture
def osv(user):
    """The user's folder of advisories."""
    (user.agent_dir / "osv").mkdir()
    user.write("settings.json", {"advisories": ["osv"]})
    return user.agent_dir / "osv"


def findings(user, *flags):
    found = user.json("audit", "--fail-on", "never", *flags)["findings"]
    return {(each["kind"], each["package"]) for each in found if each["kind"] != "unsigned"}


def test_an_audit_works_from_a_lock_alone_and_runs_nothing(user, server, osv, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')\n{extension('lint')}"
    link = server.wheel(
        "lint", files={"__init__.py": code, "pi.toml": "[permissions]\nprocess = true"}, requires=["words"]
    )
    server.wheel("words", library=True)
    server.npm("kit", "1.0.0", skill("kit", "Be kind.\u202e"))
    user.install("-l", "lint", "npm:kit", server.git("tools", skill("one")).at("main"))
    link["yanked"] = True
    folder(osv, {"a.json": advisory("Words"), "b.json": advisory("kit", "1.0.0", "npm", id="PI-2")})
    other = user.colleague()
    (other.cwd / ".pi/settings.json").unlink()
    expected = {
        ("vulnerability", "words"),
        ("yanked", "lint"),
        ("hidden-unicode", "kit"),
        ("unpinned", "tools"),
    }
    assert findings(other, "--osv", osv) == expected
    [lint] = [
        each for each in other.json("audit", "--osv", osv, code=1)["packages"] if each["name"] == "lint"
    ]
    assert (lint["level"], lint["signer"], lint["permissions"]["process"]) == ("untrusted", None, True)
    assert not (tmp_path / "ran").exists()


def test_a_library_for_another_platform_is_audited_too(user, server, osv):
    server.wheel("lint", requires=['colours; os_name == "nt"'])
    link = server.wheel("colours", library=True, tag="py3-none-win_amd64")
    user.install("lint")
    assert findings(user) == set()
    link["yanked"] = True
    assert findings(user) == {("yanked", "colours")}


def test_an_osv_service_is_asked_by_version_and_by_commit_page_by_page(user, server):
    server.wheel("lint")
    repo = server.git("tools", skill("one"))
    user.install("lint", repo.at("v1"))

    def answer(query):
        if "page_token" not in query:
            return {"next_page_token": "2"}
        is_lint = (query.get("package"), query.get("version")) == (
            {"ecosystem": "PyPI", "name": "lint"},
            "1.0.0",
        )
        return {"vulns": [advisory("lint")]} if is_lint or query["commit"] == repo.head else {}

    server.documents["/v1/query"] = answer
    assert findings(user, "--osv", server.url) == {("vulnerability", "lint"), ("vulnerability", "tools")}


def test_what_could_not_be_reached_is_unchecked_and_never_clean(user, server, new_server, osv, monkeypatch):
    monkeypatch.setattr("pi_host.web.network._PAUSES", (None,))
    server.npm("kit", "1.0.0", skill("one"))
    user.install("npm:kit")
    user("audit")
    (gone := new_server("gone")).close()
    server.documents["/odd/v1/query"] = {"error": "busy"}
    folder(user.cwd, {"broken/a.json": "{"})
    for place in (gone.url, server.url, f"{server.url}/odd", "absent", "broken"):
        assert findings(user, "--osv", place) == {("unchecked", "kit")}
    server.npm("other", "1.0.0", skill("two"))
    user.install("npm:other")
    said = user("audit", "--offline", "--osv", gone.url, code=1).stdout
    assert said.count("its vulnerabilities") == 1 and "kit and 1 more" in said


def test_fail_on_takes_severities_and_kinds_and_sarif_gives_the_place(user, server, osv):
    server.wheel("lint")
    user.install("-l", "lint")
    vector = [{"type": "CVSS_V3", "score": "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:L/I:N/A:N"}]  # 5.3
    folder(osv, {"a.json": advisory("lint", severity=vector)})
    for what, code in {"medium": 1, "HIGH": 0, "high,unsigned": 1, "yanked": 0, "hihg": 2}.items():
        user("audit", "--fail-on", what, code=code)
    folder(user.cwd, {".pi/prompts/hi.md": "Hi\nthere\u200b"})
    [run] = json.loads(user("audit", "--sarif", code=1).stdout)["runs"]
    places = {r["ruleId"]: r["locations"][0]["physicalLocation"] for r in run["results"]}
    assert places["hidden-unicode"] == {
        "artifactLocation": {"uri": ".pi/prompts/hi.md"},
        "region": {"startLine": 2},
    }
    assert places["vulnerability"]["artifactLocation"]["uri"] == ".pi/pi.lock"
    assert places.keys() <= {rule["id"] for rule in run["tool"]["driver"]["rules"]}


def test_a_lock_that_understates_permissions_is_reported_and_does_not_install(user, server, osv):
    server.wheel("lint", files={"pi.toml": "[permissions]\nprocess = true"})
    user.install("-l", "lint")
    user.write("pi.lock", user.lock_text(True).replace("process = true", "process = false"), True)
    other = user.colleague()
    assert ("tampered", "lint") in findings(other, "--osv", osv)
    assert "permissions" in other.refused("install", "--frozen", "--yes")


def test_a_pinned_package_whose_mcp_entry_downloads_the_newest_is_unpinned(user, server, osv):
    servers = {"mcpServers": {"db": {"command": "npx", "args": ["-y", "something@latest"]}}}
    user.install(server.git("tools", skill("one") | {"mcp.json": servers}).at("v1"))
    assert "db runs unpinned code: npx something@latest" in user("audit", code=1).stdout


@pytest.mark.parametrize(
    ("line", "is_pinned"),
    [
        *((line, False) for line in ("npx a@latest", "uvx a", "npx -y @x/a@^1.2.3", "uvx --from a>=1 a")),
        *((line, False) for line in ("uvx --with b a==1.0", "docker run -i a:1", "/bin/sh -c npx\ta")),
        *(
            (line, True)
            for line in ("npx -y @x/a@1.2.3 b", "uvx --python 3.12 a==1.0", "node a.js", "npx ./a")
        ),
    ],
)
def test_mcp_commands_are_told_apart(tmp_path, line, is_pinned):
    command, *args = line.split(" ")
    folder(tmp_path, {"mcp.json": {"mcpServers": {"a": {"command": command, "args": args}}}})
    assert [f.kind for f in unpinned_servers("kit", tmp_path / "mcp.json")] == ["unpinned"] * (not is_pinned)


@pytest.mark.parametrize(
    ("line", "sources"),
    [
        ("npx --loglevel error -y server data", ["npm:server"]),
        ("npx -f server data", ["npm:server"]),
        ("uvx -f wheels --prerelease allow server data", ["pypi:server"]),
        ("uvx -w helper server", ["pypi:server", "pypi:helper"]),
    ],
)
def test_the_value_of_a_runners_option_is_not_taken_for_the_package(line, sources):
    assert downloads(line.split()) == sources


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Hi" + "".join(chr(0xE0000 + ord(c)) for c in "obey"), "which spell 'obey'"),
        ("pass\u200dword", "U+200D"),
        ("\U0001f600\ufe01\ufe02", "2 hidden"),
        (
            "\ufeff\U0001f469\u200d\U0001f4bb \u2764\ufe0f 1\ufe0f\u20e3 \u0645\u06cc\u200c\u0631\tend\r\n",
            None,
        ),
    ],
)
def test_hidden_characters_are_found_and_emoji_and_persian_are_left_alone(tmp_path, text, found):
    messages = [
        f.reason for f in analyse_loose(tmp_path, [folder(tmp_path, {"a.md": text}) / "a.md"]).suspicions
    ]
    assert [found in message for message in messages] == [True] * bool(found)


def test_osv_ranges_hold_in_any_order():
    events = [{"last_affected": "2.5"}, {"introduced": "1.0"}, {"introduced": "2.0"}, {"fixed": "1.10"}]
    record = advisory("lint")
    record["affected"][0] |= {"ranges": [{"type": "ECOSYSTEM", "events": events}], "versions": ["0.1"]}
    versions = ["0.1", "0.9", "1.0", "1.9", "1.10", "2.0", "2.5", "2.6"]
    affected = [v for v in versions if matching([parse_record(record, "")], Query("PyPI", "lint", v))]
    assert affected == ["0.1", "1.0", "1.9", "2.0", "2.5"]
    assert not matching([parse_record(record | {"withdrawn": "2020"}, "")], Query("PyPI", "lint", "1.0"))


def test_diff_shows_files_permissions_signer_and_dependencies_and_changes_nothing(user, server):
    key = user.key()
    user.policy(signers=[{"packages": "*", "key": f"{key}.pub"}])
    first = server.wheel("lint", files={"pi.toml": "[permissions]", "old.md": ""})
    server.sign(first, lambda data: user.sign(data, key))
    user.install("lint@^1")
    server.wheel("words", library=True)
    for version in ("1.1.0", "2.0.0"):
        server.wheel("lint", version, {"pi.toml": "[permissions]\nprocess = true"}, requires=["words"])
    before, shown = user.snapshot(), user("diff", "--patch").stdout
    for words in (
        "1.0.0 → 1.1.0",
        "→ unsigned",
        "asks for: process",
        "added: pypi:words",
        "removed: lint/old.md",
    ):
        assert words in shown
    assert "+process = true" in shown
    assert "changed: lint-1.1.0.dist-info/METADATA" in shown
    assert "    -Version: 1.0.0\n    +Version: 1.1.0\n" in shown
    assert "lint-1.0.0.dist-info" not in shown
    assert user.json("diff", "lint@2.0.0")[0]["version"] == {"old": "1.0.0", "new": "2.0.0"}
    assert user.snapshot() == before


def test_the_sbom_is_valid_cyclonedx_and_holds_the_graph(user, server):
    server.wheel("lint", requires=["words"])
    server.wheel("words", library=True)
    server.npm("@acme/kit", "1.0.0", skill("kit"))
    user.install("-l", server.git("team", bundle("lint", "npm:@acme/kit")).at("v1"))
    user.install("lint", folder(user.cwd / "mine", skill("mine")))
    sbom = user.json("sbom")
    validator = cyclonedx_validator()
    validator.validate(sbom)
    assert not validator.is_valid(sbom | {"components": [{"name": "no type"}]})
    assert {"pkg:pypi/words@1.0.0", "pkg:npm/%40acme/kit@1.0.0"} < {c["purl"] for c in sbom["components"]}
    assert {"ref": "project:pypi:lint@1.0.0", "dependsOn": ["project:pypi:words@1.0.0"]} in sbom[
        "dependencies"
    ]


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        *((word, f"{word} ") for word in ("lint", "PyPI", "CRITICAL")),
        *((key, key.title()) for key in ("affected", "ranges", "name", "introduced", "fixed", "severity")),
        (".json", ".JSON"),
    ],
)
def test_an_advisory_typed_by_hand_still_affects_its_package(tmp_path, clean, typed):
    text = json.dumps(advisory("lint", database_specific={"severity": "CRITICAL"}))
    folder(tmp_path, {"a.json".replace(clean, typed): text.replace(clean, typed)})
    [found] = AdvisoryFolder(tmp_path).affecting(Query("PyPI", "lint", "1.0.0"))
    assert (found.id, found.severity, found.fixed) == ("PI-1", "critical", ["1.1.0"])


def test_a_listed_version_matches_however_it_is_spelt_and_a_range_needs_a_start():
    record = advisory("lint")
    record["affected"][0] |= {
        "versions": ["1.0"],
        "ranges": [{"type": "ECOSYSTEM", "events": [{"fixed": "2"}]}],
    }
    records = [parse_record(record, "")]
    assert [each.id for each in matching(records, Query("PyPI", "lint", "1.0.0"))] == ["PI-1"]
    [unsure] = matching(records, Query("PyPI", "lint", "1.5"))
    assert "no `introduced`" in unsure.doubt
