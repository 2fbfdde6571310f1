"""Keeping a remote policy and the advisories fresh, without making every start wait for them."""

import os
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pi_host.config.places import Places
from pi_host.security.gate.rules import Rules
from pi_sdk.errors import PiError

RETRY_SECONDS, FRESH_SECONDS = 300, 3600
ADVISORIES_SECONDS, ADVISORIES_LAST_SECONDS = 86_400, 7 * 86_400
WAIT_SECONDS = 10  # for a source's signatures, at a start


class Upkeep(NamedTuple):
    """What came of `keep_fresh`."""

    warnings: list[str]
    has_fetched: bool  # so the rules may have changed since they were loaded


def keep_fresh(places: Places, rules: Rules, approve: bool | None) -> Upkeep:
    """Renew what is stale, for the scopes that a session loads.

    Advisories over a day old are waited for, and over a week old stop the agent. The rest is left to the
    background.
    """
    warnings, stale, ages = [], [], rules.remote_ages
    folders = _installed_scopes(places, rules) if rules.blocks_advisories else []
    for folder in folders:
        if rules.recalls.age(folder) > ADVISORIES_SECONDS:
            stale.append(folder)
        else:  # or nobody would hear of what failed in the background
            warnings += [f"in {folder}, {problem}" for problem in rules.recalls.problems(folder)]
    if stale:
        warnings += refresh(places, stale, approve)
        rules.recalls.read()
    for folder in folders:
        ages.append(rules.recalls.age(folder))
        if ages[-1] > ADVISORIES_LAST_SECONDS:
            raise PiError(
                f"policy has `blockAdvisories`, and the packages of {folder} are unchecked for a week",
                "`pi policy --refresh` says what cannot be reached.",
            )
    follow_signers(places, rules, approve)
    if max(ages, default=0) > FRESH_SECONDS and not places.env.get("PI_OFFLINE"):
        _refresh_in_background(places)
    return Upkeep(warnings, has_fetched=bool(stale))


def follow_signers(places: Places, rules: Rules, approve: bool | None) -> None:
    """Wait for the other signatures of what a dropped key signed, until their sources have answered once."""
    if not rules.goes_by_signers:
        return
    from pi_host.packages.signers_stamp import SignersStamp
    from pi_host.security.gate.rulebook import Rulebook

    rulebook = Rulebook(places)
    with suppress(PiError, OSError):  # then such a release stays refused, and the refusal says what to do
        for name in ["user", "project"] if rules.project_loads else ["user"]:
            own_rules = rulebook.for_scope(name)
            stamp = SignersStamp(places, name, own_rules)
            if not stamp.is_stale:
                continue
            from pi_host.packages.manager import ManagerOptions, managing
            from pi_host.packages.new_signers import with_dropped_signers
            from pi_host.packages.scopes.files import ScopeFiles
            from pi_host.web.network import offline_by_default

            if not with_dropped_signers(ScopeFiles.of(places, name), own_rules):
                stamp.renew()
                continue
            options = ManagerOptions(
                offline=offline_by_default(), approve=approve, hurry_seconds=WAIT_SECONDS
            )
            with managing(places, options) as manager:
                manager.follow_signers(ScopeFiles.of(manager.places, name))


def _installed_scopes(places: Places, rules: Rules) -> list[Path]:
    scopes = {"user": places.agent_dir}
    if rules.project_loads:
        scopes["project"] = places.project_dir
    return [folder for name, folder in scopes.items() if places.state_path(name, folder).exists()]


def refresh(places: Places, only: Collection[Path] | None = None, approve: bool | None = None) -> list[str]:
    """Fetch the remote policies and advisories now, and return what could not be asked.

    `only` names the folders of the scopes to ask about. Without it, all on this machine are.
    """
    from pi_host.packages.manager import Manager, ManagerOptions, managing
    from pi_host.packages.report.recall import ask_about
    from pi_host.packages.scopes.files import all_states
    from pi_host.packages.scopes.installation import all_installations
    from pi_host.security.gate.rulebook import Rulebook
    from pi_host.web.network import offline_by_default

    rulebook = Rulebook(places)
    problems, unchecked = rulebook.renew_remote_policies(), []
    options = ManagerOptions(offline=offline_by_default(), approve=approve)
    with managing(places, options) as manager:
        rules = rulebook.for_user
        for state in all_states(places).values():
            if not os.path.isdir(state.folder) or (folder := Path(state.folder)) not in (only or [folder]):
                continue
            # Each project's own trust decides whether its indexes get the user's logins.
            own = Manager(replace(manager.places, cwd=folder.parent), options, manager.network)
            scope = own.user if folder == places.agent_dir else own.project
            own.follow_signers(scope, again=True)
            try:
                fetcher = own.fetcher(scope, rules)
                heard = ask_about(all_installations(state.now).values(), fetcher)
            except PiError as error:
                unchecked.append(f"{folder} is unchecked: {error.message}")
                continue
            rules.recalls.learn(heard.findings)
            if heard.is_answered:
                rules.recalls.mark_checked(folder, heard.problems())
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
