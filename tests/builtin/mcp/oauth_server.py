"""An MCP server behind the library's own authorization server, which approves everyone at once.

It takes each refresh token once. With `documents`, it registers no client, and knows one by its document.
"""

import asyncio
import secrets
import sys
import time

from mcp.server import MCPServer
from mcp.server.auth import routes
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken


class Approver:
    def __init__(self):
        self.known = {}

    async def get_client(self, client_id):
        return self.known.get(client_id)

    async def register_client(self, client):
        self.known[client.client_id] = client

    async def authorize(self, client, params):
        fields = params.model_dump(exclude={"state", "scopes"}) | {
            "scopes": [],
            "expires_at": time.time() + 60,
        }
        self.known[code] = AuthorizationCode(
            code=(code := secrets.token_hex()), client_id=client.client_id, **fields
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.known.pop(code, None)

    async def exchange_authorization_code(self, client, *grant):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        self.known[access] = AccessToken(token=access, client_id=client.client_id, scopes=[])
        self.known[refresh] = RefreshToken(token=refresh, client_id=client.client_id, scopes=[])
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    async def load_refresh_token(self, client, token):
        if token not in self.known:
            self.known.clear()  # a spent token ends the sign-in
        await asyncio.sleep(0.2)
        return self.known.pop(token, None)

    exchange_refresh_token = exchange_authorization_code
    load_access_token = get_client


if __name__ == "__main__":
    url = f"http://127.0.0.1:{sys.argv[1]}"
    approver, takes_documents = Approver(), "documents" in sys.argv
    registration = ClientRegistrationOptions(enabled=not takes_documents)
    if takes_documents:
        document, usual = "https://example.com/client.json", routes.build_metadata
        approver.known[document] = OAuthClientInformationFull(
            client_id=document, redirect_uris=[sys.argv[3]], token_endpoint_auth_method="none"
        )
        routes.build_metadata = lambda *args, **more: usual(*args, **more).model_copy(
            update={"client_id_metadata_document_supported": True}
        )
    settings = AuthSettings(
        issuer_url=url, resource_server_url=f"{url}/mcp", client_registration_options=registration
    )
    server = MCPServer("guarded", auth_server_provider=approver, auth=settings)
    server.tool(name="secret")(lambda: "for members")

    @server.tool()
    def expire_access():
        approver.known = {
            key: each for key, each in approver.known.items() if not isinstance(each, AccessToken)
        }
        return "expired"

    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
