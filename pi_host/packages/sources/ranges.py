"""Version ranges: npm's own for npm, and `^`, `~` and `1.x` put into PEP 440 for Python indexes."""

import re
from collections.abc import Iterable
from functools import cmp_to_key


def is_exact(specifiers: str) -> bool:
    """Say whether PEP 440 specifiers allow only one version."""
    return any(part.startswith("==") and "*" not in part for part in specifiers.split(","))


def npm_exact(want: str) -> str | None:
    """Return the one version that an npm range allows, or None if it allows more."""
    match = re.fullmatch(r"=?v?(\d+\.\d+\.\d+(?:-[\w.-]+)?)(?:\+[\w.-]+)?", want)
    return match[1] if match else None


def is_npm_tag(want: str) -> bool:
    """Say whether this is a dist-tag, such as `beta`, and not a range."""
    return re.fullmatch(r"(?![vV]\d|[xX](\.|$))[A-Za-z][\w.-]*", want) is not None


def npm_satisfies(version: str, want: str) -> bool:
    """Say whether a version is in an npm range."""
    if exact := npm_exact(want):
        return npm_exact(version) == exact
    import nodesemver  # type: ignore[import-untyped]

    try:
        # npm ends `^1` at 2.0.0-0, before the prereleases of 2.0.0. This port of it ends at 2.0.0.
        written = re.findall(r"<\s*v?(\d+\.\d+\.\d+)", want)
        plain = re.sub(
            r"<(\d+\.\d+\.\d+)(?![\d-])",
            lambda bound: bound[0] if bound[1] in written else f"{bound[0]}-0",
            nodesemver.make_range(want, False).range,
        )
        return bool(nodesemver.satisfies(version, plain))
    except ValueError:
        return False


def npm_newest_first(versions: Iterable[str]) -> list[str]:
    """Sort versions as npm does, leaving out those that are not valid."""
    import nodesemver

    valid = [version for version in versions if npm_exact(version) and nodesemver.valid(version, False)]
    return sorted(valid, key=cmp_to_key(lambda a, b: nodesemver.compare(b, a, False)))


def npm_needs_newer(version: str, want: str) -> bool:
    """Say whether a range is for later versions than this one. A range for earlier ones is not."""
    named = [
        ".".join([*numbers.split("."), "0", "0"][:3]) for numbers in re.findall(r"\d+(?:\.\d+){0,2}", want)
    ]
    names_a_later = any(npm_satisfies(version, f"<{each}") for each in named)
    return names_a_later and not npm_satisfies(version, want)
