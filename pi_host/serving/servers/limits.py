"""What an entry's `toolExposure` and the `toolPolicy` rules keep another agent from doing with a server."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pi_host.builtin.mcp.config import Entry
from pi_host.serving.servers.streams import INTERNAL_ERROR, Message, failure, success

if TYPE_CHECKING:
    from pi_host.security.tool_calls.rules import ToolPolicy

_RESOURCE_TOOLS = {  # the tool through which our own agent makes each of these requests
    "resources/read": "read_mcp_resource",
    "resources/list": "list_mcp_resources",
    "resources/templates/list": "list_mcp_resources",
}
_LISTS = {"resources/list": "resources", "resources/templates/list": "resourceTemplates"}


class Limits:
    """Judges the requests for one server, by the names that its tools have in our own agent."""

    def __init__(self, entries: Sequence[Entry], policy: "ToolPolicy | None") -> None:
        self._entries, self._policy = entries, policy

    def shown(self, tools: Sequence[Message]) -> list[Message]:
        """Leave the hidden tools out of a list."""
        return [tool for tool in tools if not self._hides(tool["name"])]

    def refusal(self, request: Message) -> Message | None:
        """Return the answer to a request that may not reach the server. A list is then empty."""
        reason = self._reason(request)
        if reason is None:
            return None
        if key := _LISTS.get(request["method"]):
            return success(request.get("id"), {key: []})
        return failure(request.get("id"), INTERNAL_ERROR, reason)

    def _reason(self, request: Message) -> str | None:
        entry, method, params = self._entries[0], str(request.get("method")), params_of(request)
        if method in _RESOURCE_TOOLS:
            if self._hides(""):
                return f"The resources of {entry.name} are hidden by its entry."
            return self._by_policy(_RESOURCE_TOOLS[method], {"server": entry.name, "uri": params.get("uri")})
        if method != "tools/call":
            return None
        name, arguments = params.get("name"), params.get("arguments") or {}
        if not isinstance(name, str) or not isinstance(arguments, dict):
            return "A call needs a `name`, and its `arguments` as an object."
        if self._hides(name):
            return f"The tool {name} of {entry.name} is hidden by its entry."
        return self._by_policy(entry.tool_name(name), arguments)

    def _hides(self, tool: str) -> bool:
        return any(entry.exposure_of(tool) == "hidden" for entry in self._entries)

    def _by_policy(self, tool: str, arguments: Mapping[str, Any]) -> str | None:
        approval = self._policy.judge(tool, arguments) if self._policy else None
        if approval is None or approval.action == "allow":
            return None
        if approval.action == "ask":
            return (
                f"{approval.rule} wants the user's approval of this call, which pi-host cannot ask for here."
            )
        return f"{approval.rule} denies this call."


def params_of(request: Message) -> Message:
    """Return a request's parameters, or none if they are no object."""
    params = request.get("params")
    return params if isinstance(params, dict) else {}
