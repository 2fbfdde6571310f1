"""From what a package is seen to do to the least grant with which it should work."""

import re
from collections.abc import Iterator, Sequence

from pi_common.analysis.addresses import is_local
from pi_common.analysis.behaviour import (
    BASH_TOOL,
    MODELS_KEYS,
    OTHER_SESSIONS,
    WHOLE_ENVIRONMENT,
    Behaviour,
    Unseen,
    Use,
)
from pi_common.analysis.sensitive import is_well_known_key
from pi_common.permissions import GIT, Permissions
from pi_host.packages.proposals.files import OF_A_CHILD, Surroundings, places_for
from pi_host.security.sandbox import proxy
from pi_sdk.records import record

_SHELLS = {"sh", "bash", "zsh"}
_DOWNLOADERS = ("bun", "bunx", "deno", "pipx", "pnpm", "uv")  # unlike npx and uvx, these cannot be locked
_NO_REAL_HOST = re.compile(r"(?:.*\.)?(?:example\.(?:com|net|org)|invalid|example)")
_HOOKS_OF_THE_HOST = {
    "sandboxes": "it is itself a sandbox",
    "session_stores": "it stores your sessions, from inside the host",
    "before_provider_headers": "it changes the headers of model requests, which hold keys",
}
# A cloud's metadata service hands the machine's keys to whoever asks.
_METADATA = re.compile(r"metadata(?:\..*)?|169\.254\..*|100\.100\.100\.200|\[(?:fd00:ec2|fe80):.*")
_ANY_SITE = re.compile(r"\*\.[^.]+")  # such as *.com
# Programs that work by talking to something outside the sandbox, and what they are used for.
_NEED_THE_MACHINE = {
    "open a browser": ("open", "xdg-open"),
    "control your terminal's panes": ("tmux", "cmux", "zellij", "wezterm", "kitten"),
    "use the desktop's clipboard": ("pbcopy", "pbpaste", "xclip", "xsel", "wl-copy", "wl-paste"),
    "show desktop notifications": ("notify-send", "terminal-notifier"),
    "read the desktop's settings": ("gsettings", "defaults"),
    "use your keychain": ("security", "secret-tool", "keyctl"),
    "log in to other machines": ("ssh", "scp"),
    "use Docker": ("docker", "podman"),
    "act as root": ("sudo", "doas", "systemctl"),
    "open your editor": ("vi", "vim", "nano"),
}


@record
class Proposal:
    """A grant for one package or server, and what that grant leaves out."""

    permissions: Permissions
    secrets: Permissions = Permissions()  # the part of it that needs a person's own answer
    obstacles: Sequence[str] = ()  # why it cannot work confined, each as a clause
    lacks: Sequence[str] = ()  # what it is seen to do and is not allowed, each following "it cannot"
    taken: Sequence[str] = ()  # the places that it names and another package has, each with that package


def propose(name: str, behaviour: Behaviour, around: Surroundings, *, is_server: bool = False) -> Proposal:
    """Work out the grant. What the code computes is left out, to be asked for when it is needed."""
    # A library offers much that its user never calls. A server has no other way to say what it lacks.
    uses = [use for use in behaviour.uses if use.dependency is None or _counts(use, is_server=is_server)]
    own = [use for use in uses if use.dependency is None]
    computes_paths = any(use.value == Unseen.PATH for use in behaviour.uses)
    files = places_for(name, own, around, computes_paths=computes_paths)
    agent = {use.value for use in uses if use.kind == "agent"} - {OTHER_SESSIONS}
    if "model" in agent and any(use.kind == "process" and use.value in ("pi", "bash") for use in own):
        files.plain += OF_A_CHILD
    keys = tuple(sorted(set(_keys(uses))))
    hosts = tuple(sorted(set(_hosts(uses))))
    permissions = Permissions(
        agent=tuple(sorted(agent - {"calls"} if "tools" in agent else agent)),
        credentials=keys,
        filesystem=tuple(sorted({*_project(uses, is_server=is_server), *files.plain, *files.private})),
        network=hosts,
        process=any(use.kind == "process" or use.value == Unseen.PROGRAM for use in uses),
    )
    programs = {use.value for use in own if use.kind == "process"}
    hooks = {each.name.removeprefix("pi_") for each in behaviour.offers if each.kind == "hooks"}
    obstacles = [*_replaced_tools(behaviour), *_of_listed_commands(own), *files.obstacles]
    obstacles += [why for hook, why in _HOOKS_OF_THE_HOST.items() if hook in hooks]
    if "pi-host" in programs:
        obstacles.append("it starts pi-host, which needs your settings and keys")
    lacks = [purpose for purpose, names in _NEED_THE_MACHINE.items() if programs.intersection(names)]
    if _runs_git(uses):
        lacks.insert(0, "commit or push with git")
    if any(use.kind == "agent" and use.value == OTHER_SESSIONS for use in uses):
        lacks.append("open another session")
    if any(use.value == Unseen.ADDRESS for use in own):
        lacks.append("reach a host that it computes, until you allow that one")
    return Proposal(
        permissions,
        secrets=Permissions(
            credentials=keys,
            filesystem=tuple(sorted(files.private)),
            network=tuple(filter(_is_on_own_network, hosts)),
        ),
        obstacles=obstacles,
        lacks=lacks,
        taken=files.taken,
    )


def _counts(use: Use, *, is_server: bool) -> bool:
    """Say whether what a dependency does is taken for the package's own doing."""
    if use.kind == "process" or use.value == Unseen.PROGRAM:
        return is_server or use.value == "git"
    return use.kind in ("network", "credentials", "agent") and not use.guessed


def _runs_git(uses: Sequence[Use]) -> bool:
    return any(use.kind == "process" and use.value == "git" for use in uses)


def _hosts(uses: Sequence[Use]) -> Iterator[str]:
    """Yield the hosts. This machine is named only with a port, or it would be open to every service."""
    for use in (each for each in uses if each.kind == "network"):
        if is_local(use.value):
            yield from (f"{use.value}:{port}" for port in use.ports)
            continue
        # Code that only names a private host often does so in order to keep away from it.
        is_idle = use.guessed and (_NO_REAL_HOST.fullmatch(use.value) or _is_on_own_network(use.value))
        if not (is_idle or _ANY_SITE.fullmatch(use.value) or _METADATA.fullmatch(use.value)):
            yield use.value


def _is_on_own_network(host: str) -> bool:
    """Say whether a host is on the user's own network, where a service may hand keys to whoever asks."""
    return proxy.is_local(host.strip("[]")) or not re.search("[.:]", host)


def _keys(uses: Sequence[Use]) -> Iterator[str]:
    """Yield the variables. A name in lower case is left out, since as a grant it would cover many."""
    for use in (each for each in uses if each.kind == "credentials"):
        is_variable = use.value not in (WHOLE_ENVIRONMENT, MODELS_KEYS) and not use.value.islower()
        if is_variable and not (use.guessed and is_well_known_key(use.value)):
            yield use.value


def _project(uses: Sequence[Use], *, is_server: bool) -> list[str]:
    """Return what it gets of the project. Its programs and child agents start there, so they count."""
    own = {(use.kind, use.value) for use in uses if use.dependency is None}
    programs = {value for kind, value in own if kind == "process"}
    computes = ("unknown", Unseen.PROGRAM) in own
    runs_anything = programs & {"pi", BASH_TOOL} or (computes and programs & _SHELLS)
    if ("filesystem", GIT) in own:
        return [GIT, "workspace"]
    if ("filesystem", "workspace") in own or (runs_anything and not is_server):
        return ["workspace"]
    reads = any(value.startswith(("workspace:read", "workspace/.claude")) for _, value in own)
    if reads or _runs_git(uses) or programs or computes:
        return ["workspace:read"]
    return []


def _replaced_tools(behaviour: Behaviour) -> list[str]:
    """Say so if it registers its own bash tool, by that name or by one that is computed."""
    names = {each.name for each in behaviour.offers if each.kind == "tools"}
    has_copy = any(use.value == BASH_TOOL for use in behaviour.uses)
    if "bash" not in names and not (has_copy and "" in names):
        return []
    return ["it replaces the agent's own bash, which would then reach only what the package may"]


def _of_listed_commands(own: Sequence[Use]) -> Iterator[str]:
    """Yield what keeps the servers and hooks that its manifests list from starting in a sandbox."""
    for use in (each for each in own if each.kind == "process" and each.file.endswith(".json")):
        if use.value in _NEED_THE_MACHINE["use Docker"]:
            yield f"it starts {use.value}, which can reach all of this machine"
        elif use.value in _DOWNLOADERS and not use.file.endswith("package.json"):
            yield f"it has {use.value} download its code as it starts"
