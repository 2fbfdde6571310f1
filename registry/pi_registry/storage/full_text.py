"""The database's own full-text search over `projects.words`, which knows the forms of English words.

The database keeps the index up to date by itself, so it is not among the `tables`. On SQLite it is an FTS5
table that triggers fill, and on PostgreSQL a generated column.
"""

import re

from sqlalchemy import ColumnElement, Connection, column, func, literal_column, select, table

from pi_registry.storage.tables import projects

NAME = "word_stems"  # of the table or column, and the start of the names of all that belongs to it
_ON_SQLITE = table(NAME, column("name"), column("words"))
_ON_POSTGRESQL = table("projects", column("name"), column(NAME)).alias("stemmed")


def has_form_of(db: Connection, word: str) -> ColumnElement[bool]:
    """Return the SQL condition for the packages that have a word in any form: "branch" for "branches"."""
    parts = re.sub(r"[\W_]+", " ", word)  # so that nothing in it is read as an operator
    if db.dialect.name == "sqlite":
        found = select(_ON_SQLITE.c.name).where(_ON_SQLITE.c.words.match(f'"{parts}"'))
    else:
        query = func.phraseto_tsquery(literal_column("'english'"), parts)
        found = select(_ON_POSTGRESQL.c.name).where(_ON_POSTGRESQL.c[NAME].bool_op("@@")(query))
    return projects.c.name.in_(found)
