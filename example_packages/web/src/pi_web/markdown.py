"""HTML as Markdown for a model to read, in one pass and at any depth of nesting."""

import re
from contextlib import suppress
from html.parser import HTMLParser
from urllib.parse import urljoin

UNREAD = {"script", "style", "noscript", "template", "svg", "nav", "select", "iframe"}
HEADINGS = {"title": 1} | {f"h{level}": level for level in range(1, 7)}
BLOCKS = {"p", "div", "section", "article", "main", "header", "footer", "aside", "figure", "blockquote"}
BLOCKS |= {"table", "dl", "dt", "dd", "hr", "details", "summary", "form", *HEADINGS}
MARKS = {"b": "**", "strong": "**", "i": "*", "em": "*", "code": "`"}
MAX_INDENT = 8
MAX_URL = 2000


def to_markdown(html: str, url: str) -> str:
    writer = _Writer(url)
    # Not closed: on some Pythons that takes quadratic time over unfinished tags. A last tag ends the text.
    # To a browser <![ starts a comment, where the parser would raise an error.
    writer.feed(html.replace("\r\n", "\n").replace("<![", "<!-[") + "</pre>")
    return "".join(writer.pieces).strip()


class _Writer(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._url = url
        self._gap = ""  # white space that is written only if more follows
        self._fresh = True  # nothing follows the last marker yet, so a block starts right there
        self._unread: list[str] = []
        self._lists: list[int | None] = []  # the last number of each, or None for bullets
        self._link = ""
        self._code: list[str] | None = None
        self._rows = self._cells = 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        if tag in UNREAD and (not self._unread or tag == self._unread[0]):
            self._unread.append(tag)
        elif self._unread:
            pass
        elif self._code is not None:
            self._code.append("\n" * (tag == "br"))
        elif tag == "pre":
            self._code = []
        elif tag in BLOCKS:
            self._break(2)
            if tag in HEADINGS or tag == "blockquote":
                self._marker("#" * HEADINGS.get(tag, 0) or ">")
            elif tag == "table":
                self._rows = 0
        elif tag in ("ul", "ol"):
            self._break(1 if self._lists else 2)
            self._lists.append(0 if tag == "ol" else None)
        elif tag == "li":
            self._item()
        elif tag == "tr":
            self._end_row()
        elif tag in ("td", "th"):
            self._gap, self._cells = " " if self._cells else self._gap, self._cells + 1
            self._marker("|")
        elif tag == "br":
            self._break(1)
        elif tag in MARKS:
            self._write(MARKS[tag])
        elif tag == "a" and not self._link and (link := self._absolute(attributes.get("href"))):
            self._link = link
            self._write("[")
            self._fresh = True
        elif tag == "img" and (alt := " ".join((attributes.get("alt") or "").split())):
            self._write(f"![{alt}]({self._absolute(attributes.get('src'))})")
        elif tag == "base":
            self._url = self._absolute(attributes.get("href")) or self._url

    def handle_endtag(self, tag: str) -> None:
        if self._unread:
            if tag == self._unread[0]:
                self._unread.pop()
        elif self._code is not None:
            if tag == "pre":
                code, self._code = "".join(self._code).strip("\n"), None
                fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
                self._break(2)
                self._write(f"{fence}\n{code}\n{fence}")
                self._break(2)
        elif tag in BLOCKS:
            if tag == "table":
                self._end_row()
            self._fresh = self._fresh and tag not in HEADINGS
            self._break(2)
        elif tag in ("ul", "ol") and self._lists:
            self._lists.pop()
            self._break(1 if self._lists else 2)
        elif tag in MARKS:
            self.pieces.append(MARKS[tag])
        elif tag == "a" and self._link:
            self.pieces.append(f"]({self._link})")
            self._link, self._fresh = "", False

    def handle_data(self, data: str) -> None:
        if self._unread:
            return
        if self._code is not None:
            self._code.append(data)
            return
        if data[:1].isspace() and not self._fresh:
            self._gap = self._gap or " "
        if words := " ".join(data.split()):
            self._write(words.replace("|", "\\|") if self._cells else words)
            self._gap = " " * data[-1].isspace()

    def _write(self, text: str) -> None:
        self.pieces += self._gap, text
        self._gap, self._fresh = "", False

    def _marker(self, text: str) -> None:
        self._write(text)
        self._gap, self._fresh = " ", True

    def _break(self, lines: int) -> None:
        if not self._fresh:
            self._gap = " " if self._cells or self._link else "\n" * max(lines, self._gap.count("\n"))

    def _item(self) -> None:
        self._fresh = False
        self._break(1)
        number = self._lists[-1] if self._lists else None
        if number is not None:
            number = self._lists[-1] = number + 1
        self._marker("   " * min(len(self._lists) - 1, MAX_INDENT) + (f"{number}." if number else "-"))

    def _end_row(self) -> None:
        if self._cells:
            self.pieces.append(" |" + (f"\n{'|---' * self._cells}|" if not self._rows else ""))
            self._rows, self._cells, self._gap, self._fresh = self._rows + 1, 0, "\n", False

    def _absolute(self, target: str | None) -> str:
        with suppress(ValueError):
            if target and not target.startswith("#"):
                url = urljoin(self._url, target.strip())
                if url.startswith(("http:", "https:", "mailto:")) and len(url) <= MAX_URL:
                    return url.replace(" ", "%20").replace(")", "%29").replace("(", "%28")
        return ""
