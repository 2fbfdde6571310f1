"""The operator's commands. Each option can also be set as PI_REGISTRY_ and its name."""

import hashlib
import json
import re
import socket
from pathlib import Path
from typing import Any

import click
from sqlalchemy import select

from pi_registry.accounts import ids, names, tokens
from pi_registry.accounts.tokens import OPERATOR
from pi_registry.commands import organisations as organisation_commands
from pi_registry.commands.options import COUNT, json_option, option, with_storage
from pi_registry.settings import RegistrySettings
from pi_registry.storage.blobs import chunks, open_blobs
from pi_registry.storage.database import Database
from pi_registry.storage.tables import files, mirror_files

_SAFE_ISSUER = r"https://|http://(localhost|127\.0\.0\.1|\[::1\])([:/]|$)"


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="pi-host", message="%(version)s")
def registry() -> None:
    """Run a registry of pi packages. Each option can also be set as PI_REGISTRY_ and its name."""


for each in organisation_commands.COMMANDS:
    registry.add_command(each)


@registry.command()
@option("--host", default="127.0.0.1", help="The address to listen on.")
@option("--port", type=click.IntRange(0, 65535), default=8700, help="0 takes any that is free.")
@option("--url", help="The address that clients use, if a proxy is in front.")
@option("--title", default=RegistrySettings.title, help="The gallery's name.")
@option("--private", is_flag=True, help="Require a token to read.")
@option("--require-signature", is_flag=True, help="Refuse files that are not signed.")
@option("--trusted-root", type=click.Path(exists=True, path_type=Path), help="A private Sigstore's root.")
@option(
    "--oidc-issuer", "oidc_issuers", multiple=True, default=RegistrySettings.oidc_issuers, help="For CI jobs."
)
@option("--sign-in-issuer", metavar="URL", help="The OpenID provider through which people sign in.")
@option(
    "--sign-in-client-id", default=RegistrySettings.sign_in_client_id, help="This registry, as it knows it."
)
@option("--sign-in-client-secret", help="Better given as PI_REGISTRY_SIGN_IN_CLIENT_SECRET.")
@option("--sign-in-scope", default=RegistrySettings.sign_in_scope, help="What to ask it for.")
@option(
    "--sign-in-user-claim", default=RegistrySettings.sign_in_user_claim, help="The claim that names a user."
)
@option(
    "--sign-in-groups-claim", default=RegistrySettings.sign_in_groups_claim, help="The one that lists groups."
)
@option(
    "--sign-in-days",
    type=click.FloatRange(0, 365),
    default=RegistrySettings.sign_in_days,
    help="How long it lasts.",
)
@option("--max-upload-mb", type=click.IntRange(1), default=RegistrySettings.max_upload_mb)
@option("--write-limit", type=COUNT, default=RegistrySettings.write_limit, help="A minute, from one address.")
@option(
    "--browse-limit", type=COUNT, default=RegistrySettings.browse_limit, help="The same for search and pages."
)
@option(
    "--install-limit",
    type=COUNT,
    default=RegistrySettings.install_limit,
    help="For the index; 0 is no limit.",
)
@option("--proxy", default="127.0.0.1", help="Believe X-Forwarded-For from these addresses or networks.")
@option("--access-log", is_flag=True, help="Log every request.")
@with_storage
def serve(
    database: Database, place: str, host: str, port: int, proxy: str, access_log: bool, **rest: Any
) -> None:
    """Serve the index, the API and the gallery. Prints its address once it listens."""
    import uvicorn

    from pi_common.signatures import load_root
    from pi_registry.web.app import create_app
    from pi_registry.web.head_limit import BoundedProtocol

    settings, blobs = RegistrySettings(**rest), open_blobs(place)
    blobs.ping()
    if settings.sign_in_issuer and not re.match(_SAFE_ISSUER, settings.sign_in_issuer):
        raise click.UsageError("--sign-in-issuer must be an https URL, unless it is on this machine.")
    if settings.url and not re.match(r"(?i)https?://[^/\s]", settings.url):
        raise click.UsageError("--url must start with https:// or http://, and a host.")
    if settings.trusted_root:
        load_root(settings.trusted_root)
    app = create_app(settings, database, blobs)
    config = uvicorn.Config(
        app,
        http=BoundedProtocol,
        forwarded_allow_ips=proxy,
        access_log=access_log,
        log_level="info" if access_log else "warning",
        server_header=False,
        timeout_graceful_shutdown=30,
    )
    family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    with socket.create_server((host, port), family=family, backlog=2048) as listener:
        click.echo(f"http://{shown}:{listener.getsockname()[1]}")
        click.echo("Serving. To publish, make a token: pi-registry token create USER", err=True)
        uvicorn.Server(config).run([listener])


@registry.group()
def token() -> None:
    """Make, list and revoke tokens."""


@token.command("create")
@click.argument("user")
@click.option(
    "--scope",
    "scopes",
    multiple=True,
    type=click.Choice(tokens.SCOPES),
    default=tokens.SCOPES[:3],
    show_default=True,
)
@click.option("--package", "packages", multiple=True, default=["*"], help="Change only this; * is any text.")
@click.option(
    "--days", type=click.FloatRange(0, 3650), default=90, show_default=True, help="Until it expires."
)
@with_storage
def create_token(
    database: Database, _: str, user: str, scopes: list[str], packages: list[str], days: float
) -> None:
    """Print a new token for USER. Only its hash is kept."""
    with database.writing() as db:
        secret = tokens.create_token(db, OPERATOR, user, scopes, packages, days * tokens.DAY)
    click.echo(secret)


@token.command("list")
@click.argument("user", required=False)
@json_option
@with_storage
def list_tokens(database: Database, _: str, user: str | None, as_json: bool) -> None:
    """List everybody's tokens, or USER's."""
    with database.reading() as db:
        rows = tokens.list_tokens(db, user and user.lower())
    if as_json:
        return click.echo(json.dumps(rows, indent=2))
    for row in rows:
        ends = "revoked" if row["revoked"] else f"until {row['expires']}"
        click.echo(
            "  ".join([row["id"], row["user"], ",".join(row["scopes"]), ",".join(row["packages"]), ends])
        )
    return None


@token.command("revoke")
@click.argument("token")
@with_storage
def revoke_token(database: Database, _: str, token: str) -> None:
    """Revoke a token, given its id or the token itself."""
    with database.writing() as db:
        id_ = tokens.authenticate(db, token).token if token.startswith("pir_") else token
        tokens.revoke_token(db, OPERATOR, str(id_))


@registry.command()
@click.argument("prefix", required=False)
@click.argument("users", nargs=-1)
@click.option("--release", is_flag=True, help="Let anyone use PREFIX again.")
@json_option
@with_storage
def reserve(
    database: Database, _: str, prefix: str | None, users: list[str], release: bool, as_json: bool
) -> None:
    """Keep the name PREFIX, and new names that start with PREFIX-, for USERS. Lists what is reserved."""
    if prefix and bool(users) == release:
        raise click.UsageError("name its users, or pass --release.")
    with database.writing() as db:
        if prefix:
            names.reserve(db, OPERATOR, prefix, users)
        held = names.reserved(db)
    lines = (f"{each}-*  {', '.join(holders)}" for each, holders in held.items())
    click.echo(json.dumps(held, indent=2) if as_json else "\n".join(lines))


@registry.command()
@click.argument("package", required=False)
@click.option("--after", type=COUNT, default=0, metavar="ID", help="Only what came after this event.")
@click.option("--json", is_flag=True, expose_value=False, help="The only format, so this changes nothing.")
@with_storage
def log(database: Database, _: str, package: str | None, after: int) -> None:
    """Print the audit log, one JSON object a line."""
    with database.reading() as db:
        for event in tokens.read_log(db, package and ids.name_or_id(package), after, None):
            click.echo(json.dumps(event))


@registry.command()
@json_option
@with_storage
def verify(database: Database, place: str, as_json: bool) -> None:
    """Check that every published file is in the store and has its hash, as after restoring a backup."""
    blobs, faults = open_blobs(place), []
    with database.reading() as db:
        rows = db.execute(select(files.c.filename, files.c.sha256)).all()
        copied = select(mirror_files.c.key.label("filename"), mirror_files.c.sha256)
        rows = [*rows, *db.execute(copied.where(mirror_files.c.sha256.not_in(select(files.c.sha256))))]
    for row in rows:
        found = hashlib.sha256()
        try:
            for chunk in chunks(blobs.open(row.sha256)):
                found.update(chunk)
            if found.hexdigest() != row.sha256:
                faults.append(f"{row.filename} has changed")
        except OSError as error:
            faults.append(f"{row.filename} cannot be read: {error}")
    text = "\n".join(faults) or f"All {len(rows)} files match."
    click.echo(json.dumps({"checked": len(rows), "faults": faults}) if as_json else text)
    click.get_current_context().exit(1 if faults else 0)
