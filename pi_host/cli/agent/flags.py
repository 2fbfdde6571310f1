"""The agent's flags, which are Pi's, and the options that they stand for."""

from collections.abc import Mapping
from typing import Any, cast

import click
from click import Choice, FloatRange, IntRange, Option

from pi_host.agent.options import Options
from pi_host.config.settings import THINKING_LEVELS


def _flag(*names: str, help: str) -> Option:
    return Option(names, is_flag=True, help=help)


def _value(metavar: str, *names: str, help: str, **more: Any) -> Option:
    return Option(names, metavar=metavar, help=help, **more)


def _many(metavar: str, *names: str, help: str) -> Option:
    return Option(names, metavar=metavar, multiple=True, help=f"{help} May be repeated.")


def _list(*names: str, help: str) -> Option:
    def split(ctx: click.Context, option: click.Parameter, value: str | None) -> list[str] | None:
        return None if value is None else [part.strip() for part in value.split(",") if part.strip()]

    return Option(names, metavar="A,B", callback=split, help=help)


MODEL = [
    _value("PATTERN", "--model", help="The model: provider/id or part of a name, and :LEVEL if you like."),
    _value("NAME", "--provider", help="Look for the model at this provider only."),
    _value("KEY", "--api-key", help="The key for that provider, for this run only."),
    _value("LEVEL", "--thinking", type=Choice(THINKING_LEVELS, False), help=f"{', '.join(THINKING_LEVELS)}."),
    _list("--models", help="The models to cycle through."),
]
PROMPT = [
    _value("TEXT|FILE", "--system-prompt", help="Replace the system prompt."),
    _many("TEXT|FILE", "--append-system-prompt", help="Add to the system prompt."),
    _flag("--no-context-files", "-nc", help="Leave out AGENTS.md and CLAUDE.md."),
]
TOOLS = [
    _list("--tools", "-t", help="Only these tools; or +name and -name to change the usual set."),
    _list("--exclude-tools", "-xt", help="Never these tools."),
    _flag("--no-tools", "-nt", help="No tools at all."),
    _flag("--no-builtin-tools", "-nbt", help="Only extensions' tools."),
    _flag("--sandbox", help="Confine bash and the file tools to the workspace, with no network."),
    _value("NAME", "--sandbox-backend", help="The same, by this mechanism or a package's back end."),
    _many("HOST", "--allow-host", help="A host that the sandbox may reach."),
    _flag("--no-mcp", help="Connect to no MCP server."),
]
RESOURCES = [
    _many("SOURCE", "--extension", "-e", "extensions", help="Load a .py file or any package, for this run."),
    _many("PATH", "--skill", "skills", help="Load a skill, or a folder of them."),
    _many("PATH", "--prompt-template", "prompt_templates", help="Load a template, or a folder of them."),
    _many("PATH", "--theme", "themes", help="Load a theme, or a folder of them."),
    _flag("--no-extensions", "-ne", help="Only the extensions given with -e."),
    _flag("--no-skills", "-ns", help="Only the skills given with --skill."),
    _flag("--no-prompt-templates", "-np", help="Only the templates given with --prompt-template."),
    _flag("--no-themes", help="Only the themes given with --theme."),
    Option(["--approve/--no-approve", "-a/-na"], default=None, help="Load, or skip, this project's .pi."),
    _value("DIR", "--agent-dir", help="Use this in place of ~/.pi/agent."),
    _flag("--offline", help="Fetch no package for -e."),
]
SESSION = [
    _flag("--continue", "-c", "continue_recent", help="Go on with this folder's latest session."),
    _flag("--resume", "-r", help="Choose a session to go on with."),
    _value("PATH|ID", "--session", help="Go on with this session."),
    _value("ID", "--session-id", help="Go on with this folder's session of this id, or start it."),
    _value("PATH|ID", "--fork", help="Go on in a copy of this session."),
    _value("DIR", "--session-dir", help="Keep sessions here."),
    _flag("--no-session", help="Save nothing."),
    _value("NAME", "--name", "-n", help="Name the session."),
]
BUDGET = [
    _value("USD", "--max-cost", type=FloatRange(0), help="Stop a run once it has cost this much."),
    _value("N", "--max-tokens", type=IntRange(1), help="Stop a run once it has used this many tokens."),
    _value("N", "--max-turns", type=IntRange(1), help="Stop a run after this many turns."),
    _value("SECONDS", "--max-time", type=FloatRange(0), help="Abort a run after this long."),
]
OUTPUT = [
    _flag("--print", "-p", help="Answer the prompts and exit. With -c and no prompt, finish the last run."),
    Option(["--mode"], type=Choice(["text", "json", "rpc"]), default="text", help="What goes to stdout."),
    _value("SESSION [HTML]", "--export", help="Write a session as one web page, and exit."),
    _value(
        "[SEARCH]", "--list-models", is_flag=False, flag_value="", help="List the usable models, and exit."
    ),
    _value("NAME", "--use-theme", help="The theme for this run."),
    _flag("--verbose", help="List what was loaded, whatever quietStartup says."),
    Option(
        ["--tui-mode"], hidden=True
    ),  # accepted for Pi's sake: the terminal's own scrollback is always used
]
GROUPS = {
    "Output": OUTPUT,
    "Model": MODEL,
    "Sessions": SESSION,
    "Tools": TOOLS,
    "Prompt": PROMPT,
    "Resources": RESOURCES,
    "Budget": BUDGET,
}
_APART = {
    "fork": ("session", "continue_recent", "resume", "no_session"),
    "session_id": ("session", "continue_recent", "resume"),
    "session": ("continue_recent", "resume"),
}
_BUDGETS = {"max_cost": "cost", "max_tokens": "tokens", "max_turns": "turns", "max_time": "seconds"}


def options_from(flags: Mapping[str, Any]) -> Options:
    given = {name: value for name, value in flags.items() if value is not None and value != ()}
    for name, others in _APART.items():
        if clash := next((other for other in others if given.get(name) and given.get(other)), None):
            first, second = (each.removesuffix("_recent").replace("_", "-") for each in (name, clash))
            raise click.UsageError(f"--{first} cannot be used with --{second}")
    sandbox = {
        "enabled": bool(given.get("sandbox") or given.get("sandbox_backend")),
        "backend": given.get("sandbox_backend"),
        "allowHosts": list(given.get("allow_host", ())),
    }
    settings = {
        "sandbox": {key: value for key, value in sandbox.items() if value},
        "budget": {key: given[flag] for flag, key in _BUDGETS.items() if flag in given},
        "theme": given.get("use_theme"),
        "quietStartup": False if given.get("verbose") else None,
        "extensions": ["-builtin:mcp"] if given.get("no_mcp") else None,
    }
    options = {name: value for name, value in given.items() if name in Options.__annotations__}
    if given.get("tools") == []:
        options["no_tools"] = True
    return cast(
        Options, options | {"settings": {key: value for key, value in settings.items() if value is not None}}
    )


def take_extension_flags(
    words: list[str], declared: Mapping[str, Mapping[str, Any]]
) -> dict[str, str | bool]:
    """Remove from `words` the flags that click did not know. Each must be an extension's."""
    values: dict[str, str | bool] = {}
    while word := next((each for each in words if each.startswith("-") and len(each) > 1), None):
        place = words.index(word)
        name, equals, value = words.pop(place).removeprefix("--").partition("=")
        if " " in name:
            raise click.UsageError("a prompt that starts with - goes last, after --.")
        if name not in declared:
            known = [flag for group in GROUPS.values() for option in group for flag in option.opts]
            raise click.NoSuchOption(
                word.partition("=")[0], possibilities=known + [f"--{n}" for n in declared]
            )
        if declared[name]["type"] == "boolean":
            values[name] = value.lower() not in ("false", "no", "0")
        elif equals or place < len(words):
            values[name] = value if equals else words.pop(place)
        else:
            raise click.UsageError(f"--{name} needs a value")
    return values
