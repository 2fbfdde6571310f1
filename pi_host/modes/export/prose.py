"""A model's Markdown as HTML, with HTML turned off. What Markdown would drop without a trace is shown."""

import re
from collections.abc import Sequence
from typing import Any

from markdown_it.renderer import RendererHTML
from markdown_it.token import Token

from pi_host.modes.export.markup import Html, highlighted, tag
from pi_host.modes.markdown import definition_text, image_text, new_parser
from pi_sdk.text import printable

_LANGUAGE = re.compile(r"[\w+#-]*")


def markdown(source: str) -> Html:
    """Render Markdown. The result has no script, and fetches nothing."""
    return Html(_PARSER.render(printable(source)))


def _definition(renderer: RendererHTML, tokens: Sequence[Token], index: int, *_: object) -> Html:
    return tag("p", definition_text(tokens[index]))


def _image(renderer: RendererHTML, tokens: Sequence[Token], index: int, *_: object) -> Html:
    return tag("span", tag("b", "Image:"), f" {image_text(tokens[index])}", class_="image")


def _fence(renderer: RendererHTML, tokens: Sequence[Token], index: int, *rest: Any) -> str:
    """Render a block of code, below its opening line if that names more than a language, such as a file."""
    opening, block = tokens[index].info.strip(), renderer.fence(tokens, index, *rest)
    return block if _LANGUAGE.fullmatch(opening) else tag("p", tag("code", opening)) + block


_PARSER = new_parser(highlight=lambda source, language, _: highlighted(source, language), breaks=True)
_PARSER.add_render_rule("definition", _definition)
_PARSER.add_render_rule("image", _image)
_PARSER.add_render_rule("fence", _fence)
_PARSER.add_render_rule("table_open", lambda *_: '<div class="table"><table>')
_PARSER.add_render_rule("table_close", lambda *_: "</table></div>")
