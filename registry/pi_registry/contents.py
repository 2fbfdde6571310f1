"""What a wheel offers, as far as reading it can tell. Tools are found by their decorators."""

import ast
import configparser
import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, Literal, get_args

import yaml

from pi_registry.palette import palette
from pi_sdk.manifest import parse_manifest
from pi_sdk.text import printable

Kind = Literal["extension", "skill", "prompt", "theme", "provider", "bundle", "library"]
KINDS: tuple[Kind, ...] = get_args(Kind)
MAX_MEMBER_BYTES = 1 << 20
_MAX_SHOWN = 200  # of each kind
_MAX_READ_BYTES = 2 << 20  # of code and resources together; the rest is not described
_FRONTMATTER = re.compile(r"\s*---[ \t]*\r?\n(.{0,8000}?)^---", re.DOTALL | re.MULTILINE)
_RESOURCE = re.compile(r"skills/(.+/SKILL|[^/]+)\.md|prompts/.+\.md|themes/.+\.json")
_UNREADABLE = (SyntaxError, ValueError, RecursionError, MemoryError, TypeError, AttributeError, KeyError)


def read_member(archive: zipfile.ZipFile, path: str) -> bytes:
    if archive.getinfo(path).file_size > MAX_MEMBER_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_MEMBER_BYTES >> 20} MiB")
    return archive.read(path)


def describe_contents(archive: zipfile.ZipFile, dist_info: str) -> dict[str, Any]:
    paths = sorted(archive.namelist())
    homes, is_imported = _entry_points(archive, dist_info, set(paths))
    manifests = [path for home in [*homes, ""] if homes and (path := f"{home}pi.toml") in paths]
    manifest = parse_manifest(read_member(archive, manifests[0]).decode() if manifests else "")
    homes += [path.removesuffix("pi.toml") for path in manifests[:1]]
    own = {path: path.removeprefix(home) for home in homes[::-1] for path in paths if path.startswith(home)}
    has_code = is_imported or any(
        re.fullmatch(r"extensions/.+\.py|mcp\.json", inside) for inside in own.values()
    )
    found: dict[str, list[Any]] = {
        k: [] for k in ("tools", "commands", "hooks", "skills", "prompts", "themes")
    }
    room = _MAX_READ_BYTES
    for path, inside in own.items():
        is_code = has_code and path.endswith(".py") and not inside.startswith("skills/")
        if (is_code or _RESOURCE.fullmatch(inside)) and (size := archive.getinfo(path).file_size) <= room:
            room -= size
            with suppress(*_UNREADABLE):
                data = read_member(archive, path)
                for kind, thing in _declared(data) if is_code else [_resource(PurePosixPath(inside), data)]:
                    found[kind] += [thing] * (len(found[kind]) < _MAX_SHOWN)
    hooks = {hook["name"] for hook in found["hooks"]}
    is_kind = {
        "extension": has_code and hooks != {"pi_providers"},
        **{kind: found[f"{kind}s"] for kind in ("skill", "prompt", "theme")},
        "provider": "pi_providers" in hooks,
        "bundle": manifest.packages,
        "library": not homes,
    }
    return found | {
        "kinds": [kind for kind in KINDS if is_kind[kind]],
        "hasCode": has_code,
        "permissions": manifest.permissions,
        "packages": [printable(source[:200]) for source in manifest.packages[:_MAX_SHOWN]],
    }


def _entry_points(archive: zipfile.ZipFile, dist_info: str, paths: set[str]) -> tuple[list[str], bool]:
    """The folders of the entry points' modules, each ending in a slash, and whether any is not empty."""
    parser = configparser.ConfigParser(delimiters="=", interpolation=None, strict=False)
    try:
        if (path := f"{dist_info}/entry_points.txt") in paths:
            parser.read_string(read_member(archive, path).decode())
    except configparser.Error:
        raise ValueError("its entry_points.txt cannot be read") from None
    targets = parser["pi_host"].values() if "pi_host" in parser else ()
    modules = sorted({target.partition(":")[0].strip().replace(".", "/") for target in targets})
    if len(modules) > _MAX_SHOWN:
        raise ValueError(f"it has over the limit of {_MAX_SHOWN} entry points")
    homes, files = [], []
    for module in modules:
        if any(path.startswith(f"{module}/") for path in paths):
            homes.append(f"{module}/")
            files.append(f"{module}/__init__.py")
        elif any(path.startswith(f"{module}.") for path in paths):
            homes.append("".join(module.rpartition("/")[:2]))
            files.append(f"{module}.py")
        else:
            raise ValueError(f"its entry point names {module.replace('/', '.')}, which it does not contain")
    return homes, any(file not in paths or archive.getinfo(file).file_size for file in files)


def _declared(source: bytes) -> Iterator[tuple[str, dict[str, Any]]]:
    for node in ast.walk(ast.parse(source)):
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        for decorator in node.decorator_list:
            call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
            marker = ast.unparse(call.func).rpartition(".")[2]
            given = {
                each.arg: each.value.value for each in call.keywords if isinstance(each.value, ast.Constant)
            }
            if kind := {"tool": "tools", "command": "commands", "hookimpl": "hooks"}.get(marker):
                name = given.get("name") or (node.name.replace("_", "-") if kind == "commands" else node.name)
                text = given.get("description") or (ast.get_docstring(node) or "").partition("\n\n")[0]
                names = [each.arg for each in node.args.args + node.args.kwonlyargs if each.arg != "ctx"]
                yield kind, _thing(name, text) | ({"parameters": names[:20]} if kind == "tools" else {})


def _resource(path: PurePosixPath, data: bytes) -> tuple[str, dict[str, Any]]:
    kind, text = path.parts[0], data.decode("utf-8-sig")
    if kind == "themes":
        theme = json.loads(text)
        return kind, _thing(theme["name"], theme.get("appearance", "")) | {"colors": palette(theme)}
    block = match[1] if (match := _FRONTMATTER.match(text)) else ""
    try:
        fields = yaml.load(block, yaml.BaseLoader) or {}
    except yaml.YAMLError:  # such as an unquoted colon, which the host accepts
        fields = dict(re.findall(r"^(\w+):(.*)", block, re.MULTILINE))
    fields = {key.lower(): value for key, value in fields.items() if isinstance(value, str)}
    name = path.parent.name if path.name == "SKILL.md" else path.stem
    return kind, _thing(fields.get("name", name) if kind == "skills" else name, fields.get("description", ""))


def _thing(name: object, description: object) -> dict[str, Any]:
    words = " ".join(str(description)[:500].split())
    return {"name": printable(str(name).strip()[:100]), "description": printable(words)}
