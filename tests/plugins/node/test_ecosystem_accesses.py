"""What published packages try in the sandbox is in the analysis of their files, or among what it cannot see.

Run it as docs/typescript.md says of test_ecosystem.py. With `-s` it lists each access, and the counts.

Each package does its piece of work twice: with an empty grant, and with one that lets it finish. Left out are
its own files, what an empty extension tries too, the loading of modules, and asking only whether a file is
there. What its programs and native code go on to do is not seen.
"""

import json
import os
import re
import shutil
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest

from pi_common.analysis.addresses import is_local
from pi_common.analysis.behaviour import MODELS_KEYS, WHOLE_ENVIRONMENT, Unseen
from pi_common.analysis.reading import analyse
from pi_common.analysis.sensitive import is_secret_name
from pi_common.layouts.reading import read_folder
from pi_common.permissions import AGENT_PERMISSIONS
from pi_host.config.places import Places
from pi_host.plugins.node.command import BRIDGE
from pi_host.security.sandbox.proxy import allows
from tests.plugins.node import test_ecosystem as ecosystem
from tests.plugins.node.test_ecosystem import ANSWERS, ON_SCREEN, WORK, begin, install, scene  # noqa: F401
from tests.support import attempts
from tests.support.agent import of_type, write
from tests.support.node import Rpc

pytestmark = ecosystem.pytestmark
NAMES = [
    "@aliou/pi-processes",
    "@ineersa/my-pi-themes",
    "@juicesharp/rpiv-ask-user-question",
    "@juicesharp/rpiv-todo",
    "@kaiserlich-dev/pi-session-search",
    "@ollama/pi-web-search",
    "@tintinweb/pi-subagents",
    "amp-themes",
    "pi-aliases",
    "pi-ask-user",
    "pi-btw",
    "pi-lens",
    "pi-mcp-adapter",
    "pi-memory",
    "pi-mermaid",
    "pi-permission-system",
    "pi-plan-mode",
    "pi-prompt-template-model",
    "pi-rewind",
    "pi-subagents",
    "pi-sync-system-theme",
    "pi-tool-display",
    "pi-vcc",
    "pi-web-access",
]
# For each kind of access, the value of `unknown` that covers it.
COMPUTED = {
    "network": Unseen.ADDRESS,
    "process": Unseen.PROGRAM,
    "filesystem": Unseen.PATH,
    "credentials": Unseen.VARIABLE,
}
NAMED, UNSEEN, MISSED = VERDICTS = "named", "under unknown", "MISSED"
RECORDING = f'exec "{sys.executable}" -P "{attempts.__file__}" "$@"'
# Names that are made by chance or from the time, and would count again in each run.
BY_CHANCE = r"(?<=\.)[\w.]+(?=\.tmp$)|(?<=plans/)[\w-]+|[\w-]*\d{2}[\w-]*"
SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/")
LOADER = re.compile(
    r"/jiti/|/jiti[\w-]*\.[cm]?js|/bridge/(bytecode|lazy|library|loader|packs|patching|resolving)\.mjs"
)


class Access(NamedTuple):
    kind: str
    value: str  # in the words of `[permissions]`


@pytest.fixture(scope="module")
def counts():
    counts = Counter()
    yield counts
    print(f"\n{'':12}", *(f"{verdict:>14}" for verdict in VERDICTS))
    for kind in (*COMPUTED, "agent"):
        print(f"{kind:12}", *(f"{counts[kind, verdict]:14}" for verdict in VERDICTS))


@pytest.fixture(scope="module")
def tried_by_any():
    """Holds what every extension tries, once the first test has found that out."""
    return []


@pytest.mark.usefixtures("scene")
@pytest.mark.parametrize("name", NAMES)
def test_each_access_is_in_the_report_or_under_what_it_could_not_see(
    pi, model, reference, counts, tried_by_any, name
):
    wide = {
        "agent": list(AGENT_PERMISSIONS),
        "credentials": ["local"],  # the scripted model's provider
        "filesystem": ["workspace", f"{reference}:read"],
        "network": ["localhost", "127.0.0.1"],
        "process": True,
    }
    install(pi, name, permissions={})
    [package] = (each for each in json.loads(pi("list", "--json").stdout) if each["kind"] == "package")
    if not package["resources"]["extensions"]:
        pytest.skip("it has no code to run")
    assert package["run"] == "isolated"
    top = Path(package["path"]).resolve()
    seen, _ = tried(pi, model, name, top)
    settings = json.loads((pi.agent_dir / "settings.json").read_text())
    settings["packages"][0]["permissions"] = wide
    begin(pi, name)
    write(pi.agent_dir / "settings.json", settings)
    pi("install", "--yes")
    more, outcome = tried(pi, model, name, top)
    seen = more | seen
    if not tried_by_any:
        tried_by_any.append(tried_by_an_empty_one(pi, model, wide))
        print("\nLeft out, as any extension tries them:", *(each.value for each in tried_by_any[0]))
    seen = {access: place for access, place in seen.items() if access not in tried_by_any[0]}

    report = analyse(top, read_folder(top))
    verdicts = {access: verdict_on(access, report) for access in sorted(seen)}
    counts.update((access.kind, verdict) for access, verdict in verdicts.items())
    print(f"\n{name}: {outcome}")
    for access, verdict in verdicts.items():
        print(f"  {verdict:14}{access.kind:12}{access.value}  ({seen[access]})")
    assert {access: seen[access] for access in seen if verdicts[access] == MISSED} == {}


def tried_by_an_empty_one(pi, model, permissions):
    """Return the accesses of an extension that does nothing."""
    top = write(pi.home.parent / "empty/extensions/empty.ts", "export default function () {}").parents[1]
    write(pi.agent_dir / "settings.json", {"packages": [{"source": str(top), "permissions": permissions}]})
    return tried(pi, model, "empty", top)[0]


def tried(pi, model, name, top):
    """Have the one installed package do its work. Return each access and its place, and the outcome."""
    steps, script, words = WORK.get(name) or (["go"], ON_SCREEN.get(name, [[]])[0], None)
    model.script, model.requests = list(script), []
    home = fresh_home(pi, name)
    recording = replace(pi, env=pi.env | {"ATTEMPTS_IN": str(home)})
    recording.program = str(write(pi.home.parent / "recording-pi", f"#!/bin/sh\n{RECORDING}\n"))
    os.chmod(recording.program, 0o700)
    with Rpc(recording, answers=ANSWERS.get(name, ())) as rpc:
        for step in steps:
            rpc.say(step)
        messages = [each for each in rpc("get_messages")["messages"] if each["role"] != "user"]
    results = [each for each in messages if each["role"] != "assistant"]
    made = json.dumps([results, [each["model"] for each in model.requests]], ensure_ascii=False)
    outcome = "did its work" if words and words in made else "did not finish its work"
    errors = [each["error"][:200] for each in of_type(rpc.heard, "extension_error")]

    lines = (home / "attempts.jsonl").read_text().splitlines()
    assert lines, "even loading an extension reads files"
    found = {}
    for kind, value, places in map(json.loads, lines):
        if access := as_access(kind, value, places, pi, top, home):
            found.setdefault(access, place_among(places, top))
    return found, "; ".join([outcome if words else "started and took a prompt", *errors])


def fresh_home(pi, name):
    """Empty the package's data folder, which is its home, and give it the files that the user's has."""
    home = Places(pi.cwd, pi.agent_dir).data_dir(name)
    shutil.rmtree(home, ignore_errors=True)
    hosts = shutil.ignore_patterns(
        "store", "cache", "data", "installed", "sessions", "settings.json", "pi.lock"
    )
    shutil.copytree(pi.agent_dir, home / ".pi/agent", ignore=hosts, dirs_exist_ok=True)
    return home


def as_access(kind, value, places, pi, top, home):
    """Put an attempt in the words of `[permissions]`, or return None if it is not the package's doing."""
    if kind == "agent":
        return Access(kind, value) if value in AGENT_PERMISSIONS else None
    if kind == "network":
        return Access(kind, "localhost" if is_local(value) else value)
    if kind == "process":
        return Access(kind, os.path.basename(value.split()[0]))
    if kind == "credentials":
        if value == attempts.PROVIDERS_KEY:
            return Access(kind, MODELS_KEYS)
        is_own = bool(places) and places[0].startswith(f"{top}/")  # Pi's library looks for every key
        return Access(kind, value) if is_own and is_secret_name(value) else None
    return as_path(kind, value, places, pi, top, home)


def as_path(kind, value, places, pi, top, home):
    path = Path(os.path.realpath(value))
    own = [top, ecosystem.HOMES.resolve(), pi.agent_dir / "cache", pi.agent_dir / "store", BRIDGE]
    if any(map(path.is_relative_to, own)) or (places and LOADER.search(places[0])):
        return None
    if any(part.startswith("pi-worker-") for part in path.parts):  # its own temporary folder
        return None
    for folder, word in ((home, "~"), (pi.cwd, "workspace"), (pi.home, "~")):
        if path.is_relative_to(folder):
            path = word / path.relative_to(folder)
    # A search up the folders counts once, however deep the test's own happen to be.
    starts = [pi.cwd, BRIDGE, top]
    above = [each for each in (path, *path.parents) if any(each in start.parents for start in starts)]
    if above and len(path.relative_to(above[0]).parts) <= 2 and not str(path).startswith(SYSTEM):
        path = "(a folder above)" / path.relative_to(above[0])
    steady = re.sub(BY_CHANCE, "N", str(path))
    return Access("filesystem", f"{steady}:read" if kind == "read" else steady)


def place_among(places, top):
    """Name the nearest place in the package's code, and say whether the attempt itself was made elsewhere."""
    own = [each.removeprefix(f"{top}/") for each in places if each.startswith(f"{top}/")]
    first = os.path.basename(places[0]) if places else "unknown"
    if places and re.search(r"/pi-coding-agent/|/cache/.*/chunk-", places[0]):
        first = "Pi's library"
    if not own:
        return first
    return own[0] if places[0].startswith(f"{top}/") else f"{own[0]}, through {first}"


def verdict_on(access, report):
    if any(names(use.value, access) for use in report.of_kind(access.kind)):
        return NAMED
    unknown = {use.value for use in report.of_kind("unknown")}
    has_all_keys = access.kind == "credentials" and WHOLE_ENVIRONMENT in (
        use.value for use in report.of_kind("credentials")
    )
    return UNSEEN if COMPUTED.get(access.kind) in unknown or has_all_keys else MISSED


def names(value, access):
    """Say whether a value in a report names an access. The whole home, or all hosts, names nothing in it."""
    if access.kind == "network":
        return is_local(value) if access.value == "localhost" else allows([value], access.value, 443)
    if access.kind != "filesystem":
        return value == access.value
    place, path = (each.removesuffix(":read") for each in (value, access.value))
    is_enough = access.value.endswith(":read") or not value.endswith(":read")
    return is_enough and (path == place or (place not in ("~", "/") and path.startswith(f"{place}/")))
