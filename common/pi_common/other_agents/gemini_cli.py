"""Gemini CLI. It calls a plugin an extension, and counts time in milliseconds."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pi_common.frontmatter import with_frontmatter
from pi_common.other_agents.calling import Call, Caller, Json, Verdict, mcp_call, without_empty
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
    SHARED_SKILLS,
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
from pi_sdk.errors import PiError
from pi_sdk.files import read_json, read_jsonc
from pi_sdk.text import read_text

if TYPE_CHECKING:
    from pi_common.other_agents.parts import Parts
    from pi_common.other_agents.set_up import Found, FoundPlugin, Search

_MANIFEST = "gemini-extension.json"


def _read_command(path: Path) -> dict[str, Any]:
    from pi_common.manifest import parse_toml

    fields = parse_toml(read_text(path), str(path))
    if not isinstance(fields.get("prompt"), str):
        raise PiError(f"{path}: it has no `prompt`")
    return fields


def _unused_in_command(text: str) -> list[str]:
    return ["@{file}"] if "@{" in text else []


def _finish(parts: Parts) -> None:
    from pi_common.left_out import Omission

    usual = [] if "contextFileName" in parts.manifest else ["GEMINI.md"]
    parts.context = parts.paths("contextFileName", *usual)
    if any(re.search(r"^@\S+\.md\b", read_text(file), re.M) for file in parts.context if file.is_file()):
        parts.leave_out(Omission.CONTEXT_IMPORTS)
    if parts.has("excludeTools"):
        parts.leave_out(Omission.RULES, "excludeTools")
    if parts.has("policies", "policies"):
        parts.leave_out(Omission.RULES, "policies")
    for each in parts.values("settings"):
        fields = each if isinstance(each, dict) else {}
        variable = str(fields.get("envVar", ""))
        description = str(fields.get("description") or fields.get("name") or "")
        kind = "secret" if fields.get("sensitive") else "string"
        parts.declare(variable, {"type": kind, "description": description, "variable": variable})
    if parts.has("plan"):
        parts.leave_out(Omission.FEATURE, "folder for plans")
    if parts.has("themes"):
        parts.leave_out(Omission.FEATURE, "themes")


def _find_set_up(search: Search) -> Iterator[Found]:
    from pi_common.other_agents.set_up import FoundServers, NotImported, has_own_hooks, table_at, words_at

    users_base = Path(search.env.get("GEMINI_CLI_HOME") or Path.home())
    home = (search.cwd if search.in_project else users_base) / ".gemini"
    rules = read_json(home / "extensions/extension-enablement.json")
    for extension in _installed_extensions(home / "extensions"):
        overrides = words_at(table_at(rules, extension.name), "overrides")
        if overrides and overrides[-1].startswith("!"):
            yield NotImported(f"the extension {extension.name}: it is turned off in Gemini CLI")
        else:
            yield extension
    settings = read_jsonc(home / "settings.json")
    servers = table_at(settings, "mcpServers")
    lists = table_at(settings, "mcp")
    allowed = words_at(lists, "allowed") or servers
    turned_off = [*words_at(lists, "excluded"), *(servers.keys() - allowed)]
    yield FoundServers(servers, turned_off, servers if search.is_shared(home / "settings.json") else ())
    if has_own_hooks(settings):
        yield NotImported("the hooks in Gemini CLI's settings.json")


def _installed_extensions(folder: Path) -> Iterator[FoundPlugin]:
    from pi_common.other_agents.set_up import FoundPlugin, git_source

    for path in sorted(folder.glob("*/")):
        about = read_json(path / ".gemini-extension-install.json")
        repository = git_source(about.get("source"), about.get("ref"))
        if repository and about.get("type") in ("git", "github-release"):
            yield FoundPlugin(path.name, repository)
        elif about.get("type") == "link":
            yield FoundPlugin(path.name, str(about.get("source")))
        elif (path / _MANIFEST).is_file():
            yield FoundPlugin(path.name, str(path))


HOOKS = HookFormat(
    dialect="gemini",
    events={
        "BeforeTool": "PreToolUse",
        "AfterTool": "PostToolUse",
        "BeforeAgent": "UserPromptSubmit",
        "AfterAgent": "Stop",
        "SessionStart": "SessionStart",
        "SessionEnd": "SessionEnd",
        "PreCompress": "PreCompact",
    },
    tools=ToolNames(
        names={
            "bash": ("run_shell_command",),
            "read": ("read_file",),
            "write": ("write_file",),
            "edit": ("replace",),
            "grep": ("grep_search", "search_file_content"),
            "find": ("glob",),
            "ls": ("list_directory",),
        },
        arguments={
            "read": {"path": "file_path"},
            "write": {"path": "file_path"},
            "edit": {"path": "file_path", "oldText": "old_string", "newText": "new_string"},
            "grep": {"path": "dir_path"},
            "find": {"path": "dir_path"},
            "ls": {"path": "dir_path"},
        },
        mcp_tool="mcp_{server}_{tool}",
        plugin_mcp_tool="mcp_{server}_{tool}",
    ),
    default_seconds=60,
    shorter_defaults={"SessionEnd": 5},
    ticks_per_second=1000,
    cannot_block=("SessionStart", "SessionEnd", "PreCompress"),
    result_keys=("llmContent", "returnDisplay"),
    start_sources={"new": "clear", "resume": "resume", "fork": "resume"},
    end_reasons={"new": "clear", "quit": "exit"},
    max_context_chars=100_000,  # Gemini CLI sets none
    tool_matchers_are_regex=True,
    higher_codes_block=True,
    reads_answers_loosely=True,
    merges_arguments=True,
    block_withholds_result=True,
)

COMMANDS = CommandFormat(
    suffix=".toml",
    shell_line=r"!\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})+)\}",
    argument=r"\{\{args\}\}",
    appended_label="",
    unused_fields=_unused_in_command,
    read_fields=_read_command,
)


# It keeps a variable with one of these words in its name from a server, unless that begins with the prefix.
_SECRET_NAME = r"(?i)TOKEN|SECRET|PASSWORD|PASSWD|KEY|AUTH|CREDENTIAL|CREDS|PRIVATE|CERT"
_CA_FILES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS")  # which few users set
_PASSED_PREFIX = "GEMINI_CLI_"


def _server(server: GatedServer) -> Table:
    """No secret is asked for as `$NAME`, since `gemini mcp add` saves that with its value in its place.

    `${NAME-}` is filled in only as the server starts. Other variables pass by themselves.
    """
    env = {name: f"${{{_PASSED_PREFIX}{name}-}}" for name in _withheld_from(server)}
    entry: Table = {"command": server.words[0], "args": server.words[1:]}
    return entry | {"env": env} if env else entry


def _withheld_from(server: GatedServer) -> list[str]:
    return [name for name in server.variables if re.search(_SECRET_NAME, name)]


def _about_server(server: GatedServer) -> str:
    secrets = [name for name in _withheld_from(server) if name not in _CA_FILES]
    names = ", ".join(f"{name} as {_PASSED_PREFIX}{name}" for name in secrets)
    return names and f"set {names}, which all that it starts can then read. It passes on no other secret"


def _command(command: Command) -> Iterator[File]:
    import tomli_w

    # It would run what follows `!{`, and read the file after `@{`.
    text = defused(command.text("{{args}}"), r"[!@](?=\{)")
    fields = {"description": command.description, "prompt": text}
    yield File(f"{command.name}.toml", tomli_w.dumps(fields, multiline_strings=True))


def _subagent(agent: Subagent) -> File:
    fields: Table = {"name": agent.name, "description": agent.description}
    if agent.own_fields:
        fields |= {key: value for key, value in agent.own_fields.items() if key in ("tools", "model")}
    elif agent.tools is not None:
        fields["tools"] = [HOOKS.tools.names[tool][0] for tool in agent.tools if tool in HOOKS.tools.names]
    return File(f"{agent.name}.md", with_frontmatter(fields, agent.prompt))


def _hooks(hooks: Sequence[GatedHook]) -> Iterator[Entry]:
    for hook in hooks:
        timeout = hook.timeout * HOOKS.ticks_per_second
        yield grouped_hook(WRITER.events[hook.event], failing_closed(hook), timeout)


_LOCATIONS = Locations(
    skills=(SHARED_SKILLS, ".gemini/skills"),
    commands=(".gemini/commands",),
    agents=(".gemini/agents",),
    servers=(Listing((".gemini/settings.json",), ("mcpServers",)),),
    hooks=(Listing((".gemini/settings.json",), ("hooks",)),),
    rules=("GEMINI.md", ".gemini/GEMINI.md"),
    programs=settings_in(
        (".gemini/settings.json",), "tools.discoveryCommand", "tools.callCommand", "mcp.serverCommand"
    ),
)
WRITER: Writer = Writer(
    id="gemini",
    project=_LOCATIONS,
    home=_LOCATIONS._replace(code=(".gemini/extensions",)),
    server=_server,
    about_server=_about_server,
    command=_command,
    subagent=_subagent,
    events={common: own for own, common in HOOKS.events.items()},
    hooks=_hooks,
    moved_by={".gemini": ("GEMINI_CLI_HOME", ".gemini")},
    first_step="trust the folder there, and start it at the project's top. Elsewhere it has no guards",
    built_in_agents=("codebase_investigator", "cli_help", "generalist", "browser_agent"),
)


def _other_calls(event: Json, servers: Sequence[str]) -> list[Call] | None:
    about = event.get("mcp_context")
    return [mcp_call(about["server_name"], about["tool_name"], event)] if isinstance(about, dict) else None


def _answer(event: str, verdict: Verdict, fields: Json) -> Json:
    answer: Json = {"systemMessage": verdict.notice}
    if verdict.result is not None:  # the reason of a denial takes the place of the result
        reason = f"{verdict.result}\n\n{verdict.context}".strip()
        answer |= {"decision": "deny", "reason": reason or "(no output)"}
    elif verdict.blocks is not None:
        answer |= {"decision": "deny", "reason": verdict.blocks}
    if verdict.stops:
        answer |= {"continue": False, "stopReason": verdict.blocks}
    if specific := without_empty({"additionalContext": verdict.context, "tool_input": verdict.arguments}):
        answer["hookSpecificOutput"] = {"hookEventName": WRITER.events.get(event), **specific}
    return without_empty(answer)


CALLER = Caller(
    tools=HOOKS.tools.our_tools(),
    arguments=HOOKS.tools.our_arguments(),
    answer=_answer,
    other_calls=_other_calls,
    can_ask=False,  # its reference has no such decision
    blocking_code=0,  # with any other it blocks too, and tells the user that the hook has failed
)

AGENT = OtherAgent(
    name="Gemini CLI",
    files=AgentFiles(
        home_folders=(".gemini",),
        project_folders=(".gemini",),
        folder_variables={"GEMINI_CLI_HOME": ".gemini"},
        file_variables=("GEMINI_CLI_SYSTEM_SETTINGS_PATH",),
    ),
    plugins=PluginFormat(
        manifests=(_MANIFEST,),
        hooks=HOOKS,
        commands=COMMANDS,
        finish=_finish,
        usual=USUAL_PLACES,
    ),
    servers=ServerFormat(ticks_per_second=1000),
    placeholders=Placeholders(
        root=("extensionPath",),
        project=("GEMINI_PROJECT_DIR", "GEMINI_CWD", "workspacePath"),
        session=("GEMINI_SESSION_ID",),
        separator=("/", "pathSeparator"),
    ),
    models={"google": r"gemini-[\w.-]+"},
    find_set_up=_find_set_up,
    writer=WRITER,
    caller=CALLER,
)
