"""The names in Pi's interfaces, read from an installed Pi, and the record of those that we have looked at.

`python -m tests.support.pi_interface` writes the record anew, from the Pi in PI_REFERENCE.
"""

import json
import os
import re
from pathlib import Path

from pi_host.packages.node.runtime import LIBRARY

RECORD = Path(__file__).with_suffix(".txt")
# What an extension is given, and what it hands back.
_FOR_EXTENSIONS = re.compile(
    r"Extension(API|\w*Context|UI\w+|WidgetOptions)|Tool(Definition|RenderContext)|ProviderConfig"
    r"|\w+(Event|EventBase|Result)|BoundaryState|Overlay(Options|Handle)|EditorComponent|Autocomplete\w+"
)
_TYPES = (
    "pi-coding-agent/dist/core/extensions/types.d.ts",
    "pi-tui/dist/tui.d.ts",
    "pi-tui/dist/editor-component.d.ts",
    "pi-tui/dist/autocomplete.d.ts",
)


def names_in(reference):
    """Return each name as `KIND NAME`."""
    root = reference / "node_modules" / LIBRARY

    def found(pattern, file):
        return re.findall(pattern, (root / file).read_text())

    def schema(name):
        return json.loads((root / f"schemas/{name}.schema.json").read_text())["properties"]

    [commands] = found(r"(?s)export type RpcCommand = (.*?\n\});\n", "dist/modes/rpc/rpc-types.d.ts")
    kinds = {
        "api": [member for file in _TYPES for member in _members((root.parent / file).read_text())],
        "event": found(r'on\(event: "(\w+)"', "dist/core/extensions/types.d.ts"),
        "setting": _keys(schema("settings")),
        "key": schema("keybindings"),
        "flag": found(r'arg === "(--[a-z][\w-]*)"', "dist/cli/args.js"),
        "rpc": re.findall(r'type: "(\w+)"', commands),
        "command": found(r'name: "([\w-]+)"', "dist/core/slash-commands.js"),
    }
    assert all(kinds.values()), "Pi has moved or reshaped one of the files that are read here"
    return {f"{kind} {name}" for kind, names in kinds.items() for name in names if name != "$schema"}


def _members(declarations):
    interfaces = re.findall(r"(?ms)^(?:export )?interface (\w+)[^\n]*\{$(.*?)^\}", declarations)
    for name, body in interfaces:
        if _FOR_EXTENSIONS.fullmatch(name):
            members = re.findall(r"(?m)^    (?:readonly )?(\w+)[?(<:]", body)
            yield from (f"{name}.{member}" for member in members)


def _keys(properties):
    return [
        key
        for name, schema in properties.items()
        for key in (name, *(f"{name}.{inner}" for inner in _keys(schema.get("properties", {}))))
    ]


if __name__ == "__main__":
    RECORD.write_text("".join(f"{name}\n" for name in sorted(names_in(Path(os.environ["PI_REFERENCE"])))))
