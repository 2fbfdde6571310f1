"""Choosing a model, and the credentials for one."""

from pi_host.agent.models.patterns import full_name
from pi_host.modes.tui.commands.interface import CommandHost
from pi_host.modes.tui.input.menu import Row
from pi_sdk import PiError
from pi_sdk.providers import Model, thinking_levels


async def model_command(terminal: CommandHost, pattern: str) -> None:
    agent = terminal.agent
    if pattern:
        await agent.set_model(pattern)
        return terminal.editor.restore_unsent()
    rows = [Row(full_name(each), each, _about(each)) for each in await _available(terminal)]
    actions = {"app.models.save": "make it the default"}
    picked = await terminal.dialogs.pick("Model", rows, agent.model, actions=actions)
    if picked and (model := picked.value):
        agent.choice.set_model(model)
        terminal.editor.restore_unsent()
        if picked.action:
            terminal.workspace.config.change(
                {"defaultProvider": model["provider"], "defaultModel": model["id"]}
            )
    return None


async def thinking_command(terminal: CommandHost, level: str) -> None:
    agent = terminal.agent
    if level:
        return agent.set_thinking_level(level.lower())  # type: ignore[arg-type]
    rows = [Row(each, each) for each in thinking_levels(agent.choice.require())]
    actions = {"app.thinking.save": "make it the default"}
    picked = await terminal.dialogs.pick("Thinking", rows, agent.thinking_level, actions=actions)
    if picked and picked.value:
        agent.set_thinking_level(picked.value)
        if picked.action:
            terminal.workspace.config.change({"defaultThinkingLevel": picked.value})
    return None


async def scoped_models_command(terminal: CommandHost, _: str) -> None:
    workspace, scope = terminal.workspace, terminal.agent.choice.scope
    names, name = list(map(full_name, await _available(terminal))), None
    chosen = {full_name(each) for each in await workspace.models.available(scope)} if scope else set()
    while name := await terminal.dialogs.choose(
        "Models to cycle through. With none marked, all are.",
        [Row(f"[{'x' if each in chosen else ' '}] {each}", each) for each in names],
        name,
    ):
        chosen ^= {name}
        workspace.options.pop("models", None)
        workspace.config.change({"enabledModels": sorted(chosen)})


async def login_command(terminal: CommandHost, provider: str) -> None:
    agent, models = terminal.agent, terminal.workspace.models
    rows = [Row(name, name, origin) for name, origin in (await login_arguments(terminal)).items()]
    if not (provider := provider or await terminal.dialogs.choose("Provider", rows)):
        return
    key = None
    if not models.account(provider).can("login"):
        key = await terminal.dialogs.ask(f"API key for {provider}", secret=True)
        if not key or not key.strip():
            return
    await models.login(provider, key)
    terminal.say(f"Stored the credentials of {provider} in {models.credentials.path}")
    if not agent.model:
        agent.choice.set_model(*await models.select(None, provider))
    terminal.editor.restore_unsent()


async def logout_command(terminal: CommandHost, provider: str) -> None:
    models = terminal.workspace.models
    rows = [Row(name, name) for name in await logout_arguments(terminal)]
    if provider := provider or await terminal.dialogs.choose("Remove the credentials of", rows):
        if not await models.logout(provider):
            raise PiError(f"Nothing is stored for {provider}")
        terminal.say(f"Removed the credentials of {provider}")


async def model_arguments(terminal: CommandHost) -> dict[str, str]:
    return {full_name(each): _about(each) for each in await terminal.workspace.models.available()}


async def thinking_arguments(terminal: CommandHost) -> dict[str, str]:
    return dict.fromkeys(thinking_levels(terminal.agent.model) if terminal.agent.model else (), "")


async def login_arguments(terminal: CommandHost) -> dict[str, str]:
    return {
        name: each.key_origin() or "" for name, each in sorted(terminal.workspace.models.accounts.items())
    }


async def logout_arguments(terminal: CommandHost) -> dict[str, str]:
    models = terminal.workspace.models
    return {name: "" for name in sorted(models.accounts) if models.credentials.stored(name)}


async def _available(terminal: CommandHost) -> list[Model]:
    if not (models := await terminal.workspace.models.available()):
        raise PiError("No provider is set up.", "Use /login.")
    return models


def _about(model: Model) -> str:
    return f"{model['contextWindow'] // 1000}k{', thinks' * model['reasoning']}"
