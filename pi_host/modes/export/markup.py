"""Text as HTML. Session text reaches the page only through `tag`, or Markdown that has HTML turned off."""

from html import escape

from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from pi_host.modes.diffs import diff_rows
from pi_host.modes.palette import syntax_role
from pi_sdk.text import printable

MAX_HIGHLIGHTED = 100_000


class Html(str):
    """Text that is markup already."""


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    shown = "".join(
        f' {key.strip("_").replace("_", "-")}="{escape(str(value))}"' for key, value in attributes.items()
    )
    inner = "".join(each if isinstance(each, Html) else escape(printable(str(each))) for each in children)
    return Html(f"<{name}{shown}>{inner}</{name}>")


def folded(summary: object, *children: object, **attributes: object) -> Html:
    return tag("details", tag("summary", summary), *children, **attributes)


def code(source: str, language: str) -> Html:
    return tag("pre", highlighted(source, language) or source, class_="output")


def diff(source: str) -> Html:
    rows = (
        _colored(role, *(tag("mark", piece) if changed else piece for piece, changed in pieces), "\n")
        for role, pieces in diff_rows(source)
    )
    return tag("pre", *rows, class_="output diff")


def _colored(role: str, *children: object) -> Html:
    return tag("span", *children, style=f"color:var(--{role})")


def highlighted(source: str, language: str) -> Html:
    """Colour source code. The result is empty if the language is unknown."""
    try:
        lexer = get_lexer_by_name(language if len(source) <= MAX_HIGHLIGHTED else "text", stripnl=False)
    except ClassNotFound:
        return Html()
    return Html("".join(_colored(syntax_role(token), piece) for token, piece in lexer.get_tokens(source)))
