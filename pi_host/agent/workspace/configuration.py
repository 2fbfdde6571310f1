"""What the files and flags say for one working folder. It runs no code, so sessions can share it."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, cast

from pi_host.agent.options import Options
from pi_host.agent.view import View
from pi_host.config.places import Places, Scope
from pi_host.config.settings import USER_ONLY, Settings, merged, read_settings
from pi_host.packages.load.installed import Loadable, installed_packages
from pi_host.resources.instructions import context_files, read_or_warn
from pi_host.security.gate.agent_limits import enforced, refusal_of_model
from pi_host.security.gate.rulebook import Rulebook
from pi_host.security.gate.rules import ASK_FOR_DRAFTS, Rules
from pi_host.security.trust.decisions import kept_restrictions, project_trust
from pi_host.security.trust.restrictions import Restrictions, tightened
from pi_sdk.files import editing_json
from pi_sdk.network import NetworkRules
from pi_sdk.parsing import build, check
from pi_sdk.text import printable

if TYPE_CHECKING:
    from pi_host.security.tool_calls.rules import ToolPolicy


class Configuration:
    settings: Settings
    is_in_pis_way = False  # Pi would fail on an entry of the user's `packages`; known once they are listed

    def __init__(
        self, options: Options, ask_trust: Callable[[str], bool] | None = None, *, rules: Rules | None = None
    ) -> None:
        """Read the files. A command that has loaded `rules` already passes them, and nothing is fetched."""
        self.options = options
        self.places = places = Places.find(options.get("cwd"), options.get("agent_dir"))
        self.warnings: list[str] = []
        user = read_settings(places.agent_dir / "settings.json", places.cache_dir)
        default = build(Settings, user).default_project_trust
        self._ask_trust, self._may_install = ask_trust, False
        ask = ask_trust and self._ask_with_lock
        self.trust = project_trust(places, override=options.get("approve"), default=default, ask=ask)
        self.warnings += filter(None, [self.trust.notice])
        self.kept = self._kept_restrictions()
        self.scopes: dict[Scope, dict[str, Any]] = {
            "user": tightened(
                user, self._checked(self.kept.settings, str(places.project_dir / "settings.json"))
            )
        }
        if self.trust.trusted:
            project = read_settings(places.project_dir / "settings.json", places.cache_dir)
            self.scopes["project"] = {key: value for key, value in project.items() if key not in USER_ONLY}
        self.rules = rules or self._fresh_rules()
        self.written: dict[str, Any] = {}  # all the layers as one, as extensions see it
        for layer in (*self.scopes.values(), options.get("settings", {})):
            self.override(layer, is_checked=layer is not options.get("settings"))
        self.instructions = {} if options.get("no_context_files") else context_files(places, self.warnings)

    @property
    def layers(self) -> list[Mapping[str, Any]]:
        """For the few settings that add up, where the rest replace each other."""
        return [*self.scopes.values(), self.options.get("settings", {})]

    @property
    def network(self) -> NetworkRules:
        return NetworkRules.of(self.places.env, self.settings.http_proxy)

    def override(self, changes: Mapping[str, Any], *, is_checked: bool = False) -> None:
        """For this run alone."""
        self.written = merged(self.written, changes if is_checked else self._checked(changes, "settings"))
        self._settle()

    def change(self, changes: Mapping[str, Any]) -> None:
        """For this run, and in the user's file, where other keys stay as others left them. None unsets."""
        self._checked(changes, "settings")
        with editing_json(self.places.agent_dir / "settings.json") as settings:
            _apply(settings, changes)
        _apply(self.written, changes)
        self._settle()

    def packages(self, view: View) -> Loadable:
        """List what may load. In a terminal, first offer to install what is missing."""
        if self._may_install:  # one question covered a pulled lock's trust and its install
            self._install_lock(view)
        found = installed_packages(self.places, self.rules)
        if found.held_back and self.trust.trusted and self._ask_trust and self._ask_with_lock(""):
            self._install_lock(view)
            found = installed_packages(self.places, self.rules)
        if found.held_back and view.ask_install:
            from pi_host.packages.switching import offer_to_install

            remarks = offer_to_install(self.places, view.ask_install, with_project=self.trust.trusted)
            if remarks is not None:
                view.inform("\n".join(remarks))
                self._renew_rules()
                found = installed_packages(self.places, self.rules)
        self.is_in_pis_way = found.is_in_pis_way
        return found

    def _install_lock(self, view: View) -> None:
        from pi_host.packages.unattended import install_lock

        self._may_install, self._ask_trust = False, None
        for note in install_lock(self.places, view.ask_install):
            if note.is_warning:
                self.warnings.append(note.text)
            else:
                view.inform(note.text)
        self._renew_rules()

    def _renew_rules(self) -> None:
        """Read the rules again after an install, which renews any remote policy."""
        self.rules = self._read_rules()
        self._settle()

    def _ask_with_lock(self, resources: str) -> bool:
        from pi_host.packages.pulled import lock_news

        assert self._ask_trust
        if not (news := lock_news(self.places)) and not resources:
            return False
        is_agreed = self._ask_trust(
            printable(f"{resources or f'{self.places.cwd} is trusted.'}\n{news}".strip())
        )
        self._may_install = is_agreed and bool(news)
        return is_agreed

    def refusal_of_model(self, provider: str, model_id: str) -> str | None:
        refusal = refusal_of_model(self.rules, provider, model_id)
        return f"{refusal}. {ASK_FOR_DRAFTS}" if refusal and self.places.authors else refusal

    def tool_rules(self) -> dict[str, Any]:
        """Map the name of each file that has a `toolPolicy` to its rules."""
        names = [str(self.places.scope_dir(scope) / "settings.json") for scope in self.scopes]
        layers = dict(zip([*names, "the settings given"], self.layers, strict=True))
        layers[f"{self.places.project_dir / 'settings.json'} as it was trusted"] = self.kept.settings
        layers |= {str(file.path): file.settings for file in self.rules.files}
        return {
            name: each["toolPolicy"] for name, each in layers.items() if each.get("toolPolicy") is not None
        }

    def tool_policy(self) -> "ToolPolicy | None":
        rules = self.tool_rules()
        if not rules:
            return None
        from pi_host.security.tool_calls.rules import ToolPolicy

        return ToolPolicy(rules, self.places.cwd)

    def prompt_file(self, name: str) -> str:
        """SYSTEM.md or APPEND_SYSTEM.md: the project's if it has one, or else the user's."""
        paths = [self.places.scope_dir(scope) / name for scope in self.scopes]
        return next((read_or_warn(path, self.warnings) for path in reversed(paths) if path.exists()), "")

    def options_in(self, cwd: str | None) -> Options:
        """The same options for another working folder, of which --approve was not said."""
        here = self.places.cwd
        if not cwd or cwd == str(here):
            return self.options
        moved: dict[str, Any] = {
            "cwd": cwd,
            "approve": False if self.options.get("approve") is False else None,
        }
        for name in ("extensions", "skills", "prompt_templates", "themes"):
            given: Any = self.options.get(name, ())
            moved[name] = [here / each if (here / each).exists() else each for each in given]
        return cast(Options, self.options | moved)

    def _settle(self) -> None:
        self.settings = build(Settings, enforced(self.written, self.rules))

    def _fresh_rules(self) -> Rules:
        """Load the session's rules, after waiting for whatever of them is too old to start with."""
        rules = self._read_rules()
        if not (rules.blocks_advisories or rules.remote_ages or rules.goes_by_signers):
            return rules
        from pi_host.packages.upkeep import keep_fresh

        upkeep = keep_fresh(self.places, rules, self.options.get("approve"))
        self.warnings += upkeep.warnings
        return self._read_rules() if upkeep.has_fetched else rules

    def _read_rules(self) -> Rules:
        return Rulebook(self.places).for_agent(self.trust)

    def _checked(self, settings: Mapping[str, Any], source: str) -> dict[str, Any]:
        return dict(check(Settings, _plain(settings), source, self.places.cache_dir))

    def _kept_restrictions(self) -> Restrictions:
        kept = kept_restrictions(self.places, self.trust)
        names = list(kept.settings)
        if kept.policy is not None:
            names.append("policy.json")
        if names:
            self.warnings.append(f"This project's restrictions still hold: {', '.join(names)}.")
        return kept


def _apply(table: dict[str, Any], changes: Mapping[str, Any]) -> None:
    for key, value in changes.items():
        if value is None:
            table.pop(key, None)
        elif isinstance(value, Mapping):
            _apply(inner := dict(table[key]) if isinstance(table.get(key), dict) else {}, value)
            table[key] = inner
        else:
            table[key] = value


def _plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Without empty sections, which the flags leave many of."""
    return {key: value for key, value in settings.items() if value != {}}
