"""Skills that a repository keeps in hidden folders, where Pi's rules do not look."""

from dataclasses import replace
from pathlib import Path

from pi_common.layouts.interface import Contents
from pi_common.layouts.resources import discover
from pi_common.left_out import LeftOut, Omission

CURATED = "skills/.curated"  # the part of a catalogue of skills that is meant to be installed


def with_hidden_skills(top: Path, facts: Contents) -> Contents:
    """Give a folder that has no other skills its curated ones, and say where it hides more."""
    if facts.resources.get("skills"):
        return facts
    folders = sorted(top.glob("skills/.*/"))
    if not facts.is_package:  # in a package, these are for those who work on it
        folders += sorted(top.glob(".*/skills/"))
    for folder in folders:
        place = str(folder.relative_to(top))
        files = [str(file.relative_to(top)) for file in discover(folder, "skills") if file.name == "SKILL.md"]
        if files and place == CURATED:
            facts = replace(facts, resources={**facts.resources, "skills": files})
        elif files:
            facts = replace(facts, left_out=[*facts.left_out, LeftOut.of(Omission.HIDDEN_SKILLS, place)])
    return facts
