"""What the tests of writing for other agents share."""

import json
import os

from tests.support.packages import skill

EVERY = "claude,codex,gemini,opencode,cursor,copilot"
GUARD = {"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "exit 2"}]}]}}


def plugin(name="kit", body="Do it.", **more):
    """The files of a Claude Code plugin with one part of each kind."""
    return {
        ".claude-plugin/plugin.json": {"name": name},
        **skill(f"{name}-skill", body),
        f"skills/{name}-skill/notes/more.md": body,
        f"commands/{name}-command.md": f"---\ndescription: Go\n---\n{body} $ARGUMENTS\n",
        f"agents/{name}-agent.md": f"---\ndescription: Look\ntools: Read, Grep\n---\n{body}\n",
        "hooks/hooks.json": GUARD,
        ".mcp.json": {"mcpServers": {f"{name}-server": {"command": "cat"}}},
    } | more


def tree(top, *, times=False):
    """Every file and folder outside `.pi`, with its bytes and mode."""
    found = {}
    for path in sorted(top.rglob("*")):
        name = str(path.relative_to(top))
        if name.partition("/")[0] != ".pi" or (times and path.is_file()):
            status = path.lstat()
            content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
            found[name] = (content, status.st_mode, times and status.st_mtime_ns)
    return found


def read(path):
    return json.loads(path.read_text())
