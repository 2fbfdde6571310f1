"""Making the text of one package's skills, commands and subagents fit to stand outside it.

Another agent would run some parts of such a text itself, past the gate. Those are taken out, or become advice
that its model may follow with its own tools, under its own approvals.
"""

import re
import shlex
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from pi_common.frontmatter import listed, plain_keys, read_body, read_fields, with_frontmatter
from pi_common.layouts.plugins.commands import pieces, plugin_variables, skill_variables, with_variables
from pi_common.layouts.plugins.subagents import subagent_tools, tools_meant
from pi_common.other_agents.claude_code import OPTION_PREFIX
from pi_common.other_agents.known import agent_id, command_format
from pi_common.other_agents.writing import PROGRAM, Command, Subagent, defused
from pi_common.templates import PLACEHOLDER
from pi_host.packages.load.package import InstalledPackage

_MAX_NAME, _MAX_DESCRIPTION = 64, 1024  # by the Agent Skills specification
_MAX_ARGUMENTS = 20
_MARK = "\0"  # around the number of an argument
# With these in its frontmatter, a skill runs code or approves calls. `<<` could merge in either.
_POWERS = ("hooks", "allowed-tools", "allowedtools", "mcpservers", "<<")
_OWN_FIELDS = {"tools": "tools", "disallowedtools": "disallowedTools", "model": "model"}


def slug(name: str) -> str:
    """Return a name in the form that every agent takes, and that is safe as a file's."""
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:_MAX_NAME].rstrip("-")


class PackageTexts:
    """Reads one package's texts. What cannot be carried over is added to `left_out`."""

    def __init__(self, package: InstalledPackage, runs_in_skills: Collection[str]) -> None:
        self._package, self._runs_in_skills = package, runs_in_skills
        self._is_plugin = package.parts.get("plugin") is not None
        flag = ["-l"] if package.scope == "project" else []
        self._root = f"$({shlex.join([PROGRAM, 'where', *flag, package.name])})"
        self.left_out: list[str] = []

    def skill_name(self, file: Path, fields: dict[str, Any]) -> str:
        """Return the name that a skill goes by. A title is none, so its folder's stands in."""
        name = fields.get("name")
        if isinstance(name, str) and re.fullmatch(r"\S+", name) and slug(name):
            return slug(name)
        if file.name.upper() != "SKILL.MD":
            return slug(file.stem)
        return slug(self._package.name if file.parent == self._package.root else file.parent.name)

    def skill(self, file: Path, fields: dict[str, Any], name: str | None, folder: str | None) -> str | None:
        """Return a skill's text, or None if the file can be copied as it is.

        `name` is None for a skill inside another. `folder` is where its copy will be, for an agent that
        cannot tell the skill so itself.
        """
        body = read_body(file)
        text = self._without_shell_lines(file, body)
        text = self._filled(text, dict.fromkeys(skill_variables(file), folder) if folder else {})
        for pattern in self._runs_in_skills:
            text = defused(text, pattern)
        kept = {key: value for key, value in fields.items() if key not in _POWERS}
        self.left_out += [f"`{key}` in skills" for key in fields if key in _POWERS]
        if name:
            kept["name"] = name
            kept["description"] = _description(fields, body, name)
        if text == body and kept == fields and plain_keys(file) == fields.keys():
            return None
        flat = {key: _typed(value) for key, value in kept.items() if not isinstance(value, dict)}
        return with_frontmatter(flat, text)

    def command(self, file: Path) -> Command:
        """Read a command of a plugin, or one of Pi's prompt templates."""
        syntax = command_format(file)
        fields = syntax.read_fields(file) if syntax.read_fields else read_fields(file, is_lenient=True)
        body = str(fields["prompt"]).strip() if syntax.read_fields else read_body(file)
        body = self._filled(self._without_shell_lines(file, body.replace(_MARK, "")), self._own_folder(file))
        if name := self._package.parts.get("commands", {}).get(str(file)):
            names = [each for each in listed(fields, "arguments") if each.isidentifier()]
            marks = [_mark(number + 1) for number in range(_MAX_ARGUMENTS)]
            [(text, _)] = pieces(body, _mark(0), marks, syntax._replace(shell_line="(?!)"), names)
            if text.count(_MARK) == 2 and not re.search(syntax.argument, body):  # each agent adds them itself
                text = text.removesuffix(f"\n\n{syntax.appended_label}{_mark(0)}")
        else:
            name, text = file.stem, PLACEHOLDER.sub(_as_marks, body)
        powers = [key for key in fields if key in (*_POWERS, "disallowed-tools", "model")]
        self.left_out += [f"`{key}` in commands" for key in powers]
        hint = fields.get("argument-hint", "")
        hint = f"[{', '.join(map(str, hint))}]" if isinstance(hint, list) else str(hint)
        return Command(slug(name), _description(fields, body, name), hint, list(_split(text)))

    def subagent(self, file: Path) -> Subagent:
        """Read a subagent. Its `own_fields` are for the agent that the package is first laid out for."""
        fields, laid_out_for = read_fields(file, is_lenient=True), self._package.parts["laid_out_for"]
        name = fields.get("name")
        name = name if isinstance(name, str) and re.fullmatch(r"[\w-]+", name, re.A) else agent_id(file)
        prompt = self._filled(read_body(file), {}) or name
        own = {
            spelt: fields[key]
            for key, spelt in _OWN_FIELDS.items()
            if isinstance(fields.get(key), str | list)
        }
        powers = [key for key in fields if key in (*_POWERS, "permissionmode", "mcp-servers")]
        self.left_out += [f"`{key}` in subagents" for key in powers]
        tools = subagent_tools(fields, laid_out_for)
        return Subagent(slug(name), _description(fields, prompt, name), prompt, tools, own)

    def foreign_tools(self, agent: Subagent) -> list[str]:
        """List the tools that a subagent names, and that only its own agent has."""
        laid_out_for = self._package.parts["laid_out_for"]
        names = listed(dict(agent.own_fields), "tools")
        return [name for name in names if name != "*" and not tools_meant(name, laid_out_for)]

    def _without_shell_lines(self, file: Path, body: str) -> str:
        if str(file) not in self._package.parts.get("shell_lines", ()):
            return body
        self.left_out.append("shell lines, which the model is asked to run instead")

        def advice(line: re.Match[str]) -> str:
            code = line[line.lastindex or 0].strip()
            if "\n" in code:
                return f"(Run this, and read its output here.)\n```sh\n{code}\n```"
            return f"(run `{code}`, and read its output here)"

        return re.sub(command_format(file).shell_line, advice, body)

    def _own_folder(self, file: Path) -> dict[str, str]:
        inside = (
            file.parent.relative_to(self._package.root) if file.is_relative_to(self._package.root) else ""
        )
        return dict.fromkeys(skill_variables(file), f"{self._root}/{inside}")

    def _filled(self, text: str, more: dict[str, str]) -> str:
        """Fill in a plugin's folders with what means the same on any machine."""
        if "${" not in text:
            return text
        known = plugin_variables(self._root, "", ".") if self._is_plugin else {}
        text = with_variables(text, {name: value for name, value in known.items() if value} | more)
        for name in re.findall(r"\$\{([\w.]+)\}", text) if self._is_plugin else ():
            if name in known or name.startswith(OPTION_PREFIX):
                self.left_out.append(f"the value of ${{{name}}}")
        return text


def _description(fields: dict[str, Any], body: str, name: str) -> str:
    """Return a text's description or, if it has none, its first paragraph or its name."""
    given = fields.get("description")
    if isinstance(given, str) and given.strip():
        return given
    return " ".join(body.partition("\n\n")[0].lstrip("# ").split())[:_MAX_DESCRIPTION] or name


def _typed(value: Any) -> Any:
    return {"true": True, "false": False}.get(value, value) if isinstance(value, str) else value


def _mark(number: int) -> str:
    return f"{_MARK}{number}{_MARK}"


def _as_marks(use: re.Match[str]) -> str:
    """Spell one of Pi's uses of the arguments. What no other agent's syntax has is put in words."""
    if use["start"]:
        count = f"{use['count']} of " if use["count"] else ""
        return f"({count}the arguments from number {use['start']} on, in: {_mark(0)})"
    name = use["optional"] or use["plain"]
    if name.isdigit() and not 0 < int(name) <= _MAX_ARGUMENTS:
        return ""
    mark = _mark(int(name) if name.isdigit() else 0)
    return f"{mark} (if that is empty: {use['default']})" if use["default"] else mark


def _split(text: str) -> Iterator[str | int]:
    for position, piece in enumerate(text.split(_MARK)):
        yield int(piece) if position % 2 else piece
