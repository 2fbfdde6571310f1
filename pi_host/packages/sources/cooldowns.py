"""Rules that keep new releases out until they have aged: policy's, and the user's own for npm, uv and pip."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from pi_host.packages.sources.interface import RuledOut
from pi_host.security.gate.rules import Rules
from pi_sdk.records import record

_LONGEST_DAYS = 36_500  # before any release, and within the dates that every program can read


@record
class Cooldown:
    """One rule. Where several apply, a release must pass them all. None applies to what is locked."""

    cutoff: datetime  # what was published later is too young
    rule: str  # the setting and where it is, as messages name it
    remedy: str
    spares_exact: bool = False  # a version that is asked for exactly passes
    spares_undated: bool = False
    exempt: tuple[str, ...] = ()  # npm's patterns for the names that it does not apply to

    def excludes(self, published: object) -> bool:
        """Say whether a release with this date, as its source gives it, is too young."""
        try:
            date = datetime.fromisoformat(str(published))
        except ValueError:
            return not self.spares_undated
        return date.replace(tzinfo=date.tzinfo or UTC) > self.cutoff

    def refusal(self, what: str) -> RuledOut:
        """Make the error for a package of which this rule leaves no release."""
        return RuledOut(
            f"{what} is refused by {self.rule}: no release that fits is known to be older than "
            f"{self.cutoff.astimezone(UTC):%Y-%m-%d %H:%M} UTC",
            self.remedy,
        )


def days_ago(days: float) -> datetime:
    """Return the moment that many days before now."""
    return datetime.now(UTC) - timedelta(days=min(days, _LONGEST_DAYS))


def policy_cooldowns(rules: Rules) -> list[Cooldown]:
    """List policy's strictest `minReleaseAgeDays`, if it has one."""
    age = rules.release_age
    if not age:
        return []
    rule, remedy = f"`minReleaseAgeDays` in {age.path}", "Wait, or ask for an exact version."
    return [Cooldown(days_ago(age.days), rule, remedy, spares_exact=True)]


def strictest(cooldowns: Iterable[Cooldown]) -> Cooldown:
    """Return the one with the earliest cutoff."""
    return min(cooldowns, key=lambda each: each.cutoff)
