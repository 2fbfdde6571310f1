"""Advisories as the public databases write them, and the releases that they reach."""

import re
import shlex

import pytest

from pi_registry.packages.advisories import affecting
from tests.support.packages import advisory, folder, skill

pytestmark = pytest.mark.long
START, MIDDLE, FIX = ("a" * 40, "b" * 40, "c" * 40)
COMMITS = {"type": "GIT", "events": [{"introduced": START}, {"fixed": FIX}]}
VERSIONS = {"type": "ECOSYSTEM", "events": [{"introduced": "0"}, {"fixed": "1.2.0"}]}


def known(company, ecosystem, name, version):
    question = {"package": {"ecosystem": ecosystem, "name": name}, "version": version}
    answer = company.site.ask("POST", "/mirror/advisories", by="member", json=question)
    return [each["id"] for each in answer.json()["vulns"]]


def test_a_record_about_several_packages_applies_to_the_one_named_and_says_so(company, name):
    record = advisory(name, "1.1.0", "npm")
    for other, ecosystem in ((f"{name}-es", "npm"), (name, "RubyGems")):
        record["affected"] += advisory(other, "9.0.0", ecosystem)["affected"]
    assert (
        f"{name}-es (npm), and now applies to npm:{name} alone"
        in company.advise(f"npm:{name}", record).stderr
    )
    assert [known(company, "npm", name, each) for each in ("1.0.0", "2.0.0")] == [["PI-1"], []]

    malware = {"id": "MAL-1", "affected": [{"package": {"ecosystem": "npm", "name": f"{name}-bad"}}]}
    company.advise(f"npm:{name}-bad", malware | {"id": "PI-2"}, code=1)
    assert company.advise(f"npm:{name}-bad", malware).stderr == ""
    assert known(company, "npm", f"{name}-bad", "7.0.0") == ["MAL-1"]

    old = advisory(name)
    old["affected"][0]["versions"] = ["0.1-final-r2", "1.0"]
    old["affected"][0]["ranges"][0]["events"].append({"limit": "*"})
    company.advise(f"pypi:{name}", old)
    assert [known(company, "PyPI", name, each) for each in ("1.0.5", "1.1")] == [["PI-1"], []]


@pytest.mark.parametrize(
    ("versions", "ranges", "names", "is_covered"),
    [
        (["v1.0"], [COMMITS], [MIDDLE], True),
        (["v1.0"], [COMMITS], [FIX], False),
        (["v1.0"], [COMMITS], [MIDDLE, "v2.0"], False),
        (["v1.0"], [COMMITS], [START, "v0.9"], True),
        ([], [COMMITS], [MIDDLE, "v2.0"], True),
        (["1.0"], [], [MIDDLE, "v1.0"], True),
        ([START[:8]], [], [MIDDLE], False),
        ([], [VERSIONS], [MIDDLE, "v1.1.0"], True),
        ([], [VERSIONS], [MIDDLE, "v1.3.0"], False),
        ([], [VERSIONS], [MIDDLE, "nightly"], True),
    ],
)
def test_a_commit_that_cannot_be_placed_outside_a_range_is_in_it(versions, ranges, names, is_covered):
    record = {"affected": [{"package": {"ecosystem": "GIT"}, "versions": versions, "ranges": ranges}]}
    assert bool(affecting([record], *names)) == is_covered


def test_a_record_about_a_repository_reaches_its_folders_pages_machines_and_holders(new_company):
    company = new_company
    repository = company.upstream.git("Kits", {f"one/{path}": text for path, text in skill("a").items()})
    source, whole = repository.at("main#subdirectory=one"), f"git:{company.upstream.host}/git/Kits"
    company.mirror(source)
    member = company.member(blockAdvisories="high")
    member.install(source)
    entry = {"versions": ["v0.9"], "ranges": [COMMITS | {"repo": repository.url}]}
    record = {"id": "PI-1", "summary": "Leaks tokens", "affected": [entry]}

    company.cut_off()
    records = folder(member.home / "records", {"one.json": record})
    assert "`mirror` keeps no history" in member("audit", "--osv", records, code=1).stdout
    assert company.upstream.requests == []

    company.advise(whole.lower(), record)
    member("policy", "--refresh")
    assert "Leaks tokens" in member.not_loaded()
    page = company.site.get(f"/packages/{whole.replace('/', '%2F')}%23one", by="reviewer")
    assert "Leaks tokens" in page.text
    by_commit = company.site.ask("POST", "/v1/query", by="member", json={"commit": repository.head})
    assert [each["id"] for each in by_commit.json()["vulns"]] == ["PI-1"]
    assert f"through {whole}#one" in company.reviewer("registry", "who", whole).stdout


@pytest.mark.parametrize("ecosystem", ["npm", "PyPI"])
def test_a_recalled_dependency_has_its_holders_and_the_refusal_leads_to_its_fix(company, name, ecosystem):
    leaf, kind = f"{name}-leaf", ecosystem.lower()

    def release_leaf(version):
        company.npm(leaf, version, {"index.js": ""}), company.upstream.wheel(leaf, version, library=True)

    release_leaf("1.0.0")
    company.npm(name, "1.0.0", dependencies={leaf: "^1"}), company.upstream.wheel(name, requires=[leaf])
    company.mirror(f"{kind}:{name}")
    member = company.member(blockAdvisories="high")
    member.install(f"{kind}:{name}")
    record = advisory(leaf, ecosystem=ecosystem)
    assert f"pypi:{leaf} or npm:{leaf}" in company.advise(leaf, record, code=1).stderr
    company.advise(f"{kind}:{leaf}", record)
    assert f"through {kind}:{name}@1.0.0" in company.reviewer("registry", "who", f"{kind}:{leaf}").stdout

    release_leaf("1.1.0")
    asked = re.search(r"`pi registry mirror (.*?) --index", member("update", "--yes", code=1).stderr)
    company.mirror(*shlex.split(asked[1]))
    member("update", "--yes")
    assert member.versions() == {name: "1.0.0"}
