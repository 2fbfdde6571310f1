"""Cursor. Only the places of its files are known."""

from pi_common.other_agents.interface import AgentFiles, OtherAgent

AGENT = OtherAgent(
    name="Cursor",
    files=AgentFiles(
        home_folders=(".cursor", ".config/cursor", ".config/Cursor"),
        project_folders=(".cursor",),
        programs=(".local/share/cursor-agent",),
        folder_variables={"CURSOR_CONFIG_DIR": "."},
    ),
)
