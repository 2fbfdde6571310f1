"""Wheels on this machine, with their signatures beside them."""

import shutil
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pi_common.signatures import attestation_bundles
from pi_host.packages.lock import Pin
from pi_host.packages.sources.host import PYTHON
from pi_host.packages.sources.interface import Source, key_of
from pi_host.packages.store.artefacts import file_hash
from pi_host.security.audit.findings import Finding
from pi_host.security.signatures.verification import Evidence
from pi_sdk.errors import PiError
from pi_sdk.files import read_json

if TYPE_CHECKING:
    from pi_host.security.audit.advisories import Advisory


class LocalWheels:
    """The `Origin` of wheel files."""

    def accepts(self, source: Source, pin: Pin) -> bool:
        """Say whether a pin is of the file that the source names."""
        return pin.kind == "wheel" and Path(source.location).name in pin.files

    def key(self, pin: Pin) -> str:
        """Return the wheel's key in the store."""
        return wheel_key(pin)

    def choose(
        self, sources: Sequence[Source], locked: Collection[Pin] = (), preferred: str = ""
    ) -> Pin | None:
        """Pin the file as it is now, or return None if the sources name different files."""
        from packaging.utils import parse_wheel_filename

        path = _existing(sources[0])
        try:
            name, version, _, _ = parse_wheel_filename(path.name)
        except ValueError:
            raise PiError(f"{path}: not a wheel's name, which is NAME-VERSION-py3-none-any.whl") from None
        pin = Pin(name, sources[0].id, str(version), files={path.name: file_hash(path)})
        return pin if all(self.accepts(source, pin) for source in sources) else None

    def download(self, source: Source, pin: Pin, into: Path) -> Path:
        """Make a private copy, so that what is verified is what is unpacked."""
        return shutil.copyfile(_existing(source), into)

    def evidence(self, source: Source, pin: Pin) -> list[Evidence]:
        """Read the signature and the attestation that lie beside the wheel."""
        bundle, attestation = (
            Path(source.location + end) for end in (".sigstore.json", ".publish.attestation")
        )
        bundles = [read_json(bundle)] if bundle.exists() else []
        bundles += attestation_bundles(read_json(attestation)) if attestation.exists() else []
        return [{"bundle": bundle, "subject": Path(source.location).name} for bundle in bundles]

    def latest(self, source: Source) -> str | None:
        """Return None, as a file has no other releases."""
        return None

    def notices(self, source: Source, pin: Pin) -> list[Finding]:
        """Return nothing, as a file cannot be yanked."""
        return []

    def advisories(self, source: Source, pin: Pin) -> "list[Advisory]":
        """Return nothing, as a file comes with no advisories."""
        return []

    def is_private(self, pin: Pin) -> bool:
        """Say yes, as a file on this machine may be anyone's own."""
        return True


def best_file(pin: Pin) -> str:
    """Return the name of the locked file that suits this Python best. Raises if none does."""
    if not (suitable := suitable_files(pin)):
        raise PiError(f"{pin.name} {pin.version} has no wheel for {PYTHON}", f"Try `pi update {pin.name}`.")
    return suitable[0]


def suitable_files(pin: Pin) -> list[str]:
    """List the locked wheels that suit this Python, best first, and then any source archive."""
    names = sorted(pin.files)
    if len(names) == 1 and names[0].endswith("py3-none-any.whl"):
        return names
    from packaging.tags import parse_tag, sys_tags

    wheels = [name for name in names if name.endswith(".whl") and name.count("-") >= 4]
    by_tag = {tag: name for name in wheels for tag in parse_tag("-".join(name[:-4].split("-")[-3:]))}
    return [by_tag[tag] for tag in sys_tags() if tag in by_tag] + [n for n in names if n not in wheels]


def wheel_key(pin: Pin) -> str:
    """Return a distribution's key in the store. One that is built here has a key for each Python."""
    name = best_file(pin)
    return key_of(name, pin.files[name], None if name.endswith(".whl") else PYTHON)


def _existing(source: Source) -> Path:
    if not Path(source.location).is_file():
        raise PiError(f"{source.location} does not exist")
    return Path(source.location)
