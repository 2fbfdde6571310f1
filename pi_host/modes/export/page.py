"""The exported page. Session text reaches it only through `tag`, or Markdown that has HTML turned off."""

import base64
import hashlib
import re
from collections.abc import Iterator, Mapping
from html import escape
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from pi_host.agent.archive import name_of
from pi_host.agent.navigation import labels
from pi_host.kernel.history import messages_in
from pi_host.kernel.session import Session
from pi_host.modes.outline import SPOKEN, call_title, gist, outline
from pi_host.modes.palette import as_hex, diff_role, syntax_role
from pi_sdk.text import printable

Theme = Mapping[str, Any] | None
MAX_HIGHLIGHTED = 100_000
_IMAGE = re.compile(r"image/(png|jpeg|gif|webp);base64,[\w+/=]*", re.ASCII)


class Html(str):
    """Text that is markup already."""


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    shown = "".join(
        f' {key.strip("_").replace("_", "-")}="{escape(str(value))}"' for key, value in attributes.items()
    )
    inner = "".join(each if isinstance(each, Html) else escape(printable(str(each))) for each in children)
    return Html(f"<{name}{shown}>{inner}</{name}>")


def page(tree: Session, light: Theme, dark: Theme) -> str:
    script, style = ((Path(__file__).parent / name).read_text() for name in ("page.js", "page.css"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    style += f":root{{{_colors(light)}}}@media(prefers-color-scheme:dark){{:root{{{_colors(dark)}}}}}"
    title = name_of(tree) or f"Session {tree.id}"
    links, articles = _entries(tree)
    leaf = next((node.id for node in tree.ancestry() if node.kind in SPOKEN), "")
    about = tag("p", tree.header.get("cwd", ""), " · ", tree.header.get("timestamp", ""))
    body = tag(
        "body",
        tag("nav", *links, aria_label="Session tree"),
        tag("main", tag("header", tag("h1", title), about), *articles, data_leaf=leaf),
        tag("script", Html(script)),
    )
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><meta http-equiv="Content-Security-Policy" '
        f'content="{policy}"><meta name="viewport" content="width=device-width,initial-scale=1">'
        f"{tag('title', title)}{tag('style', Html(style))}{body}</html>"
    )


def _colors(theme: Theme) -> str:
    colors = {**theme["colors"], **theme["export"]} if theme else {}
    scheme = (theme or {}).get("appearance") or ("dark" if theme else "light dark")
    named = "".join(f"--{role}:{as_hex(color)};" for role, color in colors.items() if color != "")
    return f"color-scheme:{scheme};{named}"


def _entries(tree: Session) -> tuple[list[Html], list[Html]]:
    marks, links, articles = labels(tree), [], []
    for node, depth, forks in outline(tree, lambda node: node.kind in SPOKEN):
        entry, above = tree.entry(node), tree.ancestry(node)
        next(above)
        parent = next((each.id for each in above if each.kind in SPOKEN), "")
        who, start = gist(entry)
        parts = [part for message in messages_in(entry)[-1:] for part in _message(message)]
        label = [tag("mark", marks[node.id])] if node.id in marks else []
        kind = node.kind.removeprefix("message/")
        place = {"style": f"--depth:{min(depth, 12)}", "class_": f"{kind}{' fork' * forks}"}
        links.append(tag("button", *label, tag("b", who), " ", start[:80], data_id=node.id, **place))
        heading = tag("h2", who, *label, tag("time", entry.get("timestamp", "")))
        articles.append(tag("article", heading, *parts, class_=kind, data_id=node.id, data_parent=parent))
    return links, articles


def _message(message: Any) -> Iterator[Html]:
    content, details = message.get("content", []), message.get("details")
    if message["role"] == "bashExecution":
        yield tag("pre", f"$ {message['command']}\n{message['output']}")
    if "summary" in message:
        yield _markdown(message["summary"])
    for part in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        yield _part(part, message)
    if isinstance(details, dict) and isinstance(details.get("diff"), str):
        rows = details["diff"].split("\n")
        yield tag("pre", *(_colored(f"{row}\n", diff_role(row)) for row in rows))
    if message.get("errorMessage"):
        yield tag("p", message["errorMessage"], class_="error")


def _part(part: Any, message: Any) -> Html:
    match part["type"]:
        case "text" if message["role"] == "assistant":
            return _markdown(part["text"])
        case "text":
            return tag("pre", part["text"], class_="error" if message.get("isError") else "said")
        case "thinking":
            return tag("details", tag("summary", "Thinking"), _markdown(part["thinking"]), class_="thinking")
        case "toolCall":
            arguments = (tag("pre", f"{name}: {value}") for name, value in part["arguments"].items())
            return tag("details", tag("summary", call_title(part)[:300]), *arguments, class_="call")
        case "image" if _IMAGE.fullmatch(source := f"{part['mimeType']};base64,{part['data']}"):
            return Html(f'<img alt="An attached image" src="data:{source}">')
    return tag("p", f"[{part['type']}]")


def _colored(text: str, role: str) -> Html:
    return tag("span", text, style=f"color:var(--{role})")


def _highlight(code: str, language: str, attributes: str) -> str:
    try:
        lexer = get_lexer_by_name(language if len(code) <= MAX_HIGHLIGHTED else "text")
    except ClassNotFound:
        return ""
    return "".join(_colored(piece, syntax_role(token)) for token, piece in lexer.get_tokens(code))


_PARSER = MarkdownIt("js-default", {"highlight": _highlight, "breaks": True}).disable("image")


def _markdown(source: str) -> Html:
    return Html(_PARSER.render(printable(source)))
