"""What policy allows a search: which results may show, and which places could have any."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from pi_host.packages.manager import allowed_indexes
from pi_host.packages.sources.index.configuration import DEFAULT
from pi_host.security.gate.candidate import Candidate
from pi_host.security.gate.decide import decide
from pi_host.security.gate.rules import Rules

DEFAULT_INDEX = f"index:{DEFAULT}"


class Allowed:
    """Answers a search's questions about one set of rules."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.indexes = allowed_indexes(rules)  # None if policy does not limit them

    def admits(self, candidate: Candidate) -> bool:
        """Say whether something may be installed, as far as its name and origin tell."""
        if self.indexes is not None and any(DEFAULT_INDEX in each.origins for each in candidate.subjects):
            return False
        return not decide(candidate, self.rules).refusals

    def could_admit(self, *, starts: Sequence[str], origins: Sequence[str] = ()) -> bool:
        """Say whether `allowedSources` could allow one of these origins, or any that starts in this way."""
        for file in self.rules.files:
            if "allowedSources" not in file.written:
                continue
            patterns = [each.strip().lower().rstrip("/") for each in file.written["allowedSources"]]
            by_start = any(_could_match(each, start) for each in patterns for start in starts)
            by_origin = any(fnmatchcase(origin.lower(), each) for each in patterns for origin in origins)
            if not by_start and not by_origin:
                return False
        return True


def _could_match(pattern: str, start: str) -> bool:
    """Say whether a glob could match some text with this start."""
    fixed = re.split(r"[*?\[]", pattern)[0]
    has_wildcard = fixed != pattern
    return fixed.startswith(start) or (has_wildcard and start.startswith(fixed))
