"""What a provider is written with."""

from pi_sdk.messages import Model
from pi_sdk.providers.api import Api, StreamError
from pi_sdk.providers.catalog import known_models
from pi_sdk.providers.handoff import hand_off
from pi_sdk.providers.provider import Provider
from pi_sdk.providers.reply import Reply
from pi_sdk.providers.thinking import clamp_thinking, thinking_budget, thinking_effort, thinking_levels
from pi_sdk.providers.transport import Transport
from pi_sdk.providers.types import Access, Request, StreamEvent

__all__ = [
    "Access",
    "Api",
    "Model",
    "Provider",
    "Reply",
    "Request",
    "StreamError",
    "StreamEvent",
    "Transport",
    "clamp_thinking",
    "hand_off",
    "known_models",
    "thinking_budget",
    "thinking_effort",
    "thinking_levels",
]
