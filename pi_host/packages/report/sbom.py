"""The locks as a CycloneDX 1.6 bill of materials. The same locks, installed, give the same document."""

import base64
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pi_host.packages.lock import Pin
from pi_host.packages.report.licences import InstalledLicences
from pi_host.packages.scopes.locked import Locked
from pi_host.packages.sources.host import HOST, environment
from pi_host.packages.sources.parsing import kind_of

_ROOT = "root"


def bill_of_materials(
    name: str, scopes: Sequence[Locked], unlocked: Iterable[dict[str, Any]] = ()
) -> dict[str, Any]:
    """Describe these locks as one CycloneDX document. `unlocked` are further components, in no lock."""
    components, dependencies, roots = [], [], []
    for locked in map(Locked.with_modules, scopes):
        grants = locked.confinements() if locked.server else {}
        licences = InstalledLicences(locked)
        refs: dict[str, list[str]] = {}
        for pin in locked.pins:
            for key in (pin.id, f"{pin.id}@{pin.version}"):
                refs.setdefault(key, []).append(_ref(locked, pin))
        for pin in locked.pins:
            shown = replace(pin, server=locked.server, permissions=grants.get(pin.id, pin.permissions))
            component = _component(shown, locked.scope.name, licences.of(pin))
            components.append({"bom-ref": _ref(locked, pin), **component})
            needs = sorted({ref for id_ in pin.dependencies for ref in refs.get(id_, ())})
            dependencies.append({"ref": _ref(locked, pin), "dependsOn": needs})
            roots += [_ref(locked, pin)] if pin.requested else []
    for component in unlocked:
        components.append(component)
        roots.append(component["bom-ref"])
    tool = {"type": "application", "name": HOST, "version": environment().get(HOST, "")}
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "tools": {"components": [tool]},
            "component": {"type": "application", "bom-ref": _ROOT, "name": name},
        },
        "components": components,
        "dependencies": [{"ref": _ROOT, "dependsOn": roots}, *dependencies],
    }


def properties(facts: Mapping[str, object]) -> list[dict[str, str]]:
    """Spell facts as a component's properties. Those with no value are left out."""
    return [{"name": f"pi:{key}", "value": str(value)} for key, value in facts.items() if value]


def _ref(locked: Locked, pin: Pin) -> str:
    server = f"mcp:{locked.server}:" if locked.server else ""
    return f"{locked.scope.name}:{server}{pin.id}@{pin.commit or pin.release}"


def _component(pin: Pin, scope: str, licences: list[dict[str, Any]]) -> dict[str, Any]:
    access = json.dumps(pin.permissions.table()) if pin.permissions else "full access"
    facts = {
        "scope": scope,
        "mcpServer": pin.server,
        "index": pin.index,
        "signer": pin.signer,
        "permissions": None if pin.library else access,
        "digest": pin.digest,
    }
    component = {
        "type": "library",
        "name": pin.name,
        "version": pin.version or pin.commit,
        "purl": kind_of(pin).package_url(pin),
        "hashes": [_hash(value) for value in dict.fromkeys(pin.files.values() or filter(None, [pin.digest]))],
        "properties": properties(facts),
        "licenses": licences,
    }
    return {key: value for key, value in component.items() if value}


def _hash(value: str) -> dict[str, str]:
    if value.startswith("sha256:"):
        return {"alg": "SHA-256", "content": value.removeprefix("sha256:")}
    algorithm, _, encoded = value.partition("-")
    return {"alg": f"SHA-{algorithm[3:]}", "content": base64.b64decode(encoded + "==").hex()}
