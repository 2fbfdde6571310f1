"""A session's skills, prompt templates and themes. One that is bad is a warning; the rest load."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pi_common.frontmatter import read_body
from pi_common.templates import fill
from pi_host.config.cache import Cache, stamp_of
from pi_host.config.owners import Owner, by_name
from pi_host.resources.prompts import fill_command, read_prompt, split_arguments
from pi_host.resources.resource import Resource
from pi_host.resources.skills import expand_skill, read_plugin_skill, read_skill
from pi_host.resources.themes import read_theme
from pi_sdk import PiError

READERS: dict[str, Callable[[Path], dict[str, Any]]] = {
    "skills": read_skill,
    "prompts": read_prompt,
    "themes": read_theme,
}
# Other agents take more than Pi does.
PLUGIN_READERS: dict[str, Callable[[Path], dict[str, Any]]] = {
    "skills": read_plugin_skill,
    "prompts": partial(read_prompt, is_lenient=True),
}


class Found(NamedTuple):
    path: str
    owner: Owner
    stamp: str | None = None  # its package's digest, which saves looking at the file
    more: dict[str, Any] | None = None  # fields for what belongs to another agent's plugin
    is_stored: bool = False  # its package was downloaded, and its faults were named at install


class Library:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self.named: dict[str, dict[str, Resource]] = {kind: {} for kind in READERS}
        self.skill_commands: dict[str, Resource] = {}  # plugins' skills, by the names that follow a `/`

    def add(self, kind: str, files: Iterable[Found], warnings: list[str]) -> None:
        """Read resources of one kind. A plugin's skill whose name is taken is `PLUGIN:NAME`."""
        resources = {
            resource.path: resource
            for resource in self.named[kind].values()
            if resource.name == resource.fields["name"]
        }
        for found in files:
            is_known = found.path in resources and "plugin" in resources[found.path].fields
            if not is_known and (fields := self._read(kind, found, warnings)):
                resources[found.path] = Resource(fields["name"], found.owner, found.path, fields)
        self.named[kind] = by_name(kind.removesuffix("s"), _apart(resources.values()), warnings)
        for resource in [each for each in self.named[kind].values() if "short" in each.fields]:
            self.named[kind].setdefault(short := resource.fields["short"], resource._replace(name=short))
        self.skill_commands = self._skill_commands()

    def _read(self, kind: str, found: Found, warnings: list[str]) -> dict[str, Any] | None:
        """Return a file's fields. What only its author could mend is not said of an installed package."""
        is_plugins = found.more is not None and kind in PLUGIN_READERS
        key = f"{'plugin ' if is_plugins else ''}{kind}:{found.path}"
        stamp = found.stamp or stamp_of(found.path)
        is_installed = found.owner.is_package and found.owner.scope != "temporary"
        fields: dict[str, Any] | None = self._cache.get(key, stamp)
        if fields is None:
            try:
                fields = (PLUGIN_READERS if is_plugins else READERS)[kind](Path(found.path))
            except PiError as error:
                if not (is_installed and found.is_stored and kind == "skills" and not is_plugins):
                    warnings.append(f"{error.message} ({kind.removesuffix('s')} skipped)")
                return None
            self._cache.put(key, stamp, fields)
        if not is_installed:
            warnings += fields.get("remarks", ())
        return fields | (found.more or {})

    def _skill_commands(self) -> dict[str, Resource]:
        """Offer each plugin's skill as `PLUGIN:NAME` and, where no template has that name, as `NAME`."""
        commands: dict[str, Resource] = {}
        for skill in self.named["skills"].values():
            plugin = skill.fields.get("plugin")
            for name in skill.fields.get("commands", ()) if plugin else ():
                commands.setdefault(f"{plugin}:{name}", skill)
                commands.setdefault(name, skill)
        return {name: skill for name, skill in commands.items() if name not in self.named["prompts"]}

    def expand(self, name: str, arguments: str) -> str | None:
        """What `/name arguments` stands for, if it names a skill or a template."""
        if name.startswith("skill:") and (skill := self.named["skills"].get(name.removeprefix("skill:"))):
            return expand_skill(skill, arguments)
        if prompt := self.named["prompts"].get(name):
            if "variables" in prompt.fields:
                return fill_command(Path(prompt.path), arguments, prompt.fields["variables"])
            return fill(read_body(Path(prompt.path)), split_arguments(arguments))
        if skill := self.skill_commands.get(name):
            return expand_skill(skill, arguments)
        return None


def _apart(resources: Collection[Resource]) -> Iterator[Resource]:
    """Yield the resources, and put its plugin's name before that of one whose own is taken."""
    taken = {each.name for each in resources if "plugin" not in each.fields}
    for resource in resources:
        if "plugin" in resource.fields and resource.name in taken:
            name = f"{resource.fields['plugin']}:{resource.name}"
            resource = resource._replace(name=name, fields=resource.fields | {"name": name})
        taken.add(resource.name)
        yield resource
