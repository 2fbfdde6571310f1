"""What is new in a package's behaviour. Consent, `pi diff` and the registry all compare with this."""

from collections.abc import Collection

from pi_common.analysis.behaviour import Behaviour, Suspicion, Use


def new_in(new: Behaviour, old: Behaviour) -> Behaviour:
    """Return what `new` does and `old` did not. Code that has only moved is not new."""
    # What only a dependency was seen to do is news once the package's own code does it.
    by_itself = {(use.key, use.guessed) for use in old.uses if use.dependency is None}
    by_any = {((use.kind, use.value, ""), use.guessed) for use in old.uses}
    suspected = set(map(_gist, old.suspicions))
    offered = {(each.kind, each.name) for each in old.offers}
    return Behaviour(
        [use for use in new.uses if not _is_covered(use, by_any if use.dependency else by_itself)],
        [each for each in new.suspicions if _gist(each) not in suspected],
        [each for each in new.offers if (each.kind, each.name) not in offered],
        sorted({*new.scripts} - {*old.scripts}),
    )


def reaches_further(news: Behaviour) -> bool:
    """Say whether what `new_in` gave needs consent again. A new tool that touches nothing does not."""
    return bool(news.uses or news.suspicions)


def _gist(suspicion: Suspicion) -> tuple[str, ...]:
    return suspicion.rule, suspicion.severity, suspicion.reason, suspicion.evidence


def _is_covered(use: Use, earlier: Collection[tuple[tuple[str, str, str], bool]]) -> bool:
    """Say whether a use is among earlier keys, each with whether it was a guess, which covers only that."""
    keys = [use.key]
    if use.kind == "filesystem":
        # To write a place covers reading it. A folder covers nothing in it, or `~` would hide `~/.ssh`.
        keys.append((use.kind, use.value.removesuffix(":read"), ""))
    return any((key, False) in earlier or (key, use.guessed) in earlier for key in keys)
