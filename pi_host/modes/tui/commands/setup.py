"""Settings, themes, trust, keys and reloading."""

import re
from typing import Any

from pi_host.agent.retry import setting
from pi_host.agent.settings import SHAPES
from pi_host.modes.tui.dialogs import Row
from pi_host.modes.tui.terminal import Terminal
from pi_host.security import trust
from pi_host.security.project_files import hash_files
from pi_sdk import PiError

# The settings that /settings offers, and what each is when unset.
OFFERED: dict[str, Any] = {
    "theme": "system",
    "defaultThinkingLevel": "medium",
    "hideThinkingBlock": False,
    "compaction.enabled": True,
    "retry.enabled": True,
    "steeringMode": "one-at-a-time",
    "followUpMode": "one-at-a-time",
    "images.autoResize": True,
    "images.blockImages": False,
    "enableSkillCommands": True,
    "defaultProjectTrust": "ask",
    "doubleEscapeAction": "tree",
    "treeFilterMode": "default",
    "quietStartup": False,
}


async def settings_command(terminal: Terminal, _: str) -> None:
    def now(name: str) -> Any:
        return setting(terminal.settings, name, OFFERED[name])

    name = None
    while name := await terminal.dialogs.choose(
        "Settings", [Row(each, each, str(now(each)).lower()) for each in OFFERED], name
    ):
        if name == "theme":
            await theme_command(terminal, "")
            continue
        value = not now(name)
        if isinstance(OFFERED[name], str):
            value = await terminal.dialogs.choose(name, [Row(each, each) for each in SHAPES[name]], now(name))
        if value is not None:
            group, _, key = name.rpartition(".")
            terminal.agent.workspace.change_settings({group: {key: value}} if group else {key: value})
            terminal.reconfigure()


async def theme_command(terminal: Terminal, name: str) -> None:
    def preview(theme: str) -> None:
        terminal.use_theme(theme)
        terminal.view.scrollback.redraw()

    workspace, current = terminal.agent.workspace, terminal.settings.get("theme", "system")
    rows = [Row("system", "system", "the terminal's own colours")]
    rows += [
        Row(each.name, each.name, each.owner.name) for each in workspace.library.named["themes"].values()
    ]
    if name and not {*name.split("/")} <= {row.value for row in rows}:
        raise PiError(f"There is no theme named {name}.")
    name = name or await terminal.dialogs.choose("Theme", rows, current, on_move=preview)
    preview(name or current)
    if name:
        workspace.options.get("settings", {}).pop("theme", None)  # type: ignore[attr-defined]
        workspace.change_settings({"theme": name})


async def trust_command(terminal: Terminal, _: str) -> None:
    workspace = terminal.agent.workspace
    places, hashes = workspace.places, hash_files(workspace.places, {})
    rows = [
        Row("Trust it as it is now", lambda: trust.trust_content(places, hashes), "a change asks again"),
        Row("Trust this path for good", lambda: trust.decide_path(places, True), "for your own projects"),
        Row("Do not trust it", lambda: trust.decide_path(places, False)),
    ]
    terminal.say(f"This project's resources:\n{trust.listing(sorted(hashes)) or '  none'}")
    title = f"{places.cwd} is {'' if workspace.trusted else 'not '}trusted"
    if decide := await terminal.dialogs.choose(title, rows):
        decide()
        workspace.options.pop("approve", None)
        await reload_command(terminal, "")


async def reload_command(terminal: Terminal, _: str) -> None:
    terminal.view.statuses, terminal.view.widgets = {}, {}
    await terminal.agent.reopen("reload")
    terminal.reconfigure()
    terminal.say("Reloaded.")


async def hotkeys_command(terminal: Terminal, _: str) -> None:
    chords, shortcuts = terminal.dialogs.keymap.chords, terminal.agent.workspace.plugins.named["shortcuts"]
    rows = [
        (", ".join(keys), re.sub(r"\.|(?=[A-Z])", " ", action.partition(".")[2]).lower())
        for action, keys in chords.items()
        if keys
    ]
    rows += [(chord, each.spec["description"]) for chord, each in shortcuts.items()]
    terminal.view.output("\n".join(f"{keys:<32} {meaning}" for keys, meaning in rows))


async def help_command(terminal: Terminal, _: str) -> None:
    terminal.view.output(
        "\n".join(f"/{name:<20} {about}" for name, about in terminal.command_names().items())
    )


async def quit_command(terminal: Terminal, _: str) -> None:
    terminal.quit()
