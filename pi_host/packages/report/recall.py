"""Asking sources and advisory services about what is installed, or is about to be."""

from collections.abc import Iterable, Sequence
from itertools import islice, product
from pathlib import Path

from pi_common.manifest import strings
from pi_host.packages.modules import modules_of
from pi_host.packages.report.osv_service import advisory_sources
from pi_host.packages.resolve.fetcher import Fetcher
from pi_host.packages.scopes.installation import Installation
from pi_host.packages.sources.parallel import in_parallel
from pi_host.packages.sources.parsing import kind_of, parse_source
from pi_host.security.advisories import Advisories, Query
from pi_host.security.findings import Finding
from pi_host.security.policy import Policy
from pi_host.security.recall import Recalls
from pi_sdk.errors import PiError
from pi_sdk.files import read_json


def services(fetcher: Fetcher, *, users: bool = True) -> list[Advisories]:
    """Those that policy names, and then the user's."""
    path, found = fetcher.places.agent_dir / "settings.json", list[Advisories]()
    for file in fetcher.policy.files:
        found += advisory_sources(file.settings.get("advisories", ()), file.folder, fetcher)
    own = strings(read_json(path), "advisories", str(path)) if users else ()
    return found + advisory_sources(own, path.parent, fetcher)


def ask_about(items: Iterable[Installation], fetcher: Fetcher) -> dict[str, list[Finding]]:
    """By release, as `Pin.releases` names them."""
    asked, remote = services(fetcher), {item.pin.releases[0]: item for item in items if item.pin.is_remote}

    needed = len(services(fetcher, users=False))
    has_stand_in, recalls = _names_a_service(fetcher.policy), Recalls(fetcher.places)

    def of_package(item: Installation) -> list[Finding]:
        pin = item.pin
        notices = fetcher.notices(parse_source(pin.id, Path()), pin) if kind_of(pin).has_releases else []
        queries = [Query(*subject) for subject in kind_of(pin).advisory_subjects(pin, None)]
        if has_stand_in and any(each.kind == "unchecked" for each in notices):
            notices = recalls.against(pin.releases[:1])  # what the source last said still holds
        found = notices + _advisories(pin.name, queries, asked, needed)
        return list({each.id or each: each for each in found}.values())

    modules = {f"npm:{m.label}": m for item in remote.values() for m in modules_of(item.pin.modules) if asked}
    heard = in_parallel(
        lambda each: _advisories(each.name, [Query("npm", each.name, each.version)], asked, needed),
        [*modules.values()],
    )
    own = in_parallel(of_package, [*remote.values()])
    return dict(zip([*modules, *remote], heard + own, strict=True))


def _names_a_service(policy: Policy) -> bool:
    """To answer for a source that is out of reach. One named below `blockAdvisories` could know nothing."""
    deciding = (file for file in policy.files if file.settings.get("advisories") or file.block_advisories)
    return any(file.settings.get("advisories") for file in islice(deciding, 1))


def _advisories(
    name: str, queries: Sequence[Query], asked: Sequence[Advisories], needed: int
) -> list[Finding]:
    """The first `needed` of them are policy's."""
    found = []
    for (place, service), query in product(enumerate(asked), queries):
        try:
            found += [advisory.finding(name) for advisory in service.affecting(query)]
        except PiError as error:
            found.append(
                Finding("unchecked", name, f"its vulnerabilities: {error.message}", "low" * (place >= needed))
            )
    return found
