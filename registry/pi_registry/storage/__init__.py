"""Where the registry keeps things: the database, its schema and migrations, and the published files."""
