"""Write docs/hooks.md from the hook specs and the SDK's own docstrings."""

import inspect
import re
from dataclasses import fields
from pathlib import Path

from pi_sdk import Context, State, Tool, command, hookspecs, tool
from pi_sdk.context import REQUESTS, UI
from pi_sdk.declarations import Flag, Renderer, Sandbox, Shortcut, Subcommand

PAGE = Path(__file__).parents[1] / "docs/hooks.md"
INTRODUCTION = """\
A *hook* is a function in your Python extension that pi-host calls. Give the function one of the names
below, and mark it with `@hookimpl`. The [authors' guide](authors.md) has a complete example.

```python
from pi_sdk import hookimpl


@hookimpl
def pi_tool_call(event):
    if event["toolName"] == "bash":
        return {"block": True, "reason": "This project allows no shell commands."}
```
"""
PERMISSIONS = """
The *needs* column gives the [`agent` permission](sandbox.md#isolated-packages) that a confined package
must list in `pi.toml`. A hook that returns a change also needs `steer`, unless it only blocks a tool call.
If a package lacks a permission, pi-host may [ask the user](sandbox.md#denials) for it."""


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
        INTRODUCTION,
        inspect.getdoc(hookspecs).partition("\n\n")[2],  # the introduction replaces its summary line
        PERMISSIONS,
        "\n## Declaring hooks\n\n| hook | what it does |\n|---|---|",
        *(row(signature(spec), spec) for spec in declaring),
        "\n## Event hooks\n\n| hook | when, and what it may return | types | needs |\n|---|---|---|---|",
        *(
            row(spec.__name__, spec, types(spec), hookspecs.HEARING[spec.__name__[3:]] or "")
            for spec in specs
            if spec not in declaring
        ),
        "\n## The context\n\npi-host passes a `Context` to any hook, tool or command that has a parameter",
        f"named `ctx`. The context's attributes are {attributes} and `aborted`.",
        "\n| method | what it does | needs |\n|---|---|---|",
        *methods(Context, "ctx."),
        *methods(UI, "ctx.ui."),
        "\n## Tools, commands and other declarations",
    ]
    for thing in (tool, Tool, command, Flag, Shortcut, Renderer, Sandbox, Subcommand, State):
        text = re.sub(r"(?m)^    (\w+):", r"- `\1`:", inspect.getdoc(thing)).replace("\n        ", "\n  ")
        lines.append(f"\n### `{'@' * inspect.isfunction(thing)}{thing.__name__}`\n\n{text}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
