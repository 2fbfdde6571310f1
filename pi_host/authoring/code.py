"""Checking a package's code: reading it for slips that fail in silence, then loading it as users would."""

import ast
import asyncio
import os
import sys
from contextlib import redirect_stdout
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from unittest.mock import patch

import jsonschema_rs

from pi_common.analysis.wording import CAVEAT
from pi_common.layouts.interface import Contents
from pi_host.agent.view import View
from pi_host.agent.workspace.loaded import Workspace
from pi_host.authoring.report import CheckReport
from pi_host.config.places import AUTHOR_DIR, Places
from pi_host.packages.libraries import node_libraries
from pi_host.packages.node.program import require_node
from pi_sdk import hookspecs
from pi_sdk.errors import PiError
from pi_sdk.files import format_json, read_json, write_atomically

_HOOKS = [name for name in vars(hookspecs) if name.startswith("pi_")]
_NO_PERMISSIONS = (
    "pi.toml has no [permissions], so each user is proposed a grant from a reading of the code. "
    "`pi check --write-permissions` writes that grant, for you to correct"
)


def check_source(report: CheckReport, top: Path, facts: Contents) -> bool:
    """Report slips in a package's Python. Return whether there are extensions, and they can be loaded."""
    files = [top / file for file in (*facts.modules.values(), *facts.resources.get("extensions", ()))]
    files = [file for file in files if file.suffix == ".py" and file.is_file() and file.stat().st_size]
    for path in files:
        try:
            tree = ast.parse(path.read_bytes())
        except (SyntaxError, ValueError) as error:
            report.add("hooks", f"{path}:{getattr(error, 'lineno', 1)}: {getattr(error, 'msg', error)}")
            return False
        used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        for node in tree.body:
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name not in used:
                _check_unused(report, f"{path}:{node.lineno}", node)
    if (files or facts.scripts) and facts.permissions is None:
        report.add("manifest", _NO_PERMISSIONS, "warning")
    return bool(files) or (bool(facts.scripts) and _has_libraries(report))


def _has_libraries(report: CheckReport) -> bool:
    """Have Pi's libraries in the author's own store, from which every check borrows them."""
    places = Places.find()
    try:
        require_node()
        node_libraries(places.authors or places, View().inform)
    except PiError as error:
        report.add("loading", f"its TypeScript was not loaded, and so not checked: {error}")
        return False
    return True


def _check_unused(report: CheckReport, place: str, function: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
    marks = {ast.unparse(each).partition("(")[0].rpartition(".")[2] for each in function.decorator_list}
    if not marks and function.name.startswith("pi_") and get_close_matches(function.name, _HOOKS, 1, 0.85):
        report.add("hooks", f"{place}: {function.name} lacks @hookimpl, so it is never called")
    for mark in marks & {"tool", "command"}:
        report.add("tools", f"{place}: {function.name} is not returned by pi_{mark}s", "warning")


def check_loading(report: CheckReport, wheel: Path, scratch: Path) -> None:
    """Load a wheel as a new user would who has only the author's indexes. It runs the package's imports."""
    places = Places.find()
    own, agent_dir = (places.authors or places).agent_dir, scratch / "agent"
    indexes = read_json(places.agent_dir / "settings.json").get("packageIndexes", {})
    logins = {
        key: value
        for key, value in read_json(places.agent_dir / "auth.json").items()
        if key.startswith("registry:")
    }
    write_atomically(agent_dir / "settings.json", format_json({"packageIndexes": indexes}))
    write_atomically(agent_dir / "auth.json", format_json(logins), 0o600)
    (scratch / "workspace").mkdir()
    with redirect_stdout(sys.stderr), patch.dict(os.environ, {AUTHOR_DIR: str(own)}):
        asyncio.run(_load(report, wheel, scratch / "workspace", agent_dir))


class _Listener(View):
    def __init__(self, report: CheckReport, wheel: Path) -> None:
        self._report, self._wheel = report, wheel

    def inform(self, text: str) -> None:
        """Pass on notes about what the wheel brings, and not about itself: it is a draft, not yet signed."""
        if str(self._wheel) not in text and not text.startswith(CAVEAT):
            super().inform(text)

    def warn(self, text: str) -> None:
        self._report.add("permissions", text)


async def _load(report: CheckReport, wheel: Path, cwd: Path, agent_dir: Path) -> None:
    options: Any = {"cwd": cwd, "agent_dir": agent_dir, "extensions": [str(wheel)], "no_extensions": True}
    workspace = await Workspace.load(options | {"no_skills": True}, _Listener(report, wheel))
    await workspace.close()
    report.folders[:0] = [package.root.parent for package in workspace.sources.packages]
    for failure in workspace.errors:
        report.add("hooks", f"{failure['extensionPath']} does not load: {failure['error']}")
    for plugin in (plugin for plugin in workspace.plugins.all if plugin.owner.name == report.name):
        if not plugin.declared and ":" not in plugin.extension.target and not report.contents:
            report.add("hooks", f"{plugin.extension.target} declares nothing and has no hooks")
        for kind, things in plugin.declared.items():
            if kind not in workspace.library.named and things:
                names = [f"pi_{it.partition('#')[0]}" if kind == "hooks" else it["name"] for it in things]
                report.contents.setdefault(kind, []).extend(names)
        for tool in plugin.declared.get("tools", ()):
            _check_tool(report, tool)
    for warning in workspace.warnings:  # a resource's own faults are already reported, by its source file
        if not any(warning.startswith(str(package.root)) for package in workspace.sources.packages):
            report.add("loading", warning, "warning")


def _check_tool(report: CheckReport, tool: dict[str, Any]) -> None:
    try:
        jsonschema_rs.validator_for(tool["parameters"], offline=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        reason = str(error).partition("\n")[0]
        report.add("tools", f"the parameters of {tool['name']} are not a valid JSON Schema: {reason}")
    if not tool["description"].strip():
        report.add("tools", f"{tool['name']} has no description, so the model cannot tell what it is for")
