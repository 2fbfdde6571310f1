"""The registry and the host read a record alike."""

import re

import pytest

from tests.security.test_advisories import CRITICAL, MEDIUM, with_entry
from tests.support.packages import advisory


@pytest.mark.parametrize(
    ("entry", "records", "severity"),
    [
        ({"severity": MEDIUM}, [{}], "medium"),
        ({}, [{"id": "MAL-2026-1"}], "critical"),
        (
            {},
            [{"aliases": ["PI-2"]}, {"id": "PI-2", "database_specific": {"severity": "Moderate"}}],
            "medium",
        ),
        ({}, [{"database_specific": {"severity": "urgent"}, "severity": CRITICAL}], "critical"),
    ],
)
def test_the_gallery_shows_the_severity_that_an_audit_finds(site, name, user, entry, records, severity):
    site.publish(name)
    for fields in records:
        site.change("POST", f"{name}/advisories", **with_entry(advisory(name, **fields), **entry))
    user.install(name)
    findings = user.json("audit", "--osv", site.url, code=1)["findings"]
    assert [each["severity"] for each in findings if each["kind"] == "vulnerability"] == [severity]
    section = site.get(f"/packages/{name}").text.partition('id="advisories"')[2].partition("</section>")[0]
    assert re.findall(r'class="tag bad">([a-z]+)', section) == [severity] * len(records)


def test_a_range_that_a_host_could_not_read_is_refused(site, name):
    site.publish(name)
    ranges = [{"type": "ECOSYSTEM", "events": [{"fixed": "2"}]}]
    site.change(
        "POST", f"{name}/advisories", 400, **with_entry(advisory(name), versions=["1"], ranges=ranges)
    )


def test_a_severity_with_a_slip_in_it_is_refused(site, name):
    site.publish(name)
    for word, status in (("CRITICAL.", 400), ("severe", 400), (9, 400), (" Critical", 204), ("UNKNOWN", 204)):
        site.change(
            "POST", f"{name}/advisories", status, **advisory(name, database_specific={"severity": word})
        )
