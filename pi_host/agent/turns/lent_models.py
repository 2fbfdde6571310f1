"""Asking a model on behalf of confined code, so that no key enters its sandbox.

The code gives a model's name and a conversation. The address, the headers and the key are all the host's own.
"""

import asyncio
import hashlib
import os
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from pi_host.agent.context.prompt import for_model
from pi_host.agent.context.tokens import CHARS_PER_TOKEN, estimate
from pi_host.agent.models.patterns import full_name
from pi_host.agent.turns.conversation import Conversation
from pi_host.plugins.plugin import Plugin, PluginCall
from pi_host.security.shown_models import shown_model
from pi_sdk import Message, PiError, ThinkingLevel, Usage
from pi_sdk.messages import Model, ToolSpec
from pi_sdk.providers import Reply, StreamEvent

MAX_AT_ONCE = 64
KEPT_SECONDS = 600  # for a whole reply to be fetched
# Some APIs have the id in the path of their address, where other characters could lead to another service.
_PLAIN_ID = re.compile(r"(?!.*\.\.)\w[\w.:@/+-]*", re.ASCII)


@dataclass
class _Reply:
    reading: asyncio.Task[None] = field(init=False)
    events: asyncio.Queue[StreamEvent] = field(default_factory=asyncio.Queue)


class LentModels:
    """Answers `child_models`, `child_request`, `child_reply` and `child_hang_up`."""

    def __init__(self, conversation: Conversation) -> None:
        self._meter, self._harness = conversation.meter, conversation.harness
        self._replies: dict[str, _Reply] = {}
        self.borrowers: set[Plugin] = set()  # whose use of models is counted here

    def child_models(self, asker: PluginCall) -> dict[str, Any]:
        """List the providers that are set up, and those of their models that are known with no request."""
        harness, in_use = self._harness, self._harness.choice.model
        providers = self._providers_for(asker)
        known = [model for name in providers for model in harness.models.accounts[name].written_models()]
        models = {
            full_name(model): shown_model(model)
            for model in [*known, *filter(None, [in_use])]
            if not harness.config.refusal_of_model(model["provider"], model["id"])
        }
        settings = harness.config.settings
        usual = models.get(f"{settings.default_provider}/{settings.default_model}")
        usual = usual or (in_use and models.get(full_name(in_use)))
        return {"providers": providers, "models": list(models.values()), "usual": usual}

    async def child_request(
        self,
        asker: PluginCall,
        *,
        provider: str,
        model: str,
        system: str,
        messages: list[Message],
        tools: list[ToolSpec],
        thinking: ThinkingLevel,
        max_tokens: int | None,
        conversation: str,
    ) -> str:
        """Send a request, and return the name by which to fetch its reply."""
        harness, budget = self._harness, self._meter.budget
        if budget and budget.is_spent() and budget.exceeded:
            raise PiError(budget.exceeded["message"])
        chosen = await self._model(asker, provider, model)
        chosen, thinking = await harness.choice.routing.route(chosen, thinking, messages, is_direct=True)
        if sum(not reply.reading.done() for reply in self._replies.values()) >= MAX_AT_ONCE:
            raise PiError(f"{MAX_AT_ONCE} requests to models are under way, which is the limit")
        sent = list(for_model(messages, images=not harness.config.settings.images.block_images))
        asked = estimate(sent) + len(f"{system}{tools}") // CHARS_PER_TOKEN
        events = harness.models.stream(
            chosen,
            system=system,
            messages=sent,
            tools=tools,
            thinking=thinking,
            # It goes into headers, so it is not the asker's own text.
            session_id=hashlib.sha256(f"{harness.history.session.id} {conversation}".encode()).hexdigest()[
                :32
            ],
            max_tokens=max_tokens,
            hides_secrets=True,
        )
        name, reply = os.urandom(16).hex(), _Reply()
        reply.reading = asyncio.create_task(self._read(name, events, reply.events.put_nowait, chosen, asked))
        self._replies[name] = reply
        self.borrowers.add(asker.plugin)
        return name

    async def child_reply(self, asker: PluginCall, name: str) -> list[StreamEvent]:
        """Wait for more of a reply, and return its events since the last time."""
        reply = self._replies.get(name)
        if not reply:
            raise PiError("that reply is no longer there")
        try:
            events = [await reply.events.get()]
        except asyncio.CancelledError:  # as when the worker ends
            self.child_hang_up(asker, name)
            raise
        events += [reply.events.get_nowait() for _ in range(reply.events.qsize())]
        if events[-1]["type"] in ("done", "error"):
            self._replies.pop(name, None)
        return events

    def child_hang_up(self, asker: PluginCall, name: str) -> None:
        """Stop a reply that is no longer wanted."""
        if reply := self._replies.pop(name, None):
            reply.reading.cancel()

    async def _read(
        self,
        name: str,
        events: AsyncGenerator[StreamEvent],
        keep: Callable[[StreamEvent], None],
        model: Model,
        asked: int,
    ) -> None:
        """Read a reply to its end and count it, whether or not the asker fetches it.

        Most APIs count last, so a reply that is dropped is estimated. `asked` is the prompt's tokens.
        """
        usage, characters = None, 0
        try:
            async with aclosing(events):
                async for event in events:
                    usage = event.get("message", event).get("usage") or usage
                    characters += len(event.get("delta", ""))
                    keep(event)
        except asyncio.CancelledError:
            guess = _usage_of(model, asked, characters // CHARS_PER_TOKEN)
            usage = usage if usage and usage["totalTokens"] > guess["totalTokens"] else guess
            raise
        finally:
            if usage and self._meter.budget:
                self._meter.budget.count_early(usage)
            asyncio.get_running_loop().call_later(KEPT_SECONDS, self._replies.pop, name, None)

    def _providers_for(self, asker: PluginCall) -> list[str]:
        """Name the providers that are set up, but for the asker's own, which it calls by itself."""
        declared = self._harness.plugins.named["providers"]
        own = {name for name, each in declared.items() if each.owner == asker.plugin.owner}
        in_use = self._harness.choice.model or {"provider": None}
        return [
            name
            for name, account in self._harness.models.accounts.items()
            if name not in own and (name == in_use["provider"] or account.key_origin())
        ]

    async def _model(self, asker: PluginCall, provider: str, model_id: str) -> Model:
        """Return the host's own record of a model, or raise if it may not be asked."""
        if refusal := self._harness.config.refusal_of_model(provider, model_id):
            raise PiError(refusal)
        if provider in self._providers_for(asker):
            models, in_use = self._harness.models, self._harness.choice.model
            for model in [*filter(None, [in_use]), *models.accounts[provider].written_models()]:
                if (model["provider"], model["id"]) == (provider, model_id):
                    return model
            if _PLAIN_ID.fullmatch(model_id) and (found := await models.get(provider, model_id)):
                return found
        raise PiError(f"The model {provider}/{model_id} is not set up")


def _usage_of(model: Model, input: int, output: int) -> Usage:
    reply = Reply(model)
    reply.count(input, output)
    usage: Usage = reply.message["usage"]
    return usage
