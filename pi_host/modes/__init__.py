"""Views of an AgentSession. None has agent logic of its own."""
