"""Comparing whoever signed something with the signer that was asked for."""

import re
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pi_common.signatures import Signer


def signer_matches(wanted: "Signer", signer: "Signer | None") -> bool:
    """Say whether a signer is the wanted one, in whose name `*` stands for any text."""
    if signer is None or signer.issuer != wanted.issuer:
        return False
    return fnmatchcase(signer.name, re.sub(r"[\[?]", r"[\g<0>]", wanted.name))
