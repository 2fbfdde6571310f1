"""Markdown, code and panels as lines. Rich lays them out; its styles only carry the names of roles."""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import groupby, starmap
from typing import Any, ClassVar, cast

from markdown_it.token import Token
from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name
from rich import markdown as rich_markdown
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.padding import Padding
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text
from rich.theme import Theme

from pi_host.modes.markdown import definition_text, image_text, new_parser
from pi_host.modes.palette import syntax_role
from pi_host.modes.tui.display.lines import Line
from pi_sdk.text import printable

MAX_MARKED_UP = 200_000  # characters in one block; a longer one is shown as plain text
_ROLES = {
    **dict.fromkeys(("h1", "h2", "h3", "h4", "h5", "h6", "table.header"), "mdHeading"),
    **dict.fromkeys(("item.bullet", "item.number"), "mdListBullet"),
    **dict.fromkeys(("hr", "table.border"), "mdHr"),
    **{name: name for name in ("strong", "em", "s")},
    "code": "mdCode",
    "link": "mdLink",
    "link_url": "mdLinkUrl",
    "block_quote": "mdQuote",
}
_PARSER = new_parser()
_role_of = cache(syntax_role)


@cache
def role(name: str) -> Style:
    return Style(meta={name: True})


_CONSOLE = Console(theme=Theme({f"markdown.{key}": role(name) for key, name in _ROLES.items()}), tab_size=4)


class _Heading(rich_markdown.Heading):
    LEVEL_ALIGN: ClassVar = {}


class _Code(rich_markdown.CodeBlock):
    """A block of code below its whole opening line, which may name a file as well as a language."""

    def __init__(self, opening: str) -> None:
        self.opening, self.lexer_name = opening, opening.partition(" ")[0] or "text"

    @classmethod
    def create(cls, markdown: rich_markdown.Markdown, token: Token) -> "_Code":
        return cls(token.info.strip())

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text | Segments]:
        source = self.text.plain.rstrip("\n")
        yield text(f"```{self.opening}", "mdCodeBlockBorder")
        if source.isascii() and "\t" not in source and max(map(len, source.split("\n"))) <= options.max_width:
            # Nothing needs wrapping, which is most of what laying out code costs.
            yield Segments(starmap(Segment, [*_tokens(source, self.lexer_name), ("\n", None)]))
        else:
            yield code(source, self.lexer_name)
        yield text("```", "mdCodeBlockBorder")


class _Item(rich_markdown.ListItem):
    """With a full stop after its number, and a cell more for that."""

    def render_number(self, console: Console, options: ConsoleOptions, number: Any, last_number: Any) -> Any:
        return super().render_number(console, options, cast(int, f"{number}."), last_number * 10)


class _Table(rich_markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Any]:
        for table in cast(Iterator[Any], super().__rich_console__(console, options)):
            table.show_edge = False
            for column in table.columns:
                column.overflow = "fold"
            yield table


class _Markdown(rich_markdown.Markdown):
    elements: ClassVar = rich_markdown.Markdown.elements | {
        "heading_open": _Heading,
        "list_item_open": _Item,
        "table_open": _Table,
        "fence": _Code,
        "code_block": _Code,
    }

    def __init__(self, source: str, style: Style) -> None:
        self.parsed, self.style = list(_with_definitions_as_text(_PARSER.parse(source))), style
        for token in (child for each in self.parsed for child in each.children or ()):
            _spell_out(token)
        self.justify, self.hyperlinks = "default", False
        self.code_theme, self.inline_code_lexer, self.inline_code_theme = "", None, ""


def _with_definitions_as_text(tokens: list[Token]) -> Iterator[Token]:
    """Turn each run of link definitions into a paragraph, with one on each line."""
    for are_definitions, run in groupby(tokens, lambda token: token.type == "definition"):
        if are_definitions:
            yield Token("paragraph_open", "p", 1)
            yield Token("text", "", 0, content="\n".join(map(definition_text, run)))
            yield Token("paragraph_close", "p", -1)
        else:
            yield from run


def _spell_out(token: Token) -> None:
    """Change an inline token of which Rich would show only a part."""
    if token.type == "softbreak":
        token.type = "hardbreak"  # a model's line ends are meant
    elif token.type == "image":
        token.type, token.content = "text", f"Image: {image_text(token)}"
    elif token.type == "link_open" and token.attrs.get("title"):
        token.attrs["href"] = f'{token.attrs["href"]} "{token.attrs["title"]}"'


def markdown(source: str, name: str = "text") -> RenderableType:
    return text(source, name) if len(source) > MAX_MARKED_UP else _Markdown(printable(source), role(name))


def text(source: str, name: str = "text") -> Text:
    return Text(printable(source), role(name))


def code(source: str, language: str) -> Text:
    return Text().append_tokens(_tokens(source, language))


def _tokens(source: str, language: str) -> Iterator[tuple[str, Style]]:
    tokens = _lexer(language if len(source) <= MAX_MARKED_UP else "text").get_tokens(printable(source))
    for name, run in groupby(tokens, lambda token: _role_of(token[0])):
        yield "".join(piece for _, piece in run), role(name)


def panel(parts: list[RenderableType], background: str) -> RenderableType:
    return Padding(Group(*parts), (0, 1), style=role(background))


def lines(drawing: RenderableType, width: int, *, filled: bool = False) -> list[Line]:
    """Unless they are to be `filled` with a background, lines end where their text does, for copying."""
    drawn: list[Line] = []
    for segments in _CONSOLE.render_lines(drawing, _CONSOLE.options.update_width(max(width, 8)), pad=False):
        line = [(_classes(each.style), printable(each.text)) for each in segments if each.text]
        while line and not filled and line[-1][1].endswith(" "):
            style, last = line.pop()
            line += [(style, last.rstrip(" "))] * bool(last.strip(" "))
        drawn += [[*line]] if line or drawn else []
    return drawn


@lru_cache(maxsize=1024)
def _classes(style: Style | None) -> str:
    return f"class:{','.join(style.meta)}" if style and style.meta else ""


@lru_cache(maxsize=64)
def _lexer(language: str) -> Lexer:
    """Find one of Pygments' own. For any other name, such as half of one, it would search all packages."""
    is_known = any(language.lower() in names for _, names, _, _ in get_all_lexers(plugins=False))
    return get_lexer_by_name(language if is_known else "text", stripnl=False, ensurenl=False)
