"""From the signatures that came with an artefact to its signer, under one trusted root and set of keys."""

import base64
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pi_common.signatures import Signer, Unverifiable, approval_text, load_root, verify_bundle
from pi_sdk.errors import PiError
from pi_sdk.records import record

if TYPE_CHECKING:
    from sigstore.models import TrustedRoot

# One of {"bundle": a Sigstore bundle, "subject": what it must name}, {"git": a signed object, in base64}
# and {"approval": a Sigstore bundle over the `approval_text` of the commit}.
Evidence = Mapping[str, Any]
MAX_SIGNED_BYTES = 1 << 30


@record
class Verified:
    """An archive whose signatures have been checked. Only this can enter the store."""

    archive: Path
    evidence: Sequence[Evidence]
    signers: tuple[Signer, ...]
    doubt: str | None  # why a signature that is present proves nothing


class Verifier:
    """Checks signatures against policy's keys and one Sigstore trusted root, which is loaded on first use."""

    def __init__(self, keys: Sequence[str], trusted_root: Path | None, *, offline: bool) -> None:
        self._keys = keys
        self._root_file = trusted_root
        self._offline = offline
        self._root: TrustedRoot | None = None
        self._loading = threading.Lock()

    def verify(
        self, archive: Path, evidence: Sequence[Evidence], commit: str | None = None, tag: str | None = None
    ) -> Verified:
        """Check each of an archive's signatures. Raises BadSignature if any one is wrong."""
        signers, doubt = [], None
        for item in evidence:
            try:
                signers.append(self._signer(archive, item, commit or "", tag))
            except Unverifiable as error:
                doubt = error.message
        return Verified(archive, evidence, tuple(signers), doubt)

    def signers_of(self, data: bytes, bundle: Mapping[str, Any]) -> list[Signer]:
        """Return the signer of some bytes in a list, which is empty if its key is not known here."""
        with suppress(Unverifiable):
            keys = [key for key in self._keys if "BEGIN PUBLIC KEY" in key]
            return [verify_bundle(data, bundle, keys=keys, root=self._trusted_root)]
        return []

    def _signer(self, archive: Path, item: Evidence, commit: str, tag: str | None) -> Signer:
        if "git" in item:
            from pi_host.security.signatures.git import verify_object

            return verify_object(base64.b64decode(item["git"]), commit=commit, tag=tag, keys=self._keys)
        keys = [key for key in self._keys if "BEGIN PUBLIC KEY" in key]
        if "approval" in item:
            return verify_bundle(approval_text(commit), item["approval"], keys=keys, root=self._trusted_root)
        data = read_signed(archive)
        return verify_bundle(
            data, item["bundle"], keys=keys, root=self._trusted_root, subject=item["subject"]
        )

    def _trusted_root(self) -> "TrustedRoot":
        with self._loading:
            self._root = self._root or load_root(self._root_file, offline=self._offline)
            return self._root


def read_signed(file: Path) -> bytes:
    """Read a file that is to be signed or checked. It is held in memory, so its size is limited."""
    if file.stat().st_size > MAX_SIGNED_BYTES:
        raise PiError(f"{file}: larger than the limit of {MAX_SIGNED_BYTES >> 30} GiB for a signed file")
    return file.read_bytes()
