"""Code mode: the model writes JavaScript that calls tools, and reads only what the script returns."""

from pi_sdk import Context, Tool, ToolResult, hookimpl, tool


@tool(active=False)
async def codemode(ctx: Context, code: str) -> ToolResult:
    """Run JavaScript that calls your tools, to chain or parallelise calls and filter large results.

    The code is the body of an async function, with no files, network, timers or modules of its own.
    You see only what it gives to `return`, `text(value)`, `image(block)` or `console.log`.
    `await tools.NAME(args)` gives a tool's text, or its structured result if it has one (an MCP tool
    gives `{content, structuredContent, isError}`), and throws if the call fails. It reaches tools
    that are not in your list too: see `ALL_TOOLS`, `await searchTools(words)` and
    `await describeTool(name)`. `store(key, value)` and `load(key)` keep JSON between scripts.
    `exit()` ends it. A first line `// @options: {"timeout_ms": 5000, "max_output_tokens": 2000}` sets limits.

    Args:
        code: The JavaScript, with no code fence around it.
    """
    from pi_host.builtin.codemode.script import run_script

    return await run_script(ctx, code)


@hookimpl
def pi_tools() -> list[Tool]:
    return [codemode]
