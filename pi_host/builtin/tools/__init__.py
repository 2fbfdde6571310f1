"""The coding tools, with Pi's names, parameters and output limits."""

from pi_host.builtin.tools.bash import bash
from pi_host.builtin.tools.edit import edit
from pi_host.builtin.tools.files import ls, read, write
from pi_host.builtin.tools.search import find, grep
from pi_sdk import Tool, hookimpl


@hookimpl
def pi_tools() -> list[Tool]:
    return [read, bash, edit, write, grep, find, ls]
