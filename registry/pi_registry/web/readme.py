"""Rendering a publisher's Markdown, and the HTML in it, so that it can run, load and restyle nothing."""

import html
import posixpath
import re
from collections import Counter
from collections.abc import Callable
from urllib.parse import unquote

import nh3
from markdown_it import MarkdownIt
from markupsafe import Markup, escape

Locator = Callable[[str], str | None]
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_TEXT = "p div span br hr blockquote pre code kbd samp a b i u s em strong del ins sub sup small"
_STRUCTURE = "ul ol li dl dt dd table caption thead tbody tfoot tr th td details summary"
_TAGS = {*_HEADINGS, *_TEXT.split(), *_STRUCTURE.split()}
MAX_DEPTH = 200  # of tags that are open at once
_NEVER_NESTED = ("a", "br", "hr", "p", "li", "dt", "dd", "tr", "th", "td")
_WRAPPERS = ("picture", "source", "center", "font", "figure", "figcaption")  # only what is in them is shown
_ATTRIBUTES = {"a": {"href"}, "ol": {"start"}} | {heading: {"id"} for heading in _HEADINGS}
_IN_A_TAG = r"""(?:[^<>"']|"[^"<]*"|'[^'<]*'){0,2000}"""  # where a quoted `>` ends nothing
# A comment, a tag, or else a `<` that starts neither.
_MARKUP = re.compile(rf"<!--.*?(?:-->|\Z)|<(/?)([a-z][a-z0-9]*)([\s/]{_IN_A_TAG})?>|<", re.I | re.S)
_WEB = re.compile(r"https?://|mailto:", re.I)
_ELSEWHERE = re.compile(r"[^/?#]*:|[/\\]{2}")  # an address with a scheme or a host


def markdown(text: str, locate: Locator = lambda path: None) -> Markup:
    """Render Markdown. An image, whose host would see the reader, becomes a link.

    HTML keeps its text, lists, tables and links. Any other tag is shown as text. `locate` gives the page of a
    relative path. Where it has none, the link's words stand alone.
    """
    parser = MarkdownIt("js-default", {"html": True})
    tokens = parser.parse(text)
    for place, block in enumerate(tokens):
        if block.type == "heading_open":
            block.attrs["id"] = re.sub(r"[^\w -]", "", tokens[place + 1].content.lower()).replace(" ", "-")
    if tokens and tokens[0].tag == "h1":  # the page has its own title
        tokens = tokens[3:]
    rewritten = _MARKUP.sub(_Rewriter(locate).rewrite, parser.renderer.render(tokens, parser.options, {}))
    # The sanitiser has the last word. It also closes what was left open, so nothing reaches the page around.
    return Markup(
        nh3.clean(
            rewritten,
            tags=_TAGS,
            attributes=_ATTRIBUTES,
            url_schemes={"http", "https", "mailto"},
            link_rel="nofollow ugc noopener",
        )
    )


class _Rewriter:
    """Rewrites a document's tags in order: links get their targets, and images become links."""

    def __init__(self, locate: Locator) -> None:
        self._locate = locate
        self._is_in_link = False
        self._open = Counter[str]()  # by tag

    def rewrite(self, found: re.Match[str]) -> str:
        slash, tag, attributes = found[1], (found[2] or "").lower(), found[3] or ""
        if found[0].startswith("<!--") or tag in _WRAPPERS:
            return ""
        if tag == "img":
            return self._image(attributes)
        if tag not in _TAGS:
            return html.escape(found[0], quote=False)
        if self._is_too_deep(tag, closes=bool(slash)):
            return " "
        if tag == "a":
            href = None if slash else self._target(_attribute(attributes, "href"))
            self._is_in_link = bool(href)
            return f'<a href="{escape(href)}">' if href else "</a>"
        if tag in _HEADINGS and (anchor := _attribute(attributes, "id")):
            return f'<{tag} id="readme-{escape(anchor)}">'
        return found[0] if tag == "ol" else f"<{slash}{tag}>"

    def _is_too_deep(self, tag: str, *, closes: bool) -> bool:
        """Count a tag, and say whether to drop it. The sanitiser's time grows as the square of the depth."""
        if tag in _NEVER_NESTED:
            return False
        if closes:
            self._open[tag] = max(self._open[tag] - 1, 0)
        elif self._open.total() >= MAX_DEPTH:
            return True
        else:
            self._open[tag] += 1
        return False

    def _image(self, attributes: str) -> str:
        words = escape(_attribute(attributes, "alt") or "image")
        href = None if self._is_in_link else self._target(_attribute(attributes, "src"))
        return f'<a href="{escape(href)}">{words}</a>' if href else str(words)

    def _target(self, url: str) -> str | None:
        if _WEB.match(url):
            return url
        if url.startswith("#"):
            return f"#readme-{url[1:]}"
        if not url or _ELSEWHERE.match(url):
            return None
        return self._locate(posixpath.normpath(unquote(re.split(r"[?#]", url)[0])).lstrip("/"))


def _attribute(attributes: str, name: str) -> str:
    found = re.search(rf"""\s{name}\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""", attributes, re.I)
    return html.unescape("".join(found.groups(""))).strip() if found else ""
