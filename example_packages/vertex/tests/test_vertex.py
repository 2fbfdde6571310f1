import asyncio
import json

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from pi_vertex import pi_providers

from pi_host.builtin import providers as built_in
from pi_sdk.testing.providers import Answer, ProviderContract, ProviderServer

(VERTEX,) = pi_providers()


class TestVertex(ProviderContract):
    provider = VERTEX
    speaker = next(each for each in built_in.pi_providers() if VERTEX.api in each.apis)


def test_a_service_account_is_exchanged_once_for_a_token_to_the_regional_address(tmp_path, monkeypatch):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
    )
    key_file = tmp_path / "account.json"
    env = {
        "GOOGLE_CLOUD_PROJECT": "acme",
        "GOOGLE_CLOUD_LOCATION": "europe-west4",
    }
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(key_file))

    async def authorize_twice():
        async with ProviderServer(Answer(b'{"access_token":"short-lived","expires_in":3600}')) as server:
            for name in ("http_proxy", "https_proxy"):  # whatever else Google's library tries stops here
                monkeypatch.setenv(name, server.url)
            monkeypatch.setenv("no_proxy", "127.0.0.1")
            account = {"type": "service_account", "project_id": "acme", "client_email": "pi@acme.example"}
            key_file.write_text(json.dumps({**account, "private_key": key.decode(), "token_uri": server.url}))
            for _ in range(2):
                access = await VERTEX.authorize(
                    {"baseUrl": "", "apiKey": None, "headers": {}, "env": env}, None
                )
            return access, server.requests

    access, requests = asyncio.run(authorize_twice())
    assert len(requests) == 1
    assert access["headers"] == {"authorization": "Bearer short-lived"}
    assert access["baseUrl"] == (
        "https://europe-west4-aiplatform.googleapis.com/v1/projects/acme/locations/europe-west4/publishers/google"
    )
