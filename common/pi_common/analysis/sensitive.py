"""The files and variables that hold secrets, and whose they are."""

import re

_PLACES = {
    "SSH keys": r"\.ssh(?!/(?:known_hosts|config|[^/]*\.pub)$)|id_(?:rsa|ed25519|ecdsa|dsa)",
    "cloud keys": r"\.aws|\.azure|\.config/gcloud|\.kube/config|\.docker/config\.json",
    "saved logins": r"\.(?:npmrc|pypirc|netrc|git-credentials|pgpass|config/gh|gnupg|password-store)",
    "agents' keys": r"\.(?:pi/agent/auth|codex/auth|claude/\.credentials|gemini/oauth_creds)\.json",
    "browser cookies": (
        r"Google/Chrome|\.config/(?:google-chrome|chromium|microsoft-edge)|BraveSoftware|Microsoft/Edge"
        r"|\.mozilla/firefox|Firefox/Profiles|cookies\.sqlite|Cookies\.binarycookies|Login Data"
    ),
    "the keychain": r"Library/Keychains|\.local/share/keyrings",
    "wallets": r"wallet\.dat|\.ethereum/keystore|\.config/solana|\.electrum",
    "shell history": r"\.(?:bash|zsh)_history",
    "system passwords": r"etc/shadow",
    ".env files": r"\.env(?:\.(?:local|production|prod))?$",
}
_PLACE = re.compile("(?:^|/)(?:" + "|".join(f"({each})" for each in _PLACES.values()) + ")(?:/|$)")
_SECRET_NAME = re.compile(
    r"(?:^|_)(?:API_?KEY|KEY(?:_ID)?|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|PAT|COOKIES?|DSN)$"
    r"|_(?:API_KEY|SECRET|AUTH_TOKEN)_|^DATABASE_URL$",
    re.IGNORECASE,
)
# The start of a well-known key's name, and the domains of the service that it is for.
_SERVICES = {
    "ANTHROPIC_": ("anthropic.com", "claude.com", "claude.ai"),
    "AWS_": ("amazonaws.com", "amazon.com", "api.aws"),
    "GEMINI_": ("googleapis.com", "google.com"),
    "GH_": ("github.com", "githubusercontent.com", "githubcopilot.com", "github.ai", "ghcr.io"),
    "GITHUB_": ("github.com", "githubusercontent.com", "githubcopilot.com", "github.ai", "ghcr.io"),
    "GITLAB_": ("gitlab.com",),
    "GOOGLE_": ("googleapis.com", "google.com"),
    "HF_": ("huggingface.co", "hf.co"),
    "NPM_": ("npmjs.org", "npmjs.com", "github.com"),
    "OPENAI_": ("openai.com", "chatgpt.com", "azure.com"),
    "OPENROUTER_": ("openrouter.ai",),
    "SLACK_": ("slack.com",),
    "STRIPE_": ("stripe.com",),
}


def secrets_at(path: str) -> str | None:
    """Name the kind of secret that a path is known to hold, such as "SSH keys"."""
    found = _PLACE.search(path.removesuffix(":read").replace("\\", "/"))
    return list(_PLACES)[found.lastindex - 1] if found and found.lastindex else None


def is_secret_name(variable: str) -> bool:
    """Say whether an environment variable is named as a key or password would be."""
    return bool(_SECRET_NAME.search(variable))


def is_for_another_service(variable: str, host: str) -> bool:
    """Say whether a variable is a well-known service's key, and the host is not that service's."""
    domains = next((each for start, each in _SERVICES.items() if variable.startswith(start)), None)
    return domains is not None and not f".{host}".endswith(tuple(f".{domain}" for domain in domains))
