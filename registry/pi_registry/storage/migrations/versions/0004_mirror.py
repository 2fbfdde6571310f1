"""The mirror: releases that came from elsewhere, their parts, and the files of those. It only adds."""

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

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    """Add the mirror's three tables."""
    op.create_table(
        "mirrored",
        Column("serial", Integer, primary_key=True),
        Column("project", String, nullable=False),
        Column("version", String, nullable=False),
        Column("upstream", String, nullable=False, index=True),
        Column("refs", JSON, nullable=False),
        Column("followed", Text),
        Column("record", JSON, nullable=False),
        ForeignKeyConstraint(["project", "version"], ["releases.project", "releases.version"]),
        UniqueConstraint("project", "version"),
    )
    op.create_table(
        "mirror_parts",
        Column("id", Integer, primary_key=True),
        Column("release", Integer, ForeignKey("mirrored.serial"), nullable=False, index=True),
        Column("key", String, nullable=False, index=True),
        Column("package", String, nullable=False, index=True),
        Column("package_version", String, nullable=False),
        Column("filename", String, nullable=False),
        Column("python_index", String),
        Column("published", String),
        Column("is_public", Boolean, nullable=False),
        Column("signatures", JSON, nullable=False),
    )
    op.create_table(
        "mirror_files",
        Column("key", String, primary_key=True),
        Column("sha256", String, nullable=False),
        Column("size", BigInteger, nullable=False),
        Column("user", String, nullable=False),
        Column("organisation", String),
        Column("core_metadata", LargeBinary),
        Column("is_runtime", Boolean, nullable=False),
    )
