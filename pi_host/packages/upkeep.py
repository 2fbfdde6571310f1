"""Keeping a remote policy and the advisories fresh, without making every start wait for them."""

import os
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pi_host.config.places import Places
from pi_host.security.policy.combined import Policy
from pi_sdk.errors import PiError

RETRY_SECONDS, FRESH_SECONDS = 300, 3600
ADVISORIES_SECONDS, ADVISORIES_LAST_SECONDS = 86_400, 7 * 86_400


def keep_fresh(places: Places, policy: Policy, *, project: bool, approve: bool | None) -> Iterator[str]:
    """Gives warnings. Advisories over a day old are waited for, and over a week old stop the agent.

    Only the scopes that this session loads count.
    """
    ages = [file.remote.age for file in policy.files if file.remote]
    loaded = [("user", places.agent_dir), *[("project", places.project_dir)] * project]
    scopes = [folder for scope, folder in loaded if places.state_path(scope, folder).exists()]
    if scopes and policy.blocks_advisories:
        from pi_host.security.audit.recall import Recalls

        recalls = Recalls(places)
        stale = [folder for folder in scopes if recalls.age(folder) > ADVISORIES_SECONDS]
        for folder in scopes:
            if folder not in stale:  # or nobody would hear of what failed in the background
                yield from (f"in {folder}, {problem}" for problem in recalls.problems(folder))
        if stale:
            yield from refresh(places, stale, approve)
            recalls = Recalls(places)
        for folder in scopes:
            ages.append(age := recalls.age(folder))
            if age > ADVISORIES_LAST_SECONDS:
                raise PiError(
                    f"policy has `blockAdvisories`, and the packages of {folder} are unchecked for a week",
                    "`pi policy --refresh` says what cannot be reached.",
                )
    if max(ages, default=0) > FRESH_SECONDS and not places.env.get("PI_OFFLINE"):
        _refresh_in_background(places)


def refresh(places: Places, only: Collection[Path] | None = None, approve: bool | None = None) -> list[str]:
    """Now, for the scopes in these folders or else for all. Returns what could not be asked."""
    from pi_host.packages.manager import Manager, Options, managing
    from pi_host.packages.report.recall import ask_about
    from pi_host.packages.scopes.files import all_states
    from pi_host.packages.scopes.installation import all_installations
    from pi_host.packages.sources.network import offline_by_default
    from pi_host.security.audit.recall import Recalls

    problems, unchecked = Policy.refresh(places), []
    with managing(places, options := Options(offline=offline_by_default(), approve=approve)) as manager:
        policy = Policy.load(places, project=False)
        for state in all_states(places).values():
            if not os.path.isdir(state.folder) or (folder := Path(state.folder)) not in (only or [folder]):
                continue
            # Each project's own trust decides whether its indexes get the user's logins.
            own = Manager(replace(manager.places, cwd=folder.parent), options, manager.network)
            try:
                fetcher = own.fetcher(own.user if folder == places.agent_dir else own.project, policy)
                heard = ask_about(all_installations(state.now).values(), fetcher)
            except PiError as error:
                unchecked.append(f"{folder} is unchecked: {error.message}")
                continue
            recalls = Recalls(places)
            recalls.learn(heard.findings)
            if heard.is_answered:
                recalls.mark_checked(folder, heard.problems())
            unchecked += [f"in {folder}, {problem}" for problem in heard.problems()]
    return problems + unchecked


def _refresh_in_background(places: Places) -> None:
    import subprocess

    stamp = places.cache_dir / "refreshing"
    with suppress(OSError):
        if not stamp.exists() or abs(time.time() - stamp.stat().st_mtime) > RETRY_SECONDS:
            stamp.parent.mkdir(parents=True, exist_ok=True)
            stamp.touch()
            command = [
                "/bin/sh",
                "-c",
                '"$@" &',
                "sh",
                sys.executable,
                "-P",
                "-m",
                "pi_host",
                "policy",
                "--refresh",
            ]
            env = {**places.env, "PI_CODING_AGENT_DIR": str(places.agent_dir)}
            quiet = subprocess.DEVNULL
            subprocess.run(
                command, env=env, cwd="/", stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True
            )
