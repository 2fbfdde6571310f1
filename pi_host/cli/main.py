"""The `pi` program: picks the command, and is the one place that prints errors."""

import gc
import importlib
import os
import re
import sys

import click

from pi_host.cli.commands import FAMILIES
from pi_host.cli.output import note
from pi_sdk.errors import PiError

_MODULES = {name: family.module for family in FAMILIES for name in family.commands.split()}
_LEADING_FLAGS = {
    *("-l", "--local", "-y", "--yes", "-a", "--approve", "-na", "--no-approve"),
    *("--json", "--offline", "--frozen", "--dry-run"),
}


class Subcommands(click.Group):
    """The built-in subcommands. Each is imported only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        from pi_host.cli.subcommands import built_in_commands

        return [*_MODULES, *built_in_commands()]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            from pi_host.cli.subcommands import built_in_commands

            return built_in_commands().get(cmd_name)
        module = importlib.import_module(f"pi_host.cli.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command


def _is_command(word: str) -> bool:
    return word in _MODULES or (
        word.isalpha() and word in Subcommands().list_commands(click.Context(Subcommands()))
    )


def _command_first(args: list[str]) -> list[str]:
    """Read `pi -l install` and `pi help install` as commands, which would otherwise go to the model."""
    if args[:1] == ["help"] and (len(args) == 1 or (len(args) == 2 and _is_command(args[1]))):
        return [*args[1:2], "--help"]
    place = next((place for place, arg in enumerate(args) if arg not in _LEADING_FLAGS), 0)
    if place and args[place][:1] != "-" and _is_command(args[place]):
        return [args[place], *args[:place], *args[place + 1 :]]
    return args


def _require_streams() -> None:
    """A closed stream's number would go to the next file that is opened, and with it what is printed."""
    has_stdout = sys.stdout is not None
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, stream := open(os.devnull, mode))  # noqa: SIM115
            os.set_inheritable(stream.fileno(), True)
    if not has_stdout:
        note("error: stdout is closed\nTo discard the output, send it to /dev/null.")
        sys.exit(1)


def main() -> None:
    # httpx imports its own command line, and with it rich and pygments, unless it cannot.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    _require_streams()
    args = sys.argv[1:]
    if len(args) > 2 and args[0] == "--agent-dir":
        os.environ["PI_CODING_AGENT_DIR"] = os.path.abspath(os.path.expanduser(args[1]))
        args = args[2:]
    args = _command_first(args)
    command: click.Command
    is_serving = args[:2] == ["mcp", "serve"]  # the rest of `pi mcp` is a built-in's, which has no gate
    if is_serving or (args and args[0] in _MODULES) or "_PI_COMPLETE" in os.environ:
        command = Subcommands(context_settings={"help_option_names": ["-h", "--help"]})
    else:
        from pi_host.cli.agent.start import agent_command as command
    gc.freeze()  # so that the collection at exit passes over the host's own modules
    try:
        if is_serving:
            from pi_host.cli.serving import serve_command

            serve_command.main(args[2:], prog_name="pi-host mcp serve")
        if not isinstance(command, Subcommands) and args and re.fullmatch(r"[a-z][\w-]*", args[0]):
            from pi_host.cli.subcommands import run_declared

            if (code := run_declared(args)) is not None:
                sys.exit(code)
        command.main(args, prog_name="pi")
    except KeyboardInterrupt:
        sys.exit(130)
    except (PiError, OSError) as error:
        if isinstance(error, OSError) and error.filename:
            note(f"error: {error.filename}: {error.strerror}")
        else:
            note(f"error: {error}")
        sys.exit(1)
