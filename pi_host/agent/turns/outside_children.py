"""Holding a child agent that runs elsewhere to this session's guards, tool policy, sandbox and budget.

An extension may start one with Pi's library, or as another `pi`. It asks before each turn and each call.
"""

import os
import shlex
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from pi_host.agent.state.budget import Budget
from pi_host.agent.turns.conversation import Conversation
from pi_host.agent.turns.lent_models import LentModels
from pi_host.agent.workspace.loaded import Workspace
from pi_host.agent.workspace.replacements import JUDGED_BY, why_only_built_in_runs
from pi_host.kernel.abort import Abort
from pi_host.kernel.calls import Call, failure
from pi_host.kernel.harness import BoundTool, Invocation
from pi_host.plugins.plugin import PluginCall
from pi_host.plugins.repairs import FILE_TOOLS, repaired
from pi_sdk import PiError, ToolCall, ToolResult, Usage
from pi_sdk.tools import is_result

Json = dict[str, Any]


@dataclass
class _Run:
    budget: Budget
    began: float = field(default_factory=time.monotonic)


class OutsideChildren:
    """Answers the requests whose names begin with `child_`."""

    def __init__(self, workspace: Workspace, conversation: Conversation) -> None:
        self._workspace, self._conversation, self._harness = workspace, conversation, conversation.harness
        self._config = workspace.config
        self._runs: dict[str, _Run] = {}
        self._lent = LentModels(conversation)

    def serve(self, asker: PluginCall, method: str, params: Json) -> Any:
        """Answer one of those requests."""
        return getattr(self if hasattr(self, method) else self._lent, method)(asker, **params)

    def child_state(self, asker: PluginCall) -> dict[str, bool]:
        """Say whether a child has anything to be held to. If not, it need not ask, and may outlive this."""
        config = self._config
        restrictions = [
            self._workspace.guards.are_any,
            "tool_result" in self._workspace.plugins.hooks,
            self._harness.policy,
            not config.rules.are_empty,
            config.settings.sandbox.enabled,
            *(limit is not None for limit in vars(config.settings.budget).values()),
            *map(config.options.get, ("tools", "exclude_tools", "no_tools")),
        ]
        return {"restricted": any(restrictions), "projectTrusted": config.trust.trusted}

    def child_resources(self, asker: PluginCall) -> dict[str, list[Json]]:
        """List the extensions and skills that a child may load. Confined code stays in its own process."""
        if asker.plugin.grant:
            return {"extensions": [], "skills": []}
        extensions = [plugin.extension for plugin in self._workspace.plugins.all if not plugin.grant]
        skills = self._workspace.library.named["skills"].values()
        return {
            "extensions": [
                {"path": each.target, "root": each.root} for each in extensions if each.runtime == "node"
            ],
            "skills": [{"path": each.path, "root": None} for each in skills],
        }

    def child_turn(self, asker: PluginCall, child: str, provider: str, model: str) -> str | None:
        """Return why a child may not ask its model now, or None if it may."""
        run = self._run_of(child)
        run.budget.count_time(time.monotonic() - run.began)
        if run.budget.is_spent() and run.budget.exceeded:
            return str(run.budget.exceeded["message"])
        return self._config.refusal_of_model(provider, model)

    def child_usage(self, asker: PluginCall, child: str, usage: Usage) -> None:
        budget = self._run_of(child).budget
        budget.count_turn([{"role": "assistant", "usage": usage}])
        if budget.within and asker.plugin not in self._lent.borrowers:
            budget.within.count_early(usage)

    async def child_call(
        self, asker: PluginCall, name: str, call_id: str, arguments: Json, cwd: str | None
    ) -> Mapping[str, Any]:
        """Return the `input` for the child to run its tool with or, in place of that, the call's `result`."""
        folder = Path(cwd or self._config.places.cwd)

        def settle(given: Json) -> Json:
            return self._from_here(name, repaired(name, given, folder, is_built_in=False), folder)

        if self._is_switched_off(name):
            return {"result": failure(f"Not run: the user has switched off {name}.")}
        request = _request(name, call_id, settle(arguments))
        if why_only_built_in_runs(self._config, name):
            return {"result": await self._run_here(asker, request, folder)}
        self._harness.toolbox.visitors.append(name)
        try:
            verdict = await self._harness.before_call(request, _parent_of(asker), settle)
        finally:
            self._harness.toolbox.visitors.remove(name)
        if verdict.get("block"):
            return {"result": failure(str(verdict.get("reason") or "This call was blocked"))}
        return {key: verdict[key] for key in ("input", "result") if key in verdict}

    async def child_result(
        self, asker: PluginCall, name: str, call_id: str, arguments: Json, result: Json
    ) -> ToolResult:
        known = {key: result[key] for key in ToolResult.__annotations__ if result.get(key) is not None}
        if not is_result(known):
            raise PiError(f"the result of {name} is malformed")
        request = _request(name, call_id, arguments)
        return await self._harness.after_call(request, _parent_of(asker), cast(ToolResult, known))

    def _run_of(self, child: str) -> _Run:
        if child not in self._runs:
            self._runs[child] = _Run(Budget(self._config.settings.budget))
            self._runs[child].budget.within = self._conversation.meter.budget
        return self._runs[child]

    def _is_switched_off(self, name: str) -> bool:
        """Flags speak of the tools that this session knows, and not of those that only the child has."""
        is_known = name in JUDGED_BY or name in self._workspace.plugins.named["tools"]
        return is_known and not self._harness.toolbox.is_allowed(name)

    def _from_here(self, name: str, arguments: Json, folder: Path) -> Json:
        """Make a path absolute if the child works in another folder, since guards count from this one."""
        path = arguments.get("path", ".")
        if name not in FILE_TOOLS or folder == self._config.places.cwd or not isinstance(path, str):
            return arguments
        return arguments | {"path": os.path.join(folder, path)}

    async def _run_here(self, asker: PluginCall, request: ToolCall, folder: Path) -> ToolResult:
        """Have the built-in tool make the call, since a restriction would not reach the child's own."""
        name, plugins = request["name"], self._workspace.plugins
        declared = plugins.named["tools"].get(name)
        declared = declared and self._workspace.runners.for_caller(declared, asker.plugin)
        tools = {name: plugins.bind(declared)} if declared else {}
        if name == "bash" and tools and folder != self._config.places.cwd:
            tools[name] = _working_in(folder, tools[name])
        call = Call(request, os.urandom(8).hex(), _parent_of(asker))
        return await self._conversation.caller.call(call, tools, Abort())


def _working_in(folder: Path, bash: BoundTool) -> BoundTool:
    async def run(invocation: Invocation) -> ToolResult:
        command = f"cd {shlex.quote(str(folder))} || exit\n{invocation.arguments['command']}"
        return await bash.run(invocation._replace(arguments=invocation.arguments | {"command": command}))

    return bash._replace(run=run)


def _request(name: str, call_id: str, arguments: Json) -> ToolCall:
    return {"type": "toolCall", "id": f"child/{call_id}", "name": name, "arguments": arguments}


def _parent_of(asker: PluginCall) -> str:
    return asker.invocation.id if asker.invocation else asker.plugin.owner.name
