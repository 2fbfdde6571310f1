"""Write docs/hooks.md from the hook specs and the SDK's own docstrings."""

import inspect
import re
from dataclasses import fields
from pathlib import Path

from pi_sdk import Context, State, Tool, command, hookspecs, tool
from pi_sdk.context import REQUESTS, UI
from pi_sdk.declarations import Flag, Renderer, Sandbox, Shortcut, Subcommand

PAGE = Path(__file__).parents[1] / "docs/hooks.md"


def signature(function, skip=0):
    """Names and defaults; the types are in the source."""
    plain = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return f"{function.__name__}{inspect.Signature(plain[skip:])}"


def row(call, function, *more):
    return f"| {' | '.join([f'`{call}`', ' '.join(inspect.getdoc(function).split()), *more])} |"


def methods(owner, prefix):
    for name, function in vars(owner).items():
        if inspect.isfunction(function) and not name.startswith("_"):
            call = f"{'await ' * inspect.iscoroutinefunction(function)}{prefix}{signature(function, 1)}"
            yield row(call, function, (name in REQUESTS and REQUESTS[name].permission) or "")


def types(spec):
    names = [spec.__annotations__[part].removeprefix("events.").split()[0] for part in ("event", "return")]
    return " → ".join(f"`{name}`" for name in names if name != "None")


def page():
    specs = [spec for name, spec in vars(hookspecs).items() if name.startswith("pi_")]
    declaring = [spec for spec in specs if not inspect.signature(spec).parameters]
    attributes = ", ".join(f"`{each.name}`" for each in fields(Context) if not each.name.startswith("_"))
    lines = [
        "# Hook reference",
        "\n<!-- Written by scripts/hook_reference.py from sdk/pi_sdk. Edit the docstrings there. -->\n",
        inspect.getdoc(hookspecs),
        "\nMark each with `@hookimpl`. The [authors' guide](authors.md) has examples. *Needs* is the `agent`",
        "permission that an isolated package must list in `pi.toml`. To answer an event with a change, other",
        "than blocking a call, it also needs `steer`.",
        "`calls` only hears and blocks calls, and `tools` includes it.",
        "What a package lacks, its user may be [asked for](sandbox.md#denials) when it is needed.",
        "\n## Declaring hooks\n\n| hook | what it does |\n|---|---|",
        *(row(signature(spec), spec) for spec in declaring),
        "\n## Event hooks\n\n| hook | when, and what it may return | types | needs |\n|---|---|---|---|",
        *(
            row(spec.__name__, spec, types(spec), hookspecs.HEARING[spec.__name__[3:]] or "")
            for spec in specs
            if spec not in declaring
        ),
        f"\n## The context\n\n{inspect.getdoc(Context)} Its attributes are {attributes} and `aborted`.",
        "\n| method | what it does | needs |\n|---|---|---|",
        *methods(Context, "ctx."),
        *methods(UI, "ctx.ui."),
        "\n## What is declared",
    ]
    for thing in (tool, Tool, command, Flag, Shortcut, Renderer, Sandbox, Subcommand, State):
        text = re.sub(r"(?m)^    (\w+):", r"- `\1`:", inspect.getdoc(thing)).replace("\n        ", "\n  ")
        lines.append(f"\n### `{'@' * inspect.isfunction(thing)}{thing.__name__}`\n\n{text}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
