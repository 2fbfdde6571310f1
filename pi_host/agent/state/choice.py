"""Which model a session uses, and how hard it thinks."""

from typing import cast

from pi_host.agent.models.patterns import full_name
from pi_host.agent.models.registry import Models, NoModel
from pi_host.agent.models.virtual import routers
from pi_host.agent.state.events import Events
from pi_host.agent.state.routing import Routing
from pi_host.agent.workspace.configuration import Configuration
from pi_host.config.settings import THINKING_LEVELS
from pi_host.kernel.session import Session
from pi_host.plugins.manager import Plugins
from pi_sdk import AssistantMessage, PiError, ThinkingLevel, UserMessage
from pi_sdk.messages import now
from pi_sdk.providers import Model, clamp_thinking, thinking_levels

ROOM_TO_WORK = 16_384
_FIRST_RUN = "No model is set up yet. /login stores a key, and so does `pi auth login PROVIDER`."


class ModelChoice:
    def __init__(
        self, config: Configuration, models: Models, plugins: Plugins, tree: Session, events: Events
    ) -> None:
        self._config, self._models, self._plugins, self._tree, self._events = (
            config,
            models,
            plugins,
            tree,
            events,
        )
        self.routing = Routing(models, plugins, tree)
        self.model: Model | None = None
        self.thinking_level: ThinkingLevel = "off"
        self._confirmed: Model | None = None
        self._why_none = PiError("No model is selected.")

    def require(self) -> Model:
        if not self.model:
            raise self._why_none
        return self.model

    async def restore(self, reason: str, *, is_watched: bool = False) -> None:
        """At start-up flags come first. Then the branch's own choice, the one in use, and the default."""
        options = self._config.options if reason == "startup" else {}
        level = None
        if options.get("model") or options.get("provider"):
            self.model, level = await self._models.select(options.get("model"), options.get("provider"))
        else:
            self.model = await self._of_branch() or self.model
        if not self.model:
            try:
                self.model, level = await self._models.select(next(iter(options.get("models", ())), None))
            except PiError as error:
                self._why_none = error
                if is_watched:  # without one, the first prompt fails with it
                    first_run = [_FIRST_RUN, *self._models.credentials.unusable().values()]
                    self._events.warn("\n".join(first_run) if isinstance(error, NoModel) else str(error))
                return
            self._warn_unless_default(self.model)
        if reason == "startup" and (
            problem := self._models.credentials.unusable().get(self.model["provider"])
        ):
            origin = self._models.account(self.model["provider"]).key_origin()
            self._events.warn(f"{problem}. Using {origin}.")
        saved = (self._tree.latest("thinking_level_change") or {}).get("thinkingLevel")
        wanted = (
            options.get("thinking")
            or level
            or (saved if saved in THINKING_LEVELS else self._usual(self.model))
        )
        self.thinking_level = clamp_thinking(self.model, cast(ThinkingLevel, wanted))
        self._record()

    async def confirm(self) -> None:
        """Before a turn: a local server may know a model's window only once it has loaded the model."""
        model = self.require()
        if model is self._confirmed or not (window := await self._models.served_window(model)):
            return
        self._confirmed, model["contextWindow"] = model, window
        if window < ROOM_TO_WORK:
            how = "Set OLLAMA_CONTEXT_LENGTH for the server" if model["provider"] == "ollama" else "Raise it"
            self._events.warn(
                f"{model['provider']} serves {model['id']} with a window of only {window:,} tokens, "
                f"so the conversation will be compacted often. {how} to 32768 or more."
            )

    async def select(self, pattern: str) -> None:
        self.set_model(*await self._models.select(pattern))

    async def complete(self, prompt: str, *, system: str, model: str | None = None) -> AssistantMessage:
        """One question to a model, outside the conversation."""
        chosen = (await self._models.select(model))[0] if model else self.require()
        question: UserMessage = {"role": "user", "content": prompt, "timestamp": now()}
        chosen, level = await self.routing.route(chosen, "off", [question], is_direct=True)
        events = self._models.stream(
            chosen, system=system, messages=[question], tools=[], thinking=level, session_id=self._tree.id
        )
        return cast(AssistantMessage, [event async for event in events][-1]["message"])

    def set_model(self, model: Model, level: ThinkingLevel | None = None, source: str = "set") -> None:
        previous, self.model = self.model, model
        self._record()
        could_think = previous and previous["reasoning"]
        self.set_thinking_level(level or (self.thinking_level if could_think else self._usual(model)))
        self._tell({"type": "model_select", "model": model, "previousModel": previous, "source": source})

    def set_thinking_level(self, level: ThinkingLevel) -> None:
        if level not in THINKING_LEVELS:
            raise PiError(f"{level!r} is not a thinking level", f"There are: {', '.join(THINKING_LEVELS)}.")
        previous, self.thinking_level = self.thinking_level, clamp_thinking(self.require(), level)
        if self.thinking_level != previous:
            self._record()
            self._events.publish({"type": "thinking_level_changed", "level": self.thinking_level})
            self._tell(
                {"type": "thinking_level_select", "level": self.thinking_level, "previousLevel": previous}
            )

    @property
    def scope(self) -> list[str]:
        """The patterns of --models, or of the `enabledModels` setting."""
        return list(self._config.options.get("models") or self._config.settings.enabled_models)

    async def cycle_model(self, step: int = 1) -> bool:
        models = await self._models.available(self.scope)
        names = [(model["provider"], model["id"]) for model in models]
        if len(models) < 2:
            return False
        place = names.index(self._name) + step if self._name in names else 0
        self.set_model(models[place % len(models)], source="cycle")
        return True

    def cycle_thinking_level(self) -> bool:
        levels = thinking_levels(self.require())
        self.set_thinking_level(levels[(levels.index(self.thinking_level) + 1) % len(levels)])
        return len(levels) > 1

    @property
    def _name(self) -> tuple[str, str] | None:
        return (self.model["provider"], self.model["id"]) if self.model else None

    def _name_on_branch(self) -> tuple[str, str] | None:
        if virtual := routers(self._plugins):  # whose replies name the real model that wrote them
            chosen = self._tree.latest("model_change") or {}
            if (name := (chosen.get("provider"), chosen.get("modelId"))) in virtual:
                return name
        match self._tree.latest("model_change", "message/assistant"):
            case {"provider": str(provider), "modelId": str(model_id)} | {
                "message": {"provider": str(provider), "model": str(model_id)}
            }:
                return provider, model_id
        return None

    async def _of_branch(self) -> Model | None:
        name = self._name_on_branch()
        model = await self._models.get(*name) if name else None
        if name and not model:
            self._events.warn(f"This session's model, {'/'.join(name)}, is not available.")
        return model

    def _warn_unless_default(self, model: Model) -> None:
        """A prompt must not go to another provider than the user's own choice without a word."""
        used = full_name(model)
        wanted = [self._config.settings.default_provider, self._config.settings.default_model]
        if not self._config.options.get("models") and any(
            each and each.lower() not in used.lower() for each in wanted
        ):
            self._events.warn(
                f"The default, {'/'.join(filter(None, wanted))}, is not available. Using {used}."
            )

    def _usual(self, model: Model) -> ThinkingLevel:
        settings = self._config.settings
        return settings.model_thinking_levels.get(full_name(model)) or settings.default_thinking_level

    def _record(self) -> None:
        tree = self._tree
        if self._name and self._name != self._name_on_branch():
            tree.append("model_change", provider=self._name[0], modelId=self._name[1])
        if self.thinking_level != (tree.latest("thinking_level_change") or {}).get("thinkingLevel"):
            tree.append("thinking_level_change", thinkingLevel=self.thinking_level)

    def _tell(self, event: dict[str, object]) -> None:
        self._events.spawn(self._plugins.dispatch(event))
