"""What an extension declares besides tools and providers."""

import inspect
from collections.abc import Callable
from typing import Any, Literal, NotRequired, TypedDict, overload

from pi_sdk.records import record


@record
class Command:
    """A `/name` that the user types. Make one with `@command`."""

    function: Callable[..., Any]
    name: str
    description: str = ""
    complete: Callable[..., Any] | None = None


@overload
def command(function: Callable[..., Any], /) -> Command: ...
@overload
def command(
    *, name: str | None = None, complete: Callable[..., Any] | None = None
) -> Callable[[Callable[..., Any]], Command]: ...
def command(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    complete: Callable[..., Any] | None = None,
) -> Command | Callable[[Callable[..., Any]], Command]:
    """Turn a plain or async function into a `/command`.

    The function may take `args`, the text after the name, and `ctx`. The user sees any string it returns.

    `complete` is called while the user types the arguments, and may take `args` and `ctx` too. It returns
    whole values for `args`: a list, or a dict with a description for each. The terminal offers those that
    match what was typed.
    """

    def make(function: Callable[..., Any]) -> Command:
        summary = (inspect.getdoc(function) or "").partition("\n")[0]
        return Command(function, name or function.__name__.replace("_", "-"), summary, complete)

    return make(function) if function else make


@record
class Flag:
    """A command-line option, `--name`. Its value is in `ctx.flags[name]`."""

    name: str
    description: str = ""
    type: Literal["boolean", "string"] = "boolean"
    default: str | bool | None = None


@record
class Shortcut:
    """A keyboard shortcut. `name` is the key, written as in keybindings.json. `function` may take `ctx`."""

    function: Callable[..., Any]
    name: str
    description: str = ""


@record
class Renderer:
    """A custom look for a tool's results or for custom messages. `name` is the tool or the message type.

    `function` may take `message` and `ctx`, and returns Markdown, or None for the usual look.
    """

    function: Callable[..., Any]
    name: str


@record
class Sandbox:
    """A back end for `--sandbox`: a container, a virtual machine or another host for the built-in tools.

    `function` may take `hosts`, the network allow-list to enforce, and `ctx`. It returns the command that
    starts a Python with pi-host installed, where the workspace has the path `ctx.cwd`. The host adds Python's
    arguments, and talks to the process on stdin and stdout.

    `function` may also take `paths`, each with its access ("write", "read" or "none"; parents first), `env`,
    the tools' environment variables, and `proxy_port`, where the host enforces `hosts` on 127.0.0.1. `also`
    lists other names for the back end.
    """

    function: Callable[..., Any]
    name: str
    also: tuple[str, ...] = ()


@record
class SessionStore:
    """Serves a `sessionStore` setting whose URL has the scheme `name`. Its package needs full access.

    `function` takes `url`, and returns a `pi_sdk.sessions.Store`.
    """

    function: Callable[..., Any]
    name: str


@record
class Subcommand:
    """A shell command, `pi NAME ...`. It cannot replace a built-in command.

    `function` may take `args`, the words after the name, and `ctx`. It returns an exit code, or text to
    print. `function` may instead be the `"module:name"` of a `click` command, which finds the context in
    `obj`.
    """

    function: Callable[..., Any] | str
    name: str
    description: str = ""


class ScannedPackage(TypedDict):
    """What a scanner is told of the package that it is to read."""

    name: str
    version: str | None
    ecosystem: str | None  # "npm" or "PyPI"; None for one from git or a folder
    folder: str  # its files, with any npm dependencies in `node_modules`


class Finding(TypedDict):
    """One thing that a scanner holds against a package."""

    rule: str  # a short name, such as "download-and-run"
    severity: Literal["low", "medium", "high", "critical"]
    reason: str  # in plain words
    evidence: NotRequired[str]  # the package's own text
    file: NotRequired[str]  # from the package's folder
    line: NotRequired[int]


@record
class Scanner:
    """Adds findings to `pi audit` and `pi info`. It runs in a worker, which may read the packages' folders.

    `function` may take `package`, a `ScannedPackage`, and `ctx`, and returns a list of `Finding`. There is no
    session, so `ctx` has only its attributes, such as `config` and `data_dir`.
    """

    function: Callable[..., Any]
    name: str
