"""`pi`, writing down all that a confined TypeScript package tries, whether or not its grant allows it.

The audit log will not do for that: it has only denials, and only the first few. Each line of
`attempts.jsonl`, in the package's data folder, is a kind, a value and a list of places in the code.
`ATTEMPTS_IN` names that folder.
"""

import json
import os
from pathlib import Path

from pi_host.cli.main import main
from pi_host.plugins.node import runtime
from pi_host.plugins.workers.checks import PermissionChecks
from pi_host.security.sandbox.proxy import Proxy

PROVIDERS_KEY = "a provider's key"
RECORDER = str(Path(__file__).with_suffix(".mjs"))


def note(kind, value, *places):
    with (Path(os.environ["ATTEMPTS_IN"]) / "attempts.jsonl").open("a") as log:
        log.write(json.dumps([kind, value, places]) + "\n")


def record():
    program, need, check_request = runtime.program, PermissionChecks._need, PermissionChecks.check_request
    connect = Proxy._connect

    def with_recorder(extension, start):
        made = program(extension, start)
        made.arguments.insert(made.arguments.index("--no-warnings"), f"--import={RECORDER}")
        made.readable.append(RECORDER)
        return made

    def needing(self, permission, wanted):
        if permission:
            note("agent", permission, wanted)
        need(self, permission, wanted)

    def requesting(self, method, params):
        if method == "credential":
            note("credentials", PROVIDERS_KEY, "through the host")
        check_request(self, method, params)

    def connecting(self, host, *more):
        note("network", host, "through the proxy")
        return connect(self, host, *more)

    runtime.program, Proxy._connect = with_recorder, connecting
    PermissionChecks._need, PermissionChecks.check_request = needing, requesting


if __name__ == "__main__":
    record()
    main()
