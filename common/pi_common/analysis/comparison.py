"""What is new in a package's behaviour. Consent, `pi diff` and the registry all compare with this."""

from collections.abc import Collection

from pi_common.analysis.behaviour import Behaviour, Use


def new_in(new: Behaviour, old: Behaviour) -> Behaviour:
    """Return what `new` does and `old` did not. Code that has only moved is not new."""
    # What only a dependency was seen to do is news once the package's own code does it.
    by_itself = {use.key for use in old.uses if use.dependency is None}
    by_any = {(use.kind, use.value, "") for use in old.uses}
    suspected = {(each.rule, each.evidence) for each in old.suspicions}
    offered = {(each.kind, each.name) for each in old.offers}
    return Behaviour(
        [use for use in new.uses if not _is_covered(use, by_any if use.dependency else by_itself)],
        [each for each in new.suspicions if (each.rule, each.evidence) not in suspected],
        [each for each in new.offers if (each.kind, each.name) not in offered],
        sorted({*new.scripts} - {*old.scripts}),
    )


def reaches_further(news: Behaviour) -> bool:
    """Say whether what `new_in` gave needs consent again. A new tool that touches nothing does not."""
    return bool(news.uses or news.suspicions)


def _is_covered(use: Use, earlier: Collection[tuple[str, str, str]]) -> bool:
    if use.key in earlier:
        return True
    if use.kind != "filesystem":
        return False
    # To write a place covers reading it. A folder covers nothing in it, or `~` would hide `~/.ssh`.
    return (use.kind, use.value.removesuffix(":read"), "") in earlier
