"""Which locked packages have newer releases."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from shlex import quote

from pi_host.packages.lock import Pin
from pi_host.packages.resolve.fetcher import Fetcher
from pi_host.packages.resolve.plan import Plan
from pi_host.packages.scopes.candidates import pinned_candidate
from pi_host.packages.scopes.installation import Installation, installations
from pi_host.packages.sources.interface import Source
from pi_host.packages.sources.parallel import in_parallel
from pi_host.packages.sources.parsing import kind_of, parse_source
from pi_host.security.gate.candidate import Subject
from pi_host.security.gate.decide import decide
from pi_sdk.errors import PiError
from pi_sdk.records import record


@record
class News:
    """The newer releases of one package, or why its source could not be asked."""

    name: str
    source: str
    current: str
    wanted: str | None = None  # what `pi update` would move to
    latest: str | None = None
    error: str | None = None

    @property
    def is_outdated(self) -> bool:
        """Whether there is a newer release, within its entry's range or beyond it."""
        return self.wanted not in (None, self.current) or self.latest not in (None, self.current)


def news(fetcher: Fetcher, package: tuple[Source, Pin]) -> News:
    """Ask a package's source for its newer releases."""
    source, pin = package
    origin = fetcher.origins[source.kind]
    try:
        if pin.follows in ("tag", "commit"):
            latest = origin.latest(source) if pin.follows == "tag" else None
            return News(
                pin.name, source.spec, pin.release, pin.release, latest if latest != pin.ref else None
            )
        wanted = origin.choose([source], [pin]) or pin
        latest = None if pin.commit else origin.latest(source)
        return News(pin.name, source.spec, pin.release, wanted.release, latest)
    except PiError as error:
        return News(pin.name, source.spec, pin.release, error=error.message)


def held_back(plan: Plan, fetcher: Fetcher, only: Collection[str] | None) -> Iterator[str]:
    """Yield a note for each package that an update leaves behind because of the version in its entry."""
    asked = [item for item in installations(plan.after).values() if item.pin.requested]
    items = [item for item in asked if _has_versions(item) and (only is None or item.pin.id in only)]
    for item, version in zip(items, in_parallel(partial(_newest, fetcher), items), strict=True):
        if version and version != item.pin.version and not _accepts(fetcher, item, version):
            yield (
                f"{item.pin.name} stays at {item.pin.version}, since the settings ask for {item.spec}. "
                f"For {version}, run {_command(plan, item, version)}."
            )


def way_out(plan: Plan, fetcher: Fetcher, item: Installation) -> str | None:
    """Say what to do about a release that is itself recalled, if its source can be asked."""
    if fetcher.network.offline or not _has_versions(item) or not _is_recalled(fetcher, item.pin):
        return None
    if not (version := _newest(fetcher, item)):
        removal = f"run `pi remove{plan.scope.flag} {item.pin.name}`" if item.pin.requested else None
        return f"No release was found to take its place. Wait for one, or {removal or 'remove its bundle'}."
    return f"The newest release not known to be recalled is {version}: run {_command(plan, item, version)}."


def _has_versions(item: Installation) -> bool:
    return kind_of(item.pin).has_releases and not item.pin.library and not item.pin.server


def _newest(fetcher: Fetcher, item: Installation) -> str | None:
    """Return the newest release that policy is not known to block, ignoring the entry's range."""
    source = parse_source(item.pin.id, fetcher.places.cwd)
    with suppress(PiError):
        while pin := fetcher.origins[source.kind].choose([source], [item.pin]):
            if not _is_recalled(fetcher, pin):
                return pin.version
            source = replace(source, want=f"<{pin.version}")
    return None


def _is_recalled(fetcher: Fetcher, pin: Pin) -> bool:
    """Say whether `blockAdvisories` refuses the release itself, leaving its dependencies aside."""
    candidate = pinned_candidate(
        replace(pin, modules={}), Subject(pin.name, pin.version, [pin.id]), None, None
    )
    return decide(candidate, fetcher.rules).refusal_by("blockAdvisories") is not None


def _accepts(fetcher: Fetcher, item: Installation, version: str) -> bool:
    source = parse_source(item.spec, fetcher.places.cwd)
    return fetcher.origins[source.kind].accepts(source, replace(item.pin, version=version))


def _command(plan: Plan, item: Installation, version: str) -> str:
    extras = parse_source(item.spec, plan.scope.folder).extras
    flags = plan.scope.flag if item.pin.requested else f"{plan.scope.flag} --override"
    return f"`pi install{flags} {quote(f'{item.pin.id}{extras}@{version}')}`"
