"""Choosing a model, and the credentials for one."""

from pi_host.modes.tui.dialogs import Row
from pi_host.modes.tui.terminal import Terminal
from pi_sdk import PiError
from pi_sdk.providers import Model, thinking_levels


async def model_command(terminal: Terminal, pattern: str) -> None:
    agent = terminal.agent
    if pattern:
        return await agent.set_model(pattern)
    rows = [Row(_name(each), each, _about(each)) for each in await _available(terminal)]
    actions = {"app.models.save": "make it the default"}
    picked = await terminal.dialogs.pick("Model", rows, agent.model, actions=actions)
    if picked and (model := picked.value):
        agent.choice.set_model(model)
        if picked.action:
            agent.workspace.change_settings(
                {"defaultProvider": model["provider"], "defaultModel": model["id"]}
            )
    return None


async def thinking_command(terminal: Terminal, level: str) -> None:
    agent = terminal.agent
    if level:
        return agent.set_thinking_level(level.lower())  # type: ignore[arg-type]
    rows = [Row(each, each) for each in thinking_levels(agent.require_model())]
    actions = {"app.thinking.save": "make it the default"}
    picked = await terminal.dialogs.pick("Thinking", rows, agent.thinking_level, actions=actions)
    if picked and picked.value:
        agent.set_thinking_level(picked.value)
        if picked.action:
            agent.workspace.change_settings({"defaultThinkingLevel": picked.value})
    return None


async def scoped_models_command(terminal: Terminal, _: str) -> None:
    workspace, scope = terminal.agent.workspace, terminal.agent.choice.scope
    models, name = await _available(terminal), None
    chosen = {_name(each) for each in await workspace.models.available(scope)} if scope else set()
    while name := await terminal.dialogs.choose(
        "Models to cycle through. With none marked, all are.",
        [Row(f"[{'x' if _name(each) in chosen else ' '}] {_name(each)}", _name(each)) for each in models],
        name,
    ):
        chosen ^= {name}
        workspace.options.pop("models", None)
        workspace.change_settings({"enabledModels": sorted(chosen)})


async def login_command(terminal: Terminal, provider: str) -> None:
    agent, models = terminal.agent, terminal.agent.workspace.models
    rows = [Row(name, name, each.key_origin() or "") for name, each in sorted(models.accounts.items())]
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


async def logout_command(terminal: Terminal, provider: str) -> None:
    models = terminal.agent.workspace.models
    rows = [Row(name, name) for name in sorted(models.accounts) if models.credentials.stored(name)]
    if provider := provider or await terminal.dialogs.choose("Remove the credentials of", rows):
        if not await models.logout(provider):
            raise PiError(f"Nothing is stored for {provider}")
        terminal.say(f"Removed the credentials of {provider}")


async def _available(terminal: Terminal) -> list[Model]:
    if not (models := await terminal.agent.workspace.models.available()):
        raise PiError("No provider is set up.", "Use /login.")
    return models


def _name(model: Model) -> str:
    return f"{model['provider']}/{model['id']}"


def _about(model: Model) -> str:
    return f"{model['contextWindow'] // 1000}k{', thinks' * model['reasoning']}"
