"""What a wheel offers, as far as reading it can tell. None of it is run."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, get_args

import yaml

from pi_common.hidden import RUN, is_ordinary
from pi_common.layouts.reading import read_wheel
from pi_common.manifest import parse_toml
from pi_registry.inspection import plugins, source_code
from pi_registry.inspection.theme_colours import palette
from pi_sdk.errors import PiError
from pi_sdk.text import printable

Kind = Literal["extension", "skill", "prompt", "theme", "provider", "bundle", "plugin", "library"]
KINDS: tuple[Kind, ...] = get_args(Kind)
FORMAT = 2  # of a description; an older one is made again when it is next wanted
MAX_MEMBER_BYTES = 1 << 20
_MAX_SHOWN = 200  # of each kind
_MAX_READ_BYTES = 2 << 20  # of resources and code together; the rest is not described
_LISTS = "tools commands hooks skills prompts themes servers hookCommands pluginCommands agents madeAtRunTime"
_SCRIPTS = (".ts", ".js", ".mjs", ".mts", ".cjs", ".tsx")
_FRONTMATTER = re.compile(r"\s*---[ \t]*\r?\n(.{0,8000}?)^---", re.DOTALL | re.MULTILINE)
_UNREADABLE = (
    SyntaxError,
    ValueError,
    RecursionError,
    MemoryError,
    TypeError,
    AttributeError,
    KeyError,
    PiError,
)


def read_member(path: Path) -> bytes:
    if path.stat().st_size > MAX_MEMBER_BYTES:
        raise ValueError(f"{path.name} is over the limit of {MAX_MEMBER_BYTES >> 20} MiB")
    return path.read_bytes()


def describe_contents(top: Path) -> dict[str, Any]:
    """Of an unpacked wheel. `undescribed` names the files that were too large or too odd to be read."""
    package = read_wheel(top)
    home = top / package.root
    extensions = package.resources.get("extensions", ())
    has_scripts = any(not file.endswith(".py") for file in extensions)
    has_code = package.has_code or has_scripts
    is_library = home == top and not package.is_package  # it has no entry point
    manifests = {} if is_library else plugins.manifests_of(home)
    suffixes = (".py",) * package.has_code + _SCRIPTS * has_scripts
    code = [
        path
        for path in sorted(
            home.rglob("*"), key=lambda path: (str(path.relative_to(top)) not in extensions, path)
        )
        if path.suffix in suffixes
        and not {"skills", "node_modules", "test", "tests"} & {*path.relative_to(home).parts}
    ]
    files = [
        *(() if is_library else plugins.files_of(home, manifests)),
        *(
            (kind, top / file)
            for kind, names in package.resources.items()
            if kind != "extensions"
            for file in names
            if file not in package.commands
        ),
        *(("code", path) for path in code),
    ]
    found: dict[str, list[Any]] = {kind: [] for kind in _LISTS.split()}
    room, undescribed = _MAX_READ_BYTES, []
    for form, path in dict.fromkeys(files):
        if not path.is_file():
            continue
        place = printable(str(path.relative_to(top)))
        try:
            if (size := path.stat().st_size) > room:
                raise ValueError
            room -= size
            for kind, thing in _things(form, path, read_member(path)):
                if len(found[kind]) >= _MAX_SHOWN:
                    raise ValueError
                found[kind].append(_trimmed(thing) | {"path": place})
        except _UNREADABLE:
            undescribed.append(place)
    hooks = {hook["name"] for hook in found["hooks"]}
    made = {each["name"] for each in found["madeAtRunTime"]}
    made |= {kind for kind in ("tools", "commands") if f"pi_{kind}" in hooks and not found[kind]}
    is_kind = {
        "extension": (has_code and hooks != {"pi_providers"}) or (found["servers"] and not manifests),
        **{kind: found[f"{kind}s"] for kind in ("skill", "prompt", "theme")},
        "provider": "pi_providers" in hooks,
        "bundle": package.packages,
        "plugin": manifests,
        "library": not (package.is_package or manifests or found["servers"]),
    }
    return found | {
        "format": FORMAT,
        "root": printable(package.root),
        "kinds": [kind for kind in KINDS if is_kind[kind]],
        "hasCode": has_code or bool(found["servers"] or found["hookCommands"]),
        "isLoadable": package.is_package,
        "layouts": list(manifests),
        "madeAtRunTime": sorted(made),
        "undescribed": undescribed[:_MAX_SHOWN],
        "npmDependencies": _npm_dependencies(home / "package.json"),
        "permissions": package.permissions and package.permissions.table(),
        "packages": [printable(source[:200]) for source in package.packages[:_MAX_SHOWN]],
    }


def _things(form: str, path: Path, data: bytes) -> Iterator[tuple[str, dict[str, Any]]]:
    if form == "code" and path.suffix == ".py":
        yield from source_code.in_python(data)
        return
    text = data.decode("utf-8-sig")
    if form == "code":
        yield from source_code.in_script(text)
    elif form in plugins.READERS:
        yield from plugins.READERS[form](json.loads(text))
    elif form == "themes":
        theme = json.loads(text)
        yield (
            form,
            {"name": theme["name"], "description": theme.get("appearance", ""), "colors": palette(theme)},
        )
    else:
        fields = parse_toml(text, path.name) if path.suffix == ".toml" else _frontmatter(text)
        name = path.parent.name if path.name == "SKILL.md" else path.stem
        yield (
            form,
            {
                "name": fields.get("name", name) if form in ("skills", "agents") else name,
                "description": fields.get("description", ""),
                "hidden": sum(len(run[0]) for run in RUN.finditer(text) if not is_ordinary(run)),
            },
        )


def _frontmatter(text: str) -> dict[str, str]:
    block = match[1] if (match := _FRONTMATTER.match(text)) else ""
    try:
        fields = yaml.load(block, yaml.BaseLoader) or {}
    except yaml.YAMLError:  # such as an unquoted colon, which the host accepts
        fields = dict(re.findall(r"^(\w+):(.*)", block, re.MULTILINE))
    return {key.lower(): value for key, value in fields.items() if isinstance(value, str)}


def _trimmed(thing: dict[str, Any]) -> dict[str, Any]:
    words = " ".join(str(thing.get("description", ""))[:500].split())
    trimmed = {"name": printable(str(thing["name"]).strip()[:100]), "description": printable(words)}
    if command := thing.get("command"):
        trimmed["command"] = printable(command[:2000]) + " … (cut short; see the file)" * (
            len(command) > 2000
        )
    return thing | trimmed


def _npm_dependencies(path: Path) -> list[str]:
    with suppress(OSError, *_UNREADABLE):
        about = json.loads(read_member(path))
        wanted = about.get("dependencies", {}) | about.get("optionalDependencies", {})
        return [printable(f"npm:{name}@{want}"[:200]) for name, want in wanted.items()][:_MAX_SHOWN]
    return []
