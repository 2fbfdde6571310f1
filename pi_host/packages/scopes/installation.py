"""What a scope's state remembers of one installed package."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, Self

from pi_common.signatures import Signer
from pi_host.packages.lock import Pin
from pi_host.packages.scopes.files import Snapshot
from pi_host.security.gate.candidate import Subject
from pi_host.security.gate.grants import Grant
from pi_sdk.records import record


@record
class Installation:
    """One package or library that is installed, with the grant that its user agreed to."""

    pin: Pin
    spec: str
    key: str | None  # in the store; none for a folder
    location: str  # of a folder or wheel
    origins: Sequence[str]
    signer: Signer | None  # as verified on this machine, which the lock's word is not
    members: Sequence[str]
    needs: Sequence[str]
    grant: Grant  # as agreed to
    tree: str | None = None  # in the store: a copy of it with its npm dependencies, which is what loads
    built: Sequence[str] = ()  # those whose install scripts were allowed
    has_unknown_signer: bool = False  # it is signed, and by nobody who can be checked here
    terms: Sequence[Mapping[str, Any]] = ()  # what each `bundle` that lists it says of it
    has_settings: bool = False
    served_by: str = ""  # the URL of its index or npm registry, if it has settings
    # From npm: "default" for the user's usual one, whichever mirror that is, or else a URL.
    registry: str = ""

    @property
    def signed_by(self) -> str:
        """Its signer, or the lack of one, in words."""
        return str(self.signer or ("a key that is not known here" if self.has_unknown_signer else "unsigned"))

    @property
    def subject(self) -> Subject:
        """What policy's patterns and signers go by."""
        return Subject(self.pin.name, self.pin.version, self.origins, self.signer)

    @property
    def identity(self) -> str:
        """A name that stays the same from version to version, and differs for a namesake from elsewhere."""
        if self.pin.server:
            return server_identity(self.pin.id)
        if self.registry:
            return f"{self.pin.id} {self.registry}"
        is_wheel_file = self.key is not None and self.origins[0].startswith("path:")
        return " ".join([self.pin.id] if is_wheel_file else self.origins[:2])

    @property
    def data_name(self) -> str | None:
        """The name of its data folder. A library has none, and a package's server uses the package's."""
        if not self.pin.server:
            return None if self.pin.library else self.pin.name
        return f"mcp-{self.pin.server}" if self.pin.requested and "/" not in self.pin.server else None

    def table(self) -> dict[str, Any]:
        """Return the installation as a scope's state holds it."""
        signer = self.signer and asdict(self.signer)
        optional = ("terms", "has_settings", "served_by", "registry")
        own = {key: value for key, value in vars(self).items() if value or key not in optional}
        return own | {"pin": self.pin.table(), "signer": signer, "grant": self.grant.table()}

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Self:
        """Rebuild an installation from what `table` gave."""
        parsed = {
            "pin": Pin.from_table(table["pin"], "the installed state"),
            "signer": table["signer"] and Signer(**table["signer"]),
            "grant": Grant.from_table(table["grant"]),
        }
        return cls(**{**table, **parsed})


def config_in(terms: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return the values that these bundles' terms give to a package's settings. A later bundle's win."""
    return {key: value for each in terms for key, value in each.get("config", {}).items()}


def server_identity(code: str) -> str:
    """Return the identity of an MCP server, from its package's id or, with none, the folder that lists it."""
    return f"server:{code}"


def installations(snapshot: Snapshot | None, server: str | None = None) -> dict[str, Installation]:
    """Map each id to its installation: those of one MCP server or, with no server named, of the packages."""
    tables = snapshot.packages.values() if snapshot else ()
    own = (table for table in tables if table["pin"].get("server") == server)
    return {table["pin"]["id"]: Installation.from_table(table) for table in own}


def all_installations(snapshot: Snapshot | None) -> dict[str, Installation]:
    """Map each `Pin.slot` to its installation, for the packages and the servers together."""
    tables = snapshot.packages if snapshot else {}
    return {slot: Installation.from_table(table) for slot, table in tables.items()}
