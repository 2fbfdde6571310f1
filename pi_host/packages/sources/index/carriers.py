"""A signature on an index that keeps only wheels: a small wheel beside the signed one, for no platform."""

import base64
import hashlib
import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

from pi_host.web.network import MAX_SIGNATURE_BYTES
from pi_sdk.errors import PiError

_PLATFORM = "-py3-none-sigstore_"
_BUNDLE = "signature.sigstore.json"


def is_carrier(name: str, of: str = "") -> bool:
    """Say whether a file's name is a carrier's.

    With `of`, it must carry the signature of the file with that hash.
    """
    return f"{_PLATFORM}{of.removeprefix('sha256:')[:16]}" in name


def carrier(wheel: Path, sha256: str, bundle: dict[str, Any]) -> tuple[str, bytes]:
    """Wrap a signature in a wheel, and return its name, which differs for each signer, and its bytes."""
    release, material = "-".join(wheel.name.split("-")[:2]), bundle.get("verificationMaterial")
    signer = hashlib.sha256(json.dumps(material, sort_keys=True).encode()).hexdigest()[:8]
    name, info = f"{release}{_PLATFORM}{sha256[:16]}_{signer}.whl", f"{release}.dist-info"
    tag = name.removeprefix(f"{release}-").removesuffix(".whl")
    files = {
        f"{info}/METADATA": metadata_of(wheel),  # a resolver may read a release's from any of its wheels
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n".encode(),
        _BUNDLE: json.dumps(bundle).encode(),
    }
    record = [f"{path},sha256={_digest(data)},{len(data)}\n" for path, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for path, data in files.items():
            archive.writestr(zipfile.ZipInfo(path), data)
    return name, content.getvalue()


def metadata_of(wheel: Path) -> bytes:
    """Read a wheel's METADATA file."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            [name] = [
                n
                for n in archive.namelist()
                if n.partition(".dist-info/")[2] == "METADATA" and n.count("/") == 1
            ]
            return archive.read(name)
    except (zipfile.BadZipFile, ValueError):
        raise PiError(f"{wheel} is not a wheel with one METADATA") from None


def carried(file: Path, name: str) -> Any:
    """Read the signature that a carrier holds."""
    try:
        with zipfile.ZipFile(file) as archive, archive.open(_BUNDLE) as bundle:
            return json.loads(bundle.read(MAX_SIGNATURE_BYTES))
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, RuntimeError, EOFError):
        raise PiError(f"{name} on its index should hold a signature, and does not") from None


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
