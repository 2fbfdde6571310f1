"""Turning publishers' text into HTML that can neither run code nor hide anything."""

import posixpath
import re
from collections.abc import Callable
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from pi_common.hidden import INVISIBLE, is_ordinary

# Also what ends a line for some programs and not for others, and bytes that are not UTF-8.
_UNSEEN = re.compile(f"[{INVISIBLE}\r\f\u2028\u2029\ud800-\udfff]+")
_MAX_MARKS = 200  # on one line; past them a run is only counted
_REL = "nofollow ugc noopener"
_WEB = re.compile(r"https?://|mailto:", re.I)


def marked(line: str) -> Markup:
    """Escape a line without its ending, and spell out each character that would be invisible."""
    line = re.sub(r"\r?\n\Z", "", line)
    parts = []
    at = 0
    room = _MAX_MARKS
    for run in _UNSEEN.finditer(line):
        if not is_ordinary(run):
            parts += [escape(line[at : run.start()]), _mark(run[0], room)]
            at, room = run.end(), room - len(run[0])
    return Markup("").join([*parts, escape(line[at:])])


def count_hidden(text: str) -> int:
    """Count the characters that `marked` would spell out, apart from a BOM and CRLF endings."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    return sum(len(run[0]) for run in _UNSEEN.finditer(text) if not is_ordinary(run))


def _mark(run: str, room: int) -> Markup:
    if all(0xE0000 <= ord(each) <= 0xE007F for each in run):
        words = "hidden: " + "".join(
            chr(ord(c) - 0xE0000) if 0x20 <= ord(c) - 0xE0000 < 0x7F else "?" for c in run
        )
    else:
        names = [_name(each) for each in run[: max(room, 1)]]
        words = " ".join(names)
        if len(run) > len(names):
            words += f" and {len(run) - len(names)} more"
    return Markup("<mark>{}</mark>").format(words)


def _name(character: str) -> str:
    code = ord(character)
    return f"\\x{code - 0xDC00:02x}" if 0xDC80 <= code <= 0xDCFF else f"U+{code:04X}"


def markdown(text: str, locate: Callable[[str], str | None] = lambda path: None) -> Markup:
    """Render Markdown with no HTML of its own. An image, whose host would see the reader, becomes a link.

    `locate` gives the page of a relative path. Where it has none, the link's words stand alone.
    """
    parser = MarkdownIt("js-default")
    parser.validateLink = lambda url: bool(_WEB.match(url)) or not re.match(r"[^/?#]*:|[/\\]{2}", url)  # type: ignore[method-assign]

    def target(url: str) -> str | None:
        if _WEB.match(url):
            return url
        if url.startswith("#"):
            return f"#readme-{url[1:]}"
        return locate(posixpath.normpath(unquote(urlsplit(url).path)).lstrip("/"))

    tokens = parser.parse(text)
    for place, block in enumerate(tokens):
        block.attrs.pop("style", None)
        if block.type == "heading_open":
            words = re.sub(r"[^\w -]", "", tokens[place + 1].content.lower())
            block.attrs["id"] = "readme-" + words.replace(" ", "-")
        _rewrite_links(block.children or [], target)
    if tokens and tokens[0].tag == "h1":  # the page has its own title
        tokens = tokens[3:]
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def _rewrite_links(tokens: list[Token], target: Callable[[str], str | None]) -> None:
    """Point each link at its `target`, or make it plain text if it has none. Turn images into links."""
    open_tag = None  # of the link that the tokens in hand are inside
    for token in tokens:
        if token.type == "link_open":
            href = target(str(token.attrs["href"]))
            token.attrs = {"href": href, "rel": _REL} if href else {}
            token.tag = open_tag = "a" if href else "span"
        elif token.type == "link_close":
            token.tag = open_tag or "a"
            open_tag = None
        elif token.type == "image":
            href = None if open_tag else target(str(token.attrs["src"]))
            words = token.content or "image"
            html = Markup('<a href="{}" rel="{}">{}</a>').format(href, _REL, words) if href else escape(words)
            token.type, token.content = "html_inline", str(html)
