"""`pi run`: the one-shot worker's flags."""

import asyncio
import os
from typing import Any, cast

import click

from pi_host.agent.opening import open_session
from pi_host.agent.options import Options
from pi_host.agent.workspace.runners import NoSandbox
from pi_host.cli.agent.flags import options_from
from pi_host.cli.agent.stdin import piped
from pi_host.cli.output import warn
from pi_host.config.settings import THINKING_LEVELS
from pi_host.modes.print import PrintView
from pi_host.modes.worker import SEARCH_TOOLS, WorkerMode

PROFILES = ("read", "issues-write", "review-write", "repo-write")
_FOR_PACKAGES = ("profile", "otel", "no_otel", "web_search", "no_web_search")


@click.command("run")
@click.option("--model", metavar="PROVIDER/ID", help="The model.")
@click.option(
    "--thinking", "--variant", type=click.Choice(THINKING_LEVELS, False), help="How hard it thinks."
)
@click.option("--cwd", type=click.Path(exists=True, file_okay=False), help="Where to work.")
@click.option("--no-session", is_flag=True, help="Save nothing.")
@click.option("--session-dir", metavar="DIR", help="Keep the session here.")
@click.option("--approve/--no-approve", default=None, help="Load, or skip, the project's .pi.")
@click.option("-e", "--extension", "extensions", multiple=True, metavar="SOURCE", help="Load a package.")
@click.option("--profile", type=click.Choice(PROFILES), help="Which GitHub tools to have.")
@click.option("--tools", metavar="A,B", help="Only these tools.")
@click.option("--no-builtin-tools", is_flag=True, help="Only extensions' tools.")
@click.option("--skill", "skills", multiple=True, metavar="PATH", help="Load a skill, or a folder of them.")
@click.option("--no-skills", is_flag=True, help="Only the skills given with --skill.")
@click.option("--max-retries", type=click.IntRange(0), help="Of a failed request. [default: 5]")
@click.option("--retry-base-delay-ms", type=click.IntRange(0), help="Doubled each time. [default: 4000]")
@click.option("--max-steps", "max_turns", type=click.IntRange(1), help="Stop after this many turns.")
@click.option("--sandbox", default="none", metavar="none|BACKEND", help="Confine bash and the file tools.")
@click.option("--sandbox-env", multiple=True, metavar="NAME[=VALUE]", help="A variable for the sandbox.")
@click.option("--allow-host", multiple=True, metavar="HOST", help="A host that the sandbox may reach.")
@click.option("--no-network", is_flag=True, help="The sandbox reaches no host, whatever else allows one.")
@click.option("--otel", is_flag=True, help="Send OpenTelemetry spans.")
@click.option("--no-otel", is_flag=True, help="Send none, whatever the environment says.")
@click.option("--otel-include-content", is_flag=True, help="Put prompts and results in the spans.")
@click.option("--otel-service-name", metavar="NAME", help="The spans' service.")
@click.option("--otel-endpoint", metavar="URL", help="The OTLP collector.")
@click.option("--web-search-provider", type=click.Choice(["tavily", "brave", "exa"]), help="Whom to ask.")
@click.option("--no-web-search", is_flag=True, help="No web tools.")
@click.option("--web-search-max-calls", type=click.IntRange(1), help="Of the web tools. [default: 30]")
@click.option("--no-file-search", is_flag=True, help="Leave out grep and find.")
@click.option("--file-search-mode", hidden=True, expose_value=False)
@click.option("--dangerously-skip-permissions", is_flag=True, hidden=True, expose_value=False)
@click.pass_context
def run_command(ctx: click.Context, /, **flags: Any) -> None:
    """Run the prompt on stdin once, writing JSON lines. For CI and orchestrators."""
    if not (prompt := piped()):
        raise click.UsageError("Give the prompt on stdin.")
    os.environ.update(AI_AGENT="pi", PI_CODING_AGENT="true")
    try:
        ctx.exit(asyncio.run(_work(_options(flags), flags, prompt)))
    except NoSandbox as error:
        raise click.UsageError(str(error)) from None


async def _work(options: Options, flags: dict[str, Any], prompt: str) -> int:
    view = PrintView("worker")
    agent = await open_session(options, view)
    retry = dict(agent.workspace.config.written.get("retry", {}))
    for key, flag, usual in (("maxRetries", "max_retries", 5), ("baseDelayMs", "retry_base_delay_ms", 4000)):
        retry[key] = retry.get(key, usual) if flags[flag] is None else flags[flag]
    agent.workspace.config.override({"retry": retry}, is_checked=True)
    try:
        await agent.workspace.runners.start_sandbox()
    except NoSandbox:
        await agent.close()
        raise
    return await WorkerMode(agent, view).run(prompt)


def _options(flags: dict[str, Any]) -> Options:
    backend = None if flags["sandbox"] == "none" else flags["sandbox"]
    if not backend and (flags["no_network"] or flags["allow_host"] or flags["sandbox_env"]):
        warn("--no-network, --allow-host and --sandbox-env do nothing without --sandbox")
    tools = [name.strip() for name in (flags["tools"] or "").split(",") if name.strip()]
    searches = not (tools or flags["no_file_search"] or flags["no_builtin_tools"])
    changes = {"tools": tools or [f"+{name}" for name in SEARCH_TOOLS] * searches or None, "sandbox": None}
    hosts = [host for each in flags["allow_host"] for host in each.split(",")]
    options: Any = options_from(flags | changes | {"sandbox_backend": backend, "allow_host": hosts})
    os.environ.update(
        each.split("=", 1) for each in flags["sandbox_env"] if backend and "=" in each.lstrip("=")
    )
    sandbox = options["settings"]["sandbox"]
    sandbox |= (
        {"env": [each.partition("=")[0] for each in flags["sandbox_env"]]} if flags["sandbox_env"] else {}
    )
    sandbox |= {"allowHosts": []} if flags["no_network"] else {}
    options["flags"] = {
        name.replace("_", "-"): value if value is True else str(value)
        for name, value in flags.items()
        if value and name.startswith(_FOR_PACKAGES)
    }
    return cast(Options, options)
