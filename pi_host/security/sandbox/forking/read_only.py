"""A program that becomes the template, with Python started from a read-only mount.

    python -I -S read_only.py PYTHON [FOLDER_OF_PATH...]

A fork's /proc/self/exe leads to its program on the mount that it was started from, whatever sandbox it
enters later. On the user's own mount, confined code could change Python by that way. So bwrap lends a
read-only one, and keeps it for as long as the template holds a pipe. This imports nothing of the host's.
"""

import os
import sys

SERVER = "pi_host.security.sandbox.forking.server"
CONTROL = 3  # as in template.py


def main(python: str, *folders: str) -> None:
    """Become the template. Without bwrap Python starts as usual, and its forks refuse to join bubblewrap."""
    os.setsid()  # here, as `posix_spawn` cannot do it in a Python that was built for older systems
    os.closerange(CONTROL + 1, max(map(int, os.listdir("/proc/self/fd"))) + 1)
    os.set_inheritable(CONTROL, False)
    os.chdir("/")
    programs = [os.path.join(folder, "bwrap") for folder in folders if os.path.isabs(folder)]
    bwrap = next((each for each in programs if os.path.isfile(each) and os.access(each, os.X_OK)), None)
    arguments = [python, "-I", "-B", "-m", SERVER]
    try:
        root = _lend_read_only_root(bwrap) if bwrap else ""
        os.set_inheritable(CONTROL, True)
        os.execv(root + os.path.realpath(python), arguments)
    except (OSError, ValueError):
        os.set_inheritable(CONTROL, True)
        os.execv(python, arguments)


def _lend_read_only_root(bwrap: str) -> str:
    """Return the path of a view of `/` in which nothing can be written."""
    waiting, hold = os.pipe()
    answer, answering = os.pipe()
    os.posix_spawn(
        bwrap,
        [bwrap, "--ro-bind", "/", "/", "/bin/sh", "-c", "echo $$; read -r _"],
        {},
        file_actions=[(os.POSIX_SPAWN_DUP2, waiting, 0), (os.POSIX_SPAWN_DUP2, answering, 1)],
    )
    os.close(answering)
    os.set_inheritable(hold, True)
    return f"/proc/{int(os.read(answer, 32))}/root"


if __name__ == "__main__":
    main(*sys.argv[1:])
