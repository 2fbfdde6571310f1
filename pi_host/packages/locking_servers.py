"""Locking one MCP server for `pi mcp add` and `pi mcp remove`, where naming the server is the consent."""

from pi_host.config.places import Places
from pi_host.packages.changing import Choices, Unattended, carry_out
from pi_host.packages.manager import ManagerOptions, managing
from pi_host.web.network import offline_by_default


def lock_server(places: Places, name: str, *, project: bool, offline: bool) -> list[str]:
    """Bring the lock and the store into line with one entry of `mcp.json`. Return what to tell the user."""
    audience, offline = Unattended(), offline or offline_by_default()
    with managing(places, ManagerOptions(offline, tell=audience.tell, renews_policy=True)) as manager:
        plan = manager.install(manager.project if project else manager.user, [f"mcp:{name}"])
        carry_out(manager, [plan], Choices(yes=True, offline=offline), audience)
    return [str(note) for note in audience.notes]
