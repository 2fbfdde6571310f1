"""Consent to each kind of code that a plugin can have, and a confinement, as one archive.

Run it with a name. It uses the `pi` on PATH, so that it can be made with an earlier release too.
"""

import json
import os
import shutil
import subprocess

from tests.compatibility.sample import SAMPLES
from tests.compatibility.sample_of_a_team import write_sample
from tests.support.packages import extension, skill

CONSENT_SAMPLES = SAMPLES.with_name("consent_samples")


def plugin(*events):
    """A plugin with a server, both kinds of shell lines, a program, and hooks on these events."""
    hook = {"hooks": [{"type": "command", "command": "echo 'the guard says no' >&2; exit 2"}]}
    return skill("look", "It is !`date`.") | {
        ".claude-plugin/plugin.json": json.dumps({"name": "kit"}),
        ".mcp.json": json.dumps({"mcpServers": {"far": {"url": "http://127.0.0.1:9/", "enabled": False}}}),
        "hooks/hooks.json": json.dumps({"hooks": {event: [hook] for event in events}}),
        "commands/go.md": "It is !`date`.",
        "bin/tidy": "#!/bin/sh\n",
    }


def make(top, server):
    env = {"PATH": os.environ["PATH"], "HOME": str(top / "home"), "npm_config_registry": f"{server.url}/npm"}
    (top / "project").mkdir()
    server.npm("kit", "1.0.0", plugin("PreToolUse"))
    server.npm("held", "1.0.0", {"extensions/a.py": extension("from_held")})
    lines = [
        "trust",
        "install --yes npm:kit@^1",
        "install --yes --confine npm:held",
        "grant held network=a.test",
    ]
    for line in lines:
        subprocess.run(["pi", *line.split()], env=env, cwd=top / "project", check=True)
    for made_again in (".cache", ".npm", ".pi/agent/cache"):
        shutil.rmtree(top / "home" / made_again, ignore_errors=True)


if __name__ == "__main__":
    write_sample(make, CONSENT_SAMPLES)
