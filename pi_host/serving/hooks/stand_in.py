"""What stands in for a session while hooks run for another agent. It keeps what they would show or send."""

from pathlib import Path

from pi_common.other_agents.calling import Json


class StandIn:
    """The members of a `Context`, and of its `ui`, that running a hook uses."""

    def __init__(self, folder: Path, event: Json, *, can_ask: bool) -> None:
        self.cwd = folder
        self.session_id = str(event.get("session_id") or "")
        self.session_file = str(event.get("transcript_path") or "")
        self.model = {"id": event["model"]} if isinstance(event.get("model"), str) else None
        self.ui = self
        self.notices: list[str] = []
        self.questions: list[str] = []
        self.context: list[str] = []
        self.is_aborted = False
        self._can_ask = can_ask

    def notify(self, message: str, level: str = "info") -> None:
        """Keep a remark for the user."""
        self.notices.append(message)

    async def confirm(self, title: str, message: str) -> bool:
        """Keep a question for the agent to ask. One that cannot ask gets a no."""
        self.questions.append(message)
        return self._can_ask

    def send_message(self, kind: str, text: str, *, display: bool) -> None:
        """Keep a text for the model."""
        self.context.append(text)

    def abort(self) -> None:
        """Note that the agent is to stop."""
        self.is_aborted = True

    async def context_usage(self) -> None:
        """Do nothing. In a session, this request shows that a hook's runner has not hung."""
