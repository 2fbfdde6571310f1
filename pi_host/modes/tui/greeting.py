"""What is said before the first prompt: the main keys, and what was loaded."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pi_host.modes.tui.screen import Line, one_line
from pi_host.modes.tui.scrollback import Block

if TYPE_CHECKING:
    from pi_host.modes.tui.terminal import Terminal

MAX_NAMED = 20


def greet(terminal: Terminal) -> None:
    workspace, key = terminal.agent.workspace, terminal.dialogs.keymap.name
    quiet = terminal.settings.get("quietStartup", False)
    hints = f" · / commands · @ files · ! shell · {key('app.interrupt')} stop · {key('app.exit')} quit"
    lines: list[Line] = [[("class:accent,strong", "pi-host"), ("class:dim", hints)]]
    loaded = {
        "context": [
            path.name if path.parent == workspace.places.cwd else str(path) for path in workspace.instructions
        ],
        "packages": [package.name for package in workspace.sources.packages],
        "extensions": [
            each.owner.name
            for each in workspace.plugins.all
            if each.owner.scope != "builtin" and not each.owner.is_package
        ],
        "skills": list(workspace.library.named["skills"]),
        "prompts": [f"/{name}" for name in workspace.library.named["prompts"]],
    }
    for kind, names in loaded.items():
        if names and not quiet:
            more = f" and {len(names) - MAX_NAMED} more" * (len(names) > MAX_NAMED)
            lines.append(
                [("class:muted", f"{kind}: "), ("class:dim", one_line(", ".join(names[:MAX_NAMED])) + more)]
            )
    if quiet is not True:
        terminal.view.scrollback.add(Block(lambda: lines))
