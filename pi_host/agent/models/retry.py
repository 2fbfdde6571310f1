"""When a failed reply is asked for again, and after how long."""

from collections.abc import Mapping
from typing import Any

from pi_host.config import settings
from pi_host.config.settings import whole
from pi_sdk.messages import AssistantMessage
from pi_sdk.providers.failures import will_pass


class Retry:
    """The waits that follow from the `retry` settings."""

    def __init__(self, retry: settings.RetrySettings) -> None:
        self.enabled, self.max_attempts = retry.enabled, whole(retry.max_retries)
        self.provider_attempts = whole(retry.provider.max_retries)
        self._base, self._longest = whole(retry.base_delay_ms), whole(retry.max_agent_delay_ms)
        self._longest_asked = whole(retry.provider.max_retry_delay_ms)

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
