"""What a search asks of a place, and what a place answers."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from pydantic import BaseModel, ValidationError

from pi_host.security.gate.candidate import Candidate
from pi_sdk.errors import PiError

MAX_ANSWER_BYTES = 16 << 20
Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Query:
    """What the user is looking for."""

    words: str
    kind: str | None
    limit: int  # of results from each place
    seconds: float  # that each place has to answer


@dataclass(frozen=True)
class Result:
    """One package, plugin or server that a place lists."""

    name: str
    version: str | None
    summary: str
    kinds: Sequence[str]
    place: str
    candidate: Candidate  # what policy judges
    source: str | None = None  # for `pi install`. A server has none
    arguments: Sequence[str] = ()  # for `pi`, to install it. Empty if it has a `problem`
    variables: Sequence[str] = ()  # that the user must set before it starts
    problem: str | None = None  # why it cannot be run here
    details: Mapping[str, Any] = field(default_factory=dict)  # the place's other keys, for `--json`

    @property
    def command(self) -> str | None:
        """The line that installs it, quoted for a shell."""
        return shlex.join(["pi", *self.arguments]) if self.arguments else None


@dataclass
class Answer:
    """What one place found."""

    results: list[Result] = field(default_factory=list)
    has_more: bool = False
    unusable: int = 0  # entries that are malformed, or whose name would install something else


class SearchPlace(Protocol):
    """Somewhere that lists things to install."""

    @property
    def name(self) -> str:
        """What messages call it."""

    def search(self, query: Query) -> Answer:
        """Return what matches, best first. Raises `PiError` if the place cannot say."""


def checked(model: type[Model], document: Any) -> Model:
    """Check what a server sent against a model."""
    try:
        return model.model_validate(document)
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise PiError(f"its answer is not valid at `{where or 'the top'}`") from None
