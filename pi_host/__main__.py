"""The `pi` program, which `python -P -m pi_host` is too."""

import gc
import sys

from pi_host.plugins.workers import head_start


def main() -> None:
    """Start what can get ready meanwhile, and then import and run the command line."""
    if sys.argv[1:2] in ([], ["run"]) or not sys.argv[1].isalpha():  # no other command opens a session
        head_start.start_if_noted()
    elif sys.argv[1:3] in (["mcp", "serve"], ["hook", "run"]):
        head_start.start_for_command()
        gc.set_threshold(100_000)  # most of their time goes to imports, which make no garbage
    from pi_host.cli import main as command_line

    command_line.main()


if __name__ == "__main__":
    main()
