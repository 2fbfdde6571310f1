"""A skill, prompt template or theme that has been read."""

from typing import Any, NamedTuple

from pi_host.config.owners import Owner


class Resource(NamedTuple):
    name: str
    owner: Owner
    path: str
    fields: dict[str, Any]  # what its kind's reader found
