"""Parse Markdown for the terminal and the exported page, keeping the text that a parser would drop."""

from typing import Any

from markdown_it import MarkdownIt
from markdown_it.common.normalize_url import normalizeLinkText
from markdown_it.rules_block import StateBlock
from markdown_it.rules_block.table import escapedSplit, getLine, table
from markdown_it.rules_core import StateCore
from markdown_it.token import Token


def new_parser(**options: Any) -> MarkdownIt:
    """Make a parser that reads tables, leaves HTML as text, and has a token for each unused definition."""
    parser = MarkdownIt("js-default", {"inline_definitions": True, "store_labels": True, **options})
    parser.block.ruler.at("table", _whole_table, {"alt": ["paragraph", "reference"]})
    parser.core.ruler.push("drop_used_definitions", _drop_used_definitions)
    return parser


def definition_text(definition: Token) -> str:
    """Write a link's definition as it is written in Markdown."""
    meta = definition.meta
    title = f' "{meta["title"]}"' if meta["title"] else ""
    return f"[{meta['label']}]: {normalizeLinkText(meta['url'])}{title}"


def image_text(image: Token) -> str:
    """Describe an image by its alternative text, its title and its address."""
    address = normalizeLinkText(str(image.attrs["src"]))
    words = [image.content, image.attrs.get("title"), address and f"({address})"]
    return " ".join(str(each) for each in words if each)


def _drop_used_definitions(state: StateCore) -> None:
    """Remove the definitions whose address a link or an image already shows."""
    if "references" not in state.env:
        return
    used = {child.meta.get("label") for token in state.tokens for child in token.children or ()}
    kept = []
    for token in state.tokens:
        if token.type == "definition" and token.meta["id"] in used:
            used.remove(token.meta["id"])  # links take the first definition of a label
        else:
            kept.append(token)
    state.tokens = kept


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
