"""Running uv, with none of the working folder's configuration and none of the user's overrides."""

import os
import subprocess
import sys
from collections.abc import Mapping
from functools import cache

from pi_host.security.programs import search_path
from pi_host.web.network import users_rules
from pi_host.web.urls import redact
from pi_sdk.errors import PiError
from pi_sdk.network import NetworkRules

_KEPT = ("UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "UV_HTTP_TIMEOUT", "UV_HTTP_RETRIES", "UV_INSECURE_HOST")


def run_uv(*args: str, env: Mapping[str, str] | None = None, rules: NetworkRules | None = None) -> str:
    """Run uv and return what it prints. If it fails, the error holds its own words."""
    from uv import find_uv_bin

    inherited = {name: value for name, value in os.environ.items() if name in _KEPT or name[:3] != "UV_"}
    command = [find_uv_bin(), *args, f"--python={sys.executable}", "--no-config", "--color=never"]
    with (rules or users_rules()).for_programs() as network:
        done = subprocess.run(
            [*command, "--no-progress"],
            env={**inherited, **network, "PATH": search_path(), "UV_NO_WRAP": "1", **(env or {})},
            cwd="/",
            input="",
            capture_output=True,
            text=True,
        )
    if done.returncode:
        raise PiError(redact(done.stderr.strip()))
    return done.stdout


@cache
def public_index() -> str:
    """Return the URL of the index that uv uses when none is configured."""
    return run_uv(
        "pip", "compile", "-", "--offline", "--no-cache", "--no-header", "--emit-index-url"
    ).split()[1]
