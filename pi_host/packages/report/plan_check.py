"""Holding a plan to what is known against its releases."""

from collections.abc import Callable, Iterator

from pi_host.packages.report.outdated import way_out
from pi_host.packages.resolve.fetcher import Fetcher
from pi_host.packages.resolve.plan import Plan
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.packages.scopes.installation import all_installations
from pi_host.security.audit.recall import Recalls, check_recall
from pi_sdk.errors import PiError


def check_plan(plan: Plan, fetcher_for: Callable[[ScopeFiles], Fetcher]) -> Iterator[str]:
    """Gives warnings. Raises for a release that policy blocks, unless the plan is about other packages."""
    fetcher, items = fetcher_for(plan.scope), all_installations(plan.after).values()
    recalls, changed = Recalls(fetcher.places), {change.pin.slot for change in plan.changes}
    if fetcher.policy.blocks_advisories and not fetcher.network.offline:
        from pi_host.packages.report.recall import ask_about

        heard = ask_about(items, fetcher)
        recalls.learn(heard.findings)
        # The plan may yet be refused, so it speaks for its scope only if it keeps all that is there.
        if heard.is_answered and not any(change.old for change in plan.changes):
            recalls.mark_checked(plan.scope.folder, heard.problems())
        for each in heard.missed:  # what is new must pass every service, where what is there needs one
            if each.package in {item.pin.name for item in items if item.pin.slot in changed}:
                raise PiError(f"policy has `blockAdvisories`, and {each.package} is {each}")
    else:  # the source's word alone, which must not replace a service's where that blocks
        recalls.learn(plan.heard)
    for item in items:
        found = recalls.against(item.pin.releases)
        if item.pin.slot in changed or not changed:
            try:
                check_recall(fetcher.policy, item.pin.name, found)
            except PiError as error:
                if any(each.hint for each in found):
                    raise
                raise PiError(error.message, way_out(plan, fetcher, item) or error.hint) from None
        if item.pin.releases[0] not in plan.heard:
            yield from (f"warning: {each.package} {item.pin.release}: {each}" for each in found)
