"""Another agent's things as CycloneDX components. No lock says what their bytes or dependencies are."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

from pi_host.packages.elsewhere.describing import source_of
from pi_host.packages.elsewhere.items import Item
from pi_host.packages.elsewhere.servers import fetched_by
from pi_host.packages.report.sbom import properties
from pi_host.packages.sources.parsing import kind_of


def components_of(items: Sequence[Item]) -> Iterator[dict[str, Any]]:
    """Yield a component for each item, with a reference of its own."""
    taken = Counter[str]()
    for item in items:
        ref = f"{item.site.scope.name}:unmanaged:{item.kind}:{item.place}:{item.name}"
        taken[ref] += 1  # one event may have several hooks
        yield {"bom-ref": f"{ref}:{taken[ref]}", **_component(item)}


def _component(item: Item) -> dict[str, Any]:
    name = item.name or item.kind
    facts = {
        "scope": item.site.scope.name,
        "unmanaged": item.kind,
        "agents": ", ".join(item.agents),
        "path": item.place,
        "source": source_of(item),
        "mcpServer": name if item.kind == "server" else None,
    }
    component = {
        "type": "file" if item.kind in ("skill", "command", "agent") else "application",
        "name": name,
        "purl": f"pkg:generic/{quote(name, safe='', errors='replace')}",
        "properties": properties(facts),
    }
    fetched = next(fetched_by(item), None) if item.kind == "server" else None
    if fetched:
        component["purl"] = kind_of(fetched).package_url(fetched).removesuffix("@")
    if fetched and fetched.version:
        component["version"] = fetched.version
    return component
