"""Locking one MCP server for `pi mcp add` and `pi mcp remove`, where naming the server is the consent."""

from pi_host.config.places import Places
from pi_host.packages.changing import Choices, Unattended, carry_out
from pi_host.packages.interrupting import stopped_by_ctrl_c
from pi_host.packages.manager import ManagerOptions, managing
from pi_host.web.network import offline_by_default
from pi_sdk.errors import PiError


def lock_server(places: Places, name: str, *, project: bool, offline: bool) -> list[str]:
    """Bring the lock and the store into line with one entry of `mcp.json`. Return what to tell the user."""
    audience, offline = Unattended(), offline or offline_by_default()
    options = ManagerOptions(offline, tell=audience.tell, renews_policy=True)
    try:
        with stopped_by_ctrl_c(), managing(places, options) as manager:
            plan = manager.install(manager.project if project else manager.user, [f"mcp:{name}"])
            carry_out(manager, [plan], Choices(yes=True, offline=offline), audience)
    except KeyboardInterrupt:  # as an error, so that the caller takes its entry out again
        raise PiError("interrupted") from None
    return [str(note) for note in audience.notes]
