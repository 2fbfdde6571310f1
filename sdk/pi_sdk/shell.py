"""Running a command line in the user's shell."""

import os
import shutil
from collections.abc import Callable

from pi_sdk.context import Context
from pi_sdk.process import run_process


async def run_shell(command: str, on_output: Callable[[bytes], None], ctx: Context) -> int:
    """Like `run_process`, by the `shellPath` and `shellCommandPrefix` settings, with Pi's `PI_*` variables."""
    shell = os.path.expanduser(ctx.settings.get("shellPath") or shutil.which("bash") or "/bin/sh")
    if prefix := ctx.settings.get("shellCommandPrefix"):
        command = f"{prefix}\n{command}"
    env = {
        "PI_SESSION_ID": ctx.session_id,
        "PI_SESSION_FILE": ctx.session_file or "",
        "PI_PROVIDER": ctx.model["provider"] if ctx.model else "",
        "PI_MODEL": ctx.model["id"] if ctx.model else "",
        "PI_REASONING_LEVEL": ctx.thinking_level,
    }
    return await run_process([shell, "-c", command], on_output, cwd=ctx.cwd, env=env)
