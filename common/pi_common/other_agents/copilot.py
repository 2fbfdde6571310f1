"""GitHub Copilot. Only the places of its files are known."""

from pi_common.other_agents.interface import AgentFiles, OtherAgent

AGENT = OtherAgent(
    name="Copilot",
    files=AgentFiles(
        home_folders=(".copilot", ".config/github-copilot"),
        project_folders=(
            ".github/hooks",
            ".github/copilot",
            ".github/agents",
            ".github/skills",
            ".github/extensions",
        ),
        project_files=(".github/mcp.json", ".github/lsp.json"),
        folder_variables={"COPILOT_HOME": "."},
    ),
)
