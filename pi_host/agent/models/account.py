"""One provider as this user has it: its declaration, their changes in models.json, and their key."""

from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pi_host.agent.models.credentials import EXPIRY_MARGIN_MS, Credential, Credentials
from pi_host.agent.models.file import is_chat
from pi_host.config.settings import merged
from pi_sdk.errors import PiError
from pi_sdk.providers import Access, Model
from pi_sdk.providers.types import new_model
from pi_sdk.secrets import reveal, unset_variables

Call = Callable[[str, str, dict[str, Any]], AsyncIterator[Any]]
KEYLESS = "no key needed"
_KEY_HEADERS = {"authorization", "x-api-key", "api-key", "x-goog-api-key"}


@dataclass
class Account:
    name: str
    declared: Mapping[str, Any]
    config: Mapping[str, Any]
    credentials: Credentials
    call: Call
    network: Mapping[str, Any]
    given_key: str | None = None
    _listed: list[dict[str, Any]] | None = field(default=None, init=False)
    not_for_chat: list[str] = field(init=False)  # the ids in models.json that are left out for their `type`

    def __post_init__(self) -> None:
        self.not_for_chat = [model["id"] for model in self.config.get("models", ()) if not is_chat(model)]
        self.declared, self.config = _chat_only(self.declared), _chat_only(self.config)

    @property
    def variables(self) -> list[str]:
        """Setting any one of these sets the provider up."""
        return [*self.declared.get("keyVariables", ()), *self.declared.get("enabledBy", ())]

    def can(self, method: str) -> bool:
        return method in self.declared.get("methods", ())

    async def ask(self, method: str, **params: Any) -> Any:
        answers = [answer async for answer in self.call(self.name, method, params)]
        return answers[0]

    def key_origin(self) -> str | None:
        """Where its credentials are, in words, or None if the user has not set it up. Runs no command."""
        entry = self.credentials.stored(self.name)
        env = self.credentials.environment(entry)
        if self.given_key:
            return "--api-key"
        if entry.get("type") == "oauth" or (entry.get("key") and not unset_variables(entry["key"], env)):
            return "auth.json"
        if self.config.get("apiKey") and not unset_variables(self.config["apiKey"], env):
            return "models.json"
        for name in self.variables:
            if env.get(name):
                return name
        if _KEY_HEADERS & {name.lower() for name in self.config.get("headers", ())}:
            return "models.json"
        if not self.declared.get("needsKey", True) and (self.config or not self.declared["enabledBy"]):
            return KEYLESS
        return None

    def usable(self) -> bool:
        return not self.declared.get("needsKey", True) or self.key_origin() is not None

    def no_key(self) -> PiError:
        variables = (
            unset_variables(self.config.get("apiKey", ""), self.credentials.environment({})) + self.variables
        )
        other = (
            f"set {variables[0]}"
            if variables
            else 'give it an "apiKey" in models.json (any, if it checks none)'
        )
        return PiError(f"No API key for {self.name}", f"Run `pi auth login {self.name}`, or {other}.")

    async def key(self, *, refresh: bool = True, margin_ms: int = EXPIRY_MARGIN_MS) -> str | None:
        """From the first of: --api-key, auth.json, models.json, the environment."""
        if self.given_key:
            return self.given_key
        entry = self.credentials.stored(self.name)
        env = self.credentials.environment(entry)
        if not unset_variables(entry.get("key", ""), env):
            renew = self._refresh if refresh else None
            if key := await self.credentials.secret(self.name, entry, renew, margin_ms):
                return key
        if (written := self.config.get("apiKey")) and not unset_variables(written, env):
            return await reveal(written, env, f"the apiKey of {self.name} in models.json")
        return next(
            (env[name].strip() for name in self.declared.get("keyVariables", ()) if env.get(name)), None
        )

    async def _refresh(self, entry: Credential) -> Credential:
        if not self.can("refresh"):
            hint = f"Run `pi auth login {self.name}`, or `pi auth logout {self.name}` to use a key."
            raise PiError(
                f"The sign-in to {self.name} has expired, and no installed provider renews it", hint
            )
        renewed: Credential = await self.ask("refresh", credential=entry)
        return renewed

    async def access(self, model: Model) -> Access:
        """Everything that a request needs, with secrets revealed."""
        key = await self.key()
        if key is None and not self.usable():
            raise self.no_key()
        access = await self._access(model["baseUrl"], key, self._fields(model["id"]).get("headers", {}))
        if key and self.config.get("authHeader"):
            access["headers"]["authorization"] = f"Bearer {key}"
        if self.can("authorize"):
            access = await self.ask("authorize", access=access)
        return access

    async def _access(self, url: str, key: str | None, model_headers: Mapping[str, str]) -> Access:
        env = self.credentials.environment(self.credentials.stored(self.name))
        headers = {
            name: await reveal(value, env, f"the header {name} of {self.name} in models.json")
            for name, value in {**self.config.get("headers", {}), **model_headers}.items()
        }
        wanted = (*self.declared.get("variables", ()), *self.declared.get("enabledBy", ()))
        values = {name: env[name] for name in wanted if env.get(name)}
        url = url if "?" in url else url.rstrip("/")
        return {"baseUrl": url, "apiKey": key, "headers": headers, "env": values, **self.network}  # type: ignore[typeddict-item]

    def written_models(self) -> list[Model]:
        """The models that are known without asking the provider."""
        ids = [model["id"] for model in (*self.config.get("models", ()), *self.declared.get("models", ()))]
        return [self._model({"id": model_id}) for model_id in dict.fromkeys(ids)]

    async def models(self) -> list[Model]:
        if self._listed is None:
            self._listed = await self._list(None)
        written = self.written_models()
        ids = {model["id"] for model in written}
        return written + [self._model(fields) for fields in self._listed if fields["id"] not in ids]

    async def model(self, model_id: str) -> Model | None:
        """The model of exactly this id. One that nobody lists is worth a try: it may be new."""
        if written := [model for model in self.written_models() if model["id"] == model_id]:
            return written[0]
        listed = [model for model in await self.models() if model["id"] == model_id]
        if listed or not (self.declared or {"api", "baseUrl"} <= self.config.keys()):
            return next(iter(listed), None)
        return self._model(next(iter(await self._list(model_id)), {"id": model_id}))

    async def _list(self, wanted: str | None) -> list[dict[str, Any]]:
        if not self.can("list_models"):
            return []
        url = self.config.get("baseUrl") or self.declared["baseUrl"]
        access = await self._access(url, await self.key() if self.usable() else None, {})
        listed: list[dict[str, Any]] = await self.ask("list_models", access=access, wanted=wanted)
        return list(filter(is_chat, listed))

    def _fields(self, model_id: str) -> dict[str, Any]:
        """What is written of a model. The user's own entry replaces the provider's."""
        entries = (*self.declared.get("models", ()), *self.config.get("models", ()))
        written: dict[str, Any] = next((each for each in reversed(entries) if each["id"] == model_id), {})
        return merged(written, self.config.get("modelOverrides", {}).get(model_id, {}))

    def _model(self, listed: Mapping[str, Any]) -> Model:
        fields = {key: self.declared.get(key, "") for key in ("api", "baseUrl")} | dict(listed)
        fields = merged(
            fields, {key: self.config[key] for key in ("api", "baseUrl", "compat") if key in self.config}
        )
        fields = merged(fields, self._fields(listed["id"]))
        fields.pop("headers", None)
        return new_model({**fields, "id": listed["id"], "provider": self.name})


def _chat_only(provider: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a provider without its other kinds of model, which may share an id with a chat model."""
    if not provider.get("models"):
        return provider
    return {**provider, "models": list(filter(is_chat, provider["models"]))}
