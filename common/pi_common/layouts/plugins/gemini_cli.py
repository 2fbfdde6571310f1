"""A Gemini CLI extension. Its times are in milliseconds."""

import re
from pathlib import Path

from pi_common.layouts.limits import read_limited
from pi_common.layouts.plugins.parts import Parts
from pi_sdk.text import read_text

AGENT = "Gemini CLI"
MANIFEST = "gemini-extension.json"
EVENTS = {
    "BeforeTool": "PreToolUse",
    "AfterTool": "PostToolUse",
    "BeforeAgent": "UserPromptSubmit",
    "AfterAgent": "Stop",
    "SessionStart": "SessionStart",
    "SessionEnd": "SessionEnd",
    "PreCompress": "PreCompact",
}


def read(top: Path) -> Parts | None:
    if not (top / MANIFEST).is_file():
        return None
    parts = Parts(top, AGENT, read_limited(top / MANIFEST))
    parts.skills = parts.files("skills", "skills", "skills")
    parts.agents = parts.files("agents", "prompts", "agents")
    parts.context = parts.paths("contextFileName", *["GEMINI.md"] * ("contextFileName" not in parts.manifest))
    if any(re.search(r"^@\S+\.md\b", read_text(file), re.M) for file in parts.context if file.is_file()):
        parts.left_out.append("the files that its context imports with @")
    parts.add_commands(".toml")
    parts.add_servers(per_second=1000)
    parts.add_hooks(EVENTS, "gemini", 60, per_second=1000)
    parts.leave_out("its excludeTools: write those as `toolPolicy`", "excludeTools")
    parts.leave_out("its policies: write those as `toolPolicy`", "policies", "policies")
    settings = listed if isinstance(listed := parts.manifest.get("settings"), list) else []
    variables = ", ".join(str(each.get("envVar")) for each in settings if isinstance(each, dict))
    parts.leave_out(f"its settings: set {variables or 'their variables'} yourself", "settings")
    parts.leave_out("its folder for plans", "plan")
    parts.leave_out("its themes", "themes")
    return parts
