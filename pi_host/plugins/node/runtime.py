"""The runtime of TypeScript and JavaScript extensions."""

from typing import TYPE_CHECKING

from pi_host.plugins.extension import Extension, Runner
from pi_host.plugins.node.shared import NodeRunner
from pi_host.plugins.runtime import Placement, Start

if TYPE_CHECKING:
    from pi_host.security.sandbox.interface import Program


def runner(extension: Extension, placement: Placement) -> Runner:
    """Return the runner of a Node extension, which is always in a worker."""
    return NodeRunner(extension, placement)


def program(extension: Extension, start: Start) -> "Program":
    """Return the program of the extension's worker."""
    from pi_host.plugins.node.command import bridge_command

    return bridge_command(extension, start)
