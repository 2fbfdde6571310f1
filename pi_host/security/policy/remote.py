"""A policy that another `extends`: fetched, checked against its key, and kept for a stated time."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pi_host.config.logins import login_entry, variable_token
from pi_host.config.places import Places
from pi_sdk.errors import PiError
from pi_sdk.files import format_json, parse_json, read_json, write_atomically
from pi_sdk.text import not_utf8

MAX_BYTES = 1 << 20
SECONDS = 10


class RemotePolicy(NamedTuple):
    """A policy at a URL, the key that must have signed it, and this machine's copy."""

    url: str
    key: str  # PEM; the first of the policy's keys that this machine was given
    max_age_hours: float
    places: Places

    @property
    def path(self) -> Path:
        """The file that holds this machine's copy."""
        return self.places.agent_dir / "policies" / f"{_hash(self.url)[:32]}.json"

    @property
    def age(self) -> float:
        """The copy's age in seconds. One that was changed, or that another key signed, is infinitely old."""
        kept = self._kept()
        is_sound = kept.get("seal") == _hash(f"{self.key}{kept.get('text')}{kept.get('fetched')}")
        return abs(time.time() - kept["fetched"]) if is_sound else float("inf")

    def text(self) -> str:
        """Return the policy's text. This waits for the network only if there is no copy young enough."""
        if self.age <= self.max_age_hours * 3600:
            return str(self._kept()["text"])
        try:
            return self.refresh()
        except PiError as error:
            raise PiError(
                f"there is no copy of the policy {self.url} under {self.max_age_hours:g} hours old: "
                + error.message,
                "If it could not be reached, get to where it can be, or run `pi login`. Else tell its owner.",
            ) from None

    def refresh(self) -> str:
        """Fetch the policy, check its signature and its serial, keep a copy, and return its text."""
        data, bundle = self._download()
        kept = self._kept()
        handovers = self._check_signature(data, bundle, kept)
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise not_utf8("the policy", error) from None
        serial = parse_json(text, Path("the policy")).get("serial", 0)
        if type(serial) is not int or serial < 0:
            raise PiError("its `serial` must be a whole number, 0 or more")
        replaced = [*kept.get("replaced", ())]
        if kept.get("text", text) != text:
            replaced.append(_hash(kept["text"]))
        if serial < kept.get("serial", 0) or _hash(text) in replaced:
            raise PiError(
                "the server has an older one than this machine has seen; a new one needs a higher `serial`"
            )
        now = time.time()
        record = {"version": 1, "url": self.url, "text": text, "serial": serial, "replaced": replaced}
        record |= {"fetched": now, "seal": _hash(f"{self.key}{text}{now}"), "handovers": handovers}
        with suppress(OSError):  # in a read-only home it is fetched at every start
            write_atomically(self.path, format_json(record), 0o600)
        return text

    def _check_signature(self, data: bytes, bundle: bytes, kept: dict[str, Any]) -> list[Any]:
        """Raise unless the newest key signed the policy. Return the handovers to remember.

        Those that this machine has heard of are followed first, so that no earlier key can undo them.
        """
        from pi_common.signatures import key_signer
        from pi_host.security.signatures.handovers import check_signed_by, follow, handovers_in, is_signed_by

        signature = parse_json(bundle.decode("utf-8-sig", "replace"), Path("its signature"))
        try:
            key_signer(self.key)
        except PiError as error:
            raise PiError(f"the `key` of `extends`: {error.message}") from None
        heard, served = handovers_in(kept), []
        with suppress(PiError):  # which is reported once the signature is known to be good
            served = handovers_in(parse_json(data.decode("utf-8-sig", "replace"), Path("the policy")))
        chain = follow(self.key, [*heard, *served])
        *retired, newest = chain.keys
        for key in retired:
            if is_signed_by(key, data, signature):
                raise PiError(f"it is signed by {key_signer(key)}, which has handed over to another key")
        check_signed_by(newest, data, signature)
        return heard + [each for each in chain.handovers if each not in heard]

    def _kept(self) -> dict[str, Any]:
        try:
            return read_json(self.path)
        except PiError:
            return {}

    def _variable_token(self) -> str | None:
        named = list(self.places.indexes)
        for folder in (self.places.agent_dir, self.places.project_dir):
            with suppress(PiError, AttributeError):
                named += map(str, read_json(folder / "settings.json").get("packageIndexes", {}).values())
        return variable_token(self.places.env, self.url, (each for each in named if "://" in each))

    def _download(self) -> tuple[bytes, bytes]:
        """Return the policy and its signature. It is tried even offline, as nothing starts without it."""
        from pi_host.web.network import HttpError, Network, basic_auth, users_rules

        login = read_json(self.places.agent_dir / "auth.json").get(login_entry(self.url))
        token = login.get("key") if isinstance(login, dict) else self._variable_token()
        headers = basic_auth("__token__", token) if token else {}
        try:
            with Network(offline=False, rules=users_rules(self.places), hurry_seconds=SECONDS) as network:
                policy = network.content(self.url, headers, MAX_BYTES)
                return policy, network.content(f"{self.url}.sigstore.json", headers, MAX_BYTES)
        except HttpError as error:
            if token or not self.places.env.get("PI_REGISTRY_TOKEN"):
                raise
            why = "and got no PI_REGISTRY_TOKEN, as PI_REGISTRY_URL does not name it"
            raise PiError(f"{error.message}, {why}") from None


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
