"""Asking the user's scanners about packages. No other extension's code is run, not even to find them."""

from collections.abc import Sequence

from pi_host.agent.options import Options
from pi_host.agent.view import View
from pi_host.agent.workspace.configuration import Configuration
from pi_host.agent.workspace.scanners.values import Scanned, Target
from pi_host.agent.workspace.sources import Sources
from pi_host.config.cache import Cache
from pi_host.config.places import Places
from pi_host.plugins.python.written_hooks import has_hook
from pi_host.security.gate.rules import Rules
from pi_sdk import PiError

SECONDS = 300  # for one scanner to read one package


def scan(places: Places, rules: Rules, targets: Sequence[Target], seconds: float = SECONDS) -> list[Scanned]:
    """Run the scanners among the user's packages and extensions, and return a result for each target.

    `rules` should be the user's, or a stranger's project could switch a scanner off. A project's own
    scanners never run.
    """
    if not targets:
        return []
    options: Options = {
        "cwd": places.cwd,
        "agent_dir": places.agent_dir,
        "approve": False,
        "no_context_files": True,
    }
    try:
        config = Configuration(options, rules=rules._replace(project_loads=False))
        sources = Sources(config, View())
    except PiError as error:
        return [Scanned(failures=[f"No scanner was looked for: {error.message}"]) for _ in targets]
    try:
        cache = Cache(places.cache_dir / "entry-points.json", "1")
        extensions = [each for each in sources.extensions(cache) if each.owner.scope == "user"]
        cache.save()
        scanners = [each for each in extensions if has_hook(each, "pi_scanners")]
        if not scanners:
            return [Scanned() for _ in targets]
        from pi_host.agent.workspace.scanners.running import run_scanners

        return run_scanners(config, scanners, extensions, targets, seconds)
    finally:
        sources.lease.release()
