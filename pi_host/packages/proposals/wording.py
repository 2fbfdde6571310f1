"""A grant in plain words, such as "reads this project; reaches api.example.com; uses EXA_API_KEY"."""

from collections.abc import Mapping

from pi_common.permissions import GIT, Permissions
from pi_host.packages.proposals.files import SESSIONS
from pi_host.security.gate.grants import AS_STRONG_AS_TOOLS, STRENGTH
from pi_host.security.sandbox.home import SETTINGS
from pi_host.security.sandbox.own_places import AGENT_DIR, RESOURCES
from pi_sdk.text import first_few

_MAX_VALUES = 4
_PLACES = {
    "workspace": "changes this project",
    "workspace:read": "reads this project",
    GIT: "keeps git objects and refs of its own",
    f"{SETTINGS}:read": "reads its own keys of your settings",
    f"{SESSIONS}:read": "reads all your saved sessions",
}
_RESOURCES = {
    f"{folder}/{name}:read": "instructions" if name.endswith(".md") else name
    for folder in (AGENT_DIR, "workspace/.pi")
    for name in RESOURCES
}
_AGENT = {
    "conversation": "reads the conversation",
    "calls": "sees and may block tool calls",
    "events": "talks to other packages",
    "model": "asks your models, without seeing their keys",
    "providers": "sees and changes model requests",
    "steer": "steers the model",
    "tools": "rewrites and makes tool calls",
}


def in_plain_words(permissions: Permissions, env: Mapping[str, str]) -> list[str]:
    """Word a grant in a few lines. Nothing is left out but variables that are not set in `env`."""
    places = [each for each in permissions.filesystem if each not in _PLACES]
    resources = {_RESOURCES[each] for each in places if each in _RESOURCES}
    places = [each for each in places if each not in _RESOURCES]
    written = [each for each in places if not each.endswith(":read")]
    read = [each.removesuffix(":read") for each in places if each.endswith(":read")]
    keys = sorted(permissions.credentials, key=lambda name: name not in env)
    of_machine = [words for entry, words in _PLACES.items() if entry in permissions.filesystem]
    if resources:
        of_machine.append(f"reads your {', '.join(sorted(resources))}")
    if written:
        of_machine.append(f"writes {_listed(written)}")
    if read:
        of_machine.append(f"reads {_listed(read)}")
    if permissions.process:
        of_machine.append("runs programs, confined as it is")
    if permissions.network:
        hosts = ["any public host" if host == "*" else host for host in permissions.network]
        of_machine.append(f"reaches {', '.join(hosts)}")
    if keys:
        of_machine.append(f"uses {first_few(keys, max(_MAX_VALUES, sum(name in env for name in keys)))}")
    lines = ["; ".join(of_machine) or "no files, programs, hosts or secrets"]
    if permissions.agent:
        lines.append("; ".join(words for name, words in _AGENT.items() if name in permissions.agent))
    if AS_STRONG_AS_TOOLS.intersection(permissions.agent):
        lines.append(STRENGTH)
    return lines


def _listed(places: list[str]) -> str:
    return ", ".join(place.removeprefix("workspace/") for place in places)
