"""Loading the rules. This is the only place that chooses which policy files apply, and reads them."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pi_host.config.places import Places
from pi_host.security.gate.rules import Rules, SharedRecalls
from pi_host.security.policy.stack import Policy
from pi_host.security.trust.decisions import Trust, kept_restrictions
from pi_sdk.errors import PiError

if TYPE_CHECKING:  # a start with no policy file imports nothing that reads one
    from pi_host.security.policy.file import PolicyFile

SYSTEM_POLICY = Path("/etc/pi/policy.json")


class Rulebook:
    """Gives the rules for each purpose. A command or session has one, which reads each file at most once."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._project_policy = places.project_dir / "policy.json"
        self.none = Rules(SharedRecalls(places))  # as if there were no policy

    @cached_property
    def for_user(self) -> Rules:
        """The system's and the user's rules: for a change to the packages that serve every project."""
        named = self._places.env.get("PI_SYSTEM_POLICY")
        if named and not os.path.lexists(named):
            raise PiError(f"{named}: PI_SYSTEM_POLICY names a file that does not exist")
        return self._with_files_at(self.none, self._users_paths)

    @cached_property
    def for_project(self) -> Rules:
        """Those and the project's, trusted or not: for a change to its packages, or a report on them."""
        if self._places.project_dir == self._places.agent_dir:
            return self.for_user
        return self._with_files_at(self.for_user, [self._project_policy])._replace(project_loads=True)

    def for_scope(self, name: str) -> Rules:
        """Return the rules for a change to the packages of the scope `user` or `project`."""
        return self.for_project if name == "project" else self.for_user

    def for_session(self, trust: Trust) -> Rules:
        """Return the rules for whatever runs in this folder, and for reports of what would.

        A project that is no longer trusted is still held to the policy that it had when it was.
        """
        if trust.trusted:
            return self.for_project
        return self._with_kept_policy(self.for_user, trust)

    def for_other_agent(self, trust: Trust) -> Rules:
        """Return the rules for what another agent starts here.

        The project's policy holds without trust, beside the one that it had when it was last trusted.
        """
        return self._with_kept_policy(self.for_project, trust)

    def for_agent(self, trust: Trust) -> Rules:
        """Return a session's rules. A mistake in a policy about packages alone refuses every package.

        Any other mistake is raised, since the agent would otherwise start without a restriction. These are
        the only rules that a package's test relaxes, as only the agent can keep such a run to local models.
        """
        try:
            rules = self.for_session(trust)
            return rules.for_test() if self._places.authors else rules
        except PiError as error:
            from pi_host.security.policy.loading import are_about_packages_alone

            *system, users = self._users_paths
            if not _may_exist(SYSTEM_POLICY):
                system.remove(SYSTEM_POLICY)
            own = [users, self._project_policy] if trust.trusted else [users]
            kept = kept_restrictions(self._places, trust).policy
            if not are_about_packages_alone(system, list(filter(os.path.lexists, own)), kept):
                raise
            return self.none._replace(project_loads=trust.trusted, mistake=error)

    def for_draft(self, path: Path) -> Rules:
        """Return the rules of one file alone, to try it before it is put in force."""
        return self._with_files_at(self.none, [path])

    def renew_remote_policies(self) -> list[str]:
        """Fetch the policies that files extend, and return why any could not be. Call this first."""
        paths = list(filter(_may_exist, self._users_paths))
        if not paths:
            return []
        from pi_host.security.policy.loading import renew_remotes

        return renew_remotes(paths, self._places.authors or self._places)

    @property
    def _users_paths(self) -> list[Path]:
        """`PI_SYSTEM_POLICY` adds a file. It cannot take the system's own away."""
        named = self._places.env.get("PI_SYSTEM_POLICY")
        extra = [Path(named)] if named else []
        return [SYSTEM_POLICY, *extra, self._places.agent_dir / "policy.json"]

    def _with_kept_policy(self, rules: Rules, trust: Trust) -> Rules:
        kept = kept_restrictions(self._places, trust).policy
        if kept is None:
            return rules
        from pi_host.security.policy.file import parse_policy

        return _with_files(rules, [parse_policy(kept, self._project_policy, self._places)])

    def _with_files_at(self, rules: Rules, paths: Sequence[Path]) -> Rules:
        if not any(map(_may_exist, paths)):
            return rules
        from pi_host.security.policy.loading import read_files

        return _with_files(rules, read_files(paths, self._places.authors or self._places))


def check_rules(text: str, path: Path, places: Places) -> dict[str, Any]:
    """Return a policy as written. Raises for a mistake that can be found without the files that it names."""
    from pi_host.security.policy.file import check_policy

    return check_policy(text, path, places)[1]


def check_draft(text: str, path: Path, places: Places) -> None:
    """Raise if a signed policy has a mistake in its rules, or is not signed by the key last handed it."""
    from pi_host.security.signatures.handovers import check_last_key_signed

    check_last_key_signed(path, check_rules(text, path, places))


def _with_files(rules: Rules, files: Sequence["PolicyFile"]) -> Rules:
    return rules._replace(policy=Policy((*rules.policy.files, *files)))


def _may_exist(path: Path) -> bool:
    """Say whether a file exists, or is in a folder that is closed to this user."""
    try:
        path.lstat()
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)
    return True
