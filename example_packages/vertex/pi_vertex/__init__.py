"""Gemini on Vertex AI: a provider that reuses an API, and supplies only its own address and tokens."""

import asyncio
import functools
from typing import Any

from pi_sdk import Context, PiError, hookimpl
from pi_sdk.providers import Access, Provider, known_models

SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


class Vertex(Provider):
    async def list_models(self, access: Access, wanted: str | None, ctx: Context) -> list[dict[str, Any]]:
        models = known_models("google", wanted, ctx.agent_dir / "cache")
        return [model for model in models if model["id"].startswith("gemini")]

    async def authorize(self, access: Access, ctx: Context) -> Access:
        env = access["env"]
        if access["apiKey"]:
            return {
                **access,
                "baseUrl": access["baseUrl"] or "https://aiplatform.googleapis.com/v1/publishers/google",
            }
        project = env.get("GOOGLE_CLOUD_PROJECT") or env["GCLOUD_PROJECT"]
        location = env.get("GOOGLE_CLOUD_LOCATION", "global")
        host = (
            "aiplatform.googleapis.com" if location == "global" else f"{location}-aiplatform.googleapis.com"
        )
        url = f"https://{host}/v1/projects/{project}/locations/{location}/publishers/google"
        token = await asyncio.to_thread(_token)
        headers = {"authorization": f"Bearer {token}", **access["headers"]}
        return {**access, "baseUrl": access["baseUrl"] or url, "headers": headers}


def _token() -> str:
    from google.auth.exceptions import GoogleAuthError
    from google.auth.transport.requests import Request

    try:
        credentials = _credentials()
        if not credentials.valid:
            credentials.refresh(Request())
    except GoogleAuthError as error:
        raise PiError(
            f"Google gave no token: {error}", "Run `gcloud auth application-default login`."
        ) from None
    return str(credentials.token)


@functools.cache
def _credentials() -> Any:
    import google.auth

    return google.auth.default(SCOPES)[0]


@hookimpl
def pi_providers() -> list[Provider]:
    return [
        Vertex(
            "google-vertex",
            api="google-generative-ai",
            default_model="gemini-4-argon",
            key_variables=["GOOGLE_CLOUD_API_KEY"],
            enabled_by=["GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT"],
            variables=["GOOGLE_CLOUD_LOCATION"],
        )
    ]
