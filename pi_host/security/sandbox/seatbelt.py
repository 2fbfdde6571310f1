"""Seatbelt, on macOS. Untested: this has not yet been run there."""

import subprocess
import sys
from os.path import isdir, realpath

from pi_host.security.sandbox.interface import SYSTEM, Profile
from pi_sdk.system import PYTHON

PROGRAM = "/usr/bin/sandbox-exec"
_BASE = """(version 1) (deny default)
(allow sysctl-read file-read-metadata) (allow signal process-info* (target same-sandbox))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow file-read* (literal "/") (literal "/dev/urandom") (literal "/dev/random"))
(allow file-read* (subpath "/private/var/db/dyld"))
(allow file-read* file-write-data (literal "/dev/null") (subpath "/dev/fd"))"""
_RULES = {
    "none": "(deny file-read* file-write* {0}) (allow file-read-metadata {0})",
    "read": "(allow file-read* file-map-executable {0}) (deny file-write* {0})",
    "write": "(allow file-read* file-map-executable file-write* {0})",
}


def works() -> bool:
    """Say whether Python really starts under a profile."""
    profile = Profile(
        dict.fromkeys(map(realpath, [*SYSTEM, sys.prefix, sys.base_prefix]), "read"), "/", [], False, 0
    )
    try:
        trial = [*command(profile, None), PYTHON, "-I", "-c", ""]
        return subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, cwd="/").returncode == 0
    except OSError:
        return False


def command(profile: Profile, proxy_port: int | None) -> list[str]:
    """Return the sandbox-exec command line for a profile.

    The last rule that matches decides. Paths go in as parameters, so that none can end a rule.
    """
    rules = [_BASE]  # which see only real paths, and Homebrew's Python is behind a link
    values = [f"-DPYTHON={realpath(sys.base_prefix)}", f"-DENVIRONMENT={realpath(sys.prefix)}"]
    for place, (path, access) in enumerate(profile.paths.items()):
        rules.append(_RULES[access].format(f'(subpath (param "P{place}"))'))
        values.append(f"-DP{place}={path}")
        itself = f'(literal (param "P{place}"))'
        if path in profile.sealed:
            rules.append(f"(allow file-read-data {itself})")
        if access == "write" and isdir(path):  # renamed, it would carry what is below it out of its rules
            rules.append(f"(deny file-write-unlink {itself})")
    for place, link in enumerate(profile.pinned):
        rules.append(f'(deny file-write* (literal (param "L{place}")))')
        values.append(f"-DL{place}={link}")
    for place, path in enumerate(profile.absent):
        rules.append(f'(deny file-write* (subpath (param "A{place}")))')
        values.append(f"-DA{place}={path}")
    python = '(allow process-exec (subpath (param "PYTHON")) (subpath (param "ENVIRONMENT")))'
    rules.append("(allow process-exec)" if profile.process or profile.may_exec else python)
    if profile.process:
        rules.append("(allow process-fork)")
    if proxy_port:
        rules.append(f'(allow network-outbound (remote tcp "localhost:{proxy_port}"))')
    return [PROGRAM, "-p", "\n".join(rules), *values]


def surround(profile: Profile, words: list[str]) -> None:
    """Refuse, as only a new program can be put under sandbox-exec."""
    raise OSError("Seatbelt cannot confine a fork")


def enter(profile: Profile) -> bool:
    """Do nothing, as sandbox-exec has confined the process. It shares the host's network."""
    return False
