"""The company's OpenID provider, of which the registry is a client: by code in a browser, or by device."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.httpx_client import OAuth2Client, OAuthError

from pi_registry.accounts.people import Person
from pi_registry.oidc.id_tokens import discovery, verified_claims
from pi_registry.refusal import Refusal
from pi_registry.settings import RegistrySettings

_DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
_DEVICE_FIELDS = "device_code user_code verification_uri verification_uri_complete expires_in interval"


class SignInPending(Exception):
    """The person has not finished at the provider. The argument is RFC 8628's word for it."""


@dataclass(frozen=True)
class SignInProvider:
    """The OpenID provider through which people sign in. Its failures are raised as refusals."""

    settings: RegistrySettings
    issuer: str

    @classmethod
    def of(cls, settings: RegistrySettings) -> "SignInProvider":
        """Return the provider that the settings name. Raises a 404 if they name none."""
        if not settings.sign_in_issuer:
            raise Refusal(404, "this registry has no sign-in provider; its operator hands out tokens")
        return cls(settings, settings.sign_in_issuer)

    def authorization_url(self, redirect_uri: str, state: str, nonce: str, verifier: str) -> str:
        """Return the page to which a browser is sent to sign in."""
        with self._client(redirect_uri=redirect_uri, code_challenge_method="S256") as client:
            endpoint = self._endpoint("authorization")
            return str(client.create_authorization_url(endpoint, state, verifier, nonce=nonce)[0])

    def redeem_code(self, code: str, redirect_uri: str, nonce: str, verifier: str) -> Person:
        """Trade the code that a browser came back with for the person who signed in."""
        with self._client(redirect_uri=redirect_uri) as client:
            fields = {"grant_type": "authorization_code", "code": code, "code_verifier": verifier}
            return self._person(client, client.fetch_token(self._endpoint("token"), **fields), nonce)

    def start_device(self) -> dict[str, Any]:
        """Begin a device flow (RFC 8628), and return the codes and the page to show the person."""
        with self._client() as client:
            answer = client.request(
                "POST",
                self._endpoint("device_authorization"),
                data={"client_id": client.client_id, "scope": self.settings.sign_in_scope},
                auth=client.client_auth(client.token_endpoint_auth_method) if client.client_secret else None,
                withhold_token=True,
            )
            found = answer.json()
            if "error" in found:
                raise OAuthError(found["error"], found.get("error_description"))
            found.setdefault("verification_uri", found.get("verification_url"))  # as Google spells it
            return {key: found[key] for key in _DEVICE_FIELDS.split() if key in found}

    def redeem_device(self, device_code: str) -> Person:
        """Return the person who confirmed a device code. Raises SignInPending until they have."""
        with self._client() as client:
            fields = {"grant_type": _DEVICE_GRANT, "device_code": device_code}
            return self._person(client, client.fetch_token(self._endpoint("token"), **fields), None)

    def _person(self, client: Any, token: Mapping[str, Any], nonce: str | None) -> Person:
        client_id = self.settings.sign_in_client_id
        user = self.settings.sign_in_user_claim
        groups = self.settings.sign_in_groups_claim
        claims = verified_claims(token.get("id_token", ""), self.issuer, client_id)
        if (nonce and claims.get("nonce") != nonce) or claims.get("azp", client_id) != client_id:
            raise Refusal(403, "the provider's answer is for another sign-in")
        if not claims.keys() >= {user, groups} and "userinfo_endpoint" in discovery(self.issuer):
            more = client.get(self._endpoint("userinfo")).raise_for_status().json()
            if more.get("sub") == claims["sub"]:
                claims = more | claims
        if not isinstance(claims.get(user), str):
            raise Refusal(403, f"the provider gave no `{user}`; the operator can set --sign-in-user-claim")
        if user == "email" and claims.get("email_verified") in (False, "false"):
            raise Refusal(403, f"the provider has not verified the address {claims[user]}")
        found = claims.get(groups) or []
        names = [str(each) for each in (found if isinstance(found, list) else [found])]
        return Person(claims[user], f"{self.issuer} {claims['sub']}", names)

    def _endpoint(self, kind: str) -> str:
        url = discovery(self.issuer).get(f"{kind}_endpoint")
        if not url:
            raise Refusal(501, f"the provider has no {kind.replace('_', ' ')} endpoint; use a token")
        return str(url)

    @contextmanager
    def _client(self, **options: Any) -> Iterator[Any]:
        settings = self.settings
        offered = discovery(self.issuer).get("token_endpoint_auth_methods_supported", ["client_secret_basic"])
        method = "client_secret_basic" if "client_secret_basic" in offered else "client_secret_post"
        try:
            with OAuth2Client(
                settings.sign_in_client_id,
                settings.sign_in_client_secret,
                token_endpoint_auth_method=method if settings.sign_in_client_secret else "none",
                scope=settings.sign_in_scope,
                timeout=15,
                **options,
            ) as client:
                yield client
        except AuthlibBaseError as error:
            if error.error in ("authorization_pending", "slow_down"):
                raise SignInPending(error.error) from None
            raise Refusal(
                403, f"the provider refused the sign-in: {error.description or error.error}"
            ) from None
        except (httpx2.HTTPError, ValueError):
            raise Refusal(502, "the sign-in provider did not answer as it should; try again") from None
