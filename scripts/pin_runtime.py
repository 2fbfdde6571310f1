"""Pin the libraries of the Node runtime: `python scripts/pin_runtime.py VERSION`, with Pi's version."""

import json
import os
import sys
import tempfile
from pathlib import Path

from pi_host.packages.node.resolving import resolve
from pi_host.packages.node.runtime import PINS
from pi_host.packages.sources.npm.npmrc import NpmConfig
from pi_sdk.network import NetworkRules

wanted = {"dependencies": {"@earendil-works/pi-coding-agent": sys.argv[1]}}
with tempfile.TemporaryDirectory() as folder:
    config = NpmConfig(os.environ, None, trusted=False)
    lines = resolve(wanted, Path(folder, "npm"), config, NetworkRules.of(os.environ), [])
PINS.write_text(json.dumps(lines, indent=0, sort_keys=True) + "\n")
