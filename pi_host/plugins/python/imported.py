"""An extension in this process: registered with pluggy, asked what it declares, and called."""

import asyncio
import inspect
import os
import pkgutil
import threading
from collections.abc import AsyncIterator, Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import pluggy

from pi_host.plugins.answers import answer_of
from pi_host.plugins.extension import Broken, Declarations, Extension, SessionFacts
from pi_host.plugins.python.importer import import_extension
from pi_host.plugins.python.threads import invoke
from pi_sdk import (
    Command,
    Context,
    Flag,
    PiError,
    Renderer,
    Sandbox,
    Scanner,
    SessionStore,
    Shortcut,
    Subcommand,
    Tool,
    hookspecs,
)
from pi_sdk.context import Link
from pi_sdk.errors import describe
from pi_sdk.tools import as_result
from pi_sdk.wire import dumps, loads

DECLARED: dict[str, type | None] = {
    "tools": Tool,
    "commands": Command,
    "providers": None,  # imported only for an extension that has one
    "flags": Flag,
    "shortcuts": Shortcut,
    "renderers": Renderer,
    "sandboxes": Sandbox,
    "scanners": Scanner,
    "subcommands": Subcommand,
    "session_stores": SessionStore,
}
# The further functions that some of those have: each is called as a kind of its own.
ATTACHED = {"complete": "commands", "render_call": "tools", "render_result": "tools"}
RESOURCES = ("skills", "prompts", "themes")
_spare_managers: list[pluggy.PluginManager] = []


class Imported:
    """Runs a Python extension in this process, which may be the host or a worker.

    The extension is imported at the first call. A worker gives `copy`, which prepares each value that is sent
    out. Its payloads are its own already, and so are not copied.
    """

    times_forgotten = 0

    def __init__(
        self,
        extension: Extension,
        bytecode: Path,
        data_dir: Callable[[], Path],
        copy: Callable[[Any], Any] | None = None,
    ) -> None:
        self._extension, self._bytecode = extension, bytecode
        self._data_dir = cache(data_dir)
        self._answer = copy or _copy
        self._is_in_worker = copy is not None
        self._things: dict[str, dict[str, Any]] = {}
        self._paths: dict[str, list[str]] = {}
        self._local: dict[str, Any] = {}
        self._loading = asyncio.Lock()
        self._importing: asyncio.Task[None] | None = None

    async def load(self) -> Declarations:
        """Import the extension, and return what it declares."""
        await self._ready()
        declared: Declarations = await invoke(self._declarations, {}, threading.Event())
        return declared

    async def call(
        self,
        kind: str,
        name: str,
        payload: Any,
        facts: SessionFacts,
        link: Link,
        abridge: Callable[[Any], Any] = lambda answer: answer,
    ) -> Any:
        """Run one thing that the extension declared, with a copy of the payload, and return its answer.

        A hook's answer goes through `abridge` first.
        """
        await self._ready()
        attribute = "function"
        if kind in ATTACHED:
            attribute, kind = kind, ATTACHED[kind]
        if name not in self._things[kind]:
            raise PiError(f"it no longer has {name!r} among its {kind}")
        thing, ctx = self._things[kind][name], self._context(facts, link)
        payload = payload if self._is_in_worker else _copy(payload)
        function = getattr(thing, attribute)
        if isinstance(function, str):
            function = partial(_run_click, function, name)
        if kind == "tools" and attribute == "function":
            return self._answer(as_result(await invoke(function, thing.keywords(payload, ctx), ctx._abort)))
        wanted = thing.argnames + thing.kwargnames if kind == "hooks" else _parameters(function)
        keywords = {key: value for key, value in (payload | {"ctx": ctx}).items() if key in wanted}
        returned = await invoke(function, keywords, ctx._abort)
        if kind == "session_stores":  # the one thing that is no JSON, so it cannot come from a worker
            return returned
        return self._answer(abridge(answer_of(payload["event"], returned)) if kind == "hooks" else returned)

    async def stream(self, name: str, payload: Any, facts: SessionFacts, link: Link) -> AsyncIterator[Any]:
        """Call one of the extension's providers, and yield what it gives."""
        await self._ready()
        items = self._things["providers"][name].call(**payload, ctx=self._context(facts, link))
        try:
            async for item in items:
                yield item
        finally:
            await items.aclose()

    def wake(self) -> None:
        """Do nothing: there is no process to start."""

    async def close(self) -> None:
        """Do nothing: there is no process to stop."""

    def begin_import(self) -> None:
        """Import the extension in the background. The first call takes that over, with its failure."""
        self._importing = asyncio.create_task(self._import())

    async def _ready(self) -> None:
        importing, self._importing = self._importing, None
        await (importing or self._import())

    async def _import(self) -> None:
        async with self._loading:
            if not self._things:
                try:
                    await invoke(self._register, {}, threading.Event())
                except Exception as error:
                    raise Broken(describe(error) + _place_of(error, self._extension)) from error

    def _register(self) -> None:
        plugin = self._extension.plugin or import_extension(self._extension, self._bytecode)
        manager = _manager(plugin, self._extension.owner.name)
        things = {kind: _collect(manager, kind) for kind in DECLARED}
        things["hooks"] = {
            f"{caller.name.removeprefix('pi_')}#{place}{_turn(hook)}": hook
            for caller in manager.get_hookcallers(plugin) or ()
            if caller.name.removeprefix("pi_") not in (*DECLARED, *RESOURCES)
            for place, hook in enumerate(reversed(caller.get_hookimpls()))
        }
        module = inspect.getmodule(plugin)
        folder = os.path.dirname(getattr(module, "__file__", None) or "")
        for kind in RESOURCES:
            self._paths[kind] = [os.path.join(folder, path) for path in _answers(manager, kind)]
        self._things = things

    def _declarations(self) -> Declarations:
        declared = {kind: [_declaration(thing) for thing in self._things[kind].values()] for kind in DECLARED}
        everything = declared | self._paths | {"hooks": list(self._things["hooks"])}
        return {kind: _copy(things) for kind, things in everything.items() if things}

    def _context(self, facts: SessionFacts, link: Link) -> Context:
        paths: SessionFacts = {"cwd": Path(facts["cwd"]), "agent_dir": Path(facts["agent_dir"])}
        paths["data_dir"] = self._data_dir()
        return Context(
            **facts | paths, local=self._local, _link=_JsonLink(link, self._things["tools"], self._answer)
        )


class _JsonLink:
    """Lets only JSON through, from any thread, and keeps the functions of tools that are added."""

    def __init__(self, link: Link, tools: dict[str, Tool], sent: Callable[[Any], Any]) -> None:
        self._link, self._tools, self._sent = link, tools, sent
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()

    def tell(self, method: str, /, **params: Any) -> None:
        if method == "add_tool":
            self._tools[params["tool"].name] = params["tool"]
            params = {"tool": params["tool"].declaration()}
        elif method == "update":
            params = {"progress": as_result(params["progress"])}
        params = self._sent(params)
        if threading.get_ident() == self._thread:
            self._link.tell(method, **params)
        else:
            self._loop.call_soon_threadsafe(lambda: self._link.tell(method, **params))

    async def ask(self, method: str, /, **params: Any) -> Any:
        question = self._link.ask(method, **self._sent(params))
        if threading.get_ident() == self._thread:
            return _copy(await question)
        return _copy(await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(question, self._loop)))


def _run_click(command: str, name: str, args: list[str], ctx: Context) -> Any:
    try:
        pkgutil.resolve_name(command).main(
            args, prog_name=f"pi {name}", obj=ctx, help_option_names=["-h", "--help"]
        )
    except SystemExit as end:
        return end.code


def _turn(hook: pluggy.HookImpl) -> str:
    if hook.tryfirst:
        return "#first"
    return "#last" if hook.trylast else ""


def _place_of(error: Exception, extension: Extension) -> str:
    """Name the last line of the extension's own code that an error passed through, if any."""
    from traceback import extract_tb

    folder = extension.root or os.path.dirname(extension.target)
    frames = [
        frame for frame in extract_tb(error.__traceback__) if folder and frame.filename.startswith(folder)
    ]
    return f" ({frames[-1].filename}:{frames[-1].lineno})" if frames else ""


def prepare_a_manager() -> None:
    """Make the manager that the next extension will register with, so that each fork finds one ready."""
    _spare_managers.append(_blank_manager())


def _blank_manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("pi_host")
    manager.add_hookspecs(hookspecs)
    return manager


def _manager(plugin: object, name: str) -> pluggy.PluginManager:
    manager = _spare_managers.pop() if _spare_managers else _blank_manager()
    manager.register(plugin, name)
    for caller in manager.get_hookcallers(plugin) or ():
        if any(hook.wrapper or hook.hookwrapper for hook in caller.get_hookimpls()):
            raise PiError(f"{caller.name}: hook wrappers are not supported")
        if not caller.has_spec() and not all(hook.optionalhook for hook in caller.get_hookimpls()):
            from difflib import get_close_matches

            close = get_close_matches(caller.name, dir(hookspecs), 1)
            raise PiError(f"there is no hook {caller.name}" + "".join(f"; is it {each}?" for each in close))
    return manager


def _answers(manager: pluggy.PluginManager, kind: str) -> list[Any]:
    answers = getattr(manager.hook, f"pi_{kind}")()
    if any(isinstance(answer, str) or not hasattr(answer, "__iter__") for answer in answers):
        raise PiError(f"pi_{kind} must be a plain function that returns a list")
    return [thing for answer in answers for thing in answer]


def _collect(manager: pluggy.PluginManager, kind: str) -> dict[str, Any]:
    things: dict[str, Any] = {}
    for thing in _answers(manager, kind):
        wanted: Any = DECLARED[kind] or pkgutil.resolve_name("pi_sdk.providers:Provider")
        if not isinstance(thing, wanted):
            raise PiError(f"pi_{kind} gave {thing!r}, which is not a pi_sdk {wanted.__name__}")
        if things.setdefault(thing.name, thing) is not thing:
            raise PiError(f"pi_{kind} gave two named {thing.name!r}")
    return things


def _declaration(thing: Any) -> Any:
    if hasattr(thing, "declaration"):
        return thing.declaration()
    return {name: callable(value) or value for name, value in vars(thing).items() if name != "function"}


def _parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


def _copy(value: Any) -> Any:
    return loads(dumps(value))
