"""Full-text search, and the people whom an organisation has removed.

It only adds. The packages that are there already are indexed at once.
"""

from alembic import op
from sqlalchemy import Column, ForeignKey, String

revision = "0003"
down_revision = "0002"

_SQLITE = (
    """CREATE VIRTUAL TABLE word_stems
       USING fts5(name UNINDEXED, words, tokenize = 'porter unicode61 remove_diacritics 0')""",
    "INSERT INTO word_stems SELECT name, words FROM projects WHERE words IS NOT NULL",
    """CREATE TRIGGER word_stems_insert AFTER INSERT ON projects WHEN new.words IS NOT NULL BEGIN
           INSERT INTO word_stems VALUES (new.name, new.words);
       END""",
    # Finding a row by its name reads the whole table, so that is done only where there is one.
    """CREATE TRIGGER word_stems_update AFTER UPDATE OF words ON projects
       WHEN old.words IS NOT new.words BEGIN
           DELETE FROM word_stems WHERE old.words IS NOT NULL AND name = old.name;
           INSERT INTO word_stems SELECT new.name, new.words WHERE new.words IS NOT NULL;
       END""",
)
_POSTGRESQL = (
    # With its punctuation, `git/branch` would be kept whole, as a path.
    """ALTER TABLE projects ADD COLUMN word_stems tsvector GENERATED ALWAYS AS
       (to_tsvector('english', regexp_replace(words, '[[:punct:]]', ' ', 'g'))) STORED""",
    "CREATE INDEX word_stems_index ON projects USING gin (word_stems)",
)


def upgrade() -> None:
    """Add the full-text index and the table of leavers."""
    connection = op.get_bind()
    for statement in _SQLITE if connection.dialect.name == "sqlite" else _POSTGRESQL:
        connection.exec_driver_sql(statement)
    op.create_table(
        "leavers",
        Column("user", String, primary_key=True),
        Column("organisation", String, ForeignKey("organisations.name"), primary_key=True),
    )
