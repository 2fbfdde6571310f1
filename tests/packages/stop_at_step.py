"""Runs `pi` once for each line of input, in a fork that is stopped at that step of changing the disk.

A line is `STEP FAULT ARGUMENT...`, where the fault is `kill` or `full`. The answer is the exit code,
or `finished` if the command had fewer steps.
"""

import errno
import os
import signal
import sys

import pi_host.cli.packages.install
import pi_host.packages.sources.git.repository
import pi_host.packages.sources.parallel
from pi_host.cli.main import main

CHANGES = ("os.rename", "os.remove", "os.rmdir", "os.symlink", "subprocess.Popen")
FINISHED = 99


def run(step, fault, arguments):
    def count(event, details):
        nonlocal step
        is_write = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        is_growth = is_write or (event == "os.mkdir" and not os.path.exists(details[0]))
        if is_growth or (fault == "kill" and event in CHANGES):
            step -= 1
            if step == 0 and fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if step <= 0:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    os.dup2(2, 1)
    sys.argv[1:] = arguments
    sys.addaudithook(count)
    try:
        main()
    except SystemExit as stop:
        os._exit(FINISHED if step > 0 and not stop.code else int(stop.code))
    finally:
        os._exit(70)  # a traceback


pi_host.packages.sources.parallel.WORKERS = 1  # so that the steps come in one order
sys.dont_write_bytecode = True
for line in sys.stdin:
    step, fault, *arguments = line.split()
    if not (child := os.fork()):
        run(int(step), fault, arguments)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    print("finished" if code == FINISHED else code, flush=True)
