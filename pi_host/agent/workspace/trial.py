"""Loading the installed packages as a start would, only to learn which of them fail."""

import asyncio

from pi_host.agent.workspace.loaded import Workspace
from pi_host.plugins.extension import Extension


def load_failures() -> list[str]:
    """Load each package's extensions under its grant, and describe those that fail. No session begins."""
    return asyncio.run(_failures())


async def _failures() -> list[str]:
    workspace = await Workspace.load({}, only=_is_not_loose)
    await workspace.close()
    return [f"{each['package']} fails to load: {each['error']}" for each in workspace.errors]


def _is_not_loose(extension: Extension) -> bool:
    return extension.root is not None or extension.owner.scope == "builtin"
