"""What a command is handed."""

from typing import Protocol

from pi_host.agent.session import AgentSession
from pi_host.agent.workspace.loaded import Workspace
from pi_host.config.settings import Settings
from pi_host.modes.tui.conversation.transcript import TranscriptView
from pi_host.modes.tui.display.screen import Screen
from pi_host.modes.tui.input.dialogs import Dialogs
from pi_host.modes.tui.input.editor import Editor
from pi_host.modes.tui.view import TuiView


class CommandHost(Protocol):
    """The terminal, as far as commands know it."""

    agent: AgentSession
    view: TuiView
    screen: Screen
    dialogs: Dialogs
    editor: Editor
    transcript: TranscriptView

    @property
    def workspace(self) -> Workspace: ...

    @property
    def settings(self) -> Settings: ...

    def say(self, text: str, role: str = "muted") -> None: ...

    def quit(self) -> None: ...

    def use_theme(self, setting: str) -> None: ...

    def reconfigure(self) -> None:
        """Take up the keys, theme and shortcuts of a workspace that has just been loaded."""

    def show_session(self) -> None: ...

    def command_names(self) -> dict[str, str]: ...
