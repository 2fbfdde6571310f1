"""The `/commands` that a workspace's extensions, templates and skills add."""

from typing import Any

from pi_host.agent.workspace import Workspace
from pi_host.config.owners import Owner


def slash_commands(workspace: Workspace) -> list[dict[str, Any]]:
    """In the shape of Pi's `get_commands`."""
    named = workspace.library.named
    skills = named["skills"].values() if workspace.settings.get("enableSkillCommands", True) else ()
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
    ]


def _row(name: str, fields: dict[str, Any], source: str, path: str, owner: Owner) -> dict[str, Any]:
    about = {
        "path": path,
        "source": owner.name if owner.is_package else "local",
        "scope": "user" if owner.scope == "builtin" else owner.scope,
        "origin": "package" if owner.is_package else "top-level",
    }
    hint = {"argumentHint": fields["hint"]} if fields.get("hint") else {}
    return {"name": name, "description": fields["description"], **hint, "source": source, "sourceInfo": about}
