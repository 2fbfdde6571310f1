"""Organisations, teams, people who sign in, review, more signatures, and who has what.

It only adds. A package from before is public, belongs to its owners and needs no review.
"""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, ForeignKey, LargeBinary, String, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    """Add the tables and columns that organisations need."""
    op.add_column("projects", Column("organisation", String))
    op.add_column("projects", Column("team", String))
    op.add_column("projects", Column("visibility", String, nullable=False, server_default="public"))
    op.create_index("ix_projects_organisation", "projects", ["organisation"])
    op.add_column("releases", Column("review", String))
    op.add_column("releases", Column("reviewer", String))
    op.add_column("releases", Column("review_note", Text))
    op.create_index("ix_releases_review", "releases", ["review"])
    op.add_column("files", Column("members", JSON(none_as_null=True)))
    op.add_column("tokens", Column("origin", String))
    op.create_table(
        "organisations",
        Column("name", String, primary_key=True),
        Column("prefixes", JSON, nullable=False),
        Column("visibility", String, nullable=False),
        Column("holds_releases", Boolean, nullable=False),
        Column("quota_mb", BigInteger, nullable=False),
        Column("is_main", Boolean, nullable=False),
        Column("policy", LargeBinary),
        Column("policy_bundle", LargeBinary),
    )
    op.create_table(
        "teams",
        Column("name", String, primary_key=True),
        Column("organisation", String, ForeignKey("organisations.name"), nullable=False),
        Column("roles", JSON, nullable=False),
        Column("groups", JSON, nullable=False),
        Column("members", JSON, nullable=False),
        Column("prefixes", JSON, nullable=False),
    )
    op.create_table(
        "users",
        Column("name", String, primary_key=True),
        Column("subject", String),
        Column("groups", JSON, nullable=False),
        Column("has_left", Boolean, nullable=False),
    )
    op.create_table(
        "signatures",
        Column("filename", String, ForeignKey("files.filename"), primary_key=True),
        Column("signer", String, primary_key=True),
        Column("issuer", String, primary_key=True),
        Column("role", String, nullable=False),
        Column("bundle", LargeBinary, nullable=False),
        Column("user", String, nullable=False),
        Column("added", BigInteger, nullable=False),
    )
    op.create_table(
        "keys",
        Column("name", String, primary_key=True),
        Column("pem", Text, nullable=False),
    )
    op.create_table(
        "downloads",
        Column("project", String, primary_key=True),
        Column("version", String, primary_key=True),
        Column("user", String, primary_key=True),
        Column("times", BigInteger, nullable=False),
        Column("last", BigInteger, nullable=False),
    )
    op.create_table(
        "installations",
        Column("user", String, primary_key=True),
        Column("machine", String, primary_key=True),
        Column("place", String, primary_key=True),
        Column("project", String, primary_key=True, index=True),
        Column("version", String, primary_key=True),
        Column("source", String, primary_key=True),
        Column("reported", BigInteger, nullable=False),
    )
