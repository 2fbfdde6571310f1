"""Which token is for which registry: `pi login`'s, in `auth.json`, or the environment's."""

from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit


def login_entry(url: str) -> str:
    """One for each scheme, host and port, so that a token goes to no other server."""
    return "registry:{}://{}".format(*urlsplit(url)[:2])


def variable_token(env: Mapping[str, str], url: str, named: Iterable[str] = ()) -> str | None:
    """PI_REGISTRY_TOKEN, if it is for that server: PI_REGISTRY_URL's, or else the only one `named`."""
    own = env.get("PI_REGISTRY_URL", "").strip()
    try:
        servers = {login_entry(each).lower() for each in ([own] if own else named)}
    except ValueError:
        return None
    is_its = {each for each in servers if each != "registry:file://"} == {login_entry(url).lower()}
    return env.get("PI_REGISTRY_TOKEN", "").strip() or None if is_its else None
