"""From options to an AgentSession."""

from contextlib import AsyncExitStack, closing
from typing import Unpack

from pi_host.agent.navigation import navigate, working_folder
from pi_host.agent.options import Options
from pi_host.agent.saved.archive import Archive
from pi_host.agent.saved.mirror import Mirror
from pi_host.agent.session import AgentSession
from pi_host.agent.view import View
from pi_host.agent.workspace.loaded import Workspace
from pi_host.kernel.harness import Event

_NAMING = {"session", "fork", "continue_recent", "session_id"}


async def open_session(options: Options, view: View) -> AgentSession:
    """A session that has yet to be started. One that was named opens in its own working folder."""
    async with AsyncExitStack() as undo:
        workspace = await Workspace.load(options, view)
        undo.push_async_callback(lambda: workspace.close())
        may_open_one = view.has_ui or any(map(options.get, _NAMING))
        mirror = await Mirror.of(workspace) if may_open_one or not options.get("no_session") else None
        if mirror:
            undo.push_async_callback(mirror.close)
        tree = undo.enter_context(closing(Archive(workspace.config, mirror).open()))
        cwd = working_folder(tree.path) if tree.path and "session" in options else None
        if cwd and cwd != str(workspace.places.cwd):
            await workspace.close()
            workspace = await Workspace.load(workspace.config.options_in(cwd), view)
        await workspace.require_guards()
        undo.pop_all()
    return AgentSession(workspace, tree, navigate, mirror)


async def create_agent_session(**options: Unpack[Options]) -> AgentSession:
    """Start a session, as `pi` would with these flags. Close it, or use it in `async with`."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"create_agent_session() has no option {', '.join(sorted(unknown))}")
    view = View()
    agent = await open_session(options, view)
    unsubscribe = agent.subscribe(lambda event: warn_of_failure(view, event))
    try:
        await agent.start()
    except BaseException:
        await agent.close()
        raise
    unsubscribe()
    return agent


def warn_of_failure(view: View, event: Event) -> None:
    if event["type"] == "extension_error":
        view.warn(f"extension {event['package']} failed in {event['event']}: {event['error']}")
