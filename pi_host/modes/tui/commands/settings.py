"""`/settings`: every setting with its value and its meaning, all read from the typed settings."""

import json
from collections.abc import Iterator
from dataclasses import is_dataclass
from functools import reduce
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pi_host.modes.tui.commands.interface import CommandHost
from pi_host.modes.tui.commands.setup import theme_command
from pi_host.modes.tui.input.menu import Row
from pi_sdk import PiError
from pi_sdk.parsing import fields_of

# Changing these takes effect at the next start, or after /reload.
_READ_AT_LOAD = (
    "sandbox",
    "toolPolicy",
    "defaultTools",
    "extension",
    "skills",
    "prompts",
    "themes",
    "worker",
)


class Setting(NamedTuple):
    name: str
    kind: Any
    value: Any
    meaning: str

    @property
    def shown(self) -> str:
        if self.name in ("httpProxy", "sessionStore", "packageConfig"):  # these may hold secrets
            return "set" if self.value else "unset"
        if self.value in (None, [], {}):
            return "unset"
        return self.value if isinstance(self.value, str) else json.dumps(self.value, default=vars)


def _settings(section: Any, prefix: str = "") -> Iterator[Setting]:
    for key, field in fields_of(section).items():
        value = getattr(section, field.name)
        if is_dataclass(value):
            yield from _settings(value, f"{prefix}{key}.")
        else:
            yield Setting(prefix + key, field.type, value, field.metadata["description"])


async def settings_command(terminal: CommandHost, _: str) -> None:
    name = None
    while True:
        settings = {each.name: each for each in _settings(terminal.settings)}
        rows = [Row(key, key, f"{each.shown[:30]} · {each.meaning}") for key, each in settings.items()]
        if not (name := await terminal.dialogs.choose("Settings", rows, name)):
            return
        if name == "theme":
            await theme_command(terminal, "")
            continue
        try:
            if (value := await _new_value(terminal, settings[name])) is not ...:
                terminal.workspace.config.change(
                    reduce(lambda v, key: {key: v}, name.split(".")[::-1], value)
                )
                terminal.reconfigure()
                if name.startswith(_READ_AT_LOAD):
                    terminal.say(f"{name} takes effect after /reload.")
        except PiError as error:
            terminal.view.warn(str(error))


async def _new_value(terminal: CommandHost, setting: Setting) -> Any:
    """`...` if it is to stay as it is, and None to unset it."""
    if isinstance(setting.value, bool) and get_origin(setting.kind) is not Literal:
        return not setting.value
    title = f"{setting.name}: {setting.meaning}"
    if get_origin(setting.kind) is Literal:
        rows = [Row(str(each).lower(), each) for each in get_args(setting.kind)]
        picked = await terminal.dialogs.choose(title, rows, setting.value)
        return ... if picked is None else picked
    is_text = setting.kind in (str, str | None)
    start = "" if setting.shown in ("set", "unset") else setting.shown
    typed = await terminal.dialogs.ask(f"{title} ({'' if is_text else 'as JSON; '}empty unsets it)", start)
    if typed is None or not typed.strip() or is_text:
        return ... if typed is None else typed.strip() or None
    try:
        return json.loads(typed)
    except ValueError:
        raise PiError(f"{setting.name} was not changed: that is not JSON") from None
