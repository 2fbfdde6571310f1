"""Skills, prompt templates, themes and context files."""
