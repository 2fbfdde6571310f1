"""bubblewrap: new namespaces, in which only the granted paths exist."""

import os
import sys

from pi_host.security.sandbox import seccomp
from pi_host.security.sandbox.interface import SYSTEM, Profile

_APART = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
_KERNEL = ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]


def works() -> bool:
    """Being installed is not enough: containers and some distributions forbid the namespaces."""
    import subprocess

    if not (program := _program()) or not seccomp.is_supported():
        return False
    trial = [program, *_APART, "--ro-bind", "/", "/", *_KERNEL, "/bin/sh", "-c", ":"]
    return subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0


def command(profile: Profile, proxy_port: int | None) -> list[str]:
    words, sealed = [_program() or "bwrap", *_APART], ["/dev", "/"]
    for path, access in profile.paths.items():
        if access == "none" and os.path.isdir(path):
            words += ["--perms", "0111", "--tmpfs", path]
            sealed.append(path)
        else:
            words += [
                "--bind" if access == "write" else "--ro-bind",
                os.devnull if access == "none" else path,
                path,
            ]
    for path in dict.fromkeys([*SYSTEM, sys.prefix, sys.base_prefix]):  # such as /bin, where it is /usr/bin
        real = os.path.realpath(path)
        if real != path and os.path.exists(real) and profile.access(os.path.dirname(path)) == "none":
            words += ["--symlink", real, path]
    words += [*_KERNEL, "--dir", profile.cwd, "--chdir", profile.cwd]
    if profile.access("/") != "none":
        sealed.remove("/")
    return words + [word for path in sealed for word in ("--remount-ro", path)]


def enter(profile: Profile) -> bool:
    seccomp.restrict(profile, network=True)
    return True


def _program() -> str | None:
    import shutil  # every confined process imports this file, and needs only `enter`

    from pi_host.security.programs import search_path

    return shutil.which("bwrap", path=search_path())
