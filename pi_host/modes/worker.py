"""`pi run`: one prompt, and a line of JSON for all that happens, as orchestrators expect it."""

from collections.abc import Mapping
from typing import Any

from pi_host.agent.session import AgentSession
from pi_host.kernel.harness import Event
from pi_host.kernel.session import timestamp
from pi_host.modes.print import PrintView

SEARCH_TOOLS = ("grep", "find")
# Each extension of the contract that a package supplies: that package, the flags that ask for it, and the
# reason that it is skipped without them. The package reports itself with an `extension_status` entry.
PACKAGES = {
    "github": ("github", ("profile",), "no-profile"),
    "web-search": ("web", ("web-search-provider",), "no-credentials"),
    "telemetry": ("otel", ("otel", "otel-endpoint"), "disabled-by-flag"),
}
_COUNTS = (
    "userMessages",
    "assistantMessages",
    "toolCalls",
    "toolResults",
    "tokens",
    "cost",
    "costIsIncomplete",
)


class WorkerMode:
    def __init__(self, agent: AgentSession, view: PrintView) -> None:
        self._agent, self._view = agent, view

    async def run(self, prompt: str) -> int:
        agent, stdout = self._agent, self._view.stdout
        signals = stdout.signals(lambda: agent.bus.spawn(agent.abort()))
        early: list[Event] = []
        try:
            stop_holding = agent.subscribe(early.append)
            await agent.start()
            agent.choice.require()
            stop_holding()
            stdout.write_json(agent.tree.header)
            for event in self._opening(early):
                self._write(event)
            unsubscribe = agent.subscribe(self._watch)
            try:
                if not signals.exit_code:
                    await agent.prompt(prompt)
            finally:
                unsubscribe()
                stats = {name: value for name, value in agent.stats().items() if name in _COUNTS}
                self._write({"type": "usage_snapshot", "stats": stats})
        finally:
            stdout.flush()
            await agent.close()
        return signals.exit_code or 0

    def _write(self, event: Event) -> None:
        self._view.stdout.write_json(event | {"sessionId": self._agent.tree.id, "timestamp": timestamp()})

    def _watch(self, event: Event) -> None:
        spent = self._agent.conversation.run.budget.exceeded if self._agent.conversation.run else None
        if event["type"] == "agent_end" and spent and spent["budget"] == "turns":
            self._write({"type": "max_steps_reached", "maxSteps": spent["limit"], "steps": spent["used"]})
        if event["type"] != "budget_exceeded" or event["budget"] != "turns":
            self._write(event)

    def _opening(self, early: list[Event]) -> list[Event]:
        runners = self._agent.workspace.runners
        backend, status = (runners.backend(), "enforced") if runners.is_sandboxed else ("none", "disabled")
        reported, others = {}, []
        for event in early:
            match event:
                case {"entry": {"customType": "extension_status", "data": {"extension": str(name)} as data}}:
                    reported[name] = data
                case _:
                    others.append(event)
        reported["file-search"] = self._file_search()
        names = dict.fromkeys(("github", "web-search", "file-search", "telemetry", *reported))
        return [
            {"type": "sandbox_status", "backend": backend, "status": status},
            *(
                {**(reported.get(name) or self._missing(name)), "type": "extension_status", "extension": name}
                for name in names
            ),
            *self._skills(),
            *others,
        ]

    def _file_search(self) -> Mapping[str, Any]:
        count = sum(name in self._agent.toolbox.active for name in SEARCH_TOOLS)
        state = {"status": "configured"} if count else {"status": "skipped", "reason": "disabled-by-flag"}
        return state | {"toolCount": count}

    def _missing(self, name: str) -> Mapping[str, Any]:
        (package, asking, reason), flags = PACKAGES[name], self._agent.workspace.flags
        message = f"The {package} package is not loaded. Install it with `pi install`."
        if flags.get(f"no-{name}"):
            reason = "disabled-by-flag"
        elif any(map(flags.get, asking)) and not flags.get(f"no-{package}"):
            reason = "invalid-config"
            self._view.warn(message)
        return {"status": "skipped", "reason": reason, "message": message, "toolCount": 0}

    def _skills(self) -> list[Event]:
        options, skills = (
            self._agent.workspace.options,
            self._agent.workspace.library.named["skills"].values(),
        )
        listed = [
            {"name": each.name, "source": each.path, "modelInvocable": not each.fields["hidden"]}
            for each in skills
        ]
        paths, off = list(map(str, options.get("skills", ()))), bool(options.get("no_skills"))
        found = {"discovered": len(listed), "skills": listed, "mappedPaths": paths, "noSkills": off}
        return (
            [{"type": "skills_status", "status": "configured" if paths else "default", **found}]
            if listed
            else []
        )
