"""`pi check`: build the wheel that users would get, and find what would fail for them."""

import re
import tempfile
from pathlib import Path
from urllib.parse import unquote

from pi_common.analysis.reading import analyse
from pi_common.archives import unpack
from pi_common.frontmatter import read_body
from pi_common.layouts.interface import Contents
from pi_common.layouts.reading import read_wheel
from pi_common.left_out import in_words
from pi_host.authoring.behaviour import check_behaviour
from pi_host.authoring.code import check_loading, check_source
from pi_host.authoring.comparing import HOW_TO_INCLUDE, Form, differences
from pi_host.authoring.files import own_files
from pi_host.authoring.pack import build, package_facts
from pi_host.authoring.report import CheckReport
from pi_host.authoring.secrets import secrets_in
from pi_host.packages.sources.host import check_peer, check_python, parse_requirement
from pi_host.packages.sources.parsing import parse_source
from pi_host.resources.library import READERS
from pi_host.security.audit.mcp_pins import unpinned_servers

_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_LINK = re.compile(r"\]\((?![a-z][\w+.-]*:|[#/])([^\s()#$<]{1,500})[^()\n]{0,500}\)")


def check(path: Path) -> CheckReport:
    """Check a package's folder, or a wheel, and return all that was found. It imports the package's code."""
    report = CheckReport(folders=[path])
    with tempfile.TemporaryDirectory() as scratch, report.catching("package"):
        folder = Path(scratch).resolve()
        unpacked = folder / "wheel"
        report.folders.append(unpacked)
        is_wheel = path.suffix == ".whl"
        wheel = path if is_wheel else build(path, folder)
        unpack(wheel, unpacked, is_wheel=True)
        packed = read_wheel(unpacked)
        report.name, report.version = packed.name, packed.version
        for part in in_words(packed.left_out):
            report.add("package", f"does not carry over to pi: {part}", "warning")
        if not packed.is_package:
            report.add("package", "the wheel has no `pi_host` entry point, so nothing in it would load")
        top, facts = (unpacked, packed) if is_wheel else (path, package_facts(path))
        _check_manifest(report, top, facts)
        _check_resources(report, top, facts)
        _check_wheel(report, top, facts, unpacked, packed)
        check_behaviour(report, analyse(unpacked, packed), packed)
        for name, line, what in secrets_in(wheel):
            report.add("secrets", f"{name}:{line}: the wheel seems to hold {what}")
        if check_source(report, top, facts):
            check_loading(report, wheel, folder)
    return report


def _check_manifest(report: CheckReport, top: Path, facts: Contents) -> None:
    name = report.name or "it"
    with report.catching("manifest"):
        check_python(facts.requires_python, name)
    for text in facts.requires:
        with report.catching("manifest"):
            check_peer(parse_requirement(text, name), name)
    for member in facts.packages:
        report.contents.setdefault("packages", []).append(member)
        with report.catching("manifest"):
            if parse_source(member, top).origin.startswith("path:"):
                report.add("manifest", f"pi.toml: {member} is a path, which users of the wheel will not have")
    for finding in unpinned_servers(name, top / facts.root / "mcp.json"):
        report.add("manifest", f"mcp.json: {finding.message}", "warning")


def _check_resources(report: CheckReport, top: Path, facts: Contents) -> None:
    for kind, files in facts.resources.items():
        for path in (top / file for file in files if kind in READERS):
            with report.catching(kind):
                fields, names = READERS[kind](path), report.contents.setdefault(kind, [])
                if fields["name"] in names:
                    report.add(kind, f"{path}: another of the {kind} is also named {fields['name']}")
                names.append(fields["name"])
                for remark in fields.get("remarks", ()):
                    report.add(kind, remark)
    others = {"agents": [Path(file).stem for file in facts.agents], "servers": list(facts.server_entries)}
    report.contents |= {kind: names for kind, names in others.items() if names}
    for path in (top / facts.root).glob("skills/*/*"):
        if path.name.lower() == "skill.md" and path.name != "SKILL.md":
            report.add("skills", f"{path}: it must be named SKILL.md, or it will not load")


def _check_wheel(report: CheckReport, top: Path, facts: Contents, unpacked: Path, packed: Contents) -> None:
    """Report what works from the author's folder and would not from the wheel."""
    if found := list(differences(Form(top, facts), Form(unpacked, packed))):
        report.add("wheel", "\n".join([*found, HOW_TO_INCLUDE]))
    if facts.import_root:
        sources, home = top / facts.import_root, top / facts.root
        needed = {home / "pi.toml", *(top / file for files in facts.resources.values() for file in files)}
        beside = set() if home == sources else set(own_files(top, home))
        for path in sorted(filter(Path.is_file, needed | beside)):
            if not (path.is_relative_to(sources) and (unpacked / path.relative_to(sources)).exists()):
                is_needed = path in needed or path.suffix == ".py" or home / "skills" in path.parents
                report.add("wheel", f"{path} is missing from the wheel", "error" if is_needed else "warning")
        for stray in ("pi.toml", "skills", "prompts", "themes"):
            if home != top and (top / stray).exists():
                report.add("wheel", f"{stray} is not read where it is: move it into {facts.root}")
    for skill in (unpacked / file for file in packed.resources.get("skills", ())):
        with report.catching("skills"):
            for link in _LINK.findall(_CODE.sub("", read_body(skill))):
                file = unquote(link).removeprefix("{baseDir}/")  # which stands for the skill's folder
                if "{" not in file and not (skill.parent / file).exists():
                    report.add("wheel", f"{skill} links to {link}, which is missing from the wheel")
