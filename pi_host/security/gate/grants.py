"""What a package may touch and how it runs: in words, and against what its user agreed to before."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

from pi_common import code_kinds
from pi_common.permissions import AGENT_PERMISSIONS, Permissions, permissions_of, table_of
from pi_host.security import sandbox
from pi_host.security.gate.narrowing import narrowed
from pi_sdk.records import record

NOT_ENFORCED = "not enforced here"
AS_STRONG_AS_TOOLS = frozenset(["steer", "tools"])
STRENGTH = "That is as strong as the agent's own tools: it can have the model run them."
_MAX_BRIEF = 90


def briefly(access: str) -> str:
    """Shorten a grant's text for a table. What follows its permissions, such as how it runs, is kept."""
    import textwrap

    permissions, bracket, rest = access.partition(" (")
    return textwrap.shorten(permissions, _MAX_BRIEF, placeholder=" …") + bracket + rest


def wishes_in_words(more: Sequence[str]) -> str:
    """Join what `Grant.beyond` gives into a phrase that follows "asks for"."""
    return ", ".join(f"permission {each}" if each.startswith("to ") else each for each in more)


@record
class Grant:
    """What a package or server may run and touch, and whether a sandbox holds it to that."""

    has_code: bool
    permissions: Permissions | None  # None is full access
    run: Literal["in-process", "isolated"]
    unenforced: bool = False  # it asks to be confined, and nothing on this machine can do that
    code: frozenset[str] = frozenset()  # the kinds that it may run, as ids in `code_kinds`

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Self:
        """Rebuild a grant from what `table` gave."""
        typed: dict[str, Any] = {
            "permissions": permissions_of(table["permissions"]),
            "code": frozenset(table["code"]),
        }
        return cls(**{**table, **typed})

    def table(self) -> dict[str, Any]:
        """Return the grant as JSON, for a scope's record of what was agreed to."""
        return vars(self) | {"permissions": table_of(self.permissions), "code": sorted(self.code)}

    @property
    def enforced(self) -> Permissions | None:
        """The permissions that a sandbox holds it to, or None if it runs with full access."""
        return self.permissions if self.run == "isolated" else None

    @property
    def commands(self) -> frozenset[str]:
        """The kinds of code that run as commands of their own: hooks, servers and shell lines."""
        return self.code - {code_kinds.TYPESCRIPT}

    def beyond(self, earlier: "Grant") -> list[str]:
        """List, in words, what this grant allows and the earlier one did not."""
        if not self.has_code:
            return []
        if not earlier.has_code:
            return [f"to run {', '.join(code_kinds.in_words(self.commands)) or 'code'}"]
        if earlier.permissions is not None and self.permissions is None:
            return ["full access"]
        more = []
        if earlier.run == "isolated" and self.run == "in-process":
            more.append("to run without a sandbox")
        more += [f"to run {words}" for words in code_kinds.in_words(self.code - earlier.code)]
        if earlier.permissions is not None and self.permissions is not None:
            more += permissions_beyond(self.permissions, earlier.permissions)
        return more

    def __str__(self) -> str:
        if not self.has_code:
            return "runs no code of its own"
        if self.permissions is None:
            return "full access"
        text = f"{'; '.join(self.permissions.words()) or 'none'} ({self._how_it_runs()})"
        if self.commands:
            text += f", besides its {', '.join(code_kinds.in_words(self.commands))}"
        return text

    def explained(self) -> list[str]:
        """Explain the permissions whose names do not speak for themselves, in a line each."""
        if not self.has_code or self.permissions is None:
            return []
        lines = []
        if self.commands - {code_kinds.SERVERS}:
            lines.append("hooks and shell lines may start programs, in the same sandbox")
        lines += [f"{name}: {AGENT_PERMISSIONS[name]}" for name in self.permissions.agent]
        if AS_STRONG_AS_TOOLS.intersection(self.permissions.agent):
            lines.append(STRENGTH)
        for entry in self.permissions.network:
            if entry.startswith("$"):
                lines.append(f"{entry}: reach the host of a URL that you put in {entry[1:]}")
        return lines

    def _how_it_runs(self) -> str:
        if self.unenforced:
            return f"{NOT_ENFORCED}: it runs with full access"
        if self.run == "in-process":
            return "not confined: policy runs it in process"
        if sandbox.enforcer() == "seatbelt":
            return "isolated by Seatbelt, which is untested"
        return "isolated"


def permissions_beyond(wanted: Permissions, had: Permissions) -> list[str]:
    """List each of the wanted permissions that the others do not already cover."""
    both = narrowed(had, wanted)
    if "*" in had.network:  # which, unlike a name, reaches no private address
        both = replace(both, network=())
    covered = {*had.words(), *both.words(), *(f"agent {name}" for name in had.agent_in_effect)}
    return [word for word in wanted.words() if word not in covered]
