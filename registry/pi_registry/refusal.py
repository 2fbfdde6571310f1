"""The error for what a client can fix."""

from pi_sdk.errors import PiError
from pi_sdk.text import printable


class Refusal(PiError):
    """A request that the registry turns down, with the HTTP status and headers of the answer."""

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(printable(message)[:1000])
        self.status, self.headers = status, headers or {}
