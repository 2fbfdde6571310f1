"""Starting, opening, naming, compacting and exporting sessions."""

import asyncio
import base64
import time
from collections.abc import Awaitable
from contextlib import closing, suppress
from pathlib import Path

from pi_host.agent import navigation
from pi_host.kernel.journal import SessionBusy
from pi_host.kernel.session import Session
from pi_host.modes.tui.dialogs import Row
from pi_host.modes.tui.terminal import Terminal
from pi_sdk import PiError

QUOTES = "\"'"


async def switch(terminal: Terminal, move: Awaitable[bool], news: str) -> bool:
    """Make a move that opens a session, and show that session."""
    statuses, widgets = terminal.view.statuses, terminal.view.widgets
    terminal.view.statuses, terminal.view.widgets = {}, {}  # extensions set them again as they start
    moved = False
    try:
        moved = await move
    finally:
        if not moved:
            terminal.view.statuses, terminal.view.widgets = statuses, widgets
    terminal.say(f"── {news} ──" if moved else "An extension cancelled that.", "accent")
    if moved:
        terminal.reconfigure()
        terminal.show_session()
    return moved


async def new_command(terminal: Terminal, _: str) -> None:
    await switch(terminal, navigation.new_session(terminal.agent), "new session")


async def resume_command(terminal: Terminal, name: str) -> None:
    if not (path := name or await _pick_session(terminal)):
        return
    try:
        await switch(terminal, navigation.switch_session(terminal.agent, path), "resumed")
    except SessionBusy as busy:
        if await terminal.dialogs.confirm(f"{busy.message}. Go on in a copy of it?"):
            await import_command(terminal, str(busy.path))


async def import_command(terminal: Terminal, name: str) -> None:
    if not name:
        raise PiError("Name the file: /import PATH")
    await switch(terminal, navigation.open_copy(terminal.agent, name), "opened as a copy")


async def continue_command(terminal: Terminal, _: str) -> None:
    if not terminal.agent.is_interrupted:
        raise PiError("No run was cut short.")
    terminal.agent.resume()


async def name_command(terminal: Terminal, name: str) -> None:
    if name:
        terminal.agent.set_name(name)
    else:
        terminal.say(terminal.agent.name or "This session has no name. Give one: /name NAME")


async def session_command(terminal: Terminal, _: str) -> None:
    stats = terminal.agent.stats()
    rows = {
        "name": terminal.agent.name or "none",
        "id": stats["sessionId"],
        "file": stats.get("sessionFile", "not saved"),
        "messages": "{userMessages} from you, {assistantMessages} replies, {toolCalls} tool calls".format(
            **stats
        ),
        "tokens": "{input:,} in, {output:,} out, {cacheRead:,} from cache, {cacheWrite:,} to cache".format(
            **stats["tokens"]
        ),
        "cost": f"${stats['cost']:.4f}",
    }
    terminal.view.output("\n".join(f"{key:<9} {value}" for key, value in rows.items()))


async def compact_command(terminal: Terminal, instructions: str) -> None:
    terminal.agent.require_model()
    with suppress(PiError):  # compaction_end tells of a failure
        await terminal.agent.compact(instructions or None)


async def export_command(terminal: Terminal, path: str) -> None:
    from pi_host.modes.export import export

    terminal.say(f"Wrote {export(terminal.agent.tree, terminal.agent.workspace, path.strip(QUOTES) or None)}")


async def copy_command(terminal: Terminal, _: str) -> None:
    """By OSC 52, which also reaches the user's clipboard over ssh."""
    if not (text := terminal.agent.last_text):
        raise PiError("There is no answer to copy.")
    terminal.screen.send(f"\x1b]52;c;{base64.b64encode(text.encode(errors='replace')).decode()}\a")
    terminal.say("Sent the last answer to the terminal's clipboard.")


async def _pick_session(terminal: Terminal) -> Path | None:
    archive, dialogs, everywhere = terminal.agent.archive, terminal.dialogs, False
    while True:
        listings = await asyncio.to_thread(list, archive.listings(everywhere))
        rows = [
            Row(
                each.title[:70],
                each.path,
                f"{_age(each.modified)}, {each.messages} messages {each.cwd * everywhere}",
            )
            for each in listings
        ]
        actions = {
            "tui.input.tab": "this folder" if everywhere else "all folders",
            "app.session.rename": "rename",
            "app.session.delete": "delete",
        }
        if not (picked := await dialogs.pick("Sessions", rows, actions=actions)):
            return None
        path: Path | None = picked.value
        if not picked.action:
            return path
        if picked.action == "tui.input.tab":
            everywhere = not everywhere
        elif path:
            await _change(terminal, path, delete=picked.action == "app.session.delete")


async def _change(terminal: Terminal, path: Path, *, delete: bool) -> None:
    if path == terminal.agent.tree.path:
        return terminal.say("That session is the open one.", "warning")
    with closing(Session.open(path)) as session:  # so one that another process has open is refused
        if delete and await terminal.dialogs.confirm(f"Delete {path.name} for good?"):
            path.unlink()
        elif not delete and (name := await terminal.dialogs.ask("Name")):
            session.append("session_info", name=" ".join(name.split()))
    return None


def _age(moment: float) -> str:
    minutes = (time.time() - moment) // 60
    return (
        f"{minutes:.0f} min"
        if minutes < 120
        else f"{minutes // 60:.0f} h"
        if minutes < 2880
        else f"{minutes // 1440:.0f} d"
    )
