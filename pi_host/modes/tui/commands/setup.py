"""Themes, trust, keys and reloading."""

import re

from pi_host.modes.tui.commands.interface import CommandHost
from pi_host.modes.tui.input.menu import Row
from pi_host.security.trust import decisions as trust
from pi_host.security.trust.project_files import hash_files
from pi_sdk import PiError


async def theme_command(terminal: CommandHost, name: str) -> None:
    def preview(theme: str) -> None:
        terminal.use_theme(theme)
        terminal.view.scrollback.redraw()

    workspace, current = terminal.workspace, terminal.settings.theme
    rows = [Row(each, each, owner) for each, owner in (await theme_arguments(terminal)).items()]
    if name and not {*name.split("/")} <= {row.value for row in rows}:
        raise PiError(f"There is no theme named {name}.")
    name = name or await terminal.dialogs.choose("Theme", rows, current, on_move=preview)
    preview(name or current)
    if name:
        workspace.options.get("settings", {}).pop("theme", None)  # type: ignore[attr-defined]
        workspace.config.change({"theme": name})


async def theme_arguments(terminal: CommandHost) -> dict[str, str]:
    themes = terminal.workspace.library.named["themes"].values()
    return {"system": "the terminal's own colours"} | {each.name: each.owner.name for each in themes}


async def trust_command(terminal: CommandHost, _: str) -> None:
    workspace = terminal.workspace
    places, hashes = workspace.places, hash_files(workspace.places, {})
    rows = [
        Row("Trust it as it is now", lambda: trust.trust_content(places, hashes), "a change asks again"),
        Row("Trust this path for good", lambda: trust.decide_path(places, True), "for your own projects"),
        Row("Do not trust it", lambda: trust.decide_path(places, False)),
    ]
    terminal.say(f"This project's resources:\n{trust.listing(sorted(hashes)) or '  none'}")
    if settings := trust.settings_in_words(places):
        terminal.say(settings)
    title = f"{places.cwd} is {'' if workspace.config.trust.trusted else 'not '}trusted"
    if decide := await terminal.dialogs.choose(title, rows):
        decide()
        workspace.options.pop("approve", None)
        await reload_command(terminal, "")


async def reload_command(terminal: CommandHost, _: str) -> None:
    await terminal.agent.reopen("reload")
    terminal.reconfigure()
    terminal.say("Reloaded.")


async def hotkeys_command(terminal: CommandHost, _: str) -> None:
    chords, shortcuts = terminal.dialogs.keymap.chords, terminal.workspace.plugins.named["shortcuts"]
    rows = [
        (", ".join(keys), re.sub(r"\.|(?=[A-Z])", " ", action.partition(".")[2]).lower())
        for action, keys in chords.items()
        if keys and not action.startswith("tui.altScreen")  # the transcript names its own
    ]
    rows.append((", ".join(chords["tui.altScreen.search"]), "open the whole transcript"))
    rows += [(chord, each.spec["description"]) for chord, each in shortcuts.items()]
    terminal.view.output("\n".join(f"{keys:<32} {meaning}" for keys, meaning in rows))


async def help_command(terminal: CommandHost, _: str) -> None:
    terminal.view.output(
        "\n".join(f"/{name:<20} {about}" for name, about in terminal.command_names().items())
    )


async def quit_command(terminal: CommandHost, _: str) -> None:
    terminal.quit()
