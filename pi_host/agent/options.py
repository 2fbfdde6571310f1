"""Everything that the command line, or a program that embeds the agent, can choose."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from pi_sdk import ThinkingLevel


class Options(TypedDict, total=False):
    """Each is named after its flag. `settings`, `plugins` and `flags` take the place of files and of argv."""

    cwd: str | Path
    agent_dir: str | Path
    approve: bool | None
    settings: Mapping[str, Any]  # laid over the settings files
    plugins: Sequence[object]  # modules or objects with hooks
    flags: Mapping[str, str | bool]  # values for the flags that extensions declare

    model: str
    provider: str
    api_key: str
    thinking: ThinkingLevel
    models: Sequence[str]

    system_prompt: str
    append_system_prompt: Sequence[str]
    tools: Sequence[str]
    exclude_tools: Sequence[str]
    no_tools: bool
    no_builtin_tools: bool

    extensions: Sequence[str | Path]
    skills: Sequence[str | Path]
    prompt_templates: Sequence[str | Path]
    themes: Sequence[str | Path]
    no_extensions: bool
    no_skills: bool
    no_prompt_templates: bool
    no_themes: bool
    no_context_files: bool

    session: str | Path
    session_id: str
    session_dir: str | Path
    fork: str | Path
    continue_recent: bool
    no_session: bool
    name: str
