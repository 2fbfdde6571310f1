"""The first schema."""

import secrets

from alembic import op
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    ForeignKeyConstraint,
    Integer,
    LargeBinary,
    String,
    Text,
    UniqueConstraint,
)

revision = "0001"
down_revision = None


def upgrade() -> None:
    """Create the first schema."""
    state = op.create_table(
        "state",
        Column("id", String, primary_key=True),
        Column("generation", BigInteger, nullable=False),
    )
    op.create_table(
        "projects",
        Column("name", String, primary_key=True),
        Column("skeleton", String, nullable=False, unique=True),
        Column("deprecated", Text),
        Column("version", String),
        Column("summary", Text),
        Column("kinds", String),
        Column("words", Text),
        Column("signed", Boolean),
        Column("updated", BigInteger),
    )
    op.create_table(
        "owners",
        Column("project", String, ForeignKey("projects.name"), primary_key=True),
        Column("user", String, primary_key=True),
    )
    op.create_table(
        "prefixes",
        Column("prefix", String, primary_key=True),
        Column("user", String, primary_key=True),
    )
    op.create_table(
        "releases",
        Column("project", String, ForeignKey("projects.name"), primary_key=True),
        Column("version", String, primary_key=True),
        Column("about", JSON, nullable=False),
        Column("contents", JSON(none_as_null=True)),
        Column("yanked", Text),
        Column("published", BigInteger, nullable=False),
    )
    op.create_table(
        "files",
        Column("filename", String, primary_key=True),
        Column("project", String, nullable=False),
        Column("version", String, nullable=False),
        Column("variant", String, nullable=False),
        Column("sha256", String, nullable=False),
        Column("size", BigInteger, nullable=False),
        Column("requires_python", String),
        Column("metadata_sha256", String),
        Column("core_metadata", LargeBinary),
        Column("bundle", LargeBinary),
        Column("provenance", LargeBinary),
        Column("signers", JSON, nullable=False),
        Column("user", String, nullable=False),
        Column("published", BigInteger, nullable=False),
        ForeignKeyConstraint(["project", "version"], ["releases.project", "releases.version"]),
        UniqueConstraint("project", "version", "variant"),
    )
    op.create_table(
        "advisories",
        Column("project", String, ForeignKey("projects.name"), primary_key=True),
        Column("id", String, primary_key=True),
        Column("record", JSON, nullable=False),
    )
    op.create_table(
        "tokens",
        Column("id", String, primary_key=True),
        Column("sha256", String, nullable=False, unique=True),
        Column("user", String, nullable=False, index=True),
        Column("scopes", JSON, nullable=False),
        Column("packages", JSON, nullable=False),
        Column("expires", BigInteger, nullable=False),
        Column("revoked", Boolean, nullable=False),
    )
    op.create_table(
        "publishers",
        Column("id", String, primary_key=True),
        Column("project", String, nullable=False, index=True),
        Column("user", String, nullable=False),
        Column("issuer", String, nullable=False, index=True),
        Column("claims", JSON, nullable=False),
    )
    op.create_table(
        "spent_identities",
        Column("sha256", String, primary_key=True),
        Column("expires", BigInteger, nullable=False),
    )
    op.create_table(
        "events",
        Column("id", Integer, primary_key=True),
        Column("time", BigInteger, nullable=False),
        Column("action", String, nullable=False),
        Column("project", String, index=True),
        Column("user", String, nullable=False),
        Column("token", String),
        Column("address", String),
        Column("details", JSON, nullable=False),
    )
    op.bulk_insert(state, [{"id": secrets.token_hex(16), "generation": 0}])
