"""How one replica behaves. Replicas of one registry should agree on all of it."""

from dataclasses import dataclass, field
from pathlib import Path

GITHUB = "https://token.actions.githubusercontent.com"


@dataclass(frozen=True)
class RegistrySettings:
    """The options of `pi-registry serve`, apart from where it listens and keeps its data."""

    url: str | None = None  # as clients know it; None takes it from each request
    title: str = "pi registry"
    private: bool = False
    require_signature: bool = False
    max_upload_mb: int = 100
    trusted_root: Path | None = None
    oidc_issuers: tuple[str, ...] = (GITHUB, "https://gitlab.com")
    # The OpenID provider through which people sign in, if there is one.
    sign_in_issuer: str | None = None
    sign_in_client_id: str = "pi-registry"
    sign_in_client_secret: str | None = field(default=None, repr=False)
    sign_in_scope: str = "openid email groups"
    sign_in_user_claim: str = "email"
    sign_in_groups_claim: str = "groups"
    sign_in_days: float = 7
    # Requests a minute from one address; 0 is no limit.
    write_limit: int = 600
    browse_limit: int = 1200
    install_limit: int = 0
