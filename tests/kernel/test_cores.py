import subprocess
import sys

import pytest

# In a process of its own, since one with threads never forks, and other tests leave threads behind.
PROGRAM = """
import os, threading
from pi_host.kernel.cores import map_on_cores

os.sched_getaffinity, parent = lambda process: range(3), os.getpid()

def work(job):
    {fault}
    return b"%d %d" % (job, os.getpid())

{setting}
jobs, processes = zip(*map(bytes.split, map_on_cores(work, range(10), least_share=2)))
assert list(map(int, jobs)) == list(range(10))
print(len(set(processes)))
"""


@pytest.mark.parametrize(
    ("fault", "setting", "processes"),
    [
        ("", "", 3),
        ("assert job != 9 or os.getpid() == parent", "", 2),
        ("os.getpid() == parent or os.kill(os.getpid(), 9)", "", 1),
        ("", "os.fork = lambda: os.close(-1)", 1),
        ("", "threading.Thread(target=threading.Event().wait, daemon=True).start()", 1),
    ],
)
def test_every_job_is_done_in_order_whatever_becomes_of_the_forks(fault, setting, processes):
    program = PROGRAM.format(fault=fault, setting=setting)
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (f"{processes}\n", "")
