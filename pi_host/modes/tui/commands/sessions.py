"""Starting, opening, naming, compacting and exporting sessions."""

import base64
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace

from pi_host.agent import navigation
from pi_host.kernel.journal import SessionBusy
from pi_host.modes.tui.commands.interface import CommandHost
from pi_host.modes.tui.commands.session_list import pick_session
from pi_sdk import PiError
from pi_sdk.messages import cost_text

QUOTES = "\"'"


async def switch(terminal: CommandHost, move: Awaitable[bool], news: str) -> bool:
    """Make a move that opens a session, and show that session."""
    moved = await move
    terminal.say(f"── {news} ──" if moved else "An extension cancelled that.", "accent")
    if moved:
        terminal.reconfigure()
        terminal.show_session()
    return moved


async def new_command(terminal: CommandHost, _: str) -> None:
    await switch(terminal, navigation.new_session(terminal.agent), "new session")


async def resume_command(terminal: CommandHost, name: str) -> None:
    if not (path := name or await pick_session(terminal)):
        return
    try:
        await switch(terminal, navigation.switch_session(terminal.agent, path), "resumed")
    except SessionBusy as busy:
        if await terminal.dialogs.confirm(f"{busy.message}. Go on in a copy of it?"):
            await import_command(terminal, str(busy.path))


async def import_command(terminal: CommandHost, name: str) -> None:
    if not name:
        raise PiError("Name the file: /import PATH")
    await switch(terminal, navigation.open_copy(terminal.agent, name), "opened as a copy")


async def continue_command(terminal: CommandHost, _: str) -> None:
    if not terminal.agent.is_interrupted:
        raise PiError("No run was cut short.")
    terminal.agent.resume()


async def name_command(terminal: CommandHost, name: str) -> None:
    if name:
        terminal.agent.set_name(name)
    else:
        terminal.say(terminal.agent.name or "This session has no name. Give one: /name NAME")


async def session_command(terminal: CommandHost, _: str) -> None:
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
        "cost": cost_text(stats["cost"], "costIsIncomplete" not in stats, digits=4),
    }
    if "costIsIncomplete" in stats:
        rows["cost"] += ' (a model\'s price is unknown: give it a "cost" in models.json)'
    terminal.view.output("\n".join(f"{key:<9} {value}" for key, value in rows.items()))


async def compact_command(terminal: CommandHost, instructions: str) -> None:
    terminal.agent.choice.require()
    with suppress(PiError):  # compaction_end tells of a failure
        await terminal.agent.compact(instructions or None)


async def export_command(terminal: CommandHost, path: str) -> None:
    from pi_host.modes.export import export

    terminal.say(f"Wrote {export(terminal.agent.tree, terminal.workspace, path.strip(QUOTES) or None)}")


async def copy_command(terminal: CommandHost, _: str) -> None:
    """By OSC 52, which also reaches the user's clipboard over ssh."""
    if not (text := terminal.agent.last_text):
        raise PiError("There is no answer to copy.")
    terminal.screen.send(f"\x1b]52;c;{base64.b64encode(text.encode(errors='replace')).decode()}\a")
    terminal.say("Sent the last answer to the terminal's clipboard.")


async def transcript_command(terminal: CommandHost, _: str) -> None:
    from pi_host.modes.tui.conversation.whole import whole_branch
    from pi_host.modes.tui.input.pager import Pager

    parts = whole_branch(
        terminal.agent.tree, lambda: replace(terminal.transcript.look, expanded=True, image_protocol=None)
    )
    await Pager(terminal.screen, parts).show(terminal.dialogs)
