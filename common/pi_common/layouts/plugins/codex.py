"""A Codex plugin. Its hooks have the events and the JSON of Claude Code's."""

from pathlib import Path

from pi_common.layouts.limits import read_limited
from pi_common.layouts.plugins.claude_code import EVENTS
from pi_common.layouts.plugins.parts import Parts

AGENT = "Codex"
MANIFEST = ".codex-plugin/plugin.json"


def read(top: Path) -> Parts | None:
    if not (top / MANIFEST).is_file():
        return None
    parts = Parts(top, AGENT, read_limited(top / MANIFEST))
    parts.skills = parts.files("skills", "skills", "skills")
    parts.agents = parts.files("agents", "prompts", "agents")
    parts.add_commands(".md")
    parts.add_servers(".mcp.json")
    for entry in parts.servers.values():
        if isinstance(entry.get("cwd"), str) and entry["cwd"].startswith("."):
            entry["cwd"] = f"${{PLUGIN_ROOT}}/{entry['cwd']}"
    parts.add_hooks(EVENTS, "claude", 600)
    if "hooks" not in parts.manifest:
        parts.leave_out("hooks.json, which its manifest does not name", "hooks", "hooks.json")
    parts.leave_out("its apps", "apps", ".app.json")
    return parts
