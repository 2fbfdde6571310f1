"""One package or server as `pi list --json`, `pi info` and `/packages` show it."""

from collections.abc import Collection
from typing import Any

from pi_common.analysis.file_kinds import scripts_in
from pi_common.permissions import table_of
from pi_host.packages.load.status import PackageStatus
from pi_host.packages.resolve.consent import access_in_words, left_out, resource_names


def row_of(status: PackageStatus, installed: Collection[str] = ()) -> dict[str, Any]:
    """Describe a package as JSON. `installed` names the other packages, which some of its parts need."""
    item, facts, grant = status.installation, status.facts, status.grant
    permissions = facts.permissions
    if grant and (status.leeway.has_entry or status.is_server):
        permissions = grant.permissions
    return {
        "name": status.name,
        "kind": "server" if status.is_server else "package",
        "version": status.version,
        "release": item.pin.release if item and item.key else status.version or "-",
        "commit": item and item.pin.commit,
        "source": status.spec,
        "scope": status.scope,
        "path": str(status.folder) if facts.is_package or (status.is_server and item) else None,
        "broughtBy": _brought_by(status),
        "level": status.level,
        "signer": str(item.signer) if item and item.signer else None,
        "permissions": table_of(permissions),
        "access": grant and access_in_words(grant, scripts_in(status.top, facts) if status.whole else ()),
        "run": grant and grant.run,
        "resources": resource_names(facts),
        "leftOut": left_out(facts, installed),
        "notRun": list(status.unrun),
        "dependencies": list(item.pin.dependencies) if item else [],
        "loads": not status.problem,
        "remarks": remarks_on(status),
    }


def remarks_on(status: PackageStatus) -> list[str]:
    """List what there is to say of a package besides its name, source and access."""
    remarks = []
    if bundle := _brought_by(status):
        remarks.append(f"brought by {bundle}")
    if status.problem:
        remarks.append(f"not loaded: {status.problem}")
    if status.warning:
        remarks.append(status.warning)
    return remarks + status.notes


def _brought_by(status: PackageStatus) -> str | None:
    item, root = status.installation, status.root
    return root.spec if root and item and not item.pin.requested else None
