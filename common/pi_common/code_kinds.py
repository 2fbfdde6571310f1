"""The kinds of code that a user agrees to one by one, apart from Python extensions.

Each kind has an id, which is what consent records. It is put into words only to be shown.
"""

from collections.abc import Iterable

TYPESCRIPT = "typescript"
SERVERS = "servers"
SHELL_LINES = "shell-lines"
SHELL_LINES_IN_SKILLS = "shell-lines-in-skills"
PROGRAMS = "programs"

_HOOKS = "hooks:"
_NEW = "new:"
_WORDS = {
    TYPESCRIPT: "TypeScript",
    SERVERS: "MCP servers",
    SHELL_LINES: "shell lines",
    SHELL_LINES_IN_SKILLS: "shell lines in skills",
    PROGRAMS: "programs in bin/",
}


def hooks_on(event: str) -> str:
    """Return the id of the hooks on one event, which is named as the plugin names it."""
    return _HOOKS + event


def newly_supported(kind: str) -> str:
    """Return the id of code that was left out when its kind was agreed to, and so needs its own consent."""
    return _NEW + kind


def plain_kind(kind: str) -> str:
    """Undo `newly_supported`."""
    return kind.removeprefix(_NEW)


def in_words(kinds: Iterable[str]) -> list[str]:
    """Name each kind for the user, always in the same order."""
    return [_in_words(kind) for kind in sorted(kinds, key=_position)]


def _in_words(kind: str) -> str:
    if kind.startswith(_NEW):
        return f"newly supported {_in_words(plain_kind(kind))}"
    if kind.startswith(_HOOKS):
        return f"{kind.removeprefix(_HOOKS)} hooks"
    return _WORDS.get(kind, kind)


def _position(kind: str) -> tuple[int, str]:
    plain = plain_kind(kind)
    return (list(_WORDS).index(plain) if plain in _WORDS else len(_WORDS)), kind
