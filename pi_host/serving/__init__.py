"""Running a scope's MCP servers and hooks for another agent, through the gate and under their grants."""
