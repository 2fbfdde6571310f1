"""The names of the environment variables that a server's start needs.

Other agents start a server with few of the user's variables, so its entry there forwards these by name.
"""

import re
from collections.abc import Iterable

from pi_common.layouts.plugins.commands import plugin_variables
from pi_common.permissions import Permissions
from pi_common.runnable import LITERAL_KEY
from pi_host.packages.load.package import InstalledPackage, servers_brought
from pi_host.packages.scopes.agreed import POLICY_VARIABLE
from pi_host.packages.scopes.servers import ServerEntry

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
OWN_VARIABLES = (
    *("PI_CODING_AGENT_DIR", POLICY_VARIABLE, "PI_OFFLINE"),
    *_PROXIES,
    *(name.lower() for name in _PROXIES),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),
)
_ALWAYS_PASSED = ("HOME", "PATH")
# A grant of `github` covers every `GITHUB_*`. The list must be the same on every machine, so it has these.
_USUAL_ENDINGS = ("_API_KEY", "_TOKEN")


def variables_by_server(
    own: Iterable[ServerEntry], packages: Iterable[InstalledPackage]
) -> dict[str, list[str]]:
    """Map each of a scope's own servers, and each of these packages', to the variables to forward to it."""
    brought = {name: variables_of_package_server(*owner) for name, owner in servers_brought(packages).items()}
    return brought | {entry.name: variables_of_server(entry) for entry in own}


def variables_of_server(entry: ServerEntry) -> list[str]:
    """Name the variables to forward to a server of an `mcp.json`."""
    return _with_own([*entry.variables_read, *_granted(entry.permissions)])


def variables_of_package_server(package: InstalledPackage, name: str) -> list[str]:
    """Name the variables to forward to a package's server. `name` is the server's name in that package."""
    written = package.parts["servers"][name]
    used = [] if written.get(LITERAL_KEY) or package.enforced else ServerEntry(name, written).variables_read
    settings = [
        setting.get("variable", key)
        for key, setting in package.settings.items()
        if not package.enforced and ("variable" in setting or setting["type"] == "secret")
    ]
    own = [setting.get("variable", key) for key, setting in package.settings.items()]
    filled_by_us = {*plugin_variables("", "", ""), *own}
    return _with_own([*(set(used) - filled_by_us), *settings, *_granted(package.permissions)])


def _granted(permissions: Permissions | None) -> list[str]:
    if permissions is None:
        return []
    names = [host[1:] for host in permissions.network if host.startswith("$")]
    for credential in permissions.credentials:
        if credential.islower():
            names += [re.sub(r"\W", "_", credential.upper()) + ending for ending in _USUAL_ENDINGS]
        else:
            names.append(credential)
    return names


def _with_own(names: Iterable[str]) -> list[str]:
    valid = {name for name in names if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)}
    return [*sorted(valid - {*OWN_VARIABLES, *_ALWAYS_PASSED}), *OWN_VARIABLES]
