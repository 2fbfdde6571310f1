"""Every setting: its type, its default and its meaning. Keys that are not here are kept, and ignored."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pi_sdk.files import read_json
from pi_sdk.messages import ThinkingLevel
from pi_sdk.parsing import Amount, Count, Matching, Section, StrictSection, Within, about, check, section

THINKING_LEVELS = get_args(ThinkingLevel)
USER_ONLY = ("defaultProjectTrust", "httpProxy", "mcpRegistry")
QueueMode = Literal["one-at-a-time", "all"]
Number = Annotated[float, Within(allow_inf_nan=False)]
RulePattern = Annotated[str, Matching(r"\S", "text that is not empty. To mean any, leave it out")]
ToolPattern = Annotated[
    str,
    Matching(
        r"^\s*[\w*?\[\]!-]+\s*$",
        'one name or glob, as in {"tool": "bash", "command": "rm *", "action": "deny"}',
    ),
]
Patience = Amount | Literal["disabled"]


@section
class CompactionOverride(Section):
    reserve_tokens: Count | None = None
    keep_recent_tokens: Count | None = None


@section
class Compaction(Section):
    enabled: bool = about(True, "Summarise older messages when the context is full")
    reserve_tokens: Count = about(16_384, "Tokens of the window to keep free")
    keep_recent_tokens: Count = about(20_000, "Tokens of recent messages that are never summarised")
    model_overrides: dict[str, CompactionOverride] = about({}, "Other numbers, by provider/id")


@section
class ProviderRetry(Section):
    max_retries: Patience = about(0, "Retries of a request that nobody is told of")
    max_retry_delay_ms: Patience = about(60_000, "Give up if a server asks for a longer wait")
    timeout_ms: Patience | None = about(None, "In place of httpIdleTimeoutMs")


@section
class RetrySettings(Section):
    enabled: bool = about(True, "Try again after a failure that may pass")
    max_retries: Patience = about(3, "How often")
    base_delay_ms: Patience = about(2000, "The first wait, which doubles each time")
    max_agent_delay_ms: Patience = about(60_000, "The longest wait")
    provider: ProviderRetry = ProviderRetry()


@section
class Images(Section):
    auto_resize: bool = about(True, "Shrink large images")
    block_images: bool = about(False, "Send no image to a model")


@section
class BudgetSettings(Section):
    cost: Amount | None = about(None, "Stop a run at this many US dollars")
    tokens: Count | None = about(None, "Stop a run at this many tokens")
    turns: Count | None = about(None, "Stop a run after this many turns")
    seconds: Amount | None = about(None, "Abort a run after this long")


@section
class SandboxSettings(Section):
    enabled: bool = about(False, "Confine bash and the file tools to the workspace")
    backend: str | None = about(None, "The mechanism, or a package's back end")
    allow_hosts: list[str] = about([], "Hosts that the sandbox may reach")
    paths: list[str] = about([], "More paths that it may use")
    env: list[str] = about([], "Variables that it is given")


@section
class ToolRule(StrictSection):
    """One rule of `toolPolicy`. A `path` or `command` that is left out matches any."""

    action: Literal["allow", "ask", "deny"]
    tool: ToolPattern = "*"
    path: RulePattern = ""
    command: RulePattern = ""


@section
class TerminalSettings(Section):
    show_images: bool = about(True, "Draw images where the terminal can")
    images: Literal["auto", "kitty", "iterm2", False] = about("auto", "How to draw them")
    image_width_cells: Number = about(60, "Their greatest width, in columns")
    keep_scrollback: bool = about(False, "Never clear the scrollback when the window narrows")


@section
class BranchSummary(Section):
    skip_prompt: bool = about(False, "Leave a branch without being asked about a summary")


@section
class Settings(Section):
    theme: str = about("system", "The terminal's colours: a name, or LIGHT/DARK")
    default_provider: str | None = about(None, "The provider to start with")
    default_model: str | None = about(None, "The model to start with")
    enabled_models: list[str] = about([], "The models to cycle through")
    default_thinking_level: ThinkingLevel = about("medium", "How hard a model thinks")
    model_thinking_levels: dict[str, ThinkingLevel] = about({}, "The same, by provider/id")
    thinking_budgets: dict[str, Any] = about({}, "Tokens of thinking for each level")
    hide_thinking_block: bool = about(False, "Do not show thinking")
    steering_mode: QueueMode = about("one-at-a-time", "How messages typed during a turn go in")
    follow_up_mode: QueueMode = about("one-at-a-time", "How follow-up messages go in")
    compaction: Compaction = Compaction()
    retry: RetrySettings = RetrySettings()
    images: Images = Images()
    budget: BudgetSettings = BudgetSettings()
    sandbox: SandboxSettings = SandboxSettings()
    tool_policy: list[ToolRule] | None = about(None, "Rules on which calls may run")
    default_tools: list[str] | None = about(None, "The tools that are on: names, or +name and -name")
    default_project_trust: Literal["ask", "always", "never"] = about(
        "ask", "Whether a new project is trusted"
    )
    shell_path: str | None = about(None, "The shell, in place of bash")
    shell_command_prefix: str | None = about(None, "A line to run before each command")
    http_proxy: str | None = about(None, "The proxy, unless the environment names one")
    http_idle_timeout_ms: Patience = about(300_000, "The silence allowed to a model server")
    mcp_registry: str | None = about(None, "The URL of the MCP registry that `pi search` asks, or off")
    session_dir: str | None = about(None, "Where sessions are kept")
    session_store: str | None = about(None, "The URL of a package's store, to keep them in instead")
    extensions: list[str] = about([], "More extensions; -builtin:NAME turns a built-in off")
    skills: list[str] = about([], "More skills")
    prompts: list[str] = about([], "More prompt templates")
    themes: list[str] = about([], "More themes")
    package_config: dict[str, dict[str, Any] | None] = about({}, "Each package's own settings")
    enable_skill_commands: bool = about(True, "Offer /skill:NAME")
    extension_timeout_ms: Count = about(30_000, "The silence allowed to a hook; 0 is no limit")
    tool_timeout_ms: Count = about(600_000, "The silence allowed to an extension's tool; 0 is no limit")
    worker_memory_mb: Count = about(1024, "Memory for each isolated package")
    quiet_startup: bool | str = about(False, "Do not list what was loaded")
    terminal: TerminalSettings = TerminalSettings()
    external_editor: str | None = about(None, "The editor for long prompts, in place of $VISUAL")
    autocomplete_max_visible: Count = about(5, "Rows of completions")
    double_escape_action: Literal["tree", "fork", "none"] = about("tree", "What pressing Escape twice opens")
    tree_filter_mode: Literal["default", "no-tools", "user-only", "labeled-only", "all"] = about(
        "default", "What /tree shows at first"
    )
    branch_summary: BranchSummary = BranchSummary()


def whole(patience: float | str) -> int:
    return 0 if isinstance(patience, str) else int(patience)


def read_settings(path: Path, cache_dir: Path) -> dict[str, Any]:
    """Read and check one settings.json. A missing file gives no settings."""
    settings = read_json(path)
    if isinstance(skills := settings.get("skills"), dict):  # these two are older forms that Pi still reads
        settings = {"enableSkillCommands": skills.get("enableSkillCommands")} | settings
        settings["skills"] = skills.get("customDirectories")
    found = check(Settings, {"steeringMode": settings.get("queueMode")} | settings, str(path), cache_dir)
    if packages := found.get("packageConfig"):  # null is unset here too, and leaves the layer below as it is
        found["packageConfig"] = {
            name: {key: value for key, value in config.items() if value is not None}
            for name, config in packages.items()
            if config is not None
        }
    return dict(found)


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in over.items():
        both_objects = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both_objects else value
    return result
