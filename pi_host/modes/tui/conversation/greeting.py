"""What is said before the first prompt: the main keys, and what was loaded."""

from pi_host.agent.workspace.loaded import Workspace
from pi_host.modes.tui.display.lines import Line, one_line, plain
from pi_host.modes.tui.input.keys import Keymap
from pi_sdk.text import first_few

MAX_NAMED = 20
_HINTS = {"tui.altScreen.search": "transcript", "app.interrupt": "stop", "app.exit": "quit"}


def loaded_names(workspace: Workspace) -> dict[str, list[str]]:
    return {
        "context": [
            path.name if path.parent == workspace.places.cwd else str(path)
            for path in workspace.config.instructions
        ],
        "packages": [package.name for package in workspace.sources.packages],
        "extensions": [
            each.owner.name
            for each in workspace.plugins.all
            if each.owner.scope != "builtin" and not each.owner.is_package
        ],
        "replaced": [
            f"{', '.join(names)} (by {owner})" for owner, names in workspace.plugins.replaced().items()
        ],
        "skills": list(workspace.library.named["skills"]),
        "prompts": [f"/{name}" for name in workspace.library.named["prompts"]],
    }


def greeting(keymap: Keymap, loaded: dict[str, list[str]], width: int) -> list[Line]:
    lines = _headed(
        "pi-host", "accent,strong", f"· / commands · @ files · ! shell · {keymap.hint(_HINTS)}", width
    )
    for kind, names in loaded.items():
        if names:
            lines += _headed(f"{kind}:", "muted", one_line(first_few(names, MAX_NAMED)), width)
    return lines


def _headed(head: str, role: str, text: str, width: int) -> list[Line]:
    [(style, first, *_)], *rest = plain(f"{head} {text}", "dim", width)
    return [[(f"class:{role}", head), (style, first.removeprefix(head))], *rest]
