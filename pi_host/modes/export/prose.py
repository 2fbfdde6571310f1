"""A model's Markdown as HTML, with HTML turned off. What Markdown would drop without a trace is shown."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.rules_block import StateBlock
from markdown_it.rules_block.table import escapedSplit, getLine, table
from markdown_it.token import Token

from pi_host.modes.export.markup import Html, highlighted, tag
from pi_sdk.text import printable

_LANGUAGE = re.compile(r"[\w+#-]*")


def markdown(source: str) -> Html:
    """Render Markdown. The result has no script, and fetches nothing."""
    tokens = _PARSER.parse(printable(source))
    return Html(_PARSER.renderer.render(list(_without_used_definitions(tokens)), _PARSER.options, {}))


def _without_used_definitions(tokens: Sequence[Token]) -> Iterator[Token]:
    used = {child.meta.get("label") for token in tokens for child in token.children or ()}
    for token in tokens:
        if token.type == "definition" and token.meta["id"] in used:
            used.remove(token.meta["id"])  # links take the first definition of a label
        else:
            yield token


def _definition(renderer: RendererHTML, tokens: Sequence[Token], index: int, *_: object) -> Html:
    meta = tokens[index].meta
    title = f' "{meta["title"]}"' if meta["title"] else ""
    return tag("p", f"[{meta['label']}]: {_PARSER.normalizeLinkText(meta['url'])}{title}")


def _image(renderer: RendererHTML, tokens: Sequence[Token], index: int, *_: object) -> Html:
    image = tokens[index]
    address = _PARSER.normalizeLinkText(str(image.attrs["src"]))
    words = [image.content, image.attrs.get("title"), address and f"({address})"]
    return tag("span", tag("b", "Image:"), *(f" {each}" for each in words if each), class_="image")


def _fence(renderer: RendererHTML, tokens: Sequence[Token], index: int, *rest: Any) -> str:
    """Render a block of code, below its opening line if that names more than a language, such as a file."""
    opening, block = tokens[index].info.strip(), renderer.fence(tokens, index, *rest)
    return block if _LANGUAGE.fullmatch(opening) else tag("p", tag("code", opening)) + block


def _whole_table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse a table, and give each row's last cell the cells that have no column."""
    first = len(state.tokens)
    is_table = table(state, start, end, silent)
    cells: list[Token] = []
    for token in state.tokens[first:]:
        if token.type == "inline":
            cells.append(token)
        elif token.type == "tr_close" and cells[-1].map:
            written = escapedSplit(getLine(state, cells[-1].map[0]).strip().removeprefix("|"))
            if "".join(written[len(cells) :]).strip():
                cells[-1].content = "|".join(written[len(cells) - 1 :]).removesuffix("|").strip()
            cells = []
    return is_table


_PARSER = MarkdownIt(
    "js-default",
    {
        "highlight": lambda source, language, _: highlighted(source, language),
        "breaks": True,
        "inline_definitions": True,
        "store_labels": True,
    },
)
_PARSER.block.ruler.at("table", _whole_table, {"alt": ["paragraph", "reference"]})
_PARSER.add_render_rule("definition", _definition)
_PARSER.add_render_rule("image", _image)
_PARSER.add_render_rule("fence", _fence)
_PARSER.add_render_rule("table_open", lambda *_: '<div class="table"><table>')
_PARSER.add_render_rule("table_close", lambda *_: "</table></div>")
