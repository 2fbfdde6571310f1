"""`pi auth`: storing, removing and checking providers' credentials."""

import asyncio
import re
import sys
import webbrowser
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import click

from pi_host.agent.models.account import Account
from pi_host.agent.models.credentials import EXPIRY_MARGIN_MS
from pi_host.agent.models.registry import Models
from pi_host.agent.view import View
from pi_host.agent.workspace.loaded import Workspace
from pi_host.cli.output import note, result, result_json, warn
from pi_host.config.remarks import still_to_say
from pi_sdk.errors import PiError
from pi_sdk.messages import now
from pi_sdk.text import printable

T = TypeVar("T")
UNIT_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000}
EXIT_CODES = {"ready": 0, "not_ready": 1, "invalid": 2}

provider_option = click.option("--provider", help="The provider to look at.")
model_option = click.option("--model", help="Or a model of that provider.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class SignIn(View):
    """A provider's questions on the terminal. The first link that it shows is opened."""

    has_ui = True

    def __init__(self, browser: bool) -> None:
        self._browser = browser

    async def ask(self, method: str, params: dict[str, Any]) -> Any:
        title = printable(f"{params['title']} {params.get('message', '')}".strip())
        if method == "confirm":
            return click.confirm(title, err=True)
        choices = click.Choice(params["options"]) if method == "select" else None
        return click.prompt(title, type=choices, err=True)

    def show(self, method: str, params: dict[str, Any]) -> None:
        super().show(method, params)
        if self._browser and (link := re.search(r"https://\S+", params.get("message", ""))):
            self._browser = False
            webbrowser.open(link[0])


def _with_models(work: Callable[[Models], Awaitable[T]], view: View | None = None) -> T:
    async def run() -> T:
        workspace = await Workspace.load({}, view)
        try:
            for warning in still_to_say(workspace.warnings, workspace.places):
                warn(warning)
            return await work(workspace.models)
        finally:
            await workspace.close()

    return asyncio.run(run())


async def _account(models: Models, provider: str | None, model: str | None) -> Account:
    if model:
        provider = (await models.find(model, provider))[0]["provider"]
    if not provider:
        raise click.UsageError("Give --provider or --model.")
    return models.account(provider)


@click.group("auth")
def auth_command() -> None:
    """Store, remove and check the keys of model providers."""


@auth_command.command()
@click.argument("provider")
@click.option("--api-key", is_flag=True, help="Store a key even if the provider has a sign-in.")
@click.option("--no-browser", is_flag=True, help="Print the sign-in's link without opening it.")
def login(provider: str, api_key: bool, no_browser: bool) -> None:
    """Sign in, or store an API key. The key is asked for, or read from stdin."""

    async def work(models: Models) -> None:
        account = models.account(provider)
        signs_in = account.can("login") and not api_key
        if signs_in and not sys.stdin.isatty():
            raise PiError(
                f"Signing in to {account.name} needs a terminal", "Or pipe a key in, with --api-key."
            )
        await models.login(provider, None if signs_in else _read_key(account.name))
        note(f"Stored the credentials of {account.name} in {models.credentials.path}")

    _with_models(work, SignIn(browser=not no_browser))


def _read_key(provider: str) -> str:
    if sys.stdin.isatty():
        key: str = click.prompt(printable(f"API key for {provider}"), hide_input=True, err=True)
    else:
        key = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace")
    if len(key.strip().splitlines()) != 1:
        raise PiError(
            "Expected a key, on one line", f"Type it in a terminal, or pipe it to `pi auth login {provider}`."
        )
    return key


@auth_command.command()
@click.argument("provider")
def logout(provider: str) -> None:
    """Remove what `login` stored. Variables and models.json are left as they are."""
    removed = _with_models(lambda models: models.logout(provider))
    note(f"Removed the credentials of {provider}" if removed else f"Nothing is stored for {provider}")


@auth_command.command()
@json_option
def status(as_json: bool) -> None:
    """List the providers, and where each one's credentials come from."""

    async def work(models: Models) -> list[dict[str, Any]]:
        for problem in models.credentials.unusable().values():
            warn(problem)
        return [
            {"provider": name, "credentials": account.key_origin(), "variables": account.variables}
            for name, account in sorted(models.accounts.items())
        ]

    rows = _with_models(work)
    if as_json:
        result_json(rows)
        return
    for row in rows:
        unset = "not set up" + "".join(f" ({name})" for name in row["variables"][:1])
        result(f"{row['provider']:<30} {row['credentials'] or unset}")


@auth_command.command()
@provider_option
@model_option
@json_option
@click.option("--credentials", is_flag=True, help="Print the secret too.")
@click.option("--no-refresh", is_flag=True, help="Do not renew a sign-in that has expired.")
def check(
    provider: str | None, model: str | None, as_json: bool, credentials: bool, no_refresh: bool
) -> None:
    """Print ready, not_ready or invalid, and exit with 0, 1 or 2. The key is not tried on the server."""

    async def work(models: Models) -> dict[str, str | None]:
        if not model and provider and provider.lower() not in map(str.lower, models.accounts):
            return {"status": "not_ready", "provider": provider, "reason": "provider_not_found"}
        account = await _account(models, provider, model)
        if problem := models.credentials.unusable().get(account.name):
            warn(problem)
        if not account.key_origin():
            return {"status": "not_ready", "provider": account.name, "reason": "credentials_not_configured"}
        key = await account.key(refresh=not no_refresh)
        kind = models.credentials.stored(account.name).get("type", "api_key")
        shown = {"credentials": key} if credentials and key else {}
        return {"status": "ready", "provider": account.name, "authType": kind, **shown}

    try:
        report = _with_models(work)
    except PiError as error:
        note(f"error: {error}")
        report = {"status": "invalid", "provider": provider or model, "reason": "invalid_state"}
    if as_json:
        result_json(report)
    else:
        result(str(report.get("credentials") or report["status"]))
    sys.exit(EXIT_CODES[str(report["status"])])


@auth_command.command("print-api-key")
@provider_option
@model_option
def print_api_key(provider: str | None, model: str | None) -> None:
    """Print a provider's API key."""
    result(_with_models(lambda models: _secret(models, provider, model, None)))


@auth_command.command("print-bearer-token")
@provider_option
@model_option
@click.option(
    "--min-expiry", default="0s", metavar="TIME", help="Renew it unless it lasts this long, as in 30m."
)
def print_bearer_token(provider: str | None, model: str | None, min_expiry: str) -> None:
    """Print the access token of a sign-in."""
    if not (match := re.fullmatch(r"(\d{1,12})(ms|s|m|h)", min_expiry.lower())):
        raise click.BadParameter("write a number and ms, s, m or h", param_hint="--min-expiry")
    result(_with_models(lambda models: _secret(models, provider, model, int(match[1]) * UNIT_MS[match[2]])))


async def _secret(models: Models, provider: str | None, model: str | None, lasting_ms: int | None) -> str:
    """A key, or with `lasting_ms` a token."""
    account = await _account(models, provider, model)
    written = models.credentials.written(account.name)
    lasts = written.get("expires", float("inf")) > now() + (lasting_ms or 0)
    if lasting_ms is not None and written.get("type") == "oauth" and lasts and not account.can("refresh"):
        return str(written["access"])  # even if it is of no use to us: another program may speak it
    if not (key := await account.key(margin_ms=max(lasting_ms or 0, EXPIRY_MARGIN_MS))):
        raise account.no_key()
    stored = models.credentials.stored(account.name)
    if (stored.get("type") == "oauth") != (lasting_ms is not None):
        other = "print-bearer-token" if lasting_ms is None else "print-api-key"
        raise PiError(f"{account.name} has the other kind of credential", f"Use `pi auth {other}`.")
    if lasting_ms and stored.get("expires", float("inf")) < now() + lasting_ms:
        raise PiError(f"Even a new token of {account.name} does not last that long")
    return key
