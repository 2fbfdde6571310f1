"""`pi registry mirror`: bring other people's packages into a registry."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pi_host.cli.output import note, result, result_json, warn
from pi_host.cli.packages.options import approve_option, json_option, local_option, open_manager
from pi_host.cli.registry.options import FILE, find_registry, index_option
from pi_host.cli.registry.signing import attach, signatures_for
from pi_host.packages.manager import Manager
from pi_host.packages.registry_client import Registry
from pi_host.packages.resolve.fetcher import Fetcher
from pi_host.packages.scopes.files import ScopeFiles
from pi_host.security.gate.rules import Rules
from pi_sdk.errors import PiError

if TYPE_CHECKING:
    from pi_host.packages.mirroring.gathering import Gathered

# What fetches the files of one source, server or lock, and the releases that it comes to.
Found = tuple[Fetcher, "list[Gathered]"]
_STATES = {"held": "It waits for review:", "rejected": "It was rejected:"}


@click.command("mirror")
@click.argument("sources", nargs=-1, metavar="[SOURCE|mcp:NAME]...")
@click.option(
    "--server", is_flag=True, help="Mirror them as MCP servers, as `npx` or `uvx` would fetch them."
)
@click.option("--locked", is_flag=True, help="Mirror just what the locks here hold.")
@click.option("--update", is_flag=True, help="Bring in the newest release of all that is mirrored.")
@click.option("--renew", is_flag=True, help="Choose the dependencies of a mirrored release again.")
@click.option("--key", type=FILE, help="Also sign each release with this key.")
@click.option("--allow-build", "builds", multiple=True, metavar="NAME", help="Build this source archive.")
@local_option
@index_option
@approve_option
@json_option
def mirror_command(
    sources: tuple[str, ...],
    server: bool,
    locked: bool,
    update: bool,
    renew: bool,
    key: Path | None,
    local: bool,
    index: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Copy npm, git and index packages or MCP servers into a registry, each with all its dependencies.

    This machine fetches them, whatever its policy's `mirror` says, and installs nothing.
    """
    if not (sources or locked or update):
        raise click.UsageError("name a SOURCE, or pass --locked or --update.")
    registry = find_registry(index)
    followed = registry.api("GET", "mirror", "followed")  # which also tries the login before any download
    with open_manager(**flags) as manager:
        jobs = [partial(_of_text, manager, text, local, as_server=server) for text in sources]
        if locked:
            scopes = manager.scopes_for(local)
            if not any(scope.lock_path.exists() for scope in scopes):
                paths = " or ".join(str(scope.lock_path) for scope in scopes)
                raise PiError(f"there is no lock at {paths}", "Run it in the project's top folder.")
            jobs += [partial(_of_lock, manager, scope) for scope in scopes]
        if update:
            jobs += [partial(_of_followed, manager, each, local) for each in followed]
        run = _Run(registry, key, renew=renew, is_quiet=as_json, shows_old=not update)
        for job in jobs:
            run.do(job)
        run.add_runtime(_fetcher(manager, manager.user))
    if as_json:
        result_json(run.answers)
    elif not run.failures and not any(each["created"] for each in run.answers):
        note("Nothing new was mirrored.")
    if run.failures:
        raise click.exceptions.Exit(1)


class _Run:
    """Mirrors what each job gathers. One that fails is reported, and costs only itself."""

    def __init__(
        self, registry: Registry, key: Path | None, *, renew: bool, is_quiet: bool, shows_old: bool
    ) -> None:
        self._registry, self._key, self._renew = registry, key, renew
        self._is_quiet, self._shows_old = is_quiet, shows_old
        self._needs_runtime = False
        self.answers: list[dict[str, Any]] = []
        self.failures = 0

    def do(self, job: Callable[[], Found]) -> None:
        with self._reporting():
            fetcher, releases = job()
            for gathered in releases:
                with self._reporting():
                    self._mirror(fetcher, gathered)

    def add_runtime(self, fetcher: Fetcher) -> None:
        from pi_host.packages.mirroring.uploading import upload_runtime

        if self._needs_runtime:
            with self._reporting("Pi's libraries, which TypeScript extensions import: "):
                if count := upload_runtime(self._registry, fetcher):
                    note(f"Also mirrored Pi's libraries, which TypeScript extensions import: {count} files.")

    def _mirror(self, fetcher: Fetcher, gathered: "Gathered") -> None:
        from pi_host.packages.mirroring.uploading import upload_release

        pin = gathered.node.pin
        self._needs_runtime = self._needs_runtime or bool(pin.runtime and not gathered.node.demand.is_alone)
        answer = upload_release(self._registry, fetcher, gathered, renew=self._renew)
        if answer is None:
            note(f"{pin.name} {pin.release} is the registry's own, and needs nothing from elsewhere.")
            return
        if any(
            (each["name"], each["version"]) == (answer["name"], answer["version"]) for each in self.answers
        ):
            return
        self.answers.append(answer)
        if self._key:
            package = self._registry.api(
                "GET", "packages", answer["name"], params={"version": answer["version"]}
            )
            attach(self._registry, package, signatures_for(self._registry, package, self._key))
        if not self._is_quiet and (answer["created"] or self._shows_old):
            self._show(answer)
        for text in (*gathered.node.remarks, *fetcher.git.left_out.get(pin.id, ())):
            warn(f"{pin.name}: {text}")

    def _show(self, answer: dict[str, Any]) -> None:
        count = answer["dependencies"]
        tree = f", with {count} {'dependency' if count == 1 else 'dependencies'}" if count else ""
        verb = "Mirrored" if answer["created"] else "Already mirrored:"
        result(f"{verb} {answer['name']} {answer['version']}{tree}")
        page = self._registry.page_of(answer["name"], answer["version"])
        note(f"  {_STATES[answer['review']]} {page}" if answer["review"] in _STATES else f"  {page}")

    @contextmanager
    def _reporting(self, about: str = "") -> Iterator[None]:
        try:
            yield
        except PiError as error:
            self.failures += 1
            note("\n".join(filter(None, [f"error: {about}{error.message}", error.hint])))


def _rules(manager: Manager, scope: ScopeFiles) -> Rules:
    return manager.rulebook.for_scope(scope.name).without_mirror()


def _fetcher(manager: Manager, scope: ScopeFiles) -> Fetcher:
    return manager.fetcher(scope, _rules(manager, scope))


def _of_text(manager: Manager, text: str, local: bool, *, as_server: bool) -> Found:
    from pi_host.packages.mirroring.gathering import gather_server, gather_source
    from pi_host.packages.scopes.servers import servers_of
    from pi_host.packages.sources.parsing import parse_source

    if not text.startswith("mcp:"):
        fetcher = _fetcher(manager, manager.project if local else manager.user)
        source = parse_source(text, manager.places.cwd)
        return fetcher, gather_source(fetcher, source, as_server=as_server)
    for scope in reversed(manager.scopes_for(local)):
        for entry in (each for each in servers_of(scope) if each.name == text.removeprefix("mcp:")):
            planner = manager.planner(scope, rules=_rules(manager, scope))
            return planner.fetcher, gather_server(planner, entry)
    raise PiError(
        f"no mcp.json here has a server {text[4:]}", "Or name its package, as npm:NAME or pypi:NAME."
    )


def _of_lock(manager: Manager, scope: ScopeFiles) -> Found:
    from pi_host.packages.mirroring.gathering import gather_lock

    planner = manager.planner(scope, frozen=True, rules=_rules(manager, scope))
    return planner.fetcher, gather_lock(planner)


def _of_followed(manager: Manager, followed: dict[str, Any], local: bool) -> Found:
    from pi_host.packages.mirroring.gathering import gather_successor

    fetcher = _fetcher(manager, manager.project if local else manager.user)
    name, source, kind = followed["name"], followed["source"], followed["kind"]
    return fetcher, gather_successor(fetcher, name, source, kind, followed.get("privateOrigin"))
