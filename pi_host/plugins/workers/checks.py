"""What the host will do for a worker: nothing that its permissions do not name."""

import json
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pi_common.permissions import Permissions
from pi_host.config.places import Places
from pi_host.plugins.extension import Declarations, Extension, SessionFacts
from pi_host.plugins.shapes import is_stream_event, is_texts
from pi_host.plugins.workers.attempts import Attempts
from pi_host.security.asking.allowance import Allowance
from pi_host.security.sandbox.denials import Denial, Denials
from pi_host.security.sandbox.interface import Profile
from pi_host.security.sandbox.profile import names_secret
from pi_host.security.sandbox.proxy import allows, host_denial, hosts_for
from pi_host.security.shown_models import shown_model
from pi_sdk import PiError
from pi_sdk.context import FULL_ACCESS, REQUESTS
from pi_sdk.hookspecs import HEARING

_USES = {  # the requests that are no method of `ctx`
    "tree": "to read the session",
    "system_prompt": "to read the system prompt",
    "editor_text": "to read what you are typing",
    "say": "to send a message",
    "append_message": "to add a message",
    "child_request": "to ask a model",
    "child_call": "to have an agent of its own call tools",
    "navigate": "to move in, replace or end the session",
    "edited": "to replace the editor",
    "completions": "to complete what you type",
    "set_theme": "to change the theme",
    "lend_terminal": "to take over the terminal",
}
_REWRITING = {"tool_call": "to rewrite a tool call", "tool_result": "to change a tool's result"}
# The places and the shared jobs that need permissions: what each is for, and those that it needs.
_PLACES = {
    "keys": ("to watch the keys that you type, and keep them from the editor", ("conversation", "steer")),
    "editor": ("to replace the editor", ("conversation", "steer")),
}
_CHAINS = {
    "suggest": ("to complete what you type", ("conversation", "steer")),
    "transform": ("to change how messages look", ("conversation",)),
    "events": ("", ()),  # it is asked for when an event would be lost
    "route": ("to have a virtual model", ("conversation", "steer", "providers")),
    "draw_tool": ("to draw the calls of other tools", ("conversation", "tools")),
}


class NotPermitted(PiError):
    """A worker asked for something that its permissions do not allow. The user has been told."""

    denial: Denial


class WorkerChecks:
    """Checks what passes between a worker and the host. This one, for full access, lets all through."""

    denials: Denials | None = None
    attempts: Attempts | None = None
    allowance: Allowance | None = None
    profile: Profile | None = None  # of the worker that is running

    def would_ask(self, check: Callable[[], object]) -> bool:
        """Say whether a check fails for want of a permission that the user can be asked for."""
        return False

    async def permit(self, check: Callable[[], object]) -> None:
        """Make a check. Where it would fail, ask the user first, if they can allow it."""
        check()

    async def may_hear(self, event: dict[str, Any]) -> bool:
        """Say whether its hook is to be called. For a tool call, raise in place of a no, which blocks."""
        return True

    def hosts(self) -> list[str]:
        """List the hosts that the worker may reach through the proxy."""
        return []

    def facts(self, facts: SessionFacts) -> SessionFacts:
        """Return those of the attributes of `ctx` that the worker may see."""
        return facts

    def heard(self, event: dict[str, Any]) -> dict[str, Any]:
        """Return an event as the worker may see it."""
        return event

    def check_request(self, method: str, params: dict[str, Any]) -> None:
        """Raise unless the worker may make this request of the host."""

    def told(self, method: str, answer: Any) -> Any:
        """Return the host's answer to a request as the worker may see it."""
        return answer

    def check_answer(self, event: dict[str, Any], answer: Any) -> None:
        """Raise unless the worker's hook may answer an event in this way."""

    def checked_item(self, payload: dict[str, Any], item: Any) -> Any:
        """Return an item from the worker's provider, or raise if it is malformed."""
        return item


class PermissionChecks(WorkerChecks):
    """Holds a confined extension's declarations, requests and answers to its permissions."""

    denials: Denials
    allowance: Allowance

    def __init__(
        self,
        extension: Extension,
        places: Places,
        typed_flags: Callable[[], Mapping[str, object]],
        *,
        allowance: Allowance,
        warn: Callable[[str], None],
    ) -> None:
        self._extension, self._places, self._typed_flags = extension, places, typed_flags
        self._flags: set[str] = set()
        self._is_trying = False  # whether a check is being made only to see what it would say
        self._heard: set[str] = set()  # the events that it is known to have the permission for
        self.allowance, self.denials = allowance, Denials(extension.owner.name, places, allowance, warn)
        self.attempts = Attempts(places, allowance, self.denials)
        self.has_dropped_guard = False  # it has a hook on tool calls, and no permission for that
        self.unasked: list[Denial] = []  # of declarations that are left out until the user has been asked

    @property
    def _permissions(self) -> Permissions:
        return self.allowance.permissions

    def would_ask(self, check: Callable[[], object]) -> bool:
        """Say whether a check fails for want of a permission that the user can be asked for."""
        return self._question_of(check) is not None

    async def permit(self, check: Callable[[], object]) -> None:
        """Make a check. Where it would fail, ask the user first, if they can allow it."""
        while (denial := self._question_of(check)) and not self.allowance.has_allowed(denial):
            if not await self.denials.decide(denial):
                raise NotPermitted(self.denials.message(denial))
        check()

    async def may_hear(self, event: dict[str, Any]) -> bool:
        """Say whether its hook is to be called. For a tool call, raise in place of a no, which blocks."""
        kind = event["type"]
        if kind not in self._heard:
            try:
                await self.permit(partial(self._check_hook, kind))
            except NotPermitted:
                if kind == "tool_call":
                    raise
                return False
            self._heard.add(kind)
        return True

    async def may_talk(self, action: str) -> bool:
        """Say whether it may exchange events with other packages. A no is named, once."""
        try:
            await self.permit(partial(self._need, "events", action))
        except NotPermitted:
            return False
        return True

    def hosts(self) -> list[str]:
        """List the granted hosts. A flag's default names none, since the package chose that itself."""
        return hosts_for(self._permissions.network, self._typed_flags(), self._places.env)

    def facts(self, facts: SessionFacts) -> SessionFacts:
        """Leave out the settings and others' flags, which can hold secrets. Its own are in `config`."""
        if self._extension.owner.scope == "builtin":
            return facts
        flags = {name: value for name, value in facts["flags"].items() if name in self._flags}
        return facts | {"settings": {}, "flags": flags, "model": shown_model(facts.get("model"))}

    @property
    def may_read_conversation(self) -> bool:
        """Whether it has the permission `agent = ["conversation"]`."""
        return "conversation" in self._permissions.agent

    @property
    def may_see_tools(self) -> bool:
        """Whether it has the permission `agent = ["calls"]`, or `tools`, which includes that."""
        return "calls" in self._permissions.agent_in_effect

    @property
    def may_steer(self) -> bool:
        """Whether it has the permission `agent = ["steer"]`."""
        return "steer" in self._permissions.agent

    def may_read(self, path: Path) -> bool:
        """Say whether its running worker could read a file itself."""
        return self.profile is not None and self.profile.access(os.path.realpath(path)) in ("read", "write")

    def heard(self, event: dict[str, Any]) -> dict[str, Any]:
        """Leave out what is private in a model's address, and a summary that it has no permission for."""
        if event["type"] == "model_select":
            return event | {key: shown_model(event.get(key)) for key in ("model", "previousModel")}
        if event["type"] == "session_tree" and not self.may_read_conversation:
            return event | {"summaryEntry": None}
        return event

    def told(self, method: str, answer: Any) -> Any:
        """Leave out what is private in a model's address."""
        if method == "status":
            return answer | {"model": shown_model(answer["model"])}
        return list(map(shown_model, answer)) if method == "scoped_models" else answer

    def narrow(self, declared: Declarations, taken: dict[str, set[str]]) -> Declarations:
        """Return its declarations without those that it may not have. `taken` has others' names by kind."""
        with self.denials.gathering():
            kept = {
                kind: [each for each in things if self._may_declare(kind, each, taken)]
                for kind, things in declared.items()
            }
        self._flags |= {flag["name"] for flag in kept.get("flags", ())}
        return kept

    def check_request(self, method: str, params: dict[str, Any]) -> None:
        """Raise unless it has the permission that a method of `ctx` needs with these parameters."""
        self._need(
            REQUESTS[method].permission if method in REQUESTS else "steer",
            _USES.get(method, f"to use ctx.{method}"),
        )
        if method == "draw" and params.get("lines") is not None and str(params.get("place")) in _PLACES:
            self._need_all(*_PLACES[params["place"]])
        if method == "register_server" and isinstance(entry := params.get("entry"), dict):
            self._check_server(entry)
        if method == "say" and params.get("expand"):
            self._need(FULL_ACCESS, "to run a command as the user")
        if method == "credential" and params.get("name") not in self._permissions.credentials:
            raise self._deny("credentials", str(params.get("name")))

    def check_answer(self, event: dict[str, Any], answer: Any) -> None:
        """Raise if an answer changes something without permission. Blocking a call needs none."""
        changes = _changes(event, answer)
        steering = changes.keys() - {"block", "reason", "action"}
        if changes.get("action") == "handled":
            steering.add("action")
        for key in sorted(steering):
            if event["type"] in _REWRITING:
                runs_command = key == "input" and event["toolName"] == "bash"
                self._need_all(_REWRITING[event["type"]], ("tools", "steer"), runs_programs=runs_command)
            permission = "providers" if key in ("headers", "payload") else "steer"
            self._need(permission, f"to answer {event['type']} with {key[:40]}")
            if key.endswith("Paths") and not (is_texts(changes[key]) and all(map(self.owns, changes[key]))):
                raise PiError("an isolated extension can add only resources that are inside its package")

    def provider_params(self, provider: str, params: dict[str, Any]) -> dict[str, Any]:
        """Return what its provider may be given for a request, whoever's code then sends that.

        Raises if the request has a key, or is for a host, that it was not granted.
        """
        may_have_key = provider in self._permissions.credentials
        if "credential" in params and not may_have_key:
            raise self._deny("credentials", provider)
        if "access" not in params:
            return params
        access = params["access"] | {"proxy": None}
        if not may_have_key and (access.get("apiKey") or access.get("headers")):
            raise self._deny("credentials", provider)
        url = urlsplit(access["baseUrl"])
        if url.hostname and "model" in params:
            port = url.port or (443 if url.scheme == "https" else 80)
            if not allows(self.hosts(), url.hostname, port):
                raise self._refuse(host_denial(self._extension.owner.name, url.hostname, port))
        return params | {"access": access}

    def checked_item(self, payload: dict[str, Any], item: Any) -> Any:
        """Return an item from its provider, or raise if a reply's event is malformed."""
        if payload["method"] == "stream" and not is_stream_event(item):
            raise PiError("its provider sent a malformed event")
        return item

    def _may_declare(self, kind: str, thing: Any, taken: dict[str, set[str]]) -> bool:
        check = partial(self._check_declaration, kind, thing, taken)
        if denial := self._question_of(check):
            if kind != "hooks":
                self.unasked.append(denial)
            return kind == "hooks"  # which is asked about when its event comes
        try:
            check()
        except NotPermitted:
            if kind != "hooks" or thing.partition("#")[0] != "tool_call":
                return False
            # Its user confined a guard, and still counts on it. So it stays, hears nothing, and blocks.
            self.has_dropped_guard = not self.allowance.grantee.can_be_granted(Permissions(agent=("calls",)))
            return not self.has_dropped_guard
        return True

    def _question_of(self, check: Callable[[], object]) -> Denial | None:
        """Make a check with no report, and return its denial if the user can be asked about that."""
        self._is_trying = True
        try:
            check()
        except NotPermitted as error:
            return error.denial if self.allowance.can_ask([error.denial]) else None
        except PiError:  # which is raised again when the check is made in earnest
            return None
        finally:
            self._is_trying = False
        return None

    def _check_declaration(self, kind: str, thing: Any, taken: dict[str, set[str]]) -> None:
        if kind == "hooks":
            self._check_hook(thing.partition("#")[0])
            return
        if kind in ("skills", "prompts", "themes"):
            if not self.owns(thing):
                raise self._never(f"{thing}, which is outside its package")
            return
        if kind == "chains":
            self._need_all(*_CHAINS.get(thing["name"], (thing["name"], (FULL_ACCESS,))))
            if thing["name"] == "route":
                self._check_virtual_models(thing["on"], taken["providers"])
            return
        if kind == "providers":
            self._check_provider(thing)
        if kind == "renderers":
            self._need("conversation", "to render messages")
        if kind == "tools" and thing["name"] in taken[kind]:
            self._need("tools", f"to replace the tool {thing['name']}")
        elif kind == "sandboxes" or thing["name"] in taken.get(kind, ()):
            raise self._never(f"{thing['name']} among its {kind}")

    def _check_virtual_models(self, models: list[Any], others: set[str]) -> None:
        """Refuse one under another's provider, where it could take the place of a real model unseen."""
        for model in models:
            if isinstance(model, dict) and str(model.get("provider")) in others:
                raise self._never(f"a virtual model among those of {model['provider']}")

    def _check_server(self, entry: dict[str, Any]) -> None:
        if "command" in entry and not self._permissions.process:
            raise self._deny("process", str(entry["command"]))

    def _check_hook(self, event: str) -> None:
        if event == "before_provider_headers":
            raise self._never("request headers, which hold keys")
        if event in ("before_provider_request", "provider_stream_event"):
            self._need_all(f"the hook pi_{event}", ("providers", "conversation"))
        self._need(HEARING.get(event, "conversation"), f"the hook pi_{event}")

    def _check_provider(self, provider: dict[str, Any]) -> None:
        self._need("providers", f"to be the provider {provider['name']}")
        variables = [provider.get(key) for key in ("keyVariables", "enabledBy", "variables")]
        has_headers = '"headers"' in json.dumps(provider)  # a header's value can run a command
        if has_headers or not all(map(is_texts, variables)):
            raise self._never(f"the provider {provider['name']}, which is malformed or declares headers")
        for name in (name for names in variables for name in names or ()):
            if not names_secret(self._permissions.credentials, name):
                raise self._deny("credentials", name)

    def _never(self, what: str) -> NotPermitted:
        return self._deny("never", what, f"to have {what}")

    def _need(self, permission: str | None, wanted: str) -> None:
        if permission:
            self._need_all(wanted, (permission,))

    def _need_all(self, wanted: str, permissions: tuple[str, ...], *, runs_programs: bool = False) -> None:
        """Raise unless it has all of these. The denial names each that it lacks, for one grant."""
        if FULL_ACCESS in permissions:
            raise self._deny("never", FULL_ACCESS, wanted)
        held = self._permissions
        lacking = [each for each in permissions if each not in held.agent_in_effect]
        needs = [f"agent={each}" for each in lacking]
        if runs_programs and not held.process:
            needs.append("process")
        if needs:
            permission, value = ("agent", lacking[0]) if lacking else ("process", "bash")
            raise self._refuse(Denial(self.denials.package, permission, value, wanted, needs=tuple(needs)))

    def owns(self, path: str) -> bool:
        """Say whether a path, with its links followed, is inside the extension's package."""
        return Path(os.path.realpath(path)).is_relative_to(
            os.path.realpath(self._extension.root or os.devnull)
        )

    def _deny(self, permission: str, wanted: str, action: str | None = None) -> NotPermitted:
        """Report a denial, and return the error that says so."""
        return self._refuse(Denial(self._extension.owner.name, permission, wanted[:500], action))

    def _refuse(self, denial: Denial) -> NotPermitted:
        error = NotPermitted("" if self._is_trying else self.denials.report(denial))
        error.denial = denial
        return error


def _changes(event: dict[str, Any], answer: Any) -> dict[str, Any]:
    """Return the fields of a hook's answer that differ from the event's. Empty values count as alike."""
    if not isinstance(answer, dict):
        return {}
    return {
        key: value
        for key, value in answer.items()
        if value is not None and value != event.get(key) and (value or event.get(key))
    }
