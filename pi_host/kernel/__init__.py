"""The loop, the session tree, tool invocation and events. Knows no provider, tool or UI."""
