"""The question that a denial becomes, and the answers to it."""

import shlex
from typing import Literal, NamedTuple

from pi_common.permissions import AGENT_PERMISSIONS, Permissions
from pi_host.security.gate.grants import AS_STRONG_AS_TOOLS, STRENGTH
from pi_sdk.text import printable

Answer = Literal["once", "always", "any host", "no"]


class Question(NamedTuple):
    """May confined code have more than its grant? Only the host makes one."""

    package: str
    phrases: tuple[str, ...]  # each follows "NAME wants"
    wanted: Permissions  # what a yes adds
    offers_any_host: bool = False

    @property
    def is_of_hosts(self) -> bool:
        """Whether it is about hosts alone, which can be allowed for the call in hand and no longer."""
        return self.wanted == Permissions(network=self.wanted.network)

    @property
    def text(self) -> str:
        """The question in words, with all that a yes allows."""
        wanted = self.wanted
        lines = [f"{self.package} wants {' and '.join(self.phrases)}."]
        lines.append(f"That needs: {shlex.join(wanted.as_typed())}")
        lines += [f"{name} lets it {AGENT_PERMISSIONS[name]}." for name in wanted.agent]
        if AS_STRONG_AS_TOOLS.intersection(wanted.agent):
            lines.append(STRENGTH)
        if wanted.process:
            lines.append("process lets it start any program, confined as it is.")
        if wanted.process or wanted.filesystem:
            lines.append("It then starts again, without what it holds in memory.")
        return printable("\n".join(lines))

    @property
    def options(self) -> dict[str, Answer]:
        """Map the label of each choice to its answer."""
        once = "Allow once" if self.is_of_hosts else "Allow once, for this session"
        options: dict[str, Answer] = {once: "once", "Allow always": "always"}
        if self.offers_any_host:
            options["Allow always, any public host"] = "any host"
        return options | {"No": "no"}
