"""The process that holds QuickJS. It can be killed whatever a script does, and speaks only JSON lines."""

import resource
import sys
from pathlib import Path

import quickjs


def main(cpu_seconds: int, memory_bytes: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds + 1))
    engine = quickjs.Context()
    engine.set_memory_limit(memory_bytes)
    engine.add_callable("send", lambda line: print(line, flush=True))
    driver = engine.eval(Path(__file__).with_name("globals.js").read_text())
    for line in sys.stdin:
        driver(line)
        while engine.execute_pending_job():
            pass
        driver(None)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
