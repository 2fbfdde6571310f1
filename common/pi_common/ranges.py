"""A package on a Python index as people write it: `name[extra]@^1.2`, and its range in PEP 440."""

import re

from pi_common.layouts.interface import canonical
from pi_sdk.errors import PiError

_SOURCE = re.compile(
    r"([A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?)(\[[\w\s,.-]*\])?\s*(?:@\s*(.+)|([<>=!~].*))?", re.A
)


def parse_index_source(text: str) -> tuple[str, str, str] | None:
    """Split a source into its name, extras and range. None if it is some other kind of source."""
    rest = re.sub(r"(?i)^pypi:\s*", "", text.strip())
    match = _SOURCE.fullmatch(rest)
    if not match or ":" in rest:
        return None
    return canonical(match[1]), match[2] or "", (match[3] or match[4] or "").strip()


def specifier(want: str) -> str:
    """Turn the range that follows a name in a source, such as `^1.2`, into a PEP 440 specifier."""
    from packaging.specifiers import SpecifierSet

    try:
        return str(SpecifierSet(_translate(want.strip())))
    except ValueError:
        hint = "Try 1.2.3, ^1.2, ~1.2 or >=1,<2."
        if want[:1].isalpha():
            hint += " For PLUGIN@MARKETPLACE, `pi marketplace search` gives the source."
        raise PiError(f"not a valid version or range: {want}", hint) from None


def _translate(want: str) -> str:
    from packaging.version import Version

    if want in ("", "*", "x", "latest"):
        return ""
    if want.startswith(("<", ">", "==", "!=", "~=")):
        return re.sub(r"(?<=[\w*])\s+(?=[<>=!~])", ",", want)
    operator = want[0] if want[0] in "^~" else ""
    text, wildcards = re.subn(r"(\.[xX*])+$", "", want.lstrip("^~= "))
    if not operator:
        return f"=={Version(text)}.*" if wildcards else f"=={Version(text)}"
    version = Version(text)
    parts = version.release[:3]
    if operator == "~":
        kept = min(len(parts), 2)
    else:  # up to the first part that is not zero
        kept = next((n + 1 for n, part in enumerate(parts) if part), len(parts))
    ceiling = ".".join(map(str, (*parts[: kept - 1], parts[kept - 1] + 1)))
    return f">={version},<{version.epoch}!{ceiling}".replace("<0!", "<")
