"""Publishers' text as HTML in which it is only ever text."""

import posixpath
import re
from collections.abc import Callable
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt
from markupsafe import Markup, escape

from pi_common.hidden import INVISIBLE, is_ordinary

# Also what ends a line for some programs and not for others, and bytes that are not UTF-8.
_UNSEEN = re.compile(f"[{INVISIBLE}\r\f\u2028\u2029\ud800-\udfff]+")
_MAX_MARKS = 200  # on one line; past them a run is only counted
_WEB = re.compile(r"https?://|mailto:", re.I)


def marked(line: str) -> Markup:
    """With what would be invisible spelt out, less the line's ending."""
    line, parts, at, room = re.sub(r"\r?\n\Z", "", line), [], 0, _MAX_MARKS
    for run in _UNSEEN.finditer(line):
        if not is_ordinary(run):
            parts += [escape(line[at : run.start()]), _mark(run[0], room)]
            at, room = run.end(), room - len(run[0])
    return Markup("").join([*parts, escape(line[at:])])


def count_hidden(text: str) -> int:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    return sum(len(run[0]) for run in _UNSEEN.finditer(text) if not is_ordinary(run))


def _mark(run: str, room: int) -> Markup:
    if all(0xE0000 <= ord(each) <= 0xE007F for each in run):
        words = "hidden: " + "".join(
            chr(ord(c) - 0xE0000) if 0x20 <= ord(c) - 0xE0000 < 0x7F else "?" for c in run
        )
    else:
        names = [_name(each) for each in run[: max(room, 1)]]
        words = " ".join(names) + f" and {len(run) - len(names)} more" * (len(run) > len(names))
    return Markup("<mark>{}</mark>").format(words)


def _name(character: str) -> str:
    code = ord(character)
    return f"\\x{code - 0xDC00:02x}" if 0xDC80 <= code <= 0xDCFF else f"U+{code:04X}"


def markdown(text: str, locate: Callable[[str], str | None] = lambda path: None) -> Markup:
    """No HTML, and no images, which would tell their hosts who is reading: an image becomes a link.

    `locate` gives the page of a relative path. Where it has none, the link's words stand alone.
    """
    parser = MarkdownIt("js-default")
    parser.validateLink = lambda url: bool(_WEB.match(url)) or not re.match(r"[^/?#]*:|[/\\]{2}", url)  # type: ignore[method-assign]

    def target(url: str) -> str | None:
        if _WEB.match(url):
            return url
        return (
            f"#readme-{url[1:]}"
            if url.startswith("#")
            else locate(posixpath.normpath(unquote(urlsplit(url).path)).lstrip("/"))
        )

    tokens = parser.parse(text)
    for place, block in enumerate(tokens):
        block.attrs.pop("style", None)
        if block.type == "heading_open":
            block.attrs["id"] = "readme-" + re.sub(r"[^\w -]", "", tokens[place + 1].content.lower()).replace(
                " ", "-"
            )
        is_inside, is_dead = False, False
        for token in block.children or ():
            if token.type == "link_open":
                href = target(str(token.attrs["href"]))
                is_inside, is_dead = True, href is None
                token.tag, token.attrs = (
                    ("a", {"href": href, "rel": "nofollow ugc noopener"}) if href else ("span", {})
                )
            elif token.type == "link_close":
                is_inside, token.tag = False, "span" if is_dead else "a"
            elif token.type == "image":
                href, words = None if is_inside else target(str(token.attrs["src"])), token.content or "image"
                link = Markup('<a href="{}" rel="nofollow ugc noopener">{}</a>')
                token.type, token.content = "html_inline", link.format(href, words) if href else escape(words)
                token.content = str(token.content)
    has_title = bool(tokens) and tokens[0].tag == "h1"  # the page has its own
    return Markup(parser.renderer.render(tokens[3 * has_title :], parser.options, {}))
