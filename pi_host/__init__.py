"""A coding agent with a small kernel and plugins for the rest."""
