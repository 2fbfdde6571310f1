"""The models that a session can use: choosing one, and getting a reply from it."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Sequence
from contextlib import aclosing, suppress
from typing import Any, cast

from pi_host.agent.models.account import KEYLESS, Account, Call
from pi_host.agent.models.credentials import Credential, Credentials, is_expiring
from pi_host.agent.models.file import read_providers
from pi_host.agent.models.output_room import output_room
from pi_host.agent.models.patterns import exact, full_name, matching, split_level
from pi_host.agent.models.retry import Retry
from pi_host.config.places import Places
from pi_host.config.settings import Settings, whole
from pi_sdk.errors import PiError, describe
from pi_sdk.messages import ModelMessage, ThinkingLevel, ToolSpec, is_priced
from pi_sdk.providers import Access, Model, Reply, Request, StreamEvent, clamp_thinking

APIS_WITHOUT_SIGN_IN = ("anthropic-messages", "google-generative-ai", "azure-openai-responses")

Selection = tuple[Model, ThinkingLevel | None]


class NoModel(PiError):
    """Nothing is wrong, and nothing is set up yet."""


class Models:
    def __init__(
        self,
        places: Places,
        settings: Callable[[], Settings],
        providers: Sequence[dict[str, Any]],
        call: Call,
        *,
        api_key: str | None = None,
        refusal: Callable[[str, str], str | None] = lambda provider, model_id: None,
        is_local_only: bool = False,
    ) -> None:
        self._is_local_only = is_local_only  # as in a package's test that policy has made room for
        self._refusal = refusal  # why policy does not allow a model
        self.credentials = Credentials(places, self._why_unusable)
        self._places = places
        self.problems: list[str] = []  # why the last `available` left a provider out
        self._path = places.agent_dir / "models.json"
        self._settings = settings
        self._declared = {provider["name"]: provider for provider in providers}
        self._call = call
        self._called: set[str] = set()
        self._connection = os.urandom(8).hex()
        self._api_key = api_key
        self._api_key_owner: str | None = None
        self._accounts: dict[str, Account] | None = None

    @property
    def accounts(self) -> dict[str, Account]:
        """Every provider by name, those in models.json first."""
        if self._accounts is None:
            configs = read_providers(self._path, self._declared, self._places.cache_dir)
            settings = self._settings()
            own = settings.retry.provider.timeout_ms
            network = {
                "connection": self._connection,
                "proxy": settings.http_proxy,
                "timeoutMs": whole(settings.http_idle_timeout_ms if own is None else own),
            }
            self._accounts = {
                name: Account(
                    name,
                    self._declared.get(name, {}),
                    configs.get(name, {}),
                    self.credentials,
                    self._reach,
                    network,
                    self._api_key if name == self._api_key_owner else None,
                )
                for name in (*configs, *self._declared)
            }
        return self._accounts

    def declare(self, providers: Sequence[dict[str, Any]]) -> None:
        if (declared := {provider["name"]: provider for provider in providers}) != self._declared:
            self._declared, self._accounts = declared, None

    def account(self, name: str) -> Account:
        if found := self._named(name):
            return found
        hint = f"There are: {', '.join(sorted(self.accounts))}. Add others in {self._path}, or install them."
        raise PiError(f'There is no provider "{name}"', hint)

    async def select(self, pattern: str | None, provider: str | None = None) -> Selection:
        """The model that `--model` and `--provider` mean, or with neither the user's default."""
        model, level = await self.find(pattern, provider)
        if refusal := self._refusal(model["provider"], model["id"]):
            if pattern or provider or not (allowed := await self.available()):
                raise PiError(refusal)
            model, level = allowed[0], None
        if not self._claim_key(self.accounts[model["provider"]]).usable():
            error = self.accounts[model["provider"]].no_key()
            why = self.credentials.unusable().get(model["provider"])
            raise PiError(f"{error.message}. {why}", error.hint) if why else error
        return model, level

    async def find(self, pattern: str | None, provider: str | None = None) -> Selection:
        """The same, whether or not there are credentials for it."""
        account = self._claim_key(self.account(provider)) if provider else None
        if not pattern:
            return (await self._default_of(account), None) if account else await self._default()
        accounts = (
            [account] if account else sorted(self.accounts.values(), key=lambda each: not each.key_origin())
        )
        written = [model for each in accounts for model in each.written_models()]
        if model := exact(pattern, written):
            return model, None
        name, level = split_level(pattern)
        if model := exact(name, written) or await self._search(name, account):
            return model, level
        raise PiError(f'No model matches "{pattern}"', "See `pi --list-models`, or name one as provider/id.")

    async def get(self, provider: str, model_id: str) -> Model | None:
        """The model that a session last used, if it can still be."""
        account = self.accounts.get(provider)
        if account and self._claim_key(account).usable() and not self._refusal(provider, model_id):
            with suppress(PiError):
                return await account.model(model_id)
        return None

    def has_price(self, model: Model) -> bool:
        """A cost of zero may mean free, or only that nobody has said."""
        is_listed = model["cost"]["input"] or model["cost"]["output"] or model.get("free")
        return bool(is_listed or any(each.get("cost") for each in self._written_of(model)))

    def _mark_if_free(self, model: Model, event: StreamEvent) -> None:
        """Record in a reply that its cost of zero is known, since a reader of the session cannot tell."""
        usage = event.get("message", event).get("usage")
        if usage and not is_priced(usage) and self.has_price(model):
            usage["cost"]["priced"] = True

    def _written_of(self, model: Model) -> list[dict[str, Any]]:
        """What its provider declares of a model, and what models.json says."""
        account = self.account(model["provider"])
        overrides = [
            {**fields, "id": name} for name, fields in account.config.get("modelOverrides", {}).items()
        ]
        entries = (*account.declared.get("models", ()), *account.config.get("models", ()), *overrides)
        return [entry for entry in entries if entry["id"] == model["id"]]

    async def served_window(self, model: Model) -> int | None:
        """A local server's own word on a window that so far is a guess. None if there is nothing to learn."""
        account = self.accounts.get(model["provider"])
        if not account or not account.can("list_models") or account.declared["needsKey"]:
            return None
        written = self._written_of(model)
        if not (written or model.get("provisional")) or any("contextWindow" in each for each in written):
            return None
        with suppress(PiError):  # the request that follows will say what is wrong
            access = await account.access(model)
            for listed in await account.ask("list_models", access=access, wanted=model["id"]):
                return cast(int | None, listed.get("contextWindow"))
        return None

    async def available(self, patterns: Sequence[str] = ()) -> list[Model]:
        """The models that have credentials, narrowed as by `--models`. It reads models.json afresh."""
        self._accounts = None
        models = await self._models_of(self._ready())
        models = [model for model in models if not self._refusal(model["provider"], model["id"])]
        if not patterns:
            return models
        chosen = (model for pattern in patterns for model in matching(split_level(pattern)[0], models))
        return list({full_name(model): model for model in chosen}.values())

    async def stream(
        self,
        model: Model,
        *,
        system: str,
        messages: Sequence[ModelMessage],
        tools: Sequence[ToolSpec],
        thinking: ThinkingLevel,
        session_id: str,
        hooks: Collection[str] = (),
        max_tokens: int | None = None,
        hides_secrets: bool = False,
    ) -> AsyncGenerator[StreamEvent]:
        """One reply. It never raises, and always ends in `done` or `error`.

        `hides_secrets` is for a reader who may not see the key, which an error could quote.
        """
        seen: list[StreamEvent] = []
        access: Access | None = None

        def shown(error: str) -> str:
            if not hides_secrets:
                return error
            from pi_host.agent.models.hiding import without_secrets

            # An error on the way to a key may quote one that is not known here, such as a refresh token.
            return without_secrets(error, access) if access else f"Could not sign in to {model['provider']}"

        try:
            if refusal := self._refusal(model["provider"], model["id"]):
                raise PiError(refusal)
            access = await self.account(model["provider"]).access(model)
            if self._is_local_only and not _stays_here(access):
                raise PiError("policy lets a package's test ask only models on this machine")
            request: Request = {
                "model": model,
                "access": access,
                "system": system,
                "messages": messages,
                "tools": tools,
                "thinking": clamp_thinking(model, thinking),
                "maxTokens": output_room(model, system, messages, tools, max_tokens),
                "sessionId": session_id,
                "thinkingBudgets": self._settings().thinking_budgets,
                "longCache": self._places.env.get("PI_CACHE_RETENTION") == "long",
                "hooks": list(hooks),
            }
            retry, speaker = Retry(self._settings().retry), self._speaker(model)
            for attempt in range(1, retry.provider_attempts + 2):
                delay = None
                async with aclosing(cast(Any, self._reach(speaker, "stream", dict(request)))) as events:
                    async for event in events:
                        if not seen and event["type"] == "error" and attempt <= retry.provider_attempts:
                            delay = retry.backoff_ms(event["message"], attempt)
                        if event["type"] in ("usage", "done", "error"):
                            self._mark_if_free(model, event)
                        if event.get("message", {}).get("errorMessage"):
                            event["message"]["errorMessage"] = shown(event["message"]["errorMessage"])
                        if delay is None:
                            seen.append(event)
                            yield event
                if delay is None:
                    break
                await asyncio.sleep(delay / 1000)
            problem = "The stream ended without a stop reason"
        except Exception as error:
            problem = describe(error)
        if not seen or seen[-1]["type"] not in ("done", "error"):
            yield _failure(model, seen, shown(problem))

    async def credential(self, name: str) -> str | None:
        """The key of a provider, or of any other service in auth.json."""
        if (account := self.accounts.get(name)) and (key := await account.key()):
            return key
        entry = self.credentials.written(name)  # a package may speak a sign-in that we do not
        if account and (entry.get("type") != "oauth" or is_expiring(entry, 0)):
            return None
        return await self.credentials.secret(name, entry, None)

    async def login(self, provider: str, key: str | None = None) -> None:
        """Store a key, or without one run the provider's sign-in, where `account(provider).can("login")`."""
        account = self.account(provider)
        if key is None:
            credential = {**await account.ask("login"), "type": "oauth"}
        else:
            credential = {"type": "api_key", "key": key.strip()}
        await asyncio.to_thread(self.credentials.store, account.name, credential)

    async def logout(self, provider: str) -> bool:
        """Forget what `login` stored. Says whether there was anything."""
        account = self._named(provider)
        return await asyncio.to_thread(self.credentials.remove, account.name if account else provider)

    async def aclose(self) -> None:
        while self._called:
            with suppress(Exception):  # a provider that has died holds no connection
                async for _ in self._call(self._called.pop(), "close", {"connection": self._connection}):
                    pass

    def _reach(self, provider: str, method: str, params: dict[str, Any]) -> AsyncIterator[Any]:
        self._called.add(provider)
        return self._call(provider, method, params)

    def _speaker(self, model: Model) -> str:
        """The model's own provider if it implements the API, else the first that does.

        So a package that brings its own copy of an API is not handed other providers' keys.
        """
        declared = [self._declared.get(model["provider"], {}), *self._declared.values()]
        for provider in declared:
            lent = None if provider.get("name") == model["provider"] else provider.get("lends")
            if model["api"] in (provider.get("apis", ()) if lent is None else lent):
                return str(provider["name"])
        known = (
            ", ".join(sorted({api for provider in declared for api in provider.get("apis", ())})) or "none"
        )
        raise PiError(f'No installed provider speaks the API "{model["api"]}"', f"There are: {known}.")

    def _ready(self) -> list[Account]:
        """Those that are set up. A key shows more intent than a bare mention in models.json."""
        ready = [each for each in self.accounts.values() if each.key_origin()]
        return sorted(ready, key=lambda each: each.key_origin() == KEYLESS and not each.config.get("models"))

    def _named(self, name: str) -> Account | None:
        alike = (account for account in self.accounts.values() if account.name.lower() == name.lower())
        return self.accounts.get(name) or next(alike, None)

    def _claim_key(self, account: Account) -> Account:
        """`--api-key` is for the first provider chosen, and is never shown to another."""
        if self._api_key and self._api_key_owner is None:
            self._api_key_owner, account.given_key = account.name, self._api_key
        return account

    async def _models_of(self, accounts: Sequence[Account]) -> list[Model]:
        models: list[Model] = []
        self.problems = []
        for account in accounts:
            try:
                models += await account.models()
            except PiError as error:
                self.problems.append(str(error))
                models += account.written_models()
        return models

    async def _search(self, name: str, account: Account | None) -> Model | None:
        ready = self._ready()
        prefix, _, rest = name.partition("/")
        named = self._named(prefix) if rest else None
        if named and account is None:
            # "openai/gpt-oss-120b" is also an id at other providers.
            if not (named.usable() or self._api_key) and (model := exact(name, await self._models_of(ready))):
                return model
            account = self._claim_key(named)
        if account:
            name = rest if named is account else name
            return next(iter(matching(name, await account.models())), None) or await account.model(name)
        rest_of_them = [each for each in self.accounts.values() if not each.usable()]
        for accounts in (ready, rest_of_them):
            if found := matching(name, await self._models_of(accounts)):
                return found[0]
        return None

    async def _default_of(self, account: Account) -> Model:
        ours = self._settings().default_provider == account.name and self._settings().default_model
        if not ours and account.config.get("models"):
            return account.written_models()[0]
        wanted = ours or account.declared.get("defaultModel")
        if model := await account.model(wanted) if wanted else next(iter(await account.models()), None):
            return model
        raise PiError(f"{account.name} has no default model", "Name one with --model.")

    async def _default(self) -> Selection:
        provider, model_id = self._settings().default_provider, self._settings().default_model
        provider = named.name if provider and (named := self._named(provider)) else provider
        if provider and model_id and (model := await self.get(provider, model_id)):
            return model, None
        if self._api_key and self._api_key_owner is None:
            raise PiError("--api-key does not say whose key it is", "Add --model provider/id, or --provider.")
        for pattern in [
            *([model_id] if model_id and not provider else []),
            *self._settings().enabled_models,
        ]:
            if found := await self.available([pattern]):
                return found[0], split_level(pattern)[1]
        failures = []
        for account in sorted(self._ready(), key=lambda each: each.name != provider):
            try:
                return await self._default_of(account), None
            except PiError as error:
                failures.append(error)
        raise failures[0] if failures else self.nothing_set_up()

    def _why_unusable(self, name: str, entry: Credential) -> str | None:
        kind, account = entry.get("type", "api_key"), self.accounts.get(name)
        if kind != "oauth":
            return None if kind == "api_key" or entry.get("key") else f'its type, "{kind}", is unknown'
        if not account:
            return "no provider of that name is installed"
        if account.can("login") or account.can("refresh"):
            return None
        if (account.config.get("api") or account.declared.get("api")) in APIS_WITHOUT_SIGN_IN:
            return "it is a sign-in, and this provider takes only API keys"
        is_expired = is_expiring(entry, 0)
        return "its sign-in has expired, and no installed provider renews it" if is_expired else None

    def nothing_set_up(self) -> PiError:
        """What a first run says."""
        if waiting := [account for account in self.accounts.values() if account.config.get("models")]:
            return waiting[0].no_key()
        keyed = [each for each in self._declared.values() if each.get("needsKey") and each["keyVariables"]]
        variables = ", ".join(each["keyVariables"][0] for each in keyed[:4])
        return NoModel(
            ".\n".join(
                ["No model is set up: no provider has an API key", *self.credentials.unusable().values()]
            )
            + ".",
            "Do one of these:\n"
            "  store a key:         pi auth login PROVIDER    (`pi auth status` lists them)\n"
            f"  or set a variable:   {variables}, ...\n"
            "  or use a local one:  pi --model ollama/MODEL   (or llama.cpp/, vllm/)\n"
            f"  or describe a server in {self._path}",
        )


def _failure(model: Model, seen: list[StreamEvent], problem: str) -> StreamEvent:
    """The last event for a provider that died or fell silent, with what it had said."""
    reply = Reply(model)
    for event in seen:
        kind, key = event["type"], event.get("contentIndex")
        if kind in ("text_start", "thinking_start"):
            (reply.open_text if kind == "text_start" else reply.open_thinking)(key)
        elif kind in ("text_delta", "thinking_delta") and key in reply:
            reply.add(key, event["delta"])
    reply.fail(problem)
    return reply.take()[-1]


def _stays_here(access: Access) -> bool:
    """Say whether a request goes to this machine, or to a provider with neither an address nor a key."""
    from urllib.parse import urlsplit

    if not access["baseUrl"]:
        return not (access["apiKey"] or access["headers"])
    return urlsplit(access["baseUrl"]).hostname in ("localhost", "127.0.0.1", "::1")
