"""Asking extensions how their calls, results and messages are to look."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pi_host.plugins.manager import Declared, Plugins
from pi_host.plugins.plugin import PluginCall
from pi_host.plugins.shapes import is_texts
from pi_sdk.errors import describe

RENDER_SECONDS = 10
PANEL_COLUMNS = 2
# Of Markdown, or of a component's `lines` and perhaps its `expanded` ones. None stands for the usual look.
Rendering = asyncio.Future[str | dict[str, list[str]] | None]


class _Question(NamedTuple):
    thing: Declared
    kind: str
    payload: dict[str, Any]


class Latest:
    """The newest look of something that keeps changing. Only one question about it is under way at a time."""

    def __init__(self, on_answer: Callable[[], None]) -> None:
        self._on_answer = on_answer
        self._subject: object = None
        self._shown: Rendering | None = None
        self._asking: Rendering | None = None

    def of(self, subject: object, ask: Callable[[], Rendering | None]) -> Rendering | None:
        """Return the last look that has come, and `ask` for a new one if the subject has changed."""
        if self._asking and self._asking.done():
            self._shown, self._asking = self._asking, None
        if not self._asking and subject != self._subject:
            self._subject, self._asking = subject, ask()
            if self._asking:
                self._asking.add_done_callback(lambda _: self._on_answer())
        return self._shown


def render_call(plugins: Plugins, call: Mapping[str, Any], width: int) -> Rendering | None:
    payload = {"arguments": call.get("arguments") or {}, "id": call.get("id"), "width": width - PANEL_COLUMNS}
    questions = _for_any_tool(plugins, "render_call", payload, call["name"])
    tool = plugins.named["tools"].get(call["name"])
    if tool and tool.spec.get("render_call"):
        questions.append(_Question(tool, "render_call", payload))
    return _first_answer(plugins, questions)


def render_result(
    plugins: Plugins, result: Mapping[str, Any], width: int, *, is_partial: bool = False
) -> Rendering | None:
    """Ask for the look of a tool's result. Only Pi's extensions draw errors and partial results."""
    name, payload = str(result.get("toolName")), {"message": result, "width": width - PANEL_COLUMNS}
    for_pi = payload | {"partial": is_partial}
    questions = _for_any_tool(plugins, "render_result", for_pi, name)
    renderer, tool = plugins.named["renderers"].get(name), plugins.named["tools"].get(name)
    if renderer and renderer.spec.get("of") != "messages" and not is_partial:
        questions.append(_Question(renderer, "renderers", payload))
    elif tool and tool.spec.get("render_result"):
        if tool.plugin.extension.runtime == "node":
            questions.append(_Question(tool, "render_result", for_pi))
        elif not is_partial and not result.get("isError"):
            questions.append(_Question(tool, "render_result", payload))
    return _first_answer(plugins, questions)


def render_message(plugins: Plugins, message: Mapping[str, Any], width: int) -> Rendering | None:
    name, payload = str(message.get("customType")), {"message": message, "width": width - PANEL_COLUMNS}
    renderer = plugins.named["renderers"].get(f"entry:{name}" if message["role"] == "entry" else name)
    return _first_answer(plugins, [_Question(renderer, "renderers", payload)] if renderer else [])


def transformers(plugins: Plugins, kind: str) -> list[Declared]:
    """List those that rewrite a kind of Markdown, such as "user" or "assistant", before it is shown."""
    return [each for each in plugins.chain("transform") if kind in each.spec["on"]]


def transform(
    plugins: Plugins, source: str, kind: str, width: int, *, is_streaming: bool = False
) -> Rendering | None:
    """Pass Markdown through each of its transformers in turn."""
    chain = transformers(plugins, kind)
    about = {"messageType": kind, "isStreaming": is_streaming, "availableWidth": width}

    async def ask() -> Any:
        text = source
        for each in chain:
            changed = await _ask(plugins, _Question(each, "transform", {"text": text, "about": about}))
            text = changed if isinstance(changed, str) else text
        return text

    return asyncio.ensure_future(ask()) if chain else None


def transformed(rendering: Rendering | None, source: str) -> str:
    """Return what the transformers made of some Markdown, or itself if there are none."""
    return text if isinstance(text := _so_far(rendering), str) else source


def rendered(rendering: Rendering | None) -> str:
    """The Markdown that it has given so far."""
    return look if isinstance(look := _so_far(rendering), str) else ""


def rendered_lines(rendering: Rendering | None, expanded: bool) -> list[str] | None:
    if not isinstance(look := _so_far(rendering), dict):
        return None
    return look.get("expanded" if expanded else "lines", look["lines"])


def _so_far(rendering: Rendering | None) -> str | dict[str, list[str]] | None:
    return rendering.result() if rendering and rendering.done() and not rendering.cancelled() else None


def _for_any_tool(plugins: Plugins, kind: str, payload: dict[str, Any], tool: str) -> list[_Question]:
    return [_Question(each, kind, payload | {"tool": tool}) for each in plugins.chain("draw_tool")]


def _first_answer(plugins: Plugins, questions: list[_Question]) -> Rendering | None:
    async def ask() -> Any:
        for question in questions:
            if (look := await _ask(plugins, question)) is not None:
                return look
        return None

    return asyncio.ensure_future(ask()) if questions else None


async def _ask(plugins: Plugins, question: _Question) -> Any:
    thing, kind, payload = question
    try:
        look = await PluginCall(thing.plugin, plugins.host, RENDER_SECONDS).call(kind, thing.name, payload)
    except Exception as error:
        during = (
            "renderer"
            if kind in ("renderers", "transform")
            else f"{kind} of {payload.get('tool', thing.name)}"
        )
        plugins.host.report(thing.plugin, during, describe(error))
        return None
    look = {"lines": look} if isinstance(look, list) else look
    is_lines = isinstance(look, dict) and "lines" in look and all(map(is_texts, look.values()))
    return look if is_lines or isinstance(look, str) else None
