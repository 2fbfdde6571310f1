"""Who signed a git tag or commit. The checking is done by `ssh-keygen` and `gpg`, as in git itself."""

import base64
import hashlib
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from pi_common.signatures import BadSignature, Signer, Unverifiable
from pi_host.security.programs import find_program
from pi_sdk.errors import PiError

PGP_KEY = "-----BEGIN PGP PUBLIC KEY BLOCK-----"


def split_signature(raw: bytes) -> tuple[bytes, bytes]:
    """Split a tag or commit object into what was signed and the signature, which may be empty."""
    if raw.startswith(b"object "):
        starts = [m.start() for m in re.finditer(rb"^-----BEGIN (\w+ SIGNATURE|SIGNED MESSAGE)", raw, re.M)]
        return (raw[: starts[-1]], raw[starts[-1] :]) if starts else (raw, b"")
    header = re.search(rb"^gpgsig (.*\n(?: .*\n)*)", raw[: raw.find(b"\n\n") + 1], re.M)
    if not header:
        return raw, b""
    return raw[: header.start()] + raw[header.end() :], header[1].replace(b"\n ", b"\n")


def verify_object(raw: bytes, *, commit: str, tag: str | None, keys: Sequence[str]) -> Signer:
    """Return the signer of a git object, which must be this commit or the tag of this name on it."""
    payload, signature = split_signature(raw)
    if raw.startswith(b"object "):
        if not payload.startswith(f"object {commit}\ntype commit\ntag {tag}\n".encode()):
            raise BadSignature(f"the signed tag was made for another name or commit than {tag}")
    elif hashlib.sha1(b"commit %d\0%b" % (len(raw), raw)).hexdigest() != commit:
        raise BadSignature("the signature is for another commit")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "signature")
        file.write_bytes(signature)
        if signature.startswith(b"-----BEGIN SSH"):
            return _verify_ssh(payload, file)
        if signature.startswith(b"-----BEGIN PGP"):
            return _verify_pgp(payload, file, [key for key in keys if PGP_KEY in key])
    raise Unverifiable("its git signature is neither SSH nor OpenPGP")


def ssh_signer(line: str) -> Signer:
    """Return the signer that an OpenSSH public key stands for."""
    blob = re.search(r"(?:ssh|ecdsa|sk)-\S+\s+(AAAA(?:[\w+/]{4})*(?:[\w+/]{2}==|[\w+/]{3}=)?)(?!\S)", line)
    if not blob:
        raise PiError("not a PEM, OpenSSH or OpenPGP public key")
    if not _is_whole(key := base64.b64decode(blob[1])):
        raise PiError("an OpenSSH public key with a part missing or added", "Copy it again, as one line.")
    digest = hashlib.sha256(key).digest()
    return Signer(f"ssh:SHA256:{base64.b64encode(digest).decode().rstrip('=')}")


def pgp_signer(armored: str) -> Signer:
    """Return the signer that an OpenPGP public key stands for."""
    with tempfile.TemporaryDirectory() as folder:
        shown = _gpg(folder, "--with-colons", "--show-keys", stdin=armored.encode())
    if not (fingerprint := re.search(r"^fpr:+(\w+):", shown, re.M)):
        raise PiError("not a valid OpenPGP public key")
    return Signer(f"pgp:{fingerprint[1]}")


def _is_whole(ssh_key: bytes) -> bool:
    """Say whether an SSH key has all its fields.

    Each is led by its length, and the first is the key's kind.
    """
    fields, end = [], 0
    while end < len(ssh_key):
        start, end = end + 4, end + 4 + int.from_bytes(ssh_key[end : end + 4])
        fields.append(ssh_key[start:end])
    kind = fields[0]
    count = 3  # of RSA and ECDSA
    if b"ed25519" in kind:
        count = 2
    elif b"dss" in kind:
        count = 5
    if kind.startswith(b"sk-"):  # a security key adds its application
        count += 1
    return (end, len(fields)) == (len(ssh_key), count) or b"-cert-" in kind  # which has other fields too


def _verify_ssh(payload: bytes, signature: Path) -> Signer:
    try:
        program = find_program("ssh-keygen")
    except PiError as error:
        raise Unverifiable(error.message) from None
    command = [program, "-Y", "check-novalidate", "-n", "git", "-s", str(signature)]
    done = subprocess.run(command, input=payload, capture_output=True)
    fingerprint = re.search(rb"SHA256:\S+", done.stdout)
    if done.returncode or not fingerprint:
        raise BadSignature("the SSH signature does not verify")
    return Signer(f"ssh:{fingerprint[0].decode()}")


def _verify_pgp(payload: bytes, signature: Path, keys: Sequence[str]) -> Signer:
    status = ""
    if keys:
        home = str(signature.parent)
        _gpg(home, "--import", stdin="\n".join(keys).encode())
        status = _gpg(home, "--status-fd=1", "--verify", str(signature), "-", stdin=payload)
    if re.search(r"^\[GNUPG:\] (BADSIG|REVKEYSIG) ", status, re.M):
        raise BadSignature("the OpenPGP signature does not verify, or its key is revoked")
    valid = re.search(r"^\[GNUPG:\] VALIDSIG .* (\w+)$", status, re.M)
    if not valid or not re.search(r"^\[GNUPG:\] GOODSIG ", status, re.M):
        raise Unverifiable("it is signed with an OpenPGP key that is not known here, or has expired")
    return Signer(f"pgp:{valid[1]}")


def _gpg(home: str, *args: str, stdin: bytes) -> str:
    command = [find_program("gpg"), "--batch", "--no-options", "--no-autostart", "--homedir", home, *args]
    return subprocess.run(command, input=stdin, capture_output=True).stdout.decode(errors="replace")
