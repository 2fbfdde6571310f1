"""Finding characters that a model reads and a reviewer does not see."""

from pathlib import Path

from pi_common.hidden import RUN, describe_hidden, is_ordinary
from pi_host.security.audit.findings import Finding
from pi_sdk.errors import PiError
from pi_sdk.text import read_text

_MAX_PER_FILE = 20


def hidden_text(owner: str, path: Path) -> list[Finding]:
    """Return a finding for each line of a file that has hidden characters, up to a limit."""
    try:
        text = read_text(path)
    except PiError as error:
        return [Finding("unchecked", owner, f"hidden text: {error.message}", file=path)]
    findings = []
    for number, line in enumerate(text.split("\n"), 1):
        if hidden := "".join(run[0] for run in RUN.finditer(line) if not is_ordinary(run)):
            findings.append(Finding("hidden-unicode", owner, describe_hidden(hidden), file=path, line=number))
            if len(findings) == _MAX_PER_FILE:
                break
    return findings
