"""Asking a virtual model's extension which real model is to get a request."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pi_host.agent.models.patterns import full_name
from pi_host.agent.models.registry import Models
from pi_host.agent.models.virtual import is_virtual, routers
from pi_host.config.settings import THINKING_LEVELS
from pi_host.kernel.session import Session
from pi_host.plugins.manager import Plugins
from pi_sdk import AssistantMessage, PiError, ThinkingLevel
from pi_sdk.providers import Model, clamp_thinking

STATE = "pi.virtual-model-state"  # Pi's entry, so that either program can go on with the other's session


@dataclass(eq=False, repr=False)
class Routing:
    """Asks the extension behind a virtual model which real model is to answer."""

    models: Models
    plugins: Plugins
    tree: Session

    async def route(
        self,
        model: Model,
        thinking: ThinkingLevel,
        messages: Sequence[Any],
        *,
        failed: AssistantMessage | None = None,
        is_direct: bool = False,
    ) -> tuple[Model, ThinkingLevel]:
        """Return the model and level to send a request with. A real model stands for itself.

        `failed` is the reply that this request tries again. A direct one is outside the conversation.
        """
        if not is_virtual(model):
            return model, thinking
        name = {"provider": model["provider"], "modelId": model["id"]}
        router = routers(self.plugins).get((model["provider"], model["id"]))
        if not router:
            raise PiError(f"The virtual model {full_name(model)} is no longer there")
        answered = (
            each for each in reversed(messages) if each.get("stopReason") not in (None, "error", "aborted")
        )
        request = {
            "model": model,
            "thinkingLevel": thinking,
            "reason": "direct" if is_direct else _reason(messages, failed),
            "previous": await self._who_wrote(next(answered, None)),
            "failed": await self._who_wrote(failed, message=failed),
            "state": None if is_direct else self._state(name),
            "messages": messages,
        }
        answer = await self.plugins.ask(router[0], "route", request)
        chosen, level = await self._checked(model, answer)
        if not is_direct:
            model["contextWindow"] = chosen["contextWindow"]  # compaction and the footer go by this
            if "state" in answer:
                self.tree.append("custom", customType=STATE, data=name | {"state": answer["state"]})
        return chosen, level

    async def _checked(self, virtual: Model, answer: Any) -> tuple[Model, ThinkingLevel]:
        match answer:
            case {"provider": str(provider), "id": str(model_id)}:
                chosen, level = await self.models.get(provider, model_id), answer.get("thinkingLevel")
                if not chosen or is_virtual(chosen):
                    raise PiError(f"{full_name(virtual)} chose {provider}/{model_id}, which cannot be used")
                return chosen, clamp_thinking(chosen, level if level in THINKING_LEVELS else "off")
        raise PiError(f"{full_name(virtual)} chose no model")

    async def _who_wrote(self, reply: Any, **more: Any) -> dict[str, Any] | None:
        model = reply and await self.models.get(reply.get("provider"), reply.get("model"))
        if not model or is_virtual(model):
            return None
        return {"model": model, "thinkingLevel": reply.get("thinkingLevel"), **more}

    def _state(self, name: dict[str, str]) -> Any:
        nodes = (node for node in self.tree.ancestry() if node.kind == f"custom/{STATE}")
        saved = (self.tree.entry(node).get("data") for node in nodes)
        own = (data for data in saved if isinstance(data, dict) and name.items() <= data.items())
        return next(own, {}).get("state")


def _reason(messages: Sequence[Any], failed: AssistantMessage | None) -> str:
    if failed:
        return "retry"
    speakers = [each["role"] for each in messages if each["role"] in ("user", "assistant")]
    return "user" if speakers[-1:] == ["user"] else "continuation"
