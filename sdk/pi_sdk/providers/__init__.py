"""What a provider plugin is made of."""

from typing import Any

Model = dict[str, Any]
