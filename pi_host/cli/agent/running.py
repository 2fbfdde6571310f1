"""Opening a session, and running it in the mode that the flags and the terminal call for."""

import os
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any

import click

from pi_host.agent.context.attachments import attach
from pi_host.agent.opening import open_session
from pi_host.agent.options import Options
from pi_host.agent.saved.archive import Archive
from pi_host.agent.saved.mirror import Mirror
from pi_host.agent.session import AgentSession
from pi_host.agent.view import View
from pi_host.agent.workspace.loaded import Workspace
from pi_host.cli.agent.flags import take_extension_flags
from pi_host.cli.agent.stdin import piped
from pi_host.cli.output import result, warn
from pi_host.config.places import Places
from pi_host.kernel.journal import SessionBusy
from pi_host.plugins.node import ahead
from pi_sdk import ImageContent, PiError


async def run(options: Options, flags: dict[str, Any], words: list[str], literal: list[str]) -> int:
    interactive = (
        flags["mode"] == "text" and not flags["print"] and sys.stdin.isatty() and sys.stdout.isatty()
    )
    if flags["resume"] and not interactive:
        raise click.UsageError("--resume needs a terminal. Use --continue, or --session with an id.")
    if flags["mode"] == "rpc":
        from pi_host.modes.rpc.server import RpcMode, RpcView

        if any(word.startswith("@") for word in words + literal):
            raise click.UsageError("In RPC mode, send files with the prompt command, not as @FILE.")
        rpc_view = RpcView()
        return await RpcMode(await _open(options, rpc_view, words), rpc_view).run()
    if interactive:
        return await _converse(options, words, literal, resume=flags["resume"])
    from pi_host.modes.print import PrintMode, PrintView

    view = PrintView("json" if flags["mode"] == "json" else "print")
    agent = await _open(options, view, words)
    async with _closed_on_failure(agent):
        stdin = piped(agent.workspace.settings.budget.seconds)
        prompts = _prompts(agent, words + literal, stdin)
    return await PrintMode(agent, view).run(*prompts)


async def _converse(options: Options, words: list[str], literal: list[str], *, resume: bool) -> int:
    from pi_host.modes.tui.early_editor import EarlyEditor, Left
    from pi_host.modes.tui.terminal import Terminal
    from pi_host.modes.tui.view import TuiView

    view = TuiView(Places.find(options.get("cwd"), options.get("agent_dir")))
    early = EarlyEditor(view)
    try:
        try:
            agent = await early.during(_open(options, view, words))
        except SessionBusy as busy:
            if not view.ask_now(f"{busy.message}.\nGo on in a copy of it?"):
                raise
            options.pop("session_id", None)
            agent = await early.during(_open(options | {"fork": busy.path}, view, words))
    except Left as left:
        return left.exit_code
    async with _closed_on_failure(agent):
        terminal, prompts = Terminal(agent, view), _prompts(agent, words + literal, "")
    terminal.editor.take_over(early.editor)
    return await terminal.run(*prompts, resume=resume, entered=early.entered)


@asynccontextmanager
async def _closed_on_failure(agent: AgentSession) -> AsyncIterator[None]:
    """End the session's workers if something goes wrong before a mode has taken it over."""
    try:
        yield
    except BaseException:
        await agent.close()
        raise


async def export_session(options: Options, session: str, target: str | None) -> None:
    from pi_host.modes.export import export

    async with AsyncExitStack() as held:
        workspace = await Workspace.load(options)
        held.push_async_callback(workspace.close)
        if mirror := None if os.path.isfile(session) else await Mirror.of(workspace):
            held.push_async_callback(mirror.close)
        archive = Archive(workspace.config, mirror)
        tree = held.enter_context(closing(archive.read(archive.find(session))))
        for warning in (*tree.warnings, *workspace.warnings_by_kind["themes"]):
            warn(warning)
        result(str(export(tree, workspace, target)))


async def _open(options: Options, view: View, words: list[str]) -> AgentSession:
    agent = await open_session(options, view)
    workspace = agent.workspace
    if workspace.config.is_in_pis_way:
        _clear_pis_way(workspace.places)
    declared = {name: flag.spec for name, flag in workspace.plugins.named["flags"].items()}
    async with _closed_on_failure(agent):
        await ahead.end_unused()
        workspace.options["flags"] = take_extension_flags(words, declared)
    workspace.flags |= workspace.options["flags"]
    return agent


def _clear_pis_way(places: Places) -> None:
    """Respell the user's entries that Pi would fail on. A project's wait for `pi install`."""
    from pi_host.packages.scopes.beside_pi import clear_pis_way
    from pi_host.packages.scopes.files import ScopeFiles

    with suppress(PiError, OSError):  # as where the settings are read-only; `pi doctor` names them
        clear_pis_way(ScopeFiles.of(places, "user"))


def _prompts(agent: AgentSession, words: list[str], stdin: str) -> tuple[list[str], list[ImageContent]]:
    """Piped text and attached files go before the first prompt."""
    names = [word[1:] for word in words if word.startswith("@")]
    said = [word for word in words if not word.startswith("@")]
    attached, images = attach(names, Path.cwd(), resize=agent.workspace.settings.images.auto_resize)
    first = "\n\n".join(filter(None, [stdin, attached + "".join(said[:1])]))
    return list(filter(None, [first, *said[1:]])), images


async def show_models(options: Options, search: str) -> None:
    from pi_host.cli.agent.models import list_models

    workspace = await Workspace.load(options)
    try:
        await list_models(workspace.models, search)
    finally:
        await workspace.close()
