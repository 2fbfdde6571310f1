"""The `/commands` that a workspace's extensions, templates and skills add."""

from typing import Any

from pi_host.agent.workspace.loaded import Workspace
from pi_host.config.owners import Owner
from pi_host.plugins.manager import Plugins
from pi_host.plugins.plugin import PluginCall
from pi_host.plugins.shapes import is_texts
from pi_sdk import PiError
from pi_sdk.errors import describe

COMPLETION_SECONDS = 10


def slash_commands(workspace: Workspace) -> list[dict[str, Any]]:
    """In the shape of Pi's `get_commands`."""
    named = workspace.library.named
    skills = named["skills"].values() if workspace.settings.enable_skill_commands else ()
    return [
        *(
            _row(each.name, each.spec, "extension", each.plugin.extension.target, each.owner)
            for each in workspace.plugins.named["commands"].values()
        ),
        *(
            _row(each.name, each.fields, "prompt", each.path, each.owner)
            for each in named["prompts"].values()
        ),
        *(_row(f"skill:{each.name}", each.fields, "skill", each.path, each.owner) for each in skills),
        *(
            _row(name, each.fields, "skill", each.path, each.owner)
            for name, each in workspace.library.skill_commands.items()
            if name not in workspace.plugins.named["commands"]
        ),
    ]


async def argument_completions(plugins: Plugins, name: str, typed: str) -> dict[str, str]:
    """What an extension offers as the arguments of its command, each with a description."""
    command = plugins.named["commands"].get(name)
    if not command or not command.spec.get("complete"):
        return {}
    try:
        plugin_call = PluginCall(command.plugin, plugins.host, COMPLETION_SECONDS)
        offered = await plugin_call.call("complete", command.spec["name"], {"args": typed}) or []
        if is_texts(offered):
            return dict.fromkeys(offered, "")
        if isinstance(offered, dict) and is_texts([*offered.values()]):
            return offered
        raise PiError("it must return a list of texts, or a dict of them")
    except Exception as error:
        plugins.host.report(command.plugin, f"completing /{name}", describe(error))
        return {}


def _row(name: str, fields: dict[str, Any], source: str, path: str, owner: Owner) -> dict[str, Any]:
    about = {
        "path": path,
        "source": owner.name if owner.is_package else "local",
        "scope": "user" if owner.scope == "builtin" else owner.scope,
        "origin": "package" if owner.is_package else "top-level",
    }
    hint = {"argumentHint": fields["hint"]} if fields.get("hint") else {}
    return {"name": name, "description": fields["description"], **hint, "source": source, "sourceInfo": about}
