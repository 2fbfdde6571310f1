"""AWS credentials and Signature Version 4, by botocore."""

import functools

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.session import Session

from pi_sdk.providers import StreamError


@functools.cache
def _session(profile: str | None) -> Session:
    """A session keeps a role's credentials, and renews them."""
    return Session(profile=profile)


def region(env: dict[str, str]) -> str:
    named = env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION")
    return named or _session(env.get("AWS_PROFILE")).get_config_variable("region") or "us-east-1"


def signed(url: str, headers: dict[str, str], body: bytes, env: dict[str, str]) -> dict[str, str]:
    if "AWS_ACCESS_KEY_ID" in env and "AWS_SECRET_ACCESS_KEY" in env:
        found = Credentials(
            env["AWS_ACCESS_KEY_ID"], env["AWS_SECRET_ACCESS_KEY"], env.get("AWS_SESSION_TOKEN")
        )
    elif not (found := _session(env.get("AWS_PROFILE")).get_credentials()):
        raise StreamError(
            "No AWS credentials. Set AWS_PROFILE, AWS_ACCESS_KEY_ID or AWS_BEARER_TOKEN_BEDROCK."
        )
    request = AWSRequest("POST", url, headers, body)
    SigV4Auth(found.get_frozen_credentials(), "bedrock", region(env)).add_auth(request)
    return dict(request.headers.items())
