"""A session written out: as one web page that needs nothing else, or its current branch as JSONL."""

import os
from pathlib import Path

from pi_host.agent.workspace import Workspace
from pi_host.kernel.session import Session
from pi_host.modes.export.page import page
from pi_host.modes.palette import theme_named
from pi_sdk import PiError
from pi_sdk.files import write_atomically
from pi_sdk.wire import dumps


def export(tree: Session, workspace: Workspace, name: str | None = None) -> Path:
    stem = tree.path.stem if tree.path else "unsaved"
    path = workspace.places.cwd / os.path.expanduser(name or f"pi-session-{stem}.html")
    if tree.path and path.resolve() == tree.path.resolve():
        raise PiError(f"{path} is the session itself", "Name another file.")
    if path.suffix == ".jsonl":
        data = b"".join(dumps(entry) + b"\n" for entry in (tree.header, *tree.branch()))
    else:
        setting = workspace.settings.get("theme", "system")
        setting = "light/dark" if setting == "system" else setting
        light, dark = (theme_named(workspace, setting, light=each) for each in (True, False))
        data = page(tree, light, dark).encode(errors="replace")
    write_atomically(path, data, 0o600)
    return path
