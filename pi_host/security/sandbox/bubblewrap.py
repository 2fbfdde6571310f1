"""bubblewrap: new namespaces, in which only the granted paths exist."""

import json
import os
import sys
from functools import cache

from pi_host.security.sandbox import seccomp
from pi_host.security.sandbox.interface import SYSTEM, Profile, WayOut
from pi_host.security.sandbox.joining import join_namespaces
from pi_host.security.sandbox.linux import (
    drop_capabilities,
    forgo_capabilities,
    libc,
    listen_for_proxy,
    pin_link,
)

NOT_INSTALLED = "it is not installed"
_NEW_MOUNTS = 0x20000
_APART = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
_KERNEL = ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]
_WAITING = ["/bin/sh", "-c", "echo; read -r _"]


def obstacle() -> str | None:
    """Try a sandbox. Being installed is not enough: containers and some distributions forbid namespaces."""
    if not seccomp.is_supported():
        return "it needs Linux on x86-64 or ARM64"
    if not program():
        return NOT_INSTALLED
    code, said = _run(*_APART, "--ro-bind", "/", "/", *_KERNEL, "/bin/sh", "-c", ":")
    return (said or f"bwrap ended with code {code}") if code else None


@cache
def sets_modes() -> bool:
    """Say whether bwrap has `--perms`, which came in 0.5. Without it, a hidden folder looks empty."""
    return not _run("--version")[1].startswith(tuple(f"bubblewrap 0.{minor}." for minor in range(5)))


def command(profile: Profile, proxy_port: int | None) -> list[str]:
    """Return the bwrap command line that mounts just the profile's paths, with no network."""
    words, covers = [program() or "bwrap", *_APART], ["/dev", "/"]
    if profile.pinned:  # bwrap cannot mount on a link, so `enter` does, and then gives this up
        words += ["--cap-add", "CAP_SYS_ADMIN"]
    for path, access in profile.paths.items():
        if access == "none" and os.path.isdir(path):
            if sets_modes():
                words += ["--perms", "0555" if path in profile.sealed else "0111"]
            words += ["--tmpfs", path]
            covers.append(path)
        elif access == "none":
            words += ["--ro-bind", os.devnull, path]
        else:
            option = "--bind" if access == "write" else "--ro-bind"
            may_be_gone = os.path.dirname(path) in profile.sealed  # the user's files come and go
            words += [f"{option}-try" if may_be_gone else option, path, path]
    for link in filter(os.path.islink, profile.links):
        words += ["--symlink", os.readlink(link), link]
    linked = tuple(f"{link}/" for link in profile.links)
    for path in dict.fromkeys([*SYSTEM, sys.prefix, sys.base_prefix]):  # such as /bin, where it is /usr/bin
        if profile.paths.get(path) == "read" or f"{path}/".startswith(linked):  # it is there already
            continue
        real = os.path.realpath(path)
        if real != path and os.path.exists(real) and profile.access(os.path.dirname(path)) == "none":
            words += ["--symlink", real, path]
    words += [*_KERNEL, "--dir", profile.cwd, "--chdir", profile.cwd]
    if profile.access("/") != "none":
        covers.remove("/")
    return words + [word for path in covers for word in ("--remount-ro", path)]


def surround(profile: Profile, words: list[str]) -> None:
    """Have bwrap make the sandbox around a shell that only waits, and join that shell's namespaces."""
    if not os.statvfs("/proc/self/exe").f_flag & os.ST_RDONLY:
        raise OSError("Python could be changed by way of /proc/self/exe")
    # The shell waits for as long as this process keeps the first pipe open.
    (waiting, _), (is_ready, saying), (information, informing) = os.pipe(), os.pipe(), os.pipe()
    os.set_inheritable(informing, True)
    bwrap, *options = words
    os.posix_spawn(
        bwrap,
        [bwrap, "--info-fd", str(informing), *options, *_WAITING],
        {},
        file_actions=[(os.POSIX_SPAWN_DUP2, waiting, 0), (os.POSIX_SPAWN_DUP2, saying, 1)],
    )
    os.close(saying)
    os.close(informing)
    if not os.read(is_ready, 1):
        raise OSError("bwrap did not make the sandbox")
    join_namespaces(json.loads(os.read(information, 1 << 16))["child-pid"])
    os.chdir(profile.cwd)
    forgo_capabilities()


def enter(profile: Profile) -> WayOut:
    """Finish the sandbox from inside: pin the profile's links, and filter system calls."""
    if profile.pinned:
        try:
            libc("unshare", _NEW_MOUNTS)
            for link in profile.pinned:
                pin_link(link)
        except OSError as error:
            sys.exit(f"this system cannot keep the link {profile.pinned[0]} from being replaced: {error}")
    drop_capabilities()
    if os.getsid(0) == 0:  # a fork is still in the session of its keeper, who is outside
        os.setsid()
    seccomp.restrict(profile)
    return listen_for_proxy()


def _run(*arguments: str) -> tuple[int, str]:
    """Run bwrap, and return its exit code and the first line that it prints."""
    from subprocess import DEVNULL, PIPE, STDOUT, run

    try:
        done = run([program() or "bwrap", *arguments], stdin=DEVNULL, stdout=PIPE, stderr=STDOUT)
    except OSError as error:
        return 1, f"bwrap: {error.strerror}"
    return done.returncode, done.stdout.decode(errors="replace").partition("\n")[0]


def program() -> str | None:
    """Return the path of bwrap, if it is installed."""
    import shutil  # every confined process imports this file, and needs only `enter`

    from pi_host.security.programs import search_path

    return shutil.which("bwrap", path=search_path())
