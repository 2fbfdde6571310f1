"""`pi check --write-permissions`: adding to `pi.toml` the grant that an install would propose."""

import os
import tempfile
from pathlib import Path

import tomlkit

from pi_common.analysis.reading import analyse
from pi_common.archives import unpack
from pi_common.layouts.reading import read_wheel
from pi_common.manifest import API
from pi_common.permissions import Permissions
from pi_host.authoring.pack import build, package_facts
from pi_host.config.places import Places
from pi_host.packages.proposals.files import Surroundings
from pi_host.packages.proposals.least import Proposal, propose
from pi_sdk.errors import PiError
from pi_sdk.files import write_atomically
from pi_sdk.text import read_text


def declare_permissions(top: Path) -> list[str]:
    """Add what a package's code is seen to need to its `[permissions]`. Return what to tell the author.

    Nothing is taken away, since the author may know of a need that reading misses.
    """
    if top.is_file():
        raise PiError(f"{top} cannot be written to", "Name the package's folder.")
    facts = package_facts(top)
    if not facts.has_code:
        return ["It has no code, so it needs no permissions."]
    proposal = _proposal(top)
    if proposal.obstacles:
        raise PiError(
            f"no permissions were written, as it cannot work confined: {'; '.join(proposal.obstacles)}",
            "Without [permissions], its users are told so, and are asked for full access.",
        )
    declared, file = facts.permissions or Permissions(), top / facts.root / "pi.toml"
    own_secrets = Permissions(credentials=tuple(facts.settings))  # which need no permission
    more = proposal.permissions.minus(declared).minus(own_secrets)
    if more.words() or facts.permissions is None:
        _add(file, more)
        said = [f"Added to {file}: {', '.join(more.as_typed()) or 'an empty [permissions]'}"]
    else:
        said = [f"{file} already allows all that the code is seen to need."]
    return said + [f"With these permissions it cannot {lack}." for lack in proposal.lacks]


def _proposal(top: Path) -> Proposal:
    """Read the wheel, which lacks the tests and tools that users never run."""
    with tempfile.TemporaryDirectory() as scratch:
        unpacked = Path(scratch, "wheel").resolve()
        unpack(build(top, Path(scratch)), unpacked, is_wheel=True)
        packed = read_wheel(unpacked)
        return propose(packed.name or top.name, analyse(unpacked, packed), Surroundings(Places.find(), {}))


def _add(file: Path, more: Permissions) -> None:
    """Add permissions to a manifest, and keep its comments, its order and its line endings."""
    if file.exists() and not os.access(file, os.W_OK):
        raise PiError(f"{file} is read-only")
    text = read_text(file) if file.exists() else f"api = {API}\n"
    newline = "\r\n" if file.exists() and b"\r\n" in file.read_bytes() else "\n"
    document = tomlkit.parse(text.replace("\r\n", "\n"))
    table = document.setdefault("permissions", tomlkit.table())
    for key, value in more.as_written().items():
        if isinstance(value, list) and key in table:
            table[key].extend(value)
        else:
            table[key] = value
    write_atomically(file, tomlkit.dumps(document).replace("\n", newline).encode())
