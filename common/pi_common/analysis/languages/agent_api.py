"""Which `agent` permission each part of the extension API needs, in Python and in TypeScript."""

import re

from pi_common.analysis.behaviour import OTHER_SESSIONS
from pi_common.analysis.languages.vocabulary import set_of
from pi_common.analysis.observer import Observer
from pi_common.permissions import AGENT_PERMISSIONS
from pi_sdk.context import REQUESTS
from pi_sdk.hookspecs import HEARING

# A hook that answers one of these events steers the agent.
_STEERING = set_of(
    "input user_bash before_agent_start context context_with_system message_end tool_result "
    "session_before_compact session_before_tree turn_end agent_before_settle resources_discover"
)
# The methods of Pi's API, by what they need.
_METHODS = {
    "conversation": set_of(
        "getBranch getEntries getEntry getLeafEntry getLeafId getTree buildSessionContext getSessionFile "
        "getSessionName getSystemPrompt getEditorText registerMessageRenderer registerEntryRenderer "
        "registerMarkdownTransformer registerToolRenderer setEditorComponent addAutocompleteProvider "
        "onTerminalInput"
    ),
    "steer": set_of(
        "sendMessage sendUserMessage setActiveTools setModel setThinkingLevel setSessionName setLabel "
        "compact newSession fork navigateTree switchSession setEditorText pasteToEditor setTheme "
        "appendMessage appendCustomMessageEntry setEditorComponent addAutocompleteProvider onTerminalInput"
    ),
    "calls": set_of("getAllTools getCommands"),
    "tools": set_of("executeTool callTool registerMcpServer registerToolRenderer"),
    "providers": set_of("registerProvider registerVirtualModel"),
    "model": set_of("appendUsage"),
}
BUILT_IN_TOOLS = frozenset(["read", "bash", "edit", "write", "grep", "find", "ls"])
TYPESCRIPT_METHODS = frozenset(method for methods in _METHODS.values() for method in methods)
EVENTS = frozenset(HEARING)
# The ways in which a hook on tool calls is seen to change their `input`, in either language.
_INPUT = r"""(?:\binput\b["']?\]?(?: as [^)\n]+\))?)"""
_REWRITES = re.compile(
    rf"""{_INPUT}(?:\.\w+|\[[^\]\n]+\])+\s*(?:\+|\?\?|\|\|)?=(?![=>])"""
    r"""|(?:\.input|\[["']input["']\])\s*\|?=(?![=>])"""
    rf"""|(?:Object\.assign\(|\bdelete |\bdel )[\w.(\["']*{_INPUT}"""
    rf"""|{_INPUT}\.(?:update|pop|setdefault|clear)\("""
    r"""|\breturn\s*\{\s*["']?input["']?\s*[:,}]"""
)


def hear_hook(seen: Observer, event: str, *, answers: bool, code: str) -> None:
    """Report what a hook with this `code` needs. `answers` says that it returns something."""
    _need(seen, HEARING.get(event))
    if event == "providers":
        _need(seen, "providers")
    if event in ("renderers", "before_provider_request", "provider_stream_event"):
        _need(seen, "conversation")
    if answers and event in _STEERING:
        _need(seen, "steer")
    if (event == "tool_result" and answers) or (event == "tool_call" and _REWRITES.search(code)):
        _need(seen, "tools")
        _need(seen, "steer")


def hear_typescript_method(seen: Observer, method: str) -> None:
    """Report what a method of `pi` or `ctx` needs."""
    if method == "switchSession":
        seen.use("agent", OTHER_SESSIONS)
    for permission, methods in _METHODS.items():
        if method in methods:
            _need(seen, permission)


def hear_python_method(seen: Observer, method: str) -> None:
    """Report what a method of `ctx` needs."""
    if method in REQUESTS:
        _need(seen, REQUESTS[method].permission)


def _need(seen: Observer, permission: str | None) -> None:
    if permission in AGENT_PERMISSIONS:
        seen.use("agent", permission)
