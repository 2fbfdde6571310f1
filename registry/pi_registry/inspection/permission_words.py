"""What a package asks for, in words."""

from collections.abc import Mapping
from typing import Any

from pi_common.permissions import AGENT_PERMISSIONS

FULL_ACCESS = "Full access: it can do whatever you can"


def describe_permissions(contents: Mapping[str, Any]) -> list[str]:
    """Word each permission that a release's description asks for, one to a line."""
    asked = contents.get("permissions")
    if asked is None:
        return [FULL_ACCESS] if contents.get("hasCode") else []
    lines = [
        f"Read {path.removesuffix(':read')}" if path.endswith(":read") else f"Read and write {path}"
        for path in asked["filesystem"]
    ]
    lines += map(_reach, asked["network"])
    lines += [f"Use the secret {name}" for name in asked["credentials"]]
    lines += [AGENT_PERMISSIONS[name].capitalize() for name in asked["agent"]]
    if asked["process"]:
        lines.append("Run programs")
    return lines


def describe_reach(contents: Mapping[str, Any] | None) -> str:
    """Word in one line all that a release asks for, as its bundle's page shows it."""
    if not contents:
        return "It has only a source archive, so what it asks for is not known"
    if contents.get("hasCode"):
        return "; ".join(describe_permissions(contents)) or "Runs isolated, with no permissions"
    if contents.get("packages"):
        return "A bundle, whose members have their own permissions"
    return "No extension, server, hook or shell line"


def _reach(host: str) -> str:
    if host.startswith("$--"):
        return f"Reach the host that you give with the flag {host[1:]}, if you do"
    if host.startswith("$"):
        return f"Reach the hosts that you name in the environment variable {host[1:]}, if you set it"
    return "Reach any public host" if host == "*" else f"Reach {host}"
