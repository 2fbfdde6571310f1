"""What a package may touch and how it runs: in words, and against what its user agreed to before."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal

from pi_common.layouts.interface import Contents
from pi_common.manifest import AGENT_PERMISSIONS, Permissions, parse_permissions
from pi_host.security import sandbox
from pi_host.security.gate.narrowing import narrowed
from pi_host.security.policy.combined import Verdict
from pi_sdk.errors import PiError

NOT_ENFORCED = "not enforced here"


def wishes_in_words(more: Sequence[str]) -> str:
    """What `Grant.beyond` gives, to follow "asks for"."""
    return ", ".join("permission " * each.startswith("to ") + each for each in more)


@dataclass(frozen=True)
class Grant:
    has_code: bool
    permissions: Permissions | None  # None is full access
    run: Literal["in-process", "isolated"]
    unenforced: bool = False  # it asks to be confined, and nothing on this machine can do that
    scripts: bool = False  # it has TypeScript, which earlier releases of the host left unrun
    runs: str = ""  # its hooks, servers and shell lines, as a list in words

    def beyond(self, earlier: "Grant") -> list[str]:
        """What this allows that the earlier grant did not."""
        if not self.has_code:
            return []
        if not earlier.has_code:
            return [f"to run {self.runs or 'code'}"]
        more = ["to run without a sandbox"] if (earlier.run, self.run) == ("isolated", "in-process") else []
        more += ["to run TypeScript"] * (self.scripts and not earlier.scripts)
        more += [
            f"to run {kind}" for kind in self.runs.split(", ") if kind not in ("", *earlier.runs.split(", "))
        ]
        if earlier.permissions is None:
            return more
        if self.permissions is None:
            return ["full access"]
        both = dict(narrowed(earlier.permissions, self.permissions))
        if "*" in earlier.permissions["network"]:  # which, unlike a name, reaches no private address
            both["network"] = []
        had = _items(earlier.permissions) + _items(both)
        return more + [item for item in _items(self.permissions) if item not in had]

    def __str__(self) -> str:
        if not self.has_code:
            return "runs no code of its own"
        if self.permissions is None:
            return "full access"
        if self.unenforced:
            how = f"{NOT_ENFORCED}: it runs with full access"
        elif self.run == "in-process":
            how = "not confined: policy runs it in process"
        else:
            how = "isolated by Seatbelt, which is untested" if sandbox.enforcer() == "seatbelt" else self.run
        also = f", besides its {self.runs}" * bool(self.runs)
        return f"{'; '.join(_items(self.permissions)) or 'none'} ({how}){also}"

    def explained(self) -> list[str]:
        """The permissions whose names do not speak for themselves."""
        if not (self.has_code and self.permissions):
            return []
        shell = ["hooks and shell lines may start programs, in the same sandbox"] * (
            self.runs not in ("", "MCP servers")
        )
        chosen = [entry for entry in self.permissions["network"] if entry.startswith("$")]
        return (
            shell
            + [f"{name}: {AGENT_PERMISSIONS[name]}" for name in self.permissions["agent"]]
            + [f"{entry}: reach the host of a URL that you put in {entry[1:]}" for entry in chosen]
        )


def grant_of(name: str, facts: Contents, verdict: Verdict, wanted: Permissions | None) -> Grant:
    """`wanted` is what the settings confine it to: that is enforced, or else it does not run."""
    permissions = facts.permissions
    if facts.has_code:
        permissions, verdict = _confined(permissions, wanted, verdict, "the settings")
    grant = grant_for(name, facts.has_code, permissions, verdict)
    return replace(grant, scripts=bool(facts.scripts), runs=", ".join(facts.runs))


def server_grant(name: str, wanted: Permissions | None, verdict: Verdict) -> Grant:
    """An MCP server has no manifest, so its entry alone says what it may touch."""
    return grant_for(name, True, *_confined(None, wanted, verdict, "mcp.json"))


def _confined(
    own: Permissions | None, wanted: Permissions | None, verdict: Verdict, where: str
) -> tuple[Permissions | None, Verdict]:
    limits = [each for each in (own, wanted, *verdict.limits) if each is not None]
    if wanted is not None:
        verdict = verdict._replace(run="isolated", rule=f"its `permissions` in {where}")
    return reduce(narrowed, limits) if limits else None, verdict


def grant_for(name: str, has_code: bool, permissions: Permissions | None, verdict: Verdict) -> Grant:
    if not has_code or verdict.run == "in-process" or (permissions is None and verdict.run is None):
        return Grant(has_code, permissions, "in-process")
    if sandbox.enforcer():
        return Grant(has_code, permissions or parse_permissions({}, name), "isolated")
    if verdict.run == "isolated":
        raise PiError(
            f"{name} is refused by {verdict.rule}: it must run isolated, and that is {NOT_ENFORCED}",
            "Install bubblewrap, or use a system that has a sandbox.",
        )
    return Grant(has_code, permissions, "in-process", unenforced=True)


def _items(permissions: Permissions) -> list[str]:
    lists = [f"{key} {value}" for key, values in permissions.items() if key != "process" for value in values]
    return lists + ["process"] * permissions["process"]
