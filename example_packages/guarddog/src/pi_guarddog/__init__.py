"""GuardDog's source code rules, as a scanner for `pi audit` and `pi info`."""

import json
import os
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import Any

from pi_sdk import Finding, ScannedPackage, Scanner, hookimpl

_WITH_POPULAR_NAMES = ("go", "npm", "pypi", "rubygems")


@hookimpl
def pi_scanners() -> list[Scanner]:
    return [Scanner(scan, "guarddog")]


def scan(package: ScannedPackage) -> list[Finding]:
    """List the risks that GuardDog sees. A mere capability, such as opening a file, is not one of them."""
    report = _guarddog().scan_local(package["folder"])
    unfinished = [
        Finding(rule="unfinished", severity="low", reason=f"The rule {rule} did not finish.", evidence=error)
        for rule, error in report["errors"].items()
    ]
    return [*map(_finding, report["risks"]), *unfinished]


def _finding(risk: dict[str, Any]) -> Finding:
    file, _, line = risk["threat_location"].rpartition(":")
    lines = risk["threat_code"].splitlines()  # the match, and the lines around it
    return Finding(
        rule=risk["threat_rule"].removeprefix("threat-"),
        severity=risk["severity"],
        reason=risk["threat_description"],
        evidence=next((each for each in lines if risk["threat_match"] in each), risk["threat_match"]),
        file=file,
        line=int(line),
    )


@cache
def _guarddog() -> Any:
    """Import GuardDog, and return its scanner. Its source code rules are the same for npm and PyPI.

    The import downloads lists of popular names unless it has fresh ones. Only its rules on a registry's
    metadata use those, so it is given stand-ins.
    """
    with tempfile.TemporaryDirectory() as lists:
        fresh = json.dumps({"downloaded_timestamp": int(time.time()), "packages": ["unused"]})
        for ecosystem in _WITH_POPULAR_NAMES:
            Path(lists, f"top_{ecosystem}_packages.json").write_text(fresh)
        os.environ["GUARDDOG_TOP_PACKAGES_CACHE_LOCATION"] = lists
        from guarddog import NPMPackageScanner

    return NPMPackageScanner()
