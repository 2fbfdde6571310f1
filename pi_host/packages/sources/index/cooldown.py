"""The user's own cooldown for Python packages: uv's `exclude-newer`, and pip's `uploaded-prior-to`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from pi_common.layouts.interface import canonical
from pi_common.manifest import parse_toml
from pi_host.packages.sources.cooldowns import Cooldown, days_ago, strictest
from pi_host.packages.sources.index.configuration import pip_settings, uv_settings
from pi_host.web.urls import redact
from pi_sdk.errors import PiError
from pi_sdk.text import read_text

_KEY, _PACKAGE_KEY = "exclude-newer", "exclude-newer-package"
_UNITS = {  # in seconds
    r"w|wks?|weeks?": 7 * 86_400,
    r"d|days?": 86_400,
    r"h|hrs?|hours?": 3600,
    r"m|mins?|minutes?": 60,
    r"s|secs?|seconds?": 1,
}
_NUMBER = r"\d+(?:[.,]\d+)?"
_ISO_DURATION = re.compile(rf"p((?:\d+[wd])*)(?:t((?:{_NUMBER}[hms])+))?")
_CLOCK = re.compile(rf"(\d+):(\d\d):({_NUMBER})$")
_AMOUNT = re.compile(rf"({_NUMBER})\s*([a-z]+),?\s*")
_Table = tuple[Mapping[str, Any], str]  # uv's settings, and where they are from


@dataclass
class _UvRules:
    """One stack of uv's settings. The key "" stands for every package, or every index. None means no rule."""

    rules: dict[tuple[str, str], Cooldown | None] = field(default_factory=dict)  # by package and index

    def add(self, settings: Mapping[str, Any], where: str, index: str = "") -> None:
        """What was added earlier comes first."""
        packages = settings.get(_PACKAGE_KEY, {})
        if not isinstance(packages, dict):
            raise PiError(f"`{_PACKAGE_KEY}` in {where} must be a table of packages")
        for name, value in packages.items():
            self.rules.setdefault((canonical(name), index), _uv_cooldown(value, _PACKAGE_KEY, where))
        if _KEY in settings and ("", index) not in self.rules:
            self.rules["", index] = _uv_cooldown(settings[_KEY], _KEY, where)

    def of(self, name: str, index: str) -> Cooldown | None:
        keys = [(name, ""), (name, index), ("", index), ("", "")]
        return next((self.rules[key] for key in keys if key in self.rules), None)


class PythonCooldowns:
    """The rules in the user's files and variables. A project's own files can add one, and lift none."""

    def __init__(self, env: Mapping[str, str], project: Path | None) -> None:
        self._env, self._project = env, project

    def of(self, name: str, index_url: str) -> list[Cooldown]:
        """List those that hold for a package from an index. A folder has no dates, and so none."""
        if index_url.startswith("file:"):
            return []
        found = [rules.of(name, index_url) for rules in self._uv_rules]
        return [each for each in (*found, self._pips) if each]

    def uv_flags(self, more: Sequence[Cooldown]) -> list[str]:
        """Give these and `more` as flags, for a uv that chooses versions by itself."""

        def cutoff(name: str) -> str:
            cooldowns = [*self.of(name, ""), *more]
            return strictest(cooldowns).cutoff.isoformat() if cooldowns else "false"

        names = sorted({name for each in self._uv_rules for name, _ in each.rules if name})
        flags = [f"--{_PACKAGE_KEY}={name}={cutoff(name)}" for name in names]
        return flags if cutoff("") == "false" else [f"--{_KEY}={cutoff('')}", *flags]

    @cached_property
    def _uv_rules(self) -> list[_UvRules]:
        """`uv pip` prefers a file's `[pip]` table and `uvx` ignores it, so both readings must hold."""
        variable = self._env.get("UV_EXCLUDE_NEWER", "").strip()
        stacks: list[list[_Table]] = [[]]
        if self._env.get("UV_NO_CONFIG", "").lower() not in ("1", "true", "yes", "on"):
            stacks = [[(settings, str(path)) for path, settings in uv_settings(self._env)]]
            if self._project and not self._env.get("UV_CONFIG_FILE"):
                stacks.append(_project_settings(self._project))
        found = []
        for stack in stacks:
            for_pip = [(table["pip"], where) for table, where in stack if isinstance(table.get("pip"), dict)]
            for tables in (stack, for_pip + stack):
                rules = _UvRules()
                if variable:
                    rules.add({_KEY: variable}, "UV_EXCLUDE_NEWER")
                for table, where in tables:
                    rules.add(table, where)
                    for index in _indexes_of(table):
                        rules.add(index, where, redact(str(index["url"])).rstrip("/"))
                found.append(rules)
        return found

    @cached_property
    def _pips(self) -> Cooldown | None:
        variable = self._env.get("PIP_UPLOADED_PRIOR_TO", "").strip()
        text = variable or pip_settings(self._env).get("uploaded-prior-to")
        if not text:
            return None
        rule = "PIP_UPLOADED_PRIOR_TO" if variable else "`uploaded-prior-to` in pip's configuration"
        remedy = "Wait, or set PIP_UPLOADED_PRIOR_TO=P0D for this command."
        cutoff = _cutoff(text, rule)
        return None if _duration(text) == 0 else Cooldown(cutoff, rule, remedy)


def _project_settings(project: Path) -> list[_Table]:
    """The nearest `uv.toml`, or `pyproject.toml` with settings for uv, as uv finds it."""
    for folder in (project, *project.parents):
        for path in filter(Path.is_file, (folder / "uv.toml", folder / "pyproject.toml")):
            text = read_text(path)
            if path.name == "uv.toml":
                return [(parse_toml(text, str(path)), str(path))]
            if "tool.uv" not in text and _KEY not in text:  # a fault in it is then no concern of ours
                continue
            match parse_toml(text, str(path)):
                case {"tool": {"uv": dict(settings)}}:
                    return [(settings, str(path))]
    return []


def _indexes_of(settings: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    listed = settings.get("index")
    for index in listed if isinstance(listed, list) else ():
        if isinstance(index, dict) and index.get("url"):
            yield index


def _uv_cooldown(value: object, key: str, where: str) -> Cooldown | None:
    text = str(value).strip()
    if text.lower() == "false":
        return None
    rule = where if where == "UV_EXCLUDE_NEWER" else f"`{key}` in {where}"
    remedy = f"Wait, or give it `false` under `{_PACKAGE_KEY}` in uv's settings."
    cutoff = _cutoff(text, rule)
    if text[:4].isdecimal() and _duration(text) is None:
        with suppress(ValueError, OverflowError):  # to uv, a day includes all that was published on it
            cutoff = datetime.combine(date.fromisoformat(text) + timedelta(days=1), time()).astimezone(UTC)
    return Cooldown(cutoff, rule, remedy)


def _cutoff(text: str, rule: str) -> datetime:
    seconds = _duration(text)
    if seconds is not None:
        return days_ago(seconds / 86_400)
    try:
        return datetime.fromisoformat(text.upper()).astimezone(UTC)
    except (ValueError, OverflowError):
        raise PiError(
            f"{rule} is neither a date nor a duration: {text[:50]!r}",
            "Write it like 2026-01-31, 2026-01-31T12:00:00Z or P7D. Months and years are not allowed.",
        ) from None


def _duration(text: str) -> float | None:
    """The seconds in `7 days`, `1w 2d`, `36:00:00` or `P7D`. None if it is no duration."""
    text = text.lower().lstrip("+-").removesuffix("ago").strip()
    if iso := _ISO_DURATION.fullmatch(text):
        text = iso[1] + (iso[2] or "")
    text = _CLOCK.sub(r"\1h\2m\3s", text)
    if not text or _AMOUNT.sub("", text):
        return None
    total = 0.0
    for number, unit in _AMOUNT.findall(text):
        lengths = [seconds for names, seconds in _UNITS.items() if re.fullmatch(names, unit)]
        if not lengths:
            return None
        total += float(number.replace(",", ".")) * lengths[0]
    return total
