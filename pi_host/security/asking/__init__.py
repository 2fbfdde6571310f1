"""Asking at the moment of need: a denial becomes a question, or else a command that would allow it."""
