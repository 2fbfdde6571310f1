"""A coding agent with a small kernel and plugins for the rest. This is its API for embedding."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pi_host.agent.opening import create_agent_session
    from pi_host.agent.session import AgentSession

__all__ = ["AgentSession", "create_agent_session"]


def __getattr__(name: str) -> Any:
    """The agent is imported only when asked for, so that the other commands start without it."""
    if name not in __all__:
        raise AttributeError(f"module 'pi_host' has no attribute {name!r}")
    return getattr(importlib.import_module("pi_host.agent.opening"), name)
