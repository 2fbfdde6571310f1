"""Comparing, ordering and choosing versions: Python's, npm's, and any other text, such as a commit."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

import nodesemver  # type: ignore[import-untyped]
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from pi_common.ranges import specifier
from pi_sdk.errors import PiError

Offered = Mapping[str, str | None]  # each version, with why it was yanked, or None if it was not
_NPM_PRERELEASE = re.compile(r"(\d+\.\d+\.\d+)-([\w.-]+)(?:\+[\w.-]+)?", re.A)
_COMMIT = re.compile(r"[0-9a-f]{7,64}")


def with_tree(version: str, number: int) -> str:
    """Name a release that is mirrored once more, with other dependencies. The first has no mark."""
    return f"{version}{'.' if '+' in version else '+'}tree.{number}" if number > 1 else version


def without_tree(version: str) -> str:
    """Take off the mark that `with_tree` puts on."""
    return re.sub(r"[+.]tree\.\d+$", "", version)


def sort_key(version: str) -> tuple[bool, Version, list[tuple[bool, int, str]]]:
    """Return a key that puts older versions first. Text that is no version comes before all that are."""
    parsed = _parse(version)
    prerelease = _NPM_PRERELEASE.fullmatch(version)
    words = prerelease[2].split(".") if prerelease else []
    # As npm orders a prerelease's words: numbers by their size, and before any text.
    suffix = [(False, len(word), word) if word.isdigit() else (True, 0, word) for word in words]
    return parsed is not None, parsed or Version("0"), suffix


def latest(offered: Offered) -> str:
    """Pick the last of some ordered versions, preferring one that is not yanked, and then a final one."""
    return max(reversed(list(offered)), key=lambda each: (offered[each] is None, _is_final(each)))


def is_same(one: str, other: str) -> bool:
    """Say whether two texts name one version, as 1.0 and 1.0.0 do."""
    with suppress(ValueError):
        return Version(one) == Version(other)
    return one == other


def find(known: Iterable[str], version: str) -> str | None:
    """Return a version as it is spelt among those known, or None if it is not among them."""
    return min(
        (each for each in known if is_same(each, version)), key=lambda each: each != version, default=None
    )


def choose(offered: Offered, *wants: str) -> str | None:
    """Pick what an installer would take to satisfy every range. Only an exact version may be yanked."""
    with suppress(PiError, ValueError):
        wanted = SpecifierSet(",".join(map(specifier, wants)))
        is_exact = any(each.operator in ("==", "===") and "*" not in each.version for each in wanted)
        usable = [version for version, yanked in offered.items() if yanked is None or is_exact]
        return max(wanted.filter(usable), key=sort_key, default=None)
    return None


def is_range(want: str) -> bool:
    """Say whether `is_within` understands this text: a version, a range or the start of a commit."""
    return bool(_python_range(want) is not None or _is_npm_range(want) or _COMMIT.fullmatch(want))


def is_within(version: str, want: str) -> bool:
    """Say whether a version is the one wanted, starts as it does, or is in its range.

    A range is written as for a Python index or for npm. Unlike an installer's, it takes in prereleases.
    """
    if is_same(version, want) or (_COMMIT.fullmatch(want) and version.startswith(want)):
        return True
    if re.fullmatch(r"\d+(\.\d+)?", want):
        want += ".*"
    parsed, wanted = _parse(version), _python_range(want)
    if wanted is not None:
        return parsed is not None and wanted.contains(parsed, prereleases=True)
    with suppress(ValueError):
        # Bound by bound, as `satisfies` either leaves prereleases out or takes them for their release.
        found = nodesemver.make_semver(version, loose=True)
        choices = nodesemver.make_range(want, False).set
        return any(all(bound.test(found) for bound in bounds) for bounds in choices)
    return False


def _parse(version: str) -> Version | None:
    """Read a version. One of npm's prereleases stands as the first prerelease of its numbers."""
    prerelease = _NPM_PRERELEASE.fullmatch(version)
    with suppress(ValueError):
        return Version(f"{prerelease[1]}.dev0" if prerelease else version)
    return None


def _is_final(version: str) -> bool:
    parsed = _parse(version)
    return parsed is None or not parsed.is_prerelease or bool(_COMMIT.fullmatch(version))


def _python_range(want: str) -> SpecifierSet | None:
    """Read a range as PEP 440's, unless it names a prerelease as npm writes one."""
    if not _NPM_PRERELEASE.search(want):
        with suppress(PiError):
            return SpecifierSet(specifier(want))
    return None


def _is_npm_range(want: str) -> bool:
    return bool(nodesemver.valid_range(want, False))
