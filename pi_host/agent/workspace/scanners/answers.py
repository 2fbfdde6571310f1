"""From whatever a scanner answers to findings that are bounded, printable and named as its own."""

import os
import re
from typing import Any

from pi_common.analysis.behaviour import Suspicion
from pi_common.analysis.notes import one_line
from pi_common.analysis.observer import MAX_EVIDENCE_CHARS
from pi_common.severity import SEVERITIES
from pi_host.plugins.shapes import conforms
from pi_sdk import Finding

MAX_FINDINGS = 200  # of one scanner in one package
MAX_REASON_CHARS = 400
_MAX_LINE = 1 << 30


def read_answer(answer: Any, scanner: str, owner: str, folder: str) -> tuple[list[Suspicion], list[str]]:
    """Return the sound findings in an answer about the package in `folder`, and what is wrong with the rest.

    `owner` is the package or file that the scanner comes from.
    """
    if not isinstance(answer, list):
        return [], ["its answer is not a list of findings"]
    sound = [each for each in answer if _is_finding(each, folder)]
    faults = []
    if len(sound) < len(answer):
        faults.append(f"{len(answer) - len(sound)} of its findings were malformed, and are left out")
    if len(sound) > MAX_FINDINGS:
        faults.append(f"of its {len(sound)} findings, only the gravest {MAX_FINDINGS} are kept")
    sound.sort(key=lambda each: -SEVERITIES.index(each["severity"]))
    return [_suspicion(each, scanner, owner, folder) for each in sound[:MAX_FINDINGS]], faults


def as_name(text: str) -> str:
    """Make the name of a scanner or rule one short word, which can be typed in a shell."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", text[:80]).strip("-") or "unnamed"


def _is_finding(value: Any, folder: str) -> bool:
    if not conforms(value, Finding) or not value["rule"].strip() or not value["reason"].strip():
        return False
    is_outside = _file_of(value, folder).partition("/")[0] == ".."
    return not is_outside and 0 <= (value.get("line") or 0) < _MAX_LINE


def _file_of(finding: Finding, folder: str) -> str:
    return os.path.relpath(os.path.join(folder, (finding.get("file") or ".").replace("\0", " ")), folder)


def _suspicion(finding: Finding, scanner: str, owner: str, folder: str) -> Suspicion:
    return Suspicion(
        "suspicious",
        f"{as_name(scanner)}/{as_name(finding['rule'])}",
        finding["severity"],
        f"{owner} says: {one_line(finding['reason'], MAX_REASON_CHARS)}",
        one_line(finding.get("evidence") or "", MAX_EVIDENCE_CHARS),
        one_line(_file_of(finding, folder), 1000),
        int(finding.get("line") or 1),
    )
