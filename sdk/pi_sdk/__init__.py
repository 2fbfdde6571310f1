"""What an extension imports."""

import pluggy

from pi_sdk.context import Context
from pi_sdk.errors import PiError

hookimpl = pluggy.HookimplMarker("pi_host")

__all__ = ["Context", "PiError", "hookimpl"]
