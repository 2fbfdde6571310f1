"""OpenCode. Only the places of its files are known."""

from pi_common.other_agents.interface import AgentFiles, OtherAgent

AGENT = OtherAgent(
    name="OpenCode",
    files=AgentFiles(
        home_folders=(".opencode", ".config/opencode", ".local/share/opencode"),
        project_folders=(".opencode",),
        project_files=("opencode.json", "opencode.jsonc"),
        caches=(".cache/opencode",),
        folder_variables={"OPENCODE_CONFIG_DIR": "."},
        file_variables=("OPENCODE_CONFIG",),
    ),
)
