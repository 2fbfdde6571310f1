"""Pi's syntax for the arguments of a prompt template."""

import re

PLACEHOLDER = re.compile(
    r"\$\{(?P<optional>\d{1,9}|ARGUMENTS|@):-(?P<default>[^}]{0,10000}+)\}"
    r"|\$\{@:(?P<start>\d{1,9})(?::(?P<count>\d{1,9}))?\}"
    r"|\$(?P<plain>ARGUMENTS|@|\d{1,9})",
    re.ASCII,
)


def fill(template: str, arguments: list[str]) -> str:
    """Put arguments into a template. It is one pass, so a `$1` inside an argument stays as it was typed."""

    def value(match: re.Match[str]) -> str:
        if match["start"]:
            start = max(int(match["start"]) - 1, 0)
            return " ".join(arguments[start:][: int(match["count"]) if match["count"] else None])
        name = match["optional"] or match["plain"]
        chosen = arguments[int(name) - 1 : int(name)] if name.isdigit() else arguments
        return " ".join(chosen) or match["default"] or ""

    return PLACEHOLDER.sub(value, template)
