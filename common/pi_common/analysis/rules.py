"""The tricks that the analysis looks for: each one's name, how grave it is, and why.

A finding's id is made from its name and its reason, so to reword one undoes what reviewers have accepted.
"""

from typing import NamedTuple


class Rule(NamedTuple):
    """One kind of finding. `{}` in its reason stands for the particulars."""

    name: str
    severity: str
    reason: str
    kind: str = "suspicious"  # of the audit's finding


DOWNLOAD_AND_RUN = Rule("download-and-run", "high", "it runs code that it downloads{}, which no lock covers")
ENCODED_COMMAND = Rule(
    "encoded-command", "high", "it runs a command that is encoded, so that it cannot be read"
)
SECRETS_SENT = Rule("secrets-sent", "high", "it sends {}")
ASKS_FOR_SECRETS = Rule("secrets-sent", "high", "it tells the model to send {}")
REMOTE_SHELL = Rule("remote-shell", "high", "it hands a shell to another machine")
HIDDEN_INSTRUCTION = Rule(
    "hidden-instruction", "high", "it instructs the model in {}, which a reader does not see"
)
CONCEALMENT = Rule("concealment", "high", "it tells the model to keep something from you")
OVERRIDE = Rule("override", "high", "it tells the model to ignore its other instructions")
HIDDEN_CHARACTERS = Rule(
    "hidden-characters", "high", "it has characters that a reader does not see: {}", "hidden-unicode"
)
LOOKALIKE = Rule("lookalike", "medium", "its name looks like {}", "lookalike")

# Only hosts on which nobody but their owner can put a file, which rules out those that serve repositories.
_INSTALLERS = frozenset(
    [
        "astral.sh",
        "sh.rustup.rs",
        "bun.sh",
        "deno.land",
        "get.docker.com",
        "get.pnpm.io",
        "claude.ai",
        "aka.ms",
    ]
)


def milder(rule: Rule, severity: str) -> Rule:
    """Return a rule with a lower severity, for a form of the trick that honest packages use too."""
    return rule._replace(severity=severity)


def is_known_installer(host: str) -> bool:
    """Say whether a host is one from which a well-known tool's makers tell everyone to pipe its installer."""
    return host in _INSTALLERS
