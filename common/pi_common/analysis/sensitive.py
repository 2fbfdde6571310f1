"""The files and variables that hold secrets, and whose they are."""

import re

from pi_common.analysis.behaviour import MODELS_KEYS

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
    r"(?:^|_)(?:API_?KEY|KEY(?:_ID)?|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|PAT|COOKIE|DSN)$"
    r"|_(?:API_KEY|SECRET|AUTH_TOKEN)_|^DATABASE_URL$",
    re.IGNORECASE,
)
_OTHER_KEY = re.compile(
    r"(?i)(?:^|TOGGLE_|SHORTCUT_|HOT_?|CACHE_|SORT_|MERGE_|STATUS_|WIDGET_|PUBLIC_|STORAGE_)KEY$"
)
_PLAIN_KEY = re.compile(r"(?:[A-Z][A-Z\d]*_)+(?:(?:API|ACCESS|SECRET|PRIVATE)_?KEY|TOKEN|SECRET|PASSWORD)")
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
    "OPENAI_": ("openai.com", "chatgpt.com", "azure.com"),
    "OPENROUTER_": ("openrouter.ai",),
    "SLACK_": ("slack.com",),
    "STRIPE_": ("stripe.com",),
    MODELS_KEYS: (
        *("anthropic.com", "openai.com", "chatgpt.com", "googleapis.com", "google.com", "openrouter.ai"),
        *(
            "github.com",
            "githubcopilot.com",
            "x.ai",
            "mistral.ai",
            "groq.com",
            "deepseek.com",
            "kimi.com",
            "z.ai",
        ),
    ),
}


def secrets_at(path: str) -> str | None:
    """Name the kind of secret that a path is known to hold, such as "SSH keys"."""
    found = _PLACE.search(path.removesuffix(":read").replace("\\", "/"))
    return list(_PLACES)[found.lastindex - 1] if found and found.lastindex else None


def is_secret_name(variable: str) -> bool:
    """Say whether an environment variable is named as a key or password would be."""
    return bool(_SECRET_NAME.search(variable)) and not _OTHER_KEY.search(variable)


def is_plainly_a_key(name: str) -> bool:
    """Say whether a text is a key's name even where nothing shows that it is a variable's."""
    return bool(_PLAIN_KEY.fullmatch(name))


def is_well_known_key(variable: str) -> bool:
    """Say whether it is known which service a key is for."""
    return variable.startswith((*_SERVICES, "NPM_"))


def is_key_of(variable: str, host: str) -> bool:
    """Say whether a key is for a host: by the list of well-known ones, or else by its name."""
    if variable.startswith("NPM_"):  # anyone can run a registry, so only the host's name can tell
        return "npm" in host or "registry" in host
    domains = next((each for start, each in _SERVICES.items() if variable.startswith(start)), None)
    if domains is None:
        return any(
            word in host for word in variable.lower().split("_")[:-1] if word != "api" and len(word) > 2
        )
    return f".{host}".endswith(tuple(f".{domain}" for domain in domains))
