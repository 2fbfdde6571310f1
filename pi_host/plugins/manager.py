"""All of a session's plugins: who has which name, and who hears which event."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from pi_host.config.cache import Cache
from pi_host.config.owners import Owner, by_name
from pi_host.config.settings import Settings
from pi_host.kernel.harness import BoundTool, Invocation, Mend
from pi_host.plugins import answers
from pi_host.plugins.declaring import Declaring, runs_on_node
from pi_host.plugins.extension import Broken, Declarations, NoRuntime
from pi_host.plugins.plugin import Host, Plugin, PluginCall
from pi_host.plugins.repairs import repaired
from pi_host.plugins.rewrites import Rewrite, ask_again
from pi_host.plugins.shapes import check_declarations, check_declared, is_usage
from pi_sdk import PiError, ToolResult
from pi_sdk.errors import describe
from pi_sdk.tools import is_result

if TYPE_CHECKING:
    from pi_host.plugins.node.event_bus import EventBus
    from pi_host.plugins.node.shared import NodeRunner
    from pi_host.plugins.workers.checks import PermissionChecks
    from pi_host.security.sandbox.denials import Denial

NAMED = ("tools", "commands", "providers", "flags", "shortcuts", "renderers", "sandboxes", "subcommands")
SINGULAR = {kind: kind.removesuffix("s") for kind in NAMED} | {"sandboxes": "sandbox"}


class Declared(NamedTuple):
    """A named thing, such as a tool or a command, with the plugin that declared it and how."""

    name: str
    plugin: Plugin
    spec: dict[str, Any]

    @property
    def owner(self) -> Owner:
        """The package, file or built-in that it comes from."""
        return self.plugin.owner


class Plugins:
    """A session's plugins. It settles who has each name, and passes events and calls to them."""

    def __init__(self, host: Host, settings: Settings) -> None:
        self.host = host
        self.all: list[Plugin] = []
        self.unloaded: list[Plugin] = []
        self.unstarted: list[Plugin] = []  # those whose hook failed as the session began
        self.guards: dict[Plugin, None] = {}  # those that have had a hook on tool calls, in order
        self.required: Collection[str] = ()  # the names of the packages that policy requires
        self.may_have_tool: Callable[[Declared], bool] = lambda tool: True
        self._lenders: dict[str, Declared] = {}
        self._stood_down: dict[str, str] = {}  # a built-in that is off, and who has its place
        self._is_loaded = False
        self._asking: set[asyncio.Task[None]] | None = None  # None until the session starts
        self._changed_early: dict[Plugin, Declarations] = {}  # redeclared before all had loaded
        self.named: dict[str, dict[str, Declared]] = {kind: {} for kind in NAMED}
        self.hooks: dict[str, list[tuple[Plugin, str]]] = {}
        self._hook_seconds = settings.extension_timeout_ms / 1000 or None
        self._tool_seconds = settings.tool_timeout_ms / 1000 or None

    async def load(self, plugins: Iterable[Plugin], cache: Cache, warnings: list[str]) -> None:
        """Learn what each plugin declares. One is run only if the cache does not know."""
        plugins = sorted(plugins, key=lambda plugin: plugin.owner.order)
        outcomes = await Declaring(self.host, cache, self._hook_seconds, self._tool_seconds).of(plugins)
        has_named_runtime = False  # a runtime that is missing is named once, not for each extension
        for plugin in plugins:
            outcome = outcomes[plugin]
            if not isinstance(outcome, Exception):
                plugin.declared = outcome
                self.all.append(plugin)
                continue
            if not (has_named_runtime and isinstance(outcome, NoRuntime)):
                self.host.report(plugin, "load", describe(outcome))
            has_named_runtime |= isinstance(outcome, NoRuntime)
            self.unloaded.append(plugin)
        for plugin in self.unloaded:
            await plugin.close()
        for plugin in self.all:
            plugin.declared = self._granted(plugin, plugin.declared)
        self._stand_down_replaced()
        self._list_hooks()
        self.named = {kind: by_name(SINGULAR[kind], self._rivals(kind), warnings) for kind in NAMED}
        self._keep_hidden_apis()
        self._is_loaded = True
        for plugin in self._changed_early.keys() & self.all:
            self.redeclare(plugin, self._changed_early[plugin])

    def redeclare(self, plugin: Plugin, declared: Declarations) -> None:
        """Replace what a plugin declares. A name that a nearer or earlier one has stays with that."""
        check_declarations(declared)
        if not self._is_loaded or plugin not in self.all:
            self._changed_early[plugin] = declared
            return
        before, plugin.declared = plugin.declared, self._granted(plugin, declared)
        self._list_hooks()
        for kind in (kind for kind in NAMED if before.get(kind) != plugin.declared.get(kind)):
            others = [each for each in self.named[kind].values() if each.plugin is not plugin]
            own = [each for each in self._declared(kind) if each.plugin is plugin]
            self.named[kind] = by_name(SINGULAR[kind], [*others, *own], [])
            for each in own:
                if self.named[kind][each.name].plugin is not plugin and each.spec not in before.get(kind, ()):
                    self.host.report(plugin, SINGULAR[kind], f"another extension has the name {each.name!r}")
        self._keep_hidden_apis()

    def _stand_down_replaced(self) -> None:
        """Turn off a built-in whose command a Node extension also has, such as /mcp, as Pi does."""
        commands = self._declared("commands")
        theirs = {each.name: each.owner.name for each in commands if runs_on_node(each.plugin)}
        for each in commands:
            if each.owner.scope == "builtin" and each.name in theirs and each.plugin in self.all:
                self._stood_down[each.owner.name] = theirs[each.name]
                self.all.remove(each.plugin)

    def replaced(self) -> dict[str, list[str]]:
        """List, for each extension that has replaced any, the built-ins and built-in tools that gave way."""
        built_in = [each.name for each in self._declared("tools") if each.owner.scope == "builtin"]
        tools = [self.named["tools"][name] for name in built_in if name in self.named["tools"]]
        tool_owners = {each.name: each.owner.name for each in tools if each.owner.scope != "builtin"}
        by_owner: dict[str, list[str]] = {}
        for name, owner in (self._stood_down | tool_owners).items():
            by_owner.setdefault(owner, []).append(name)
        return by_owner

    def _rivals(self, kind: str) -> list[Declared]:
        """List what competes for the names of one kind.

        A built-in provider or tool gives way to a Node one with no warning: that is Pi's way to change it.
        """
        found = self._declared(kind)
        changed = {
            each.name for each in found if kind in ("providers", "tools") and runs_on_node(each.plugin)
        }
        return [each for each in found if not (each.owner.scope == "builtin" and each.name in changed)]

    def _granted(self, plugin: Plugin, declared: Declarations) -> Declarations:
        if not plugin.grant:
            return declared
        taken = {kind: set[str]() for kind in NAMED}
        for kind, names in taken.items():
            in_use = self.named[kind].values()  # with the tools that were added since, as by MCP
            names |= {each.name for each in (*self._declared(kind), *in_use) if not each.plugin.grant}
        plugin.wished, kept = declared, plugin.grant.narrow(declared, taken)
        self._ask_about_unasked(plugin.grant)
        return kept

    def begin_to_ask(self) -> None:
        """From now on, ask the user about what a confined plugin declares and may not have."""
        self._asking = set()
        for plugin in self.all:
            if plugin.grant:
                self._ask_about_unasked(plugin.grant)

    def _ask_about_unasked(self, grant: "PermissionChecks") -> None:
        async def ask(denials: list["Denial"]) -> None:
            if not await grant.denials.decide(*denials):
                return
            for plugin in [each for each in self.all if each.grant is grant and each.wished]:
                PluginCall(plugin, self.host, None).tell("declare", declarations=plugin.wished)

        if grant.unasked and self._asking is not None:
            denials, grant.unasked = list({each.words: each for each in grant.unasked}.values()), []
            self._asking.add(task := asyncio.create_task(ask(denials)))
            task.add_done_callback(self._asking.discard)

    @cached_property
    def event_bus(self) -> "EventBus":
        """What carries `pi.events` from one Node process to another."""
        from pi_host.plugins.node.event_bus import EventBus

        return EventBus(self._listeners, lambda plugin: PluginCall(plugin, self.host, self._hook_seconds))

    def _listeners(self) -> list[tuple[Plugin, list[Any]]]:
        """List the plugins that listen to `pi.events`, each with its channels."""
        return [(each.plugin, each.spec["on"]) for each in self.chain("events") if runs_on_node(each.plugin)]

    def _list_hooks(self) -> None:
        found: dict[str, list[tuple[Plugin, str]]] = {}
        for plugin in self.all:
            for hook in plugin.declared.get("hooks", ()):
                found.setdefault(hook.partition("#")[0], []).append((plugin, hook))
        for hooks in found.values():
            hooks.sort(key=lambda each: _turn_of(each[1]))
        self.hooks = found
        channels = [channel for plugin, on in self._listeners() if plugin.grant for channel in on]
        for plugin in filter(runs_on_node, self.all):
            plugin.heard_elsewhere = [] if plugin.grant else channels
        self.guards |= {
            plugin: None for plugin, _ in found.get("tool_call", ()) if plugin.owner.scope != "builtin"
        }

    def _keep_hidden_apis(self) -> None:
        """Let a built-in provider serve its APIs to others after a Node provider has taken its name."""
        providers, self._lenders = self.named["providers"], {}
        for each in (each for each in self._declared("providers") if each.owner.scope == "builtin"):
            winner = providers.setdefault(each.name, each)
            if "lends" in winner.spec:
                kept = {"lends": each.spec["apis"], "defaultModel": each.spec["defaultModel"]}
                if all(model["id"] != kept["defaultModel"] for model in winner.spec.get("models", ())):
                    del kept["defaultModel"]
                providers[each.name] = winner._replace(spec=winner.spec | kept)
                self._lenders[each.name] = each

    def _declared(self, kind: str) -> list[Declared]:
        found = [
            Declared(spec["name"], each, spec) for each in self.all for spec in each.declared.get(kind, ())
        ]
        if kind == "tools":
            return list(filter(self.may_have_tool, found))
        return _numbered(found) if kind == "commands" else found

    async def end_stuck_processes(self) -> None:
        """End each Node process that does not answer, since the next session would be loaded into it."""
        for plugin in filter(runs_on_node, self.all):
            try:
                await cast("NodeRunner", plugin.runner).ping(self._hook_seconds)
            except (PiError, TimeoutError):
                self.host.report(plugin, "its Node process", "that did not answer, and starts again")

    async def close(self) -> None:
        """Stop every plugin's runner."""
        for task in self._asking or ():
            task.cancel()
        if "event_bus" in vars(self):
            self.event_bus.close()
        for plugin in self.all:
            await plugin.close()

    async def dispatch(self, event: answers.Event) -> answers.Event:
        """Pass an event through its hooks, and return it as their answers left it."""
        for plugin, hook in self._woken(event["type"]):
            event = await self._hear(plugin, hook, event)
            if answers.is_settled(event):
                break
        return event

    async def judge(self, event: answers.Event, settle: Mend) -> answers.Event:
        """Pass a tool call through the guards, so that each has seen the arguments that it will run with.

        A guard that came before a change is asked again. It may then block the call, but not change it.
        """

        async def ask(plugin: Plugin, hook: str, arguments: dict[str, Any]) -> answers.Event:
            answer = await self._hear(plugin, hook, event | {"input": arguments})
            if answer.get("block") or answer["input"] == arguments:
                return answer
            return answer | {"input": settle(answer["input"])}

        seen = []
        for plugin, hook in self._woken("tool_call"):
            shown = event["input"]
            event = await ask(plugin, hook, shown)
            if event.get("block"):
                return event
            seen.append((plugin.owner.name, partial(ask, plugin, hook), Rewrite(shown, event["input"])))
        for name, ask_it, first in seen:
            if refusal := await ask_again(name, ask_it, first, event["input"]):
                return refusal
        return event

    def _woken(self, kind: str) -> list[tuple[Plugin, str]]:
        """Return an event's hooks, with their workers starting side by side, not each in its turn."""
        hooks = self.hooks.get(kind, [])
        for plugin, _ in hooks[1:]:
            plugin.runner.wake()
        return hooks

    async def _hear(self, plugin: Plugin, hook: str, event: answers.Event) -> answers.Event:
        try:
            call = PluginCall(plugin, self.host, self._hook_seconds)
            return answers.apply(event, await call.call("hooks", hook, {"event": event}))
        except Exception as error:
            self.host.report(plugin, event["type"], describe(error))
            if event["type"] == "session_start":
                self.unstarted.append(plugin)
            return event | self._in_place_of_answer(plugin, event["type"], describe(error))

    def _in_place_of_answer(self, plugin: Plugin, kind: str, error: str) -> answers.Event:
        """Refuse on behalf of a hook that failed, where it might have refused."""
        name = plugin.owner.name
        is_required = name in self.required
        if kind == "tool_call":
            return {"block": True, "reason": f"Blocked: the guard in {name} failed: {error}"}
        if kind == "user_bash" and (
            is_required or runs_on_node(plugin)
        ):  # it may have been meant for elsewhere
            return {"result": {"output": f"Not run: {name} failed: {error}", "exitCode": 1}}
        if kind == "input" and is_required:
            return {"action": "handled"}
        if kind == "tool_result" and is_required:
            content = [{"type": "text", "text": f"The call ran. Its result is withheld, as {name} failed."}]
            return {"content": content, "details": None, "structuredContent": None, "isError": True}
        return {}

    async def run(self, kind: str, name: str, payload: dict[str, Any]) -> str | None:
        """Run a command or shortcut, and return the text that it gave."""
        _, plugin, spec = self.named[kind][name]
        try:
            text = await PluginCall(plugin, self.host, self._tool_seconds).call(kind, spec["name"], payload)
        except Exception as error:
            self.host.report(plugin, SINGULAR[kind], describe(error))
            return None
        return text if isinstance(text, str) else None

    def chain(self, name: str) -> list[Declared]:
        """List the plugins that take part in a job which several can share, such as "transform", in order."""
        return [each for each in self._declared("chains") if each.name == name]

    async def ask(self, thing: Declared, kind: str, payload: dict[str, Any]) -> Any:
        """Put a question to something that a plugin declared. A failure is reported, and gives None."""
        try:
            return await PluginCall(thing.plugin, self.host, self._hook_seconds).call(
                kind, thing.name, payload
            )
        except Exception as error:
            during = kind if kind == thing.name else f"{kind} of {thing.name}"
            self.host.report(thing.plugin, during, describe(error))
            return None

    def call_provider(self, name: str, method: str, params: dict[str, Any]) -> AsyncIterator[Any]:
        """Call a method of a provider, after checking that a confined one may see these parameters."""
        providers = self.named["providers"]
        served = params["model"]["provider"] if "model" in params else name
        if name in self._lenders and (served != name or method == "close"):
            providers = providers | {name: self._lenders[name]}
        for each in dict.fromkeys((served, name)):
            grant = providers[each].plugin.grant if each in providers else None
            if grant:
                params = grant.provider_params(served, params)
        call = PluginCall(providers[name].plugin, self.host, None)
        return call.stream(name, {"method": method, "params": params})

    def add_tool(self, plugin: Plugin, spec: dict[str, Any]) -> None:
        """Add a tool that a plugin made while running. Raises if another plugin has that name."""
        check_declared("tools", spec)
        name = spec["name"]
        rival = self.named["tools"].get(name)
        if rival and rival.plugin is not plugin:
            raise PiError(f"{rival.owner.name} already has a tool named {name!r}")
        self.named["tools"][name] = Declared(name, plugin, spec)

    def remove_tool(self, plugin: Plugin, name: str) -> None:
        """Remove a tool, if it is this plugin's."""
        tool = self.named["tools"].get(name)
        if tool and tool.plugin is plugin:
            del self.named["tools"][name]

    def bind(self, tool: Declared) -> BoundTool:
        """Turn a declared tool into one that the kernel can call."""
        spec = tool.spec
        options = bool(spec.get("alone")), bool(spec.get("repeatable")), spec["writes"]
        prepare = partial(self._prepare, tool) if spec.get("prepares") else None
        return BoundTool(
            tool.name,
            spec["description"],
            spec["parameters"],
            partial(self._run_tool, tool),
            *options,
            prepare,
            partial(self._repair, tool),
        )

    def _repair(self, tool: Declared, arguments: dict[str, Any]) -> dict[str, Any]:
        cwd = Path(self.host.facts()["cwd"])
        return repaired(tool.name, arguments, cwd, is_built_in=tool.owner.scope == "builtin")

    async def _prepare(self, tool: Declared, arguments: dict[str, Any]) -> Any:
        return await PluginCall(tool.plugin, self.host, self._hook_seconds).call(
            "prepare", tool.name, arguments
        )

    async def _run_tool(self, tool: Declared, invocation: Invocation) -> ToolResult:
        patience = None if tool.owner.scope == "builtin" else self._tool_seconds  # bash has its own limit
        call = PluginCall(tool.plugin, self.host, patience, invocation)
        try:
            result: ToolResult = await call.call("tools", tool.name, invocation.arguments)
            if not is_result(result) or ("usage" in result and not is_usage(result["usage"])):
                raise Broken("its result is malformed")
        except Broken as error:
            self.host.report(tool.plugin, f"tool {tool.name}", str(error))
            raise PiError(f"{tool.owner.name} failed: {error}") from None
        return result


def _numbered(commands: list[Declared]) -> list[Declared]:
    """Rename Node extensions' commands that share a name to `name:1`, `name:2`, as Pi does."""
    counts, seen = Counter(each.name for each in commands if runs_on_node(each.plugin)), Counter[str]()
    for place, each in enumerate(commands):
        if counts[each.name] > 1 and runs_on_node(each.plugin):
            seen[each.name] += 1
            commands[place] = each._replace(name=f"{each.name}:{seen[each.name]}")
    return commands


def _turn_of(hook: str) -> int:
    """Return a sort key that puts `tryfirst` hooks before the rest, and `trylast` ones after."""
    if hook.endswith("#first"):
        return -1
    return 1 if hook.endswith("#last") else 0
