"""`pi-host mcp serve`: one MCP server, on the standard streams of whichever agent started it."""
