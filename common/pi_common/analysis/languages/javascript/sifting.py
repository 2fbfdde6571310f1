"""Telling, with no parser, that a dependency's file can do nothing but import others. Most cannot."""

import re
from typing import Literal

from pi_common.analysis.languages.javascript.calls import WATCHED_MODULES
from pi_common.analysis.languages.javascript.names import module_name
from pi_common.analysis.observer import Observer

# Without one of these, or an import that is computed or watched, a file can do nothing that is reported.
_WORDS = (
    "XMLHttpRequest",
    "WebSocket",
    "EventSource",
    "WebAssembly",
    "sendBeacon",
    "_compile",
    "Require",
    "\\u00",
)
_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"fetch\b",
        r"eval\b",
        r"Function\s*[(.](?!prototype)",
        r"process\b(?!\.(?:nextTick|platform|arch|version|std|hrtime|emitWarning)| [a-z])",
        r"global(?:This)?\s*\[",
        r"://(?<=[\"'`]https://)",
        r"Bun\.",
        r"Deno\.",
        r"pi\.(?<!\wpi\.)",
        r"api\.(?<!\wapi\.)(?:on|send|register|exec)",
        r"registerTool",
    )
]
_SPECIFIER = r"""["']([^"'\\\n]{1,300})["']"""
_IMPORTS: list[tuple[Literal["import", "require"], re.Pattern[str]]] = [
    ("import", re.compile(rf"from\s*{_SPECIFIER}")),
    ("import", re.compile(rf"import\s*(?:(?=[\"'])|\(\s*)(?:{_SPECIFIER}(?!\s*\+))?")),
    ("require", re.compile(rf"require\b(?! [a-z])(?:\s*\(\s*{_SPECIFIER}\s*\))?")),
]


def only_imports(text: str, seen: Observer) -> bool:
    """Say whether a file has no word that could matter. If so, note what it imports."""
    if any(word in text for word in _WORDS) or any(pattern.search(text) for pattern in _PATTERNS):
        return False
    imports = [(found[1], how) for how, pattern in _IMPORTS for found in pattern.finditer(text)]
    if any(not module or WATCHED_MODULES.fullmatch(module_name(module)) for module, _ in imports):
        return False
    for module, how in imports:
        seen.refer(module, how)
    return True
