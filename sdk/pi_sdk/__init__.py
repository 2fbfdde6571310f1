"""What an extension imports. Providers also use `pi_sdk.providers`, and tests `pi_sdk.testing`."""

import pluggy

from pi_sdk.context import Context
from pi_sdk.declarations import (
    Command,
    Finding,
    Flag,
    Renderer,
    Sandbox,
    ScannedPackage,
    Scanner,
    SessionStore,
    Shortcut,
    Subcommand,
    command,
)
from pi_sdk.errors import PiError
from pi_sdk.messages import (
    AssistantMessage,
    ImageContent,
    Message,
    StopReason,
    SystemMessage,
    TextContent,
    ThinkingLevel,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
    text_of,
)
from pi_sdk.process import run_process
from pi_sdk.state import State
from pi_sdk.tools import Tool, ToolResult, tool

hookimpl = pluggy.HookimplMarker("pi_host")

__all__ = [
    "AssistantMessage",
    "Command",
    "Context",
    "Finding",
    "Flag",
    "ImageContent",
    "Message",
    "PiError",
    "Renderer",
    "Sandbox",
    "ScannedPackage",
    "Scanner",
    "SessionStore",
    "Shortcut",
    "State",
    "StopReason",
    "Subcommand",
    "SystemMessage",
    "TextContent",
    "ThinkingLevel",
    "Tool",
    "ToolCall",
    "ToolResult",
    "ToolResultMessage",
    "Usage",
    "UserMessage",
    "command",
    "hookimpl",
    "run_process",
    "text_of",
    "tool",
]
