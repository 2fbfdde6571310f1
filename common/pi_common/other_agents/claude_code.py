"""Claude Code. A plugin's manifest is optional, and a marketplace's entry may stand in for it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pi_common.frontmatter import with_frontmatter
from pi_common.other_agents.calling import Caller, Json, Verdict, without_empty
from pi_common.other_agents.interface import (
    USUAL_PLACES,
    AgentFiles,
    CommandFormat,
    HookFormat,
    OtherAgent,
    Placeholders,
    PluginFormat,
    ServerFormat,
    ToolNames,
)
from pi_common.other_agents.writing import (
    Command,
    Entry,
    File,
    GatedHook,
    GatedServer,
    Listing,
    Locations,
    Subagent,
    Table,
    Writer,
    defused,
    failing_closed,
    grouped_hook,
    settings_in,
)
from pi_common.runnable import GUARD_EVENT, CommandHook
from pi_sdk.errors import PiError
from pi_sdk.files import read_json, read_jsonc
from pi_sdk.text import read_text

if TYPE_CHECKING:
    from pi_common.other_agents.parts import Parts
    from pi_common.other_agents.set_up import Found, Search

ENTRY = ".claude-plugin/marketplace-entry.json"  # added to the archive of what a marketplace lists
ENV_FILE_VARIABLE = "CLAUDE_ENV_FILE"  # names the file in which a SessionStart hook sets up the shell
STOP_LIMIT_VARIABLE = "CLAUDE_CODE_STOP_HOOK_BLOCK_CAP"  # how often Stop hooks may keep the agent going
OPTION_PREFIX = "user_config."  # before a setting's name, in a placeholder

_MARKETPLACE = ".claude-plugin/marketplace.json"
_EVENTS = """PreToolUse PostToolUse PostToolUseFailure PostToolBatch UserPromptSubmit UserPromptExpansion Stop
StopFailure SubagentStart SubagentStop SessionStart SessionEnd PreCompact PostCompact Notification"""
_ADDED_BY_ENTRY = ("skills", "commands", "agents", "hooks", "mcpServers")
# Each part with no use here: what it is called, its key in the manifest, and its usual paths.
_UNSUPPORTED = (
    ("language servers", "lspServers", ".lsp.json"),
    ("output styles", "outputStyles", "output-styles"),
    ("monitors", "monitors", "monitors"),
    ("channels", "channels"),
    ("themes", "themes", "themes"),
    ("experimental parts", "experimental"),
    ("settings", "settings", "settings.json"),
)
_UNUSED_IN_COMMANDS = "allowed-tools|disallowed-tools|model|effort|context|agent|paths"
_UNUSED_IN_AGENTS = "effort|hooks|skills|mcpServers|permissionMode|maxTurns|max_turns|memory|isolation"
_UNUSED_IN_AGENTS += "|mcp-servers|handoffs"  # which Copilot's have
# As a hook, bin/ has the limits of one. It comes last on PATH, so that it hides no program.
_PUT_ON_PATH = """printf 'export PATH="$PATH":%q\\n' "$CLAUDE_PLUGIN_ROOT/bin" >> "$CLAUDE_ENV_FILE\""""


def is_template(skill: str) -> bool:
    """Say whether a skill's text uses a placeholder or its arguments by name. A mere `$1` does not count."""
    return re.search(r"\$\{(CLAUDE_|user_config\.)|\$ARGUMENTS|\narguments:", skill) is not None


def unused_in_agent(text: str) -> list[str]:
    """List what a subagent's file asks for that has no effect here."""
    unused = _fields_named(text, _UNUSED_IN_AGENTS)
    tools = re.search(r"^tools:.*(?:\n[ \t-].*)*", _frontmatter(text), re.M)
    if tools and re.search(r"\(|mcp_", tools[0]):
        unused.append("MCP tools and rules such as Bash(git *) among `tools`")
    return unused + _unfilled_placeholders(text)


def _unused_in_command(text: str) -> list[str]:
    unused = [
        f"{name} (only tool policy approves calls)" if name == "allowed-tools" else name
        for name in _fields_named(text, _UNUSED_IN_COMMANDS)
    ]
    return unused + _unfilled_placeholders(text)


def _frontmatter(text: str) -> str:
    text = text.lstrip()
    return text.partition("\n---")[0] if text.startswith("---") else ""


def _fields_named(text: str, names: str) -> list[str]:
    return re.findall(rf"^({names}):(?![ \t]*inherit)", _frontmatter(text), re.M)


def _unfilled_placeholders(text: str) -> list[str]:
    return re.findall(r"\$\{(CLAUDE_SESSION_ID|CLAUDE_EFFORT)\b", text)


def _add_marketplace_entry(parts: Parts) -> None:
    """Add the parts that a marketplace's entry lists to those of the manifest."""
    from pi_common.limits import read_limited

    entry = read_limited(parts.top / ENTRY)
    joined = parts.manifest | entry
    for key in _ADDED_BY_ENTRY:
        if parts.manifest.get(key) and entry.get(key):
            own = parts.values(key)
            added = entry[key] if isinstance(entry[key], list) else [entry[key]]
            joined[key] = own + [each for each in added if each not in own]
    parts.manifest = joined
    if not parts.manifest_file.is_file():
        parts.manifest_file = parts.top / ENTRY
    # Several entries may share a marketplace's top folder, and each then lists its own skills.
    is_shared = parts.manifest_file == parts.top / ENTRY or (parts.top / _MARKETPLACE).is_file()
    parts.lists_its_skills = bool(entry.get("skills")) and is_shared
    if parts.lists_its_skills:
        parts.usual["skills"] = ()
    elif not parts.has("skills", "skills"):
        parts.usual["skills"] = ("SKILL.md",)


def _finish(parts: Parts) -> None:
    from pi_common.left_out import Omission

    if (parts.top / "bin").is_dir():
        parts.programs = CommandHook(
            event="SessionStart",
            name="SessionStart",
            dialect=HOOKS.dialect,
            command=("bash", "-c", _PUT_ON_PATH),
            seconds=30,
            adds_programs=True,
            file=str(parts.top / "bin"),
        )
    _declare_options(parts)
    if parts.has("workflows", "workflows"):  # each is a command there
        parts.leave_out(Omission.FEATURE, " ".join(["workflows", ", ".join(_workflow_names(parts))]).strip())
    for feature, key, *usual in _UNSUPPORTED:
        if parts.has(key, *usual):
            parts.leave_out(Omission.FEATURE, feature)
    if parts.has("dependencies"):
        parts.leave_out(Omission.DEPENDENCIES)
    if parts.has("notApplied"):
        parts.leave_out(Omission.MARKETPLACE_ENTRY)


def _workflow_names(parts: Parts) -> Iterator[str]:
    """A workflow is a script that begins by giving its name."""
    for file in sorted(parts.top.glob("workflows/*.js")):
        with suppress(PiError):
            given = re.search(r"""\bname: *["']([\w-]{1,64})["']""", read_text(file))
            yield given[1] if given else file.stem


def _declare_options(parts: Parts) -> None:
    """Make a setting of each question in `userConfig`, and have servers name it by its variable."""
    from pi_common.other_agents.set_up import table_at

    for name in table_at(parts.manifest, "userConfig"):
        parts.declare(name, _as_setting(name, table_at(parts.manifest, "userConfig", name)))
    for name, server in parts.servers.items():
        entry = json.loads(options_as_variables(json.dumps(server.entry)))
        parts.servers[name] = server._replace(entry=entry)


def _as_setting(name: str, option: dict[str, Any]) -> dict[str, Any]:
    from pi_common.declared import fits

    kind = option.get("type") if option.get("type") in ("number", "boolean") else "string"
    if option.get("multiple"):
        kind = "list"
    setting = {
        "type": "secret" if option.get("sensitive") else kind,
        "description": str(option.get("description") or option.get("title") or ""),
        "required": option.get("required") is True and option.get("default") in (None, ""),
        "variable": _variable(name),
    }
    choices, default = option.get("options"), option.get("default")
    if setting["type"] == "string" and choices and isinstance(choices, list):
        setting["choices"] = choices
    if default in (None, ""):
        return setting
    if setting["type"] == "secret":
        return setting | {"fallback": str(default)}
    # Claude Code does not hold a default to its type, and fills it in as text all the same.
    if fits(setting, default):
        return setting | {"default": default}
    return setting | {"fallback": default if isinstance(default, str) else json.dumps(default)}


def options_as_variables(text: str) -> str:
    """Replace each `${user_config.KEY}` by the variable that holds that option."""
    return re.sub(rf"\$\{{{OPTION_PREFIX}(\w+)\}}", lambda use: f"${{{_variable(use[1])}}}", text, flags=re.A)


def _variable(option: str) -> str:
    return f"CLAUDE_PLUGIN_OPTION_{option.upper()}"


def _find_set_up(search: Search) -> Iterator[Found]:
    from pi_common.other_agents.set_up import NotImported, git_source, has_own_hooks, plugins_of, table_at

    yield from _find_servers(search)
    home = Path(search.env.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    folder = search.cwd / ".claude" if search.in_project else home
    settings = read_jsonc(folder / "settings.json")
    if has_own_hooks(settings):
        yield NotImported("the hooks in Claude Code's settings.json")
    known = table_at(settings, "extraKnownMarketplaces") | read_json(home / "plugins/known_marketplaces.json")
    markets = {}
    for name in known:
        source = table_at(known, name, "source")
        markets[name] = git_source(source.get("repo") or source.get("url"), source.get("ref"))
    enabled = [name for name, is_on in table_at(settings, "enabledPlugins").items() if is_on]
    yield from plugins_of(enabled, markets, home)


def _find_servers(search: Search) -> Iterator[Found]:
    """A project's servers are in its `.mcp.json`, and in what the user's `.claude.json` says of it."""
    from pi_common.other_agents.set_up import FoundServers, NotImported, table_at, words_at

    state = read_json(Path(search.env.get("CLAUDE_CONFIG_DIR") or Path.home()) / ".claude.json")
    about_project = table_at(state, "projects", str(search.cwd))
    in_file = table_at(read_jsonc(search.cwd / ".mcp.json"), "mcpServers")
    personal = table_at(about_project, "mcpServers")
    of_project = in_file | personal
    shared = in_file.keys() - personal.keys() if search.is_shared(search.cwd / ".mcp.json") else set()
    if not search.in_project:
        yield FoundServers(table_at(state, "mcpServers"), shared=shared)
        if of_project:
            yield NotImported(f"this project's servers ({', '.join(of_project)}): pass -l for those")
        return
    turned_off = words_at(about_project, "disabledMcpServers")
    turned_off += words_at(about_project, "disabledMcpjsonServers")
    for name in ("settings.json", "settings.local.json"):
        turned_off += words_at(read_jsonc(search.cwd / ".claude" / name), "disabledMcpjsonServers")
    yield FoundServers(of_project, turned_off, shared)


HOOKS = HookFormat(
    dialect="claude",
    events={name: name for name in _EVENTS.split()},
    tools=ToolNames(
        names={
            "bash": ("Bash",),
            "read": ("Read",),
            "write": ("Write", "apply_patch"),  # the second is Codex's, whose hooks are in this format
            "edit": ("Edit", "MultiEdit", "apply_patch"),
            "grep": ("Grep",),
            "find": ("Glob",),
            "ls": ("LS",),
            "subagent": ("Agent", "Task"),
        },
        arguments={
            "read": {"path": "file_path"},
            "write": {"path": "file_path"},
            "edit": {"path": "file_path", "oldText": "old_string", "newText": "new_string"},
            "grep": {"ignoreCase": "-i"},
            "subagent": {"task": "prompt", "agent": "subagent_type"},
        },
        mcp_tool="mcp__{server}__{tool}",
        plugin_mcp_tool="mcp__plugin_{plugin}_{server}__{tool}",
        in_milliseconds={"bash": "timeout"},
    ),
    default_seconds=600,
    shorter_defaults={"UserPromptSubmit": 30, "SessionEnd": 5},
    ticks_per_second=1,
    cannot_block=(
        "SessionStart",
        "SessionEnd",
        "PostCompact",
        "StopFailure",
        "SubagentStart",
        "Notification",
    ),
    result_keys=("stdout", "content"),
    start_sources={"new": "clear", "resume": "resume", "fork": "fork"},
    end_reasons={"new": "clear", "resume": "resume"},
    max_context_chars=10_000,
    starts_after_compaction=True,
)

_ARGUMENT = (
    r"(?P<escape>(?<!\\)\\)?"
    r"\$(?:ARGUMENTS\[(?P<index>\d{1,4})\]|ARGUMENTS|(?P<number>\d)(?!\d|[.,]\d)%s)"
)
COMMANDS = CommandFormat(
    suffix=".md",
    shell_line=r"(?ms)(?<!\S)!`([^`\n]+)`|^```![ \t]*\n(.*?)^```",
    argument=_ARGUMENT % "",
    named_argument=_ARGUMENT % r"|(?P<name>{names})\b",
    appended_label="ARGUMENTS: ",
    unused_fields=_unused_in_command,
    splits_arguments=True,
)


def _server(server: GatedServer) -> Table:
    return {"command": server.words[0], "args": server.words[1:]}


def _command(command: Command) -> Iterator[File]:
    text = command.text("$ARGUMENTS", lambda number: f"$ARGUMENTS[{number - 1}]")
    fields = {"description": command.description, "argument-hint": command.hint}
    yield File(f"{command.name}.md", with_frontmatter(fields, defused(text, _STARTS_A_SHELL_LINE)))


def _subagent(agent: Subagent) -> File:
    fields: Table = {"name": agent.name, "description": agent.description}
    if agent.own_fields:
        fields |= agent.own_fields
    elif agent.tools is not None:  # an empty field would give it every tool
        fields["tools"] = ", ".join(HOOKS.tools.names[tool][0] for tool in agent.tools) or "TodoWrite"
    return File(f"{agent.name}.md", with_frontmatter(fields, agent.prompt))


def _hooks(hooks: Sequence[GatedHook]) -> Iterator[Entry]:
    for hook in hooks:
        yield grouped_hook(hook.event, failing_closed(hook), hook.timeout)


_SETTINGS_FILES = (".claude/settings.json", ".claude/settings.local.json")
_RUN_BY_SETTINGS = """statusLine subagentStatusLine fileSuggestion apiKeyHelper awsAuthRefresh
awsCredentialExport gcpAuthRefresh otelHeadersHelper"""


def _locations(servers: Listing, *hooks: Listing) -> Locations:
    return Locations(
        skills=(".claude/skills",),
        commands=(".claude/commands",),
        agents=(".claude/agents",),
        servers=(servers,),
        hooks=(Listing((".claude/settings.json",), ("hooks",)), *hooks),
        rules=(".claude/CLAUDE.md", ".claude/rules/**/*.md", "CLAUDE.local.md"),
        programs=settings_in(_SETTINGS_FILES, *_RUN_BY_SETTINGS.split()),
        variables=settings_in(_SETTINGS_FILES, "env"),
    )


# Arguments are filled in first, and one that is empty may bring a `!` and its neighbours together.
_ANY_ARGUMENTS = r"(?:\$\w++(?:\[\d++\])?)*+"
_STARTS_A_SHELL_LINE = rf"(?<!\S){_ANY_ARGUMENTS}(?:!(?={_ANY_ARGUMENTS}`))|```(?={_ANY_ARGUMENTS}!)"
WRITER = Writer(
    id="claude",
    project=_locations(
        Listing((".mcp.json",), ("mcpServers",)),
        Listing((".claude/settings.local.json",), ("hooks",), is_written=False),
    ),
    home=_locations(Listing((".claude.json",), ("mcpServers",))),
    server=_server,
    command=_command,
    subagent=_subagent,
    events=HOOKS.events,
    hooks=_hooks,
    moved_by={".claude": ("CLAUDE_CONFIG_DIR", "."), ".claude.json": ("CLAUDE_CONFIG_DIR", ".claude.json")},
    first_step="trust the folder there, and approve its servers",
    built_in_agents=("explore", "plan", "general-purpose"),
    hides_skills=True,
    runs_in_skills=_STARTS_A_SHELL_LINE,
)


def answer(event: str, verdict: Verdict, fields: Json) -> Json:
    """Spell a verdict as Claude Code reads it."""
    general: Json = {"systemMessage": verdict.notice}
    specific: Json = {"additionalContext": verdict.context, "updatedInput": verdict.arguments}
    if event == GUARD_EVENT and (verdict.blocks is not None or verdict.asks):
        specific["permissionDecision"] = "ask" if verdict.blocks is None else "deny"
        specific["permissionDecisionReason"] = verdict.blocks or verdict.asks
    elif verdict.blocks is not None:
        general |= {"decision": "block", "reason": verdict.blocks}
    if verdict.result is not None and event == "PostToolUse":
        specific["updatedToolOutput"] = _in_shape_of(fields.get("tool_response"), verdict.result)
    if verdict.stops:
        general |= {"continue": False, "stopReason": verdict.blocks}
    if specific := without_empty(specific):
        general["hookSpecificOutput"] = {"hookEventName": event, **specific}
    return without_empty(general)


def _in_shape_of(response: object, text: str) -> object:
    """Put a text in place of a result's own. For a built-in tool, any other shape is ignored."""
    if isinstance(response, list):
        return [{"type": "text", "text": text}]
    if not isinstance(response, dict):
        return text
    if "stdout" in response:
        return response | {"stdout": text, "stderr": ""}
    key = next((key for key in ("content", "file") if key in response), None)
    return response | {key: _in_shape_of(response[key], text)} if key else text


CALLER = Caller(
    tools=HOOKS.tools.our_tools(),
    arguments=HOOKS.tools.our_arguments(),
    answer=answer,
    other_calls=lambda event, servers: None,
    can_ask=True,
    project_variable="CLAUDE_PROJECT_DIR",
)

AGENT = OtherAgent(
    name="Claude Code",
    files=AgentFiles(
        home_folders=(".claude", ".claude.json"),
        project_folders=(".claude",),
        project_files=(".mcp.json",),
        programs=(".local/share/claude",),
        folder_variables={"CLAUDE_CONFIG_DIR": "."},
    ),
    plugins=PluginFormat(
        manifests=(".claude-plugin/plugin.json",),
        hooks=HOOKS,
        commands=COMMANDS,
        prepare=_add_marketplace_entry,
        finish=_finish,
        usual={**USUAL_PLACES, "mcpServers": (".mcp.json",)},
        replacing=("commands", "agents"),
        nests_agents=True,
        needs_descriptions=False,
        has_hooks_in_skills=True,
        marketplaces=(_MARKETPLACE,),
    ),
    servers=ServerFormat(ticks_per_second=1000),
    placeholders=Placeholders(
        root=("CLAUDE_PLUGIN_ROOT",),
        data=("CLAUDE_PLUGIN_DATA",),
        project=("CLAUDE_PROJECT_DIR",),
        skill=("CLAUDE_SKILL_DIR",),
        session=("CLAUDE_SESSION_ID", "CLAUDE_CODE_SESSION_ID"),
    ),
    models={"anthropic": r"haiku|sonnet|opus|claude-[\w.-]+"},
    find_set_up=_find_set_up,
    writer=WRITER,
    caller=CALLER,
)
