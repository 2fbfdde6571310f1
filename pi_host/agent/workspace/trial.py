"""Loading the installed packages as a start would, only to learn how that goes."""

import asyncio
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import NamedTuple

from pi_host.agent.workspace.loaded import Workspace
from pi_host.config.remarks import Remark
from pi_host.plugins.extension import Extension
from pi_host.plugins.plugin import PluginCall
from pi_sdk.errors import describe


class Trial(NamedTuple):
    """How the packages fared."""

    failures: list[str]
    remarks: list[str]  # which a start says only once


def try_loading() -> Trial:
    """Load each package's extensions under its grant, and say how that went. No session begins."""
    with _printing_to_stderr():
        return asyncio.run(_load())


async def _load() -> Trial:
    workspace = await Workspace.load({}, only=_is_not_loose)
    replaced = workspace.plugins.replaced()
    seconds = workspace.settings.extension_timeout_ms / 1000 or None
    try:
        # A start takes what Python code declares from the cache, and imports it only when it is needed.
        for plugin in workspace.plugins.all:
            if plugin.extension.root and plugin.extension.runtime == "python":
                try:
                    await PluginCall(plugin, workspace, seconds).load()
                except Exception as error:
                    workspace.report(plugin, "load", describe(error))
    finally:
        await workspace.close()
    failures = [f"{each['package']} fails to load: {each['error']}" for each in workspace.errors]
    remarks: list[str] = [each for each in workspace.warnings if isinstance(each, Remark)]
    remarks += [f"{owner} replaces {', '.join(names)}" for owner, names in replaced.items()]
    return Trial(failures, remarks)


def _is_not_loose(extension: Extension) -> bool:
    return extension.root is not None or extension.owner.scope == "builtin"


@contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """Keep what a package prints as it loads, or has a program print, out of the command's result."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
