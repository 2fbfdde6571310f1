"""One reader for each language. Each parses a file's text, and tells an `Observer` what it does."""
