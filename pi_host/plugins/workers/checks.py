"""What the host will do for a worker: nothing that its permissions do not name."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pi_common.permissions import Permissions
from pi_host.config.places import Places
from pi_host.plugins.extension import Declarations, Extension, SessionFacts
from pi_host.plugins.shapes import is_stream_event, is_texts
from pi_host.plugins.workers.remedies import remedy_for
from pi_host.security.sandbox.denials import Denial, DenialHandler, Denials
from pi_host.security.sandbox.interface import Profile
from pi_host.security.sandbox.profile import names_secret
from pi_host.security.sandbox.proxy import allows, hosts_for
from pi_sdk import PiError
from pi_sdk.context import FULL_ACCESS, REQUESTS
from pi_sdk.hookspecs import HEARING

_HARMLESS = ("/dev/", "/proc/", "/sys/")
_USES = {  # the requests that are no method of `ctx`
    "tree": "to read the session",
    "system_prompt": "to read the system prompt",
    "editor_text": "to read what you are typing",
    "say": "to send a message",
    "append_message": "to add a message",
    "child_call": "to have an agent of its own call tools",
    "navigate": "to move in, replace or end the session",
}


class WorkerChecks:
    """Checks what passes between a worker and the host. This one, for full access, lets all through."""

    denials: Denials | None = None
    profile: Profile | None = None  # of the worker that is running

    def note_attempt(self, permission: str, wanted: str) -> None:
        """Hear that the worker is about to read, write, run or reach something."""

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


class PermissionChecks(WorkerChecks):
    """Holds a confined extension's declarations, requests and answers to its permissions."""

    denials: Denials

    def __init__(
        self,
        extension: Extension,
        places: Places,
        typed_flags: Callable[[], Mapping[str, object]],
        *,
        handler: DenialHandler,
        warn: Callable[[str], None],
    ) -> None:
        self._extension, self._places, self._typed_flags = extension, places, typed_flags
        self._permissions = extension.permissions or Permissions()
        self._flags: set[str] = set()
        self.denials = Denials(extension.owner.name, places, handler=handler, warn=warn, remedy=self._remedy)
        self.has_dropped_guard = False  # it has a hook on tool calls, and no permission for that

    def note_attempt(self, permission: str, wanted: str) -> None:
        """Report an attempt as a denial, if the sandbox is what makes it fail. It cannot be held."""
        profile = self.profile
        if not profile or (permission == "process" and profile.process):
            return
        if permission in ("read", "write"):
            wanted = os.path.realpath(wanted)
            if wanted.startswith(_HARMLESS) or profile.access(wanted) in (permission, "write"):
                return
            if permission == "read" and (wanted in profile.sealed or not os.path.lexists(wanted)):
                return
        self._deny(permission, wanted)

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
        with self.denials.gathering():
            kept = {
                kind: [each for each in things if self._may_declare(kind, each, taken)]
                for kind, things in declared.items()
            }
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
            raise PiError(self._deny("credentials", str(params.get("name"))))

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
                raise PiError(self._deny("process", "a command of its own, through a call of bash"))
            if key.endswith("Paths") and not (is_texts(changes[key]) and all(map(self.owns, changes[key]))):
                raise PiError("an isolated extension can add only resources that are inside its package")

    def provider_params(self, provider: str, params: dict[str, Any]) -> dict[str, Any]:
        """For any request on behalf of its provider, whoever's code then sends it."""
        may_have_key = provider in self._permissions.credentials
        if "credential" in params and not may_have_key:
            raise PiError(self._deny("credentials", provider))
        if "access" not in params:
            return params
        access = params["access"] | {"proxy": None}
        if not may_have_key and (access.get("apiKey") or access.get("headers")):
            raise PiError(self._deny("credentials", provider))
        if (url := urlsplit(access["baseUrl"])).hostname and "model" in params:
            port = url.port or (443 if url.scheme == "https" else 80)
            if not allows(self.hosts(), url.hostname, port):
                raise PiError(self._deny("network", url.hostname))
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
                raise PiError(self._deny("credentials", name))

    def _refuse(self, what: str) -> bool:
        self._deny("never", what, f"to have {what}")
        return False

    def _need(self, permission: str | None, wanted: str) -> None:
        if permission == FULL_ACCESS:
            raise PiError(self._deny("never", permission, wanted))
        if permission and permission not in self._permissions.agent:
            raise PiError(self._deny("agent", permission, wanted))

    def owns(self, path: str) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(
            os.path.realpath(self._extension.root or os.devnull)
        )

    def _deny(self, permission: str, wanted: str, action: str | None = None) -> str:
        """Report a denial, and return its message."""
        return self.denials.report(Denial(self._extension.owner.name, permission, wanted[:500], action))

    def _remedy(self, denial: Denial) -> str:
        return remedy_for(denial, self._extension, self.profile, self._places.cwd)
