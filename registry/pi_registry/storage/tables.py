"""The schema. A change here needs a file in migrations/versions. Times are seconds since the epoch."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    ForeignKeyConstraint,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    UniqueConstraint,
)

metadata = MetaData()

# One row: the registry's identity, and a count of its changes.
state = Table(
    "state",
    metadata,
    Column("id", String, primary_key=True),
    Column("generation", BigInteger, nullable=False),
)
projects = Table(
    "projects",
    metadata,
    Column("name", String, primary_key=True),
    Column("skeleton", String, nullable=False, unique=True),
    Column("deprecated", Text),
    # These six repeat the latest release that is out, for search. `full_text` indexes `words`.
    Column("version", String),
    Column("summary", Text),
    Column("kinds", String),
    Column("words", Text),
    Column("signed", Boolean),
    Column("updated", BigInteger),
    Column("organisation", String, index=True),
    Column("team", String),
    Column("visibility", String, nullable=False, server_default="public"),
)
owners = Table(
    "owners",
    metadata,
    Column("project", String, ForeignKey("projects.name"), primary_key=True),
    Column("user", String, primary_key=True),
)
prefixes = Table(
    "prefixes",
    metadata,
    Column("prefix", String, primary_key=True),
    Column("user", String, primary_key=True),
)
releases = Table(
    "releases",
    metadata,
    Column("project", String, ForeignKey("projects.name"), primary_key=True),
    Column("version", String, primary_key=True),
    Column("about", JSON, nullable=False),
    Column("contents", JSON(none_as_null=True)),
    Column("yanked", Text),
    Column("published", BigInteger, nullable=False),
    Column("review", String, index=True),  # held, approved or rejected; null if it needed none
    Column("reviewer", String),
    Column("review_note", Text),
)
files = Table(
    "files",
    metadata,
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
    Column("members", JSON(none_as_null=True)),  # path -> size, SHA-256, is executable; null until wanted
    ForeignKeyConstraint(["project", "version"], ["releases.project", "releases.version"]),
    UniqueConstraint("project", "version", "variant"),
)
advisories = Table(
    "advisories",
    metadata,
    Column("project", String, ForeignKey("projects.name"), primary_key=True),
    Column("id", String, primary_key=True),
    Column("record", JSON, nullable=False),
)
tokens = Table(
    "tokens",
    metadata,
    Column("id", String, primary_key=True),
    Column("sha256", String, nullable=False, unique=True),
    Column("user", String, nullable=False, index=True),
    Column("scopes", JSON, nullable=False),
    Column("packages", JSON, nullable=False),
    Column("expires", BigInteger, nullable=False),
    Column("revoked", Boolean, nullable=False),
    Column("origin", String),  # browser or login, if it came from a sign-in
)
publishers = Table(
    "publishers",
    metadata,
    Column("id", String, primary_key=True),
    Column("project", String, nullable=False, index=True),
    Column("user", String, nullable=False),
    Column("issuer", String, nullable=False, index=True),
    Column("claims", JSON, nullable=False),
)
spent_identities = Table(
    "spent_identities",
    metadata,
    Column("sha256", String, primary_key=True),
    Column("expires", BigInteger, nullable=False),
)
events = Table(
    "events",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("time", BigInteger, nullable=False),
    Column("action", String, nullable=False),
    Column("project", String, index=True),
    Column("user", String, nullable=False),
    Column("token", String),
    Column("address", String),
    Column("details", JSON, nullable=False),
)
organisations = Table(
    "organisations",
    metadata,
    Column("name", String, primary_key=True),
    Column("prefixes", JSON, nullable=False),
    Column("visibility", String, nullable=False),
    Column("holds_releases", Boolean, nullable=False),
    Column("quota_mb", BigInteger, nullable=False),  # 0 is no limit
    Column("is_main", Boolean, nullable=False),  # its policy is also /policy.json
    Column("policy", LargeBinary),
    Column("policy_bundle", LargeBinary),
)
teams = Table(
    "teams",
    metadata,
    Column("name", String, primary_key=True),
    Column("organisation", String, ForeignKey("organisations.name"), nullable=False),
    Column("roles", JSON, nullable=False),
    Column("groups", JSON, nullable=False),
    Column("members", JSON, nullable=False),
    Column("prefixes", JSON, nullable=False),
)
users = Table(
    "users",
    metadata,
    Column("name", String, primary_key=True),
    Column("subject", String),  # the provider and its id for them
    Column("groups", JSON, nullable=False),
    Column("has_left", Boolean, nullable=False),
)
# Those whom an organisation has removed. They are in none of its teams, whatever their groups.
leavers = Table(
    "leavers",
    metadata,
    Column("user", String, primary_key=True),
    Column("organisation", String, ForeignKey("organisations.name"), primary_key=True),
)
signatures = Table(
    "signatures",
    metadata,
    Column("filename", String, ForeignKey("files.filename"), primary_key=True),
    Column("signer", String, primary_key=True),
    Column("issuer", String, primary_key=True),  # empty for a key
    Column("role", String, nullable=False),
    Column("bundle", LargeBinary, nullable=False),
    Column("user", String, nullable=False),
    Column("added", BigInteger, nullable=False),
)
keys = Table(
    "keys",
    metadata,
    Column("name", String, primary_key=True),
    Column("pem", Text, nullable=False),
)
downloads = Table(
    "downloads",
    metadata,
    Column("project", String, primary_key=True),
    Column("version", String, primary_key=True),
    Column("user", String, primary_key=True),
    Column("times", BigInteger, nullable=False),
    Column("last", BigInteger, nullable=False),
)
installations = Table(
    "installations",
    metadata,
    Column("user", String, primary_key=True),
    Column("machine", String, primary_key=True),
    Column("place", String, primary_key=True),
    Column("project", String, primary_key=True, index=True),
    Column("version", String, primary_key=True),
    Column("source", String, primary_key=True),
    Column("reported", BigInteger, nullable=False),
)
# What a release that was mirrored from elsewhere has besides its row in `releases`. Its project is an id.
mirrored = Table(
    "mirrored",
    metadata,
    Column("serial", Integer, primary_key=True),  # the order in which releases were mirrored
    Column("project", String, nullable=False),
    Column("version", String, nullable=False),
    Column("upstream", String, nullable=False, index=True),  # its version or commit at its source
    Column("refs", JSON, nullable=False),  # as `MirroredRelease.refs`; these two change after its review
    Column("followed", Text),  # one source a line
    Column("record", JSON, nullable=False),  # a `MirroredRelease`, whose signatures are with its parts
    ForeignKeyConstraint(["project", "version"], ["releases.project", "releases.version"]),
    UniqueConstraint("project", "version"),
)
# Each file that a mirrored release names: its own, and its dependencies' for every platform.
mirror_parts = Table(
    "mirror_parts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("release", Integer, ForeignKey("mirrored.serial"), nullable=False, index=True),
    Column("key", String, nullable=False, index=True),
    Column("package", String, nullable=False, index=True),  # the id of what it is a file of
    Column("package_version", String, nullable=False),
    Column("filename", String, nullable=False),
    Column("python_index", String),  # as `index_key` names it
    Column("published", String),  # at its source, in ISO 8601
    Column("is_public", Boolean, nullable=False),
    Column("signatures", JSON, nullable=False),
)
# The files that have been uploaded for the mirror, by the hash that locks know them by.
mirror_files = Table(
    "mirror_files",
    metadata,
    Column("key", String, primary_key=True),
    Column("sha256", String, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("user", String, nullable=False),  # the last to upload it
    Column("organisation", String),  # whose quota it counts against
    Column("core_metadata", LargeBinary),  # of a wheel
    Column("is_runtime", Boolean, nullable=False),  # one of Pi's libraries, which belong to no release
)
