"""Holding a plan to what is known against its releases, once their sources have been asked."""

from collections.abc import Collection, Iterator
from functools import partial

from pi_host.packages.lock import Pin
from pi_host.packages.notes import Note, warning
from pi_host.packages.report.outdated import way_out
from pi_host.packages.resolve.fetcher import Fetcher
from pi_host.packages.resolve.plan import Change, Plan
from pi_host.packages.scopes.candidates import installed_candidate
from pi_host.packages.scopes.installation import Installation, all_installations
from pi_host.packages.sources.interface import RuledOut
from pi_host.packages.sources.parallel import in_parallel
from pi_host.packages.sources.wheel.origin import best_file
from pi_host.security.gate.decide import decide
from pi_host.security.gate.decision import Refused
from pi_sdk.errors import PiError


def check_plan(plan: Plan, fetcher: Fetcher) -> Iterator[Note]:
    """Yield a warning for each advisory and yank.

    Raise if `mirror`, `blockAdvisories` or `blockFindings` refuses. A refused release that is already
    there does not stop a plan that is about other packages.
    """
    if fetcher.mirror:
        arrivals = [change.new.pin for change in plan.changes if change.new and _is_new(change)]
        in_parallel(partial(_refuse_unmirrored, plan, fetcher), arrivals)
    items = all_installations(plan.after).values()
    changed = {change.pin.slot for change in plan.changes}
    if fetcher.rules.blocks_advisories and not fetcher.network.offline:
        _ask_services(plan, fetcher, items, {item.pin.name for item in items if item.pin.slot in changed})
    else:  # the source's word alone, which must not replace a service's where that blocks
        fetcher.rules.recalls.learn(plan.heard)
    for item in items:
        decision = decide(installed_candidate(item)._replace(needs=()), fetcher.rules)
        if (refusal := decision.refusal_by("blockFindings")) and item.pin.slot in changed:
            raise plan.refusing(item.pin, refusal)
        refusal = decision.refusal_by("blockAdvisories")
        if refusal and item.pin.slot not in plan.left_alone and (item.pin.slot in changed or not changed):
            if any(each.hint for each in decision.heard):
                raise plan.refusing(item.pin, refusal)
            if plan.scope.name == "temporary":
                raise PiError(refusal.message, "Try another version.")
            remedy = way_out(plan, fetcher, item) or refusal.hint
            if fetcher.mirror:
                recalled = {each.package for each in decision.heard if each.kind == "vulnerability"}
                fix = fetcher.mirror.way_to_a_fix(item.pin, is_in_dependency=item.pin.name not in recalled)
                remedy = f"{remedy} {fix}" if remedy else fix
            raise plan.refusing(item.pin, Refused(refusal.rule, refusal.message, remedy))
        if item.pin.releases[0] not in plan.heard:
            yield from (warning(f"{each.package} {item.pin.release}: {each}") for each in decision.heard)


def _is_new(change: Change) -> bool:
    """Say whether a change brings other files than the scope has, and not just another grant."""
    old, new = change.old, change.pin
    return not (old and old.pin.same_content(new) and old.pin.same_tree(new))


def _refuse_unmirrored(plan: Plan, fetcher: Fetcher, pin: Pin) -> None:
    try:
        _require_mirrored(fetcher, pin)
    except RuledOut as error:
        raise plan.refusing(pin, error) from None


def _require_mirrored(fetcher: Fetcher, pin: Pin) -> None:
    """Raise unless the mirror offers a pin. The store may hold it all the same, as from before the policy."""
    mirror = fetcher.mirror
    assert mirror
    needs_own_release = pin.kind in ("npm", "git")
    if pin.index:
        _, offered = fetcher.python.listing(pin, best_file(pin))
        if offered.hash != pin.files[offered.name]:
            raise mirror.lacks(f"the {offered.name} that is locked", "--locked")
        is_registrys = mirror.serves(fetcher.python.indexes.named(pin.index))
        needs_own_release = not (pin.library or is_registrys)
    if needs_own_release or pin.modules:
        mirror.require(pin)


def _ask_services(
    plan: Plan, fetcher: Fetcher, items: Collection[Installation], new: Collection[str]
) -> None:
    """Bring the record of recalls up to date. The packages named in `new` must be answered for by all."""
    from pi_host.packages.report.recall import ask_about

    heard, recalls = ask_about(items, fetcher), fetcher.rules.recalls
    recalls.learn(heard.findings)
    # The plan may yet be refused, so it speaks for its scope only if it keeps all that is there.
    keeps_all = not any(change.old for change in plan.changes)
    if heard.is_answered and keeps_all and plan.scope.name != "temporary":
        recalls.mark_checked(plan.scope.folder, heard.problems())
    for each in heard.missed:
        if each.package in new:
            raise PiError(f"policy has `blockAdvisories`, and {each.package} is {each}")
