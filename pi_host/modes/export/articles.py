"""What the page says of each kind of entry."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

from pi_host.kernel.history import messages_in
from pi_host.modes.calls import TRUNCATED, Message, call_title, long_arguments, shell_faults, time_taken
from pi_host.modes.diffs import diff_of
from pi_host.modes.export.markup import Html, code, diff, folded, tag
from pi_host.modes.export.prose import markdown
from pi_host.modes.outline import ENDINGS, gist
from pi_sdk import text_of
from pi_sdk.text import plain_output

_IMAGE = re.compile(r"image/(png|jpeg|gif|webp);base64,[\w+/=]*", re.ASCII)


class Article(NamedTuple):
    heading: str
    gist: str = ""  # follows `heading` in the tree
    body: Sequence[Html] = ()
    notes: Sequence[str] = ()
    faults: Sequence[str] = ()  # empty ones among these and the notes are left out


def article(
    entry: dict[str, Any], call: Message | None, answered: Collection[str], *, is_first_prompt: bool
) -> Article:
    """Describe an entry. `call` is the one that a result answers; `answered` has a reply's finished calls."""
    match entry["type"]:
        case "model_change":
            return Article(f"Model: {entry.get('provider')}/{entry.get('modelId')}")
        case "thinking_level_change":
            return Article(f"Thinking level: {entry.get('thinkingLevel')}")
        case "context_edit":  # the entry does not say by whom: a retry makes one, as an extension can
            done = "rewritten for" if entry.get("replacement") else "hidden from"
            return Article(f"An earlier message was {done} the model")
    message = (messages_in(entry) or [{"role": "branchSummary", "summary": ""}])[-1]
    start = gist(entry)[1]
    match message["role"]:
        case "system":
            return Article(
                "System prompt" if is_first_prompt else "System prompt changed", "", [_system(message)]
            )
        case "user":
            return Article("You", start, _content(message))
        case "assistant":
            return _reply(message, start, answered)
        case "toolResult":
            return _result(call or {"name": message.get("toolName", "tool")}, message)
        case "bashExecution":
            output = tag("pre", plain_output(message["output"]), class_="output")
            notes = [time_taken(message), "not shown to the model" * bool(message.get("excludeFromContext"))]
            body = [tag("pre", f"$ {message['command']}", class_="command"), output]
            return Article("You ran", message["command"], body, notes, shell_faults(message))
        case "compactionSummary":
            return Article("Earlier messages, summarised", "", [markdown(str(message.get("summary")))])
        case "branchSummary":
            return Article("Another branch, summarised", "", [markdown(str(message.get("summary")))])
    return Article("From an extension", start, _content(message), [str(message.get("customType", ""))])


def model_of(reply: Message) -> str:
    return "/".join(str(reply[key]) for key in ("provider", "model") if reply.get(key))


def _reply(reply: Message, start: str, answered: Collection[str]) -> Article:
    ending, why = ENDINGS.get(reply.get("stopReason", ""), ""), reply.get("errorMessage")
    body = _content(reply, answered) + [tag("p", why, class_="error")] * bool(why)
    return Article("Assistant", start, body, [model_of(reply)], [ending.rstrip(".").lower()])


def _result(call: Message, result: Message) -> Article:
    failed, details = bool(result.get("isError")), result.get("details")
    details = details if isinstance(details, dict) else {}
    is_cut = details.get("fullOutputPath") or (
        isinstance(details.get("truncation"), dict) and details["truncation"].get("truncated")
    )
    title = call_title(call, result)
    body = [tag("pre", title, class_="command")] if "\n" in title or len(title) > 200 else []
    body += [*_arguments(call, result), *_content(result)]
    heading = title.partition("\n")[0][:200] + "…" * bool("\n" in title or len(title) > 200)
    return Article(heading, "", body, [time_taken(result)], ["failed" * failed, TRUNCATED * bool(is_cut)])


def _arguments(call: Message, result: Message) -> Iterator[Html]:
    """Those that the title does not show whole."""
    arguments = call.get("arguments") or {}
    for name, value in long_arguments(call).items():
        yield folded(name, tag("pre", value, class_="output"))
    if change := diff_of(call, result):
        yield diff(change)
    elif call["name"] == "write" and "content" in arguments:
        yield code(str(arguments["content"]), PurePath(str(arguments.get("path"))).suffix[1:])


def _system(message: Message) -> Html:
    sections = message.get("sections", {})
    texts = [text_of(message.get("content") or ""), *sections.values()]
    parts = [tag("pre", text) for text in texts if text]
    parts += [tag("p", f"Section taken out: {name}") for name, text in sections.items() if text is None]
    parts += [
        tag("p", "Tool ", tag("code", tool["name"]), f": {tool.get('description', '')}")
        for tool in message.get("toolsAdded", ())
    ]
    parts += [
        tag("p", "Tool taken away: ", tag("code", tool["name"])) for tool in message.get("toolsRemoved", ())
    ]
    return folded("Text and tools", *parts)


def _content(message: Message, answered: Collection[str] = ()) -> list[Html]:
    content = message.get("content") or []
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [_part(part, message["role"], answered) for part in parts]


def _part(part: Any, role: str, answered: Collection[str]) -> Html:
    match part["type"]:
        case "text" if role == "toolResult":
            return tag("pre", plain_output(part["text"]), class_="output")
        case "text" if role == "user":
            return tag("pre", part["text"], class_="said")
        case "text":
            return markdown(part["text"])
        case "thinking":
            return folded("Thinking", markdown(part["thinking"]), class_="thinking")
        case "toolCall":  # a result shows its call; the script decides again for each branch
            title = tag(
                "pre", call_title(part), " ", tag("span", "no result", class_="fault"), class_="command"
            )
            hidden = {"hidden": ""} if part["id"] in answered else {}
            return tag("div", title, *_arguments(part, {}), class_="call", data_call=part["id"], **hidden)
        case "image" if _IMAGE.fullmatch(source := f"{part['mimeType']};base64,{part['data']}"):
            return Html(f'<img alt="An attached image" src="data:{source}">')
    return tag("p", f"[{part['type']}]")
