"""What the host will do for a worker: nothing that its permissions do not name."""

import json
import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pi_common.permissions import Permissions
from pi_host.config.places import Places
from pi_host.plugins.extension import Declarations, Extension, SessionFacts
from pi_host.plugins.shapes import is_stream_event, is_texts
from pi_host.security import log
from pi_host.security.sandbox.interface import Profile
from pi_host.security.sandbox.profile import names_secret
from pi_host.security.sandbox.proxy import allows, hosts_for
from pi_sdk import PiError
from pi_sdk.context import FULL_ACCESS, REQUESTS
from pi_sdk.hookspecs import HEARING

MAX_REPORTED = 20
_HARMLESS = ("/dev/", "/proc/", "/sys/")
_WANTED = {
    "read": "to read {}",
    "write": "to write {}",
    "network": "to reach {}",
    "process": "to run {}",
    "credentials": "the secret {}",
}
_USES = {  # the requests that are no method of `ctx`
    "tree": "to read the session",
    "system_prompt": "to read the system prompt",
    "editor_text": "to read what you are typing",
    "say": "to send a message",
    "append_message": "to add a message",
    "child_call": "to have an agent of its own call tools",
    "navigate": "to move in, replace or end the session",
}


class Gate:
    """What stands between a worker and the host. This one lets everything through."""

    denials: Sequence[str] = ()
    profile: Profile | None = None

    def deny(self, kind: str, what: str, wanted: str | None = None) -> str:
        return ""

    def note_attempt(self, kind: str, what: str) -> None:
        """A worker is about to try this. It is a denial if the sandbox is what makes it fail."""
        if not (profile := self.profile) or (kind == "process" and profile.process):
            return
        if kind in ("read", "write"):
            what = os.path.realpath(what)
            is_moot = what.startswith(_HARMLESS) or (kind == "read" and not os.path.lexists(what))
            if (
                is_moot
                or profile.access(what) in (kind, "write")
                or (kind == "read" and what in profile.sealed)
            ):
                return
        self.deny(kind, what)

    def hosts(self) -> list[str]:
        return []

    def facts(self, facts: SessionFacts) -> SessionFacts:
        return facts

    def heard(self, event: dict[str, Any]) -> dict[str, Any]:
        return event

    def check_request(self, method: str, params: dict[str, Any]) -> None:
        pass

    def check_answer(self, event: dict[str, Any], answer: Any) -> None:
        pass

    def checked_item(self, payload: dict[str, Any], item: Any) -> Any:
        return item


class GrantedGate(Gate):
    def __init__(
        self,
        extension: Extension,
        places: Places,
        warn: Callable[[str], None],
        typed_flags: Callable[[], Mapping[str, object]],
    ) -> None:
        self._extension, self._places, self._warn = extension, places, warn
        self._typed_flags = typed_flags
        self._permissions = extension.permissions or Permissions()
        self._flags: set[str] = set()
        self._reported: set[str] = set()
        self._gathered: dict[str, list[str]] | None = None  # while it loads: what it wanted, by remedy
        self.denials: list[str] = []
        self.has_dropped_guard = False  # it has a hook on tool calls, and no permission for that

    def deny(self, kind: str, what: str, wanted: str | None = None) -> str:
        """Tell the user who wanted what, the author which line to add, and the audit log."""
        name, what = self._extension.owner.name, what[:500]
        phrase = wanted or _WANTED[kind].format(what)
        text = self._denial([phrase], remedy := self._remedy(kind, what))
        if len(self.denials) < 10_000:
            self.denials.append(text)
        if text not in self._reported and len(self._reported) < MAX_REPORTED:
            self._reported.add(text)
            if self._gathered is None:
                self._warn(text)
            else:
                self._gathered.setdefault(remedy, []).append(phrase)
            try:
                log.record(self._places, "denied", package=name, permission=kind, wanted=wanted or what)
            except OSError as error:
                self._warn(f"That could not be added to {log.log_path(self._places)}: {error.strerror}")
        return text

    def hosts(self) -> list[str]:
        """Those that it may reach. A flag's default names none, since the package chose that itself."""
        return hosts_for(self._permissions.network, self._typed_flags(), self._places.env)

    def facts(self, facts: SessionFacts) -> SessionFacts:
        """Settings and flags can hold secrets, so a package sees only its own, which are in `config`."""
        if self._extension.owner.scope == "builtin":
            return facts
        flags = {name: value for name, value in facts["flags"].items() if name in self._flags}
        return facts | {"settings": {}, "flags": flags}

    @property
    def may_read_conversation(self) -> bool:
        return "conversation" in self._permissions.agent

    def heard(self, event: dict[str, Any]) -> dict[str, Any]:
        """Anyone may hear of a move in the tree. Its summary is a part of the conversation."""
        if event["type"] == "tool_call":
            self._need("tools", "the hook pi_tool_call")
        if event["type"] == "session_tree" and not self.may_read_conversation:
            return event | {"summaryEntry": None}
        return event

    def narrow(self, declared: Declarations, taken: dict[str, set[str]]) -> Declarations:
        """What it declared, less what it may not have. `taken` has the names that others use."""
        gathered = self._gathered = {}
        try:
            kept = {
                kind: [each for each in things if self._may_declare(kind, each, taken)]
                for kind, things in declared.items()
            }
        finally:
            self._gathered = None
        for remedy, phrases in gathered.items():
            self._warn(self._denial(phrases, remedy))
        self._flags |= {flag["name"] for flag in kept.get("flags", ())}
        return kept

    def check_request(self, method: str, params: dict[str, Any]) -> None:
        self._need(
            REQUESTS[method].permission if method in REQUESTS else "steer",
            _USES.get(method, f"to use ctx.{method}"),
        )
        if method == "draw" and params.get("place") == "keys" and params.get("lines") is not None:
            self._need("conversation", "to watch the keys that you type")
            self._need("steer", "to keep keys from the editor")
        if method == "say" and params.get("expand"):
            self._need(FULL_ACCESS, "to run a command as the user")
        if method == "credential" and params.get("name") not in self._permissions.credentials:
            raise PiError(self.deny("credentials", str(params.get("name"))))

    def check_answer(self, event: dict[str, Any], answer: Any) -> None:
        """Blocking a call takes nothing from anyone. Every other change steers the agent."""
        given = answer.items() if isinstance(answer, dict) else ()
        changes = {k: v for k, v in given if v is not None and (v or event.get(k)) and v != event.get(k)}
        for key in changes.keys() - {"block", "reason", "action"} | (
            {"action"} if changes.get("action") == "handled" else set()
        ):
            self._need(
                "providers" if key in ("headers", "payload") else "steer",
                f"to answer {event['type']} with {key}",
            )
            if key == "input" and event["toolName"] == "bash" and not self._permissions.process:
                raise PiError(self.deny("process", "a command of its own, through a call of bash"))
            if key.endswith("Paths") and not (is_texts(changes[key]) and all(map(self.owns, changes[key]))):
                raise PiError("an isolated extension can add only resources that are inside its package")

    def provider_params(self, provider: str, params: dict[str, Any]) -> dict[str, Any]:
        """For any request on behalf of its provider, whoever's code then sends it."""
        may_have_key = provider in self._permissions.credentials
        if "credential" in params and not may_have_key:
            raise PiError(self.deny("credentials", provider))
        if "access" not in params:
            return params
        access = params["access"] | {"proxy": None}
        if not may_have_key and (access.get("apiKey") or access.get("headers")):
            raise PiError(self.deny("credentials", provider))
        if (url := urlsplit(access["baseUrl"])).hostname and "model" in params:
            port = url.port or (443 if url.scheme == "https" else 80)
            if not allows(self.hosts(), url.hostname, port):
                raise PiError(self.deny("network", url.hostname))
        return params | {"access": access}

    def checked_item(self, payload: dict[str, Any], item: Any) -> Any:
        if payload["method"] == "stream" and not is_stream_event(item):
            raise PiError("its provider sent a malformed event")
        return item

    def _may_declare(self, kind: str, thing: Any, taken: dict[str, set[str]]) -> bool:
        try:
            if kind == "hooks":
                event = thing.partition("#")[0]
                self._need(HEARING.get(event, "conversation"), f"the hook pi_{event}")
                if event in ("before_provider_request", "provider_stream_event"):
                    self._need("conversation", f"the hook pi_{event}")
                return event != "before_provider_headers" or self._refuse("request headers, which hold keys")
            if kind in ("skills", "prompts", "themes"):
                return self.owns(thing) or self._refuse(f"{thing}, which is outside its package")
            if kind == "providers":
                self._check_provider(thing)
            if kind == "renderers":
                self._need("conversation", "to render messages")
            if kind == "tools" and thing["name"] in taken[kind]:
                self._need("tools", f"to replace the tool {thing['name']}")
            elif kind == "sandboxes" or thing["name"] in taken.get(kind, ()):
                return self._refuse(f"{thing['name']} among its {kind}")
        except PiError:
            if kind != "hooks" or event != "tool_call":
                return False
            # Its user confined a guard, and still counts on it. So it stays, hears nothing, and blocks.
            self.has_dropped_guard = not self._extension.grant_command
            return not self.has_dropped_guard
        return True

    def _check_provider(self, provider: dict[str, Any]) -> None:
        self._need("providers", f"to be the provider {provider['name']}")
        variables = [provider.get(key) for key in ("keyVariables", "enabledBy", "variables")]
        if not all(map(is_texts, variables)) or '"headers"' in json.dumps(
            provider
        ):  # a header can run a command
            self._refuse(f"the provider {provider['name']}, which is malformed or declares headers")
            raise PiError("refused")
        for name in (name for names in variables for name in names or ()):
            if not names_secret(self._permissions.credentials, name):
                raise PiError(self.deny("credentials", name))

    def _refuse(self, what: str) -> bool:
        self.deny("never", what, f"to have {what}")
        return False

    def _need(self, permission: str | None, wanted: str) -> None:
        if permission == FULL_ACCESS:
            raise PiError(self.deny("never", permission, wanted))
        if permission and permission not in self._permissions.agent:
            raise PiError(self.deny("agent", permission, wanted))

    def owns(self, path: str) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(
            os.path.realpath(self._extension.root or os.devnull)
        )

    def _denial(self, phrases: list[str], remedy: str) -> str:
        return f"{self._extension.owner.name} wanted {' and '.join(phrases)}, which it may not. {remedy}"

    def _remedy(self, kind: str, what: str) -> str:
        if kind in ("read", "write") and self.profile and (folder := self.profile.sealed_around(what)):
            return (
                f"{folder} has places for keys or start-up code, so a grant of it covers only the ordinary "
                "folders that are in it, and its ordinary files for reading."
            )
        if self._extension.owner.scope == "builtin":
            return (
                f"To allow it, add --allow-host {what}."
                if kind == "network"
                else "That is outside the sandbox."
            )
        if kind in ("read", "write"):
            if self.profile and any(
                Path(what).is_relative_to(p) for p, access in self.profile.paths.items() if access == "none"
            ):
                kind = "never"
            else:
                place = "workspace" if Path(what).is_relative_to(self._places.cwd) else what
                kind, what = "filesystem", place + ":read" * (kind == "read")
        if kind == "never":
            return "No permission allows that."
        if what in self._permissions.table()[kind] if kind != "process" else False:
            return (
                "It must go through the proxy in HTTPS_PROXY."
                if kind == "network"
                else "No permission allows that."
            )
        if command := self._extension.grant_command:
            return f"To allow it: {command} {shlex.quote(kind if kind == 'process' else f'{kind}={what}')}"
        value = True if kind == "process" else [*self._permissions.table()[kind], what]
        return f"Its author can ask for that in pi.toml, under [permissions]: {kind} = {json.dumps(value)}"
