"""The theme in use: the user's setting, or what an extension has put in its place."""

from collections.abc import Callable, Mapping
from typing import Any

from pi_common.colors import Color, resolve_color
from pi_host.agent.workspace.loaded import Workspace
from pi_host.modes.palette import SYSTEM, theme_named
from pi_host.modes.tui.display.colors import style_of, terminal_is_light
from pi_host.modes.tui.view import TuiView
from pi_host.plugins.plugin import Plugin
from pi_host.resources.themes import OPTIONAL_ROLES, ROLES
from pi_sdk import PiError


class Appearance:
    def __init__(
        self, view: TuiView, workspace: Callable[[], Workspace], paint: Callable[[Mapping[str, Color]], None]
    ) -> None:
        self._view, self._workspace, self._paint = view, workspace, paint
        self._is_light = "/" in workspace().settings.theme and terminal_is_light()
        self._theme: Mapping[str, Any] | None = None  # None stands for the terminal's own colours
        self._is_extensions = False
        self._setting = workspace().settings.theme
        self._version = 0

    def follow_settings(self) -> None:
        """Take up changes to the keys and the theme. An extension's theme stays until the setting moves."""
        setting = self._workspace().settings.theme
        if self._setting == setting and self._is_extensions:
            self._use(self._theme)
        else:
            self.use(setting)
        self._setting = setting

    def use(self, setting: str) -> None:
        self._is_extensions = False
        self._use(theme_named(self._workspace(), setting, light=self._is_light))

    def look(self, plugin: Plugin, known: int) -> dict[str, Any] | None:
        """Return the theme and the keys, unless the version that is `known` is still the latest."""
        if known == self._version:
            return None
        return {"version": self._version, "theme": self._theme, "keys": self._view.dialogs.keymap.chords}

    def themes(self, plugin: Plugin) -> list[dict[str, Any]]:
        themes = self._workspace().library.named["themes"].values()
        return [{**each.fields, "path": each.path} for each in themes]

    def set_theme(self, plugin: Plugin, name: str, colors: dict[str, str | int] | None) -> None:
        """Use a theme by its name, or one made of `colors`. A confined package saves only a built-in one."""
        workspace = self._workspace()
        if colors is not None:
            theme: Mapping[str, Any] | None = {"name": name, "colors": _checked(colors)}
        elif name == "system" or name in workspace.library.named["themes"]:
            theme = theme_named(workspace, name)
        else:
            raise PiError(f"Theme not found: {name}")
        may_save = not plugin.grant or name in ("system", "dark", "light")
        if colors is None and may_save and workspace.settings.theme != name:
            workspace.config.change({"theme": name})
            self._setting = name
        self._is_extensions = True
        if theme != self._theme:
            self._use(theme)
            self._view.scrollback.restyle()

    def _use(self, theme: Mapping[str, Any] | None) -> None:
        colors = theme["colors"] if theme else SYSTEM
        self._theme, self._version = theme, self._version + 1
        self._view.screen.style = style_of(colors)
        self._paint(colors)
        self._view.surfaces.nudge()


def _checked(colors: Mapping[str, str | int]) -> dict[str, Color]:
    try:
        return {role: resolve_color(role, colors.get(role, ""), {}) for role in (*ROLES, *OPTIONAL_ROLES)}
    except ValueError as error:
        raise PiError(f"The theme is malformed: {error}") from None
