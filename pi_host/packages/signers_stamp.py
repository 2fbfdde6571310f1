"""Remembering under which `signers` a scope's installed releases were last looked over."""

from pi_host.config.places import Places
from pi_host.security.gate.rules import Rules
from pi_sdk.files import write_atomically


class SignersStamp:
    """A small file in the cache, so that a start learns that nothing is due without reading a state."""

    def __init__(self, places: Places, scope: str, rules: Rules) -> None:
        self._state = places.state_path(scope, places.agent_dir if scope == "user" else places.project_dir)
        self._path = places.cache_dir / "signers" / self._state.stem
        self._signers = rules.signers_fingerprint.encode()

    @property
    def is_stale(self) -> bool:
        """Whether the scope has packages, and policy lists other signers than when they were looked over."""
        if not (self._signers and self._state.exists()):
            return False
        try:
            return self._path.read_bytes() != self._signers
        except OSError:
            return True

    def renew(self) -> None:
        """Record that they have been looked over under today's signers."""
        write_atomically(self._path, self._signers, durable=False)
