"""How advisories are rated and matched, and what the agent does when one of their sources fails."""

import json
from dataclasses import replace

import pytest

from pi_host.packages import upkeep
from pi_host.security.audit.advisories import AdvisoryFolder, Query
from pi_host.security.gate.rulebook import Rulebook
from pi_sdk import PiError
from tests.support.packages import advisory, folder, skill

MEDIUM = [{"type": "CVSS_V3", "score": "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:L/I:N/A:N"}]  # 5.3
CRITICAL = [{"type": "CVSS_V3", "score": "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H"}]  # 9.8
HARMLESS = [{"type": "CVSS_V3", "score": "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:N/I:N/A:N"}]  # 0


@pytest.fixture(autouse=True)
def no_retries(monkeypatch):
    monkeypatch.setattr("pi_host.web.network._PAUSES", (None,))


def rated(word, **fields):
    return advisory("kit", database_specific={"severity": word}, **fields)


def with_entry(record, **fields):
    return record | {"affected": [record["affected"][0] | fields]}


def shelf(path, *records):
    return str(folder(path, {f"{number}.json": record for number, record in enumerate(records)}))


def vulnerabilities(user, *flags):
    found = user.json("audit", "--fail-on", "never", *flags)["findings"]
    return [(each["id"], each["severity"]) for each in found if each["kind"] == "vulnerability"]


def start(user, days_later=0):
    """The warnings about advisories at a start, with all that is known made that much older."""
    heard = json.loads((user.agent_dir / "advisories.json").read_text())
    aged = {name: when - days_later * 86_400 for name, when in heard["scopes"].items()}
    user.write("advisories.json", heard | {"scopes": aged})
    with user.acting():
        return "\n".join(upkeep.keep_fresh(user.places, Rulebook(user.places).for_user, None).warnings)


@pytest.mark.parametrize(
    ("record", "severity"),
    [
        (advisory("kit"), "high"),
        (advisory("kit", id="MAL-2026-1"), "critical"),
        (rated("LOW", aliases=["mal-2026-1"]), "critical"),
        (advisory("kit", related=["MAL-2026-1"], aliases=7), "high"),
        (with_entry(advisory("kit"), severity=MEDIUM), "medium"),
        (with_entry(rated("LOW"), Severity=CRITICAL), "critical"),
        (with_entry(advisory("kit"), ecosystem_specific={"severity": "MODERATE"}), "medium"),
        (with_entry(advisory("kit"), severity="odd", database_specific=[]), "high"),
        (advisory("kit", severity=MEDIUM + CRITICAL), "critical"),
        (advisory("kit", severity=HARMLESS), "low"),
    ],
)
def test_a_record_is_rated_by_all_that_it_says(tmp_path, record, severity):
    shelf(tmp_path, record)
    assert [a.severity for a in AdvisoryFolder(tmp_path).affecting(Query("PyPI", "kit", "1.0"))] == [severity]


def test_only_the_entry_that_covers_the_release_rates_it(tmp_path):
    entries = [("kit", "1.0", MEDIUM), ("kit", "2.0", CRITICAL), ("other", "1.0", CRITICAL)]
    affected = [
        {"package": {"ecosystem": "PyPI", "name": name}, "versions": [version], "severity": severity}
        for name, version, severity in entries
    ]
    shelf(tmp_path, advisory("kit", affected=affected))
    found = [a for v in ("1.0", "2.0") for a in AdvisoryFolder(tmp_path).affecting(Query("PyPI", "kit", v))]
    assert [each.severity for each in found] == ["medium", "critical"]


def test_known_malware_is_blocked_at_every_threshold(user, server):
    server.npm("kit", "1.0.0", skill("a"))
    server.documents["/v1/query"] = {"vulns": [advisory("kit", ecosystem="npm", id="MAL-2026-1")]}
    user.policy(blockAdvisories="critical", settings={"advisories": [server.url]})
    assert "known malware" in user.refused("install", "--yes", "npm:kit")


def test_aliases_are_one_finding_with_the_rating_that_one_of_them_has(user, server):
    server.wheel("kit")["_advisories"] = [advisory("kit", id="OWN-1", aliases=["PYSEC-1"])]
    unrated = shelf(user.home / "one", advisory("kit", id="PYSEC-1", aliases=["CVE-1"]))
    server.documents["/v1/query"] = {"vulns": [rated("MODERATE", id="GHSA-1", aliases=["CVE-1"])]}
    user.policy(blockAdvisories="high", settings={"advisories": [unrated, server.url]})
    user.install("kit")
    assert vulnerabilities(user) == [("GHSA-1", "medium")]
    assert "kit" in user.loaded("also OWN-1, PYSEC-1, CVE-1")


def test_a_folder_rates_a_record_by_an_alias_that_names_no_package_unless_it_is_withdrawn(tmp_path):
    for more, severity in [({}, "medium"), ({"withdrawn": "2026-01-01T00:00:00Z"}, "high")]:
        shelf(tmp_path, advisory("kit", aliases=["CVE-1"]), {"id": "CVE-1", "severity": MEDIUM, **more})
        [found] = AdvisoryFolder(tmp_path).affecting(Query("PyPI", "kit", "1.0"))
        assert found.severity == severity


@pytest.mark.parametrize("policys", [advisory("kit"), rated("CRITICAL")], ids=["unrated", "critical"])
def test_neither_the_user_nor_the_packages_owner_can_talk_down_what_policy_hears(user, server, policys):
    mild = [rated("LOW"), rated("LOW", id="MINE-1", aliases=["PI-1"])]
    server.wheel("kit")["_advisories"] = mild
    user.write("settings.json", {"advisories": [shelf(user.home / "mine", *mild)]})
    user.policy(blockAdvisories="high", settings={"advisories": [shelf(user.home / "osv", policys)]})
    assert "blockAdvisories" in user.refused("install", "--yes", "kit")


@pytest.mark.parametrize(
    ("package", "applies"),
    [
        ({"ecosystem": "pip", "name": "My_Kit"}, True),
        ({"name": "my-kit"}, True),
        ({"ecosystem": "PyPI:internal", "name": "my-kit"}, True),
        ({"purl": "pkg:pypi/my-kit"}, True),
        ({"ecosystem": "pip", "name": "other"}, False),
        ({"ecosystem": "node", "name": "my-kit", "purl": "pkg:npm/my-kit"}, False),
        ({"ecosystem": "Debian:12", "name": "my-kit"}, False),
        ({"ecosystem": "npm", "name": "my-kit"}, False),
    ],
)
def test_a_record_is_about_other_software_only_if_its_ecosystem_is_known(tmp_path, package, applies):
    shelf(tmp_path, with_entry(advisory("kit"), package=package))
    assert len(list(AdvisoryFolder(tmp_path).affecting(Query("PyPI", "my-kit", "1.0")))) == applies
    assert not list(AdvisoryFolder(tmp_path).affecting(Query("PyPI", "my-kit", "1.1")))


def test_a_record_under_an_unknown_ecosystem_blocks_and_says_why(user, server):
    server.npm("@acme/kit", "1.0.0", skill("a"))
    tools = server.git("tools", skill("b"))
    records = [
        advisory("@acme/kit", ecosystem="node"),
        with_entry(advisory("tools", ecosystem="GitHub", id="PI-2"), ranges=[], versions=["v1"]),
    ]
    user.policy(blockAdvisories="high", settings={"advisories": [shelf(user.home / "osv", *records)]})
    assert "no ecosystem 'node'" in user.refused("install", "--yes", "npm:@acme/kit")
    assert "no ecosystem 'GitHub'" in user.refused("install", "--yes", tools.at("v1"))


def test_a_range_ends_at_its_limit(tmp_path):
    events = [{"introduced": "0"}, {"limit": "2.0"}]
    shelf(tmp_path, with_entry(advisory("kit"), ranges=[{"type": "ECOSYSTEM", "events": events}]))
    records = AdvisoryFolder(tmp_path)
    assert [v for v in ("1.9", "2.0") if list(records.affecting(Query("PyPI", "kit", v)))] == ["1.9"]


def test_a_record_that_cannot_be_read_hides_no_other(user, server):
    server.wheel("kit")
    user.install("kit")
    osv = shelf(user.home / "osv", "{", advisory("kit", "soon", id="ODD-1"), rated("CRITICAL"))
    assert vulnerabilities(user, "--osv", osv) == [("PI-1", "critical")]
    said = user("audit", "--osv", osv, code=1).stdout
    assert "0.json" in said and "ODD-1 has a version that cannot be compared" in said


def test_a_record_that_may_apply_holds_back_its_package_and_not_the_agent(user, server):
    server.wheel("kit"), server.wheel("other")
    osv = shelf(user.home / "osv", advisory("unrelated"))
    user.policy(blockAdvisories="high", settings={"advisories": [osv]})
    user.install("kit", "other")
    shelf(user.home / "osv", advisory("kit", "soon"))
    start(user, days_later=8)
    assert user.versions("cannot be compared").keys() == {"other"}


@pytest.mark.parametrize("id_", ["MAL-1", "PI-1"])
def test_a_record_that_names_no_version_applies_to_all(user, server, id_):
    server.npm("kit", "1.0.0", skill("a"))
    user.install("npm:kit")
    osv = shelf(
        user.home / "osv", {"id": id_, "affected": [{"package": {"ecosystem": "npm", "name": "kit"}}]}
    )
    said = user("audit", "--osv", osv, code=1).stdout
    assert ("known malware" if id_ == "MAL-1" else "PI-1 names no version") in said
    user.policy(blockAdvisories="high", settings={"advisories": [osv]})
    user("policy", "--refresh")
    assert id_ in user.not_loaded()


def of_commits(repository, *events):
    return {
        "id": "CVE-1",
        "affected": [{"ranges": [{"type": "GIT", "repo": repository.url, "events": events}]}],
    }


def test_a_commit_is_placed_in_a_range_by_the_repositorys_history(user, server):
    repository = server.git("tools", skill("a"))
    commits = [repository.head, *(repository.commit({"n": str(n)}, f"v{n}").head for n in (2, 3, 4, 5))]
    user.install(repository.at("v3"))
    for events, is_within in [
        ("introduced 0 fixed 2", False),
        ("introduced 0 fixed 4", True),
        ("introduced 2", True),
        ("introduced 4 fixed 5", False),
        ("introduced 1 last_affected 2", False),
        ("introduced 1 last_affected 4", True),
        ("introduced 0 fixed 1 introduced 2 fixed 5", True),
        ("introduced 0 limit 2", False),
    ]:
        words = events.split()
        pairs = [{kind: ["0", *commits][int(n)]} for kind, n in zip(words[::2], words[1::2], strict=True)]
        osv = shelf(user.home / "osv", of_commits(repository, *pairs))
        found = user.json("audit", "--osv", osv, code=int(is_within))["findings"]
        assert ("CVE-1" in [each["id"] for each in found]) == is_within, events


def test_a_commit_that_cannot_be_placed_is_held_back_in_every_report_until_it_can(user, server):
    repository = server.git("tools", skill("a"))
    fix = repository.head
    repository.commit({"n": "2"}, "v2")
    user.install(repository.at("v2"))
    osv = shelf(user.home / "osv", of_commits(repository, {"introduced": "0"}, {"fixed": fix}))
    user.policy(blockAdvisories="high", settings={"advisories": [osv]})
    server.demand_login("me", "hush")
    user("policy", "--refresh")
    assert "could not be fetched" in user.not_loaded() and "`pi policy --refresh`" in user.not_loaded()
    assert vulnerabilities(user, "--osv", osv) == [("CVE-1", "high")]
    server.authorization = None
    user("policy", "--refresh")
    assert "tools" in user.loaded()
    server.close()  # what was placed once stays so
    user("policy", "--refresh")
    assert "tools" in user.loaded()


def test_one_of_policys_services_is_enough_to_start_and_the_dead_one_is_named(user, server, new_server):
    server.wheel("kit"), server.wheel("other"), server.wheel("new")
    second = new_server("second")
    server.documents["/v1/query"] = second.documents["/v1/query"] = {}
    user.policy(blockAdvisories="high", settings={"advisories": [second.url, server.url]})
    user.install("kit", "other")
    del second.documents["/v1/query"]
    assert start(user, days_later=8).count(second.url) == 1
    assert start(user).count(second.url) == 1  # with nothing asked, as after a refresh in the background
    assert second.url in user.refused("install", "--yes", "new")
    del server.documents["/v1/query"]
    with pytest.raises(PiError, match="unchecked for a week"):
        start(user, days_later=8)
    server.documents["/v1/query"] = second.documents["/v1/query"] = {}
    assert not start(user) and not start(user)


def test_what_a_dead_service_said_still_holds(user, server, new_server):
    server.wheel("kit")
    second = new_server("second")
    server.documents["/v1/query"] = second.documents["/v1/query"] = {}
    user.policy(blockAdvisories="high", settings={"advisories": [second.url, server.url]})
    user.install("kit")
    second.documents["/v1/query"] = {"vulns": [advisory("kit")]}
    user("policy", "--refresh")
    del second.documents["/v1/query"]
    start(user, days_later=8)
    assert "Leaks tokens" in user.not_loaded()


def test_a_service_named_below_the_rule_does_not_answer_for_a_dead_one(user, server):
    server.wheel("kit")
    server.documents["/v1/query"] = {}
    rules = {"blockAdvisories": "high", "settings": {"advisories": [server.url]}}
    user.env["PI_SYSTEM_POLICY"] = str(folder(user.home, {"system.json": rules}) / "system.json")
    user.policy(settings={"advisories": [shelf(user.home / "osv", advisory("other"))]})
    user.install("kit")
    del server.documents["/v1/query"]
    with pytest.raises(PiError, match="unchecked for a week"):
        start(user, days_later=8)


@pytest.mark.parametrize("page", ["/simple/kit/", "/npm/kit"])
@pytest.mark.parametrize("is_whole", [True, False], ids=["package", "release"])
def test_an_unpublished_package_is_named_and_stops_nothing(user, server, page, is_whole):
    server.wheel("kit"), server.npm("kit", "1.0.0", skill("a"))
    user.policy(blockAdvisories="high")
    user.install("npm:kit" if "npm" in page else "kit")
    server.documents[page] = None if is_whole else {"files": [], "versions": {}}
    assert not start(user, days_later=8)
    assert "kit" in user.loaded("gone from its source")


@pytest.mark.parametrize(("spec", "page"), [("kit", "/simple/kit/"), ("npm:@acme/kit", "/npm/@acme/kit")])
def test_a_package_that_is_hidden_once_its_login_is_lost_stays_unchecked(user, server, spec, page):
    server.wheel("kit"), server.npm("@acme/kit", "1.0.0", skill("a"))
    user.policy(blockAdvisories="high")
    login = {"PI_REGISTRY_URL": server.url, "PI_REGISTRY_TOKEN": "hush", "npm_config_userconfig": "~/login"}
    folder(user.home, {"login": f"//{server.host}/npm/:_authToken=hush"})
    signed_in = replace(user, env=user.env | login)
    signed_in.install(spec)
    del server.documents[page]
    with pytest.raises(PiError, match="unchecked for a week"):
        start(user, days_later=8)
    assert not start(signed_in) and signed_in.loaded("gone from its source")


def test_unpublishing_a_release_does_not_end_its_recall(user, server):
    link = server.wheel("kit")
    user.policy(blockAdvisories="high")
    user.install("kit")
    link["_advisories"] = [advisory("kit")]
    user("policy", "--refresh")
    del server.documents["/simple/kit/"]
    start(user, days_later=8)
    assert "Leaks tokens" in user.not_loaded()
