"""The commands that run the agent, and those that set up its models."""
