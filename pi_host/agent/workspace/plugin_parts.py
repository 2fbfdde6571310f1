"""What another agent's plugin does in a session, as one extension: hooks, shell lines, context and agents."""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pi_common.frontmatter import is_on, read_body, read_fields
from pi_common.layouts.plugins.commands import plugin_variables, skill_variables, with_variables
from pi_common.layouts.plugins.subagents import subagent_tools
from pi_common.other_agents.known import AGENTS, agent_id
from pi_common.runnable import CommandHook
from pi_host.packages.load.package import InstalledPackage
from pi_host.packages.load.plugin_options import all_option_variables, option_placeholders
from pi_host.plugins.command.asking import HookRunner
from pi_host.plugins.command.hooks import Hooks
from pi_host.plugins.command.running import Job, run
from pi_host.plugins.command.tool_names import PluginServers
from pi_host.resources.prompts import command_pieces
from pi_host.resources.skills import skill_block
from pi_host.security.sandbox.commands import PackageCommands
from pi_sdk import Context, PiError, hookimpl

SHELL_SECONDS = 120
# An agent may choose among the models of the session's provider, and never send its task to another.
_OWN_MODELS = {provider: pattern for agent in AGENTS for provider, pattern in agent.models.items()}
Json = dict[str, Any]


class PluginParts:
    """Another agent's plugin in one session: its hooks, shell lines, context files and subagents."""

    def __init__(
        self,
        package: InstalledPackage,
        commands: PackageCommands,
        servers: PluginServers,
        *,
        is_required: bool,
    ) -> None:
        self._parts = package.parts
        self._commands = commands
        self._name = self._parts["plugin"]
        self._root = package.root
        self._variables = plugin_variables(package.root, commands.home, commands.places.cwd)
        self._variables |= option_placeholders(package)
        self._plain_options = all_option_variables(package, with_secrets=False)
        options = all_option_variables(package, with_secrets=True)
        hooks = [CommandHook.from_table(hook) for hook in self._parts["hooks"]]
        self.hooks = Hooks(HookRunner(self._name, commands, is_required, options), hooks, servers)
        self._agents: list[Json] | None = None
        self._active: set[str] = set()  # a child can have only tools that the session has
        self._provider = ""
        self._unlisted: set[str] = set()  # the agents that run only when the user names them

    def as_plugin(self) -> object:
        """Return an object with a `pi_` hook for each event that it needs, to load as an extension."""
        handlers = self.hooks.handlers() | {"before_agent_start": self._before_run}
        if self._parts["shell_lines"] or self._parts["hooks"]:
            handlers["input"] = self._on_input
        return SimpleNamespace(**{f"pi_{name}": _as_hook(each) for name, each in handlers.items()})

    def agents(self, skip: Callable[[str], object]) -> list[Json]:
        """Describe the plugin's subagents for the subagent tool. `skip` is told of unreadable ones."""
        if self._agents is None:
            self._agents = []
            for file in map(Path, self._parts["agents"]):
                try:
                    self._agents.append(self._agent(file))
                except PiError as error:
                    skip(f"{error.message} (agent skipped)")
        return list(map(self._in_session, self._agents))

    def _in_session(self, agent: Json) -> Json:
        """Narrow a subagent to the tools that the session has on, and to a model of its provider."""
        is_own = self._provider in _OWN_MODELS and re.fullmatch(_OWN_MODELS[self._provider], agent["model"])
        return agent | {
            "tools": agent["tools"] and [name for name in agent["tools"] if name in self._active],
            "model": f"{self._provider}/{agent['model']}" if is_own else None,
        }

    def _agent(self, file: Path) -> Json:
        fields = read_fields(file, is_lenient=True)
        name = self._agent_name(file, fields.get("name"))
        if is_on(fields.get("disable-model-invocation")) or fields.get("infer") == "false":
            self._unlisted.add(name)
        return {
            "name": name,
            "description": " ".join(str(fields.get("description", "")).split())[:400],
            "prompt": with_variables(read_body(file), self._variables),
            "tools": subagent_tools(fields, self._parts["laid_out_for"]),
            "model": str(fields.get("model", "")),
        }

    def _agent_name(self, file: Path, given: object) -> str:
        """Return `PLUGIN:NAME`, with any subfolders between. A title such as `Code Reviewer` is no name."""
        is_name = isinstance(given, str) and re.fullmatch(r"\S+", given) and file.stem == agent_id(file)
        usual = self._root / "agents"
        folders = file.parent.relative_to(usual).parts if file.is_relative_to(usual) else ()
        return ":".join([self._name, *folders, str(given) if is_name else agent_id(file)])

    async def _before_run(self, event: Json, ctx: Context) -> Json:
        sections = [with_variables(read_body(Path(file)), self._variables) for file in self._parts["context"]]
        if self._parts["agents"]:
            self._active = {each["name"] for each in await ctx.tools() if each["active"]}
            self._provider = ctx.model["provider"] if ctx.model else ""
        if "subagent" in self._active:
            agents = self.agents(lambda text: ctx.ui.notify(text, "warning"))
            lines = (
                f"- {each['name']}: {each['description']}"
                for each in agents
                if each["name"] not in self._unlisted
            )
            sections.append("\n".join(["Values for the `agent` of the subagent tool:", *lines]))
        answer: Json = {"systemPrompt": "\n\n".join([event["systemPrompt"], *sections])} if sections else {}
        if context := self.hooks.take_context():
            answer["message"] = {"customType": self._name, "content": context, "display": False}
        return answer

    async def _on_input(self, event: Json, ctx: Context) -> Json | None:
        """Put a prompt to the hooks, and fill in a command or skill of this plugin that has shell lines."""
        first, *rest = event["text"].split(None, 1) or [""]
        rows = await ctx.commands() if first.startswith("/") else []
        row: Json = next((each for each in rows if f"/{each['name']}" == first), {})
        file = row["sourceInfo"]["path"] if row else ""
        name, typed = first[1:].removeprefix("skill:"), "".join(rest).strip()
        is_own = Path(file).is_relative_to(self._root)
        full_name = f"{self._name}:{name.removeprefix(f'{self._name}:')}" if is_own else name
        if not await self.hooks.admits_prompt(event["text"], file and full_name, typed, ctx):
            return {"action": "handled"}
        if is_own:
            self.hooks.on_use(file)
        if file not in self._parts["shell_lines"]:
            return None
        try:
            text = await self._filled(Path(file), typed, ctx)
        except PiError as error:
            ctx.ui.notify(f"{first} was not sent: {error.message}", "error")
            return {"action": "handled"}
        is_skill = row["source"] == "skill"
        return {
            "action": "transform",
            "text": skill_block(name, Path(file), text, typed) if is_skill else text,
        }

    async def _filled(self, file: Path, typed: str, ctx: Context) -> str:
        pieces, words = command_pieces(file, typed)
        own = skill_variables(file)
        text = ""
        for before, line in pieces:
            text += with_variables(before, self._variables | own)
            if not line:
                continue
            try:
                job = Job(["bash", "-c", line, "bash", *words], SHELL_SECONDS, options=self._plain_options)
                code, out, err, _ = await run(self._commands, job, ctx, ARGUMENTS=typed, **own)
            except PiError as error:
                raise PiError(f"its line `{line}` failed: {error.message}") from None
            status = f"(exit code {code})" if code else ""
            text += "\n".join(filter(None, [out, err, status]))
        return text


def _as_hook(handler: Callable[..., Any]) -> Callable[..., Any]:
    wanted = inspect.signature(handler).parameters

    @hookimpl
    async def hook(event: Json, ctx: Context) -> Any:
        return await handler(**{k: v for k, v in {"event": event, "ctx": ctx}.items() if k in wanted})

    return hook
