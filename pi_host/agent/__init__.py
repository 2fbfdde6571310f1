"""AgentSession: the kernel joined to settings, models, plugins and resources."""
