"""Seatbelt, on macOS. Untested: this has not yet been run there."""

import sys
from os.path import exists, isdir, realpath

from pi_host.security.sandbox.interface import Profile

PROGRAM = "/usr/bin/sandbox-exec"
_BASE = """(version 1) (deny default)
(allow sysctl-read file-read-metadata) (allow signal process-info* (target same-sandbox))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow file-read* (literal "/") (literal "/dev/urandom") (literal "/dev/random") (literal "/dev/zero"))
(allow file-read* (subpath "/private/var/db/dyld"))
(allow file-read* file-write-data (literal "/dev/null") (subpath "/dev/fd"))"""
# Who the user is, which Python's `pwd`, Node's `os.userInfo` and git ask. The rest is the time zone.
_LOOK_UP = """
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.membership"))
(allow file-read* (subpath "/private/var/db/timezone"))"""
_SEMAPHORES = "(allow ipc-posix-sem)"  # Python's `multiprocessing` makes its locks of them
# Only terminals that it opens itself, which the kernel marks with this extension. The user's stay shut.
_TERMINALS = """
(allow pseudo-tty)
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx"))
(allow file-read* file-write* file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))"""
_RULES = {
    "none": "(deny file-read* file-write* {0}) (allow file-read-metadata {0})",
    "read": "(allow file-read* file-map-executable {0}) (deny file-write* {0})",
    "write": "(allow file-read* file-map-executable file-write* {0})",
}


def obstacle() -> str | None:
    """Look for sandbox-exec."""
    return None if exists(PROGRAM) else f"there is no {PROGRAM}"


def command(profile: Profile, proxy_port: int | None) -> list[str]:
    """Return the sandbox-exec command line for a profile.

    The last rule that matches decides. Paths go in as parameters, so that none can end a rule.
    """
    rules = [_BASE, _LOOK_UP, _SEMAPHORES, _TERMINALS]
    # Rules see only real paths, and Homebrew's Python is behind a link.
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


def enter(profile: Profile) -> None:
    """Do nothing, as sandbox-exec has confined the process. It shares the host's network."""
