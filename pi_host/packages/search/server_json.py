"""The parts of `server.json`, an MCP registry's description of a server, that a search reads."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

_MAX_TEXT = 2000


class _Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class Input(_Part):
    """A value that the entry fixes, or that the user gives."""

    value: str | None = Field(None, max_length=_MAX_TEXT)
    default: str | None = Field(None, max_length=_MAX_TEXT)
    format: str = "string"
    is_required: bool = False


class Template(Input):
    """An input in whose value `{name}` stands for one of its variables."""

    variables: dict[str, Input] | None = None


class NamedInput(Template):
    """An environment variable or a header."""

    name: str


class Argument(Template):
    """A word of a command line, or a flag with its value."""

    type: Literal["positional", "named"]
    name: str = ""
    value_hint: str = ""


class Transport(_Part):
    """How a server is spoken to. A remote one has an address."""

    type: str
    url: str = Field("", max_length=_MAX_TEXT)
    headers: list[NamedInput] | None = None
    variables: dict[str, Input] | None = None


class Package(_Part):
    """A release that holds the server, and how to start it."""

    registry_type: str
    registry_base_url: str | None = None
    identifier: str
    version: str | None = None
    transport: Transport
    runtime_arguments: list[Argument] | None = None
    package_arguments: list[Argument] | None = None
    environment_variables: list[NamedInput] | None = None


class Server(_Part):
    """One version of a server, with the ways to run or reach it."""

    name: str = Field(pattern=r"^[a-zA-Z0-9.-]+/[a-zA-Z0-9._-]+$", max_length=200)
    version: str
    title: str | None = None
    description: str = ""
    packages: list[Package] | None = None
    remotes: list[Transport] | None = None
