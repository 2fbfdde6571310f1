"""Adding a signature to a release that a registry has."""

import json
from pathlib import Path
from typing import Any

from pi_common.signatures import approval_text
from pi_host.packages.prompts import has_terminal
from pi_host.packages.registry_client import Registry
from pi_host.security.signatures.public_keys import read_public_key


def signatures_for(
    registry: Registry,
    package: Any,
    key: Path | None,
    trust_config: Path | None = None,
    public_key: Path | None = None,
) -> dict[str, Any]:
    """Sign each file of a release, or its commit, with a key or else as an identity. Nothing is sent yet."""
    from pi_host.security.signatures.signing import sign_keyless, sign_with_key

    found, commit = {}, (package.get("mirror") or {}).get("commit")
    for file in package["files"]:
        if commit:
            data = approval_text(commit)
        else:
            data = registry.download(package["name"], file["filename"], file["sha256"])
        if key:
            bundle = sign_with_key(data, key)
        else:
            bundle = sign_keyless(data, browser=has_terminal(), trust_config=trust_config)
        found[file["filename"]] = {
            "bundle": json.loads(bundle),
            "public_key": public_key and read_public_key(public_key)[0],
        }
    return found


def attach(registry: Registry, package: Any, signatures: dict[str, Any]) -> list[str]:
    """Send what `signatures_for` made, and return a line about each file."""
    lines = []
    for filename, body in signatures.items():
        answer = registry.api("POST", "packages", package["name"], "files", filename, "signatures", json=body)
        shown = filename.partition("_")[2] if package.get("mirror") else filename
        verb = f"Signed {shown} as {answer['role']}" if answer["created"] else f"{shown} was already signed"
        lines.append(f"{verb}, by {answer['signers'][0]['name']}")
    return lines
