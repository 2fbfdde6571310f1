"""When a failed reply is asked for again, and after how long."""

from collections.abc import Mapping
from typing import Any

from pi_sdk.errors import PiError
from pi_sdk.messages import AssistantMessage
from pi_sdk.providers.failures import is_overflow, will_pass

__all__ = ["Retry", "is_overflow", "number"]


class Retry:
    """The `retry` settings, and the waits that follow from them."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.enabled = setting(settings, "retry.enabled", True) is not False
        self.max_attempts = number(settings, "retry.maxRetries", 3)
        self.provider_attempts = number(settings, "retry.provider.maxRetries", 0)
        self._base = number(settings, "retry.baseDelayMs", 2000)
        self._longest = number(settings, "retry.maxAgentDelayMs", 60_000)
        self._longest_asked = number(settings, "retry.provider.maxRetryDelayMs", 60_000)

    def delay_ms(self, message: AssistantMessage, attempt: int) -> int | None:
        """The wait before retry number `attempt`, counted from 1, or None if there is to be none."""
        return self.backoff_ms(message, attempt) if self.enabled and attempt <= self.max_attempts else None

    def backoff_ms(self, message: Mapping[str, Any], attempt: int) -> int | None:
        """Never sooner than the server asked. If it asks for longer than the user allows, give up."""
        if message["stopReason"] != "error" or not will_pass(message.get("errorMessage", "")):
            return None
        asked: int = message.get("retryAfterMs", 0)
        if self._longest_asked and asked > self._longest_asked:
            return None
        return max(asked, min(self._base << min(attempt - 1, 32), self._longest))


def setting(settings: Mapping[str, Any], path: str, default: Any) -> Any:
    value: Any = settings
    for key in path.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    return default if value is None else value


def number(settings: Mapping[str, Any], path: str, default: int) -> int:
    value = setting(settings, path, default)
    if value == "disabled":
        return 0
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 2**53:
        raise PiError(f"settings.json: {path} must be a number, zero or more, not {value!r}")
    return int(value)
