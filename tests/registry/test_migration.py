"""A database that an earlier release made opens whole, on SQLite and on PostgreSQL."""

import os
import tarfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData

import pi_registry
from pi_registry.accounts.tokens import digest
from pi_registry.storage.database import Database
from tests.compatibility.sample import SAMPLES
from tests.compatibility.sample_of_a_registry import REGISTRY_SAMPLES
from tests.registry import services
from tests.registry.site import Site
from tests.support.package_user import User

TOKEN = "pir_from-an-earlier-release-"


def rows_of(db, schema):
    return {
        table.name: sorted(map(dict, db.execute(table.select()).mappings()), key=repr)
        for table in schema.sorted_tables
    }


@contextmanager
def serving(sample, storage, tmp_path, request):
    """Serves a sample, once every row is seen to be as it was. A user's token is TOKEN and their name."""
    with tarfile.open(sample) as archive:
        archive.extractall(tmp_path, filter="data")
    env, schema = {"PI_REGISTRY_DATA": str(tmp_path / "registry")}, MetaData()
    url = f"sqlite:///{tmp_path}/registry/registry.db"
    with closing(Database(url)) as stored, stored.noting() as db:
        revision = db.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
        schema.reflect(db, only=lambda name, _: not name.startswith(("alembic_version", "word_stems")))
        tokens = schema.tables["tokens"]
        for row in db.execute(tokens.select()).all():
            renewed = {"sha256": digest(TOKEN + row.user), "expires": 2**40 // 10}
            db.execute(tokens.update().filter_by(id=row.id).values(renewed))
        before = rows_of(db, schema)
    if storage == "postgres":
        env |= request.getfixturevalue("servers")() | {"PI_REGISTRY_FILES": str(tmp_path / "registry/files")}
        copy_to_postgres(url := env["PI_REGISTRY_DATABASE"], revision, schema, before)
    with services.replicas(env, 1) as processes, closing(Database(url)) as database:
        with database.reading() as db:
            assert rows_of(db, schema) == before
        yield Site(env, processes)


def copy_to_postgres(url, revision, schema, tables):
    with closing(Database(url)) as database, database.noting() as db:
        config = Config(attributes={"connection": db})
        migrations = Path(pi_registry.__file__).with_name("storage") / "migrations"
        config.set_main_option("script_location", str(migrations))
        command.upgrade(config, revision)
        db.execute(schema.tables["state"].delete())
        for name, rows in tables.items():
            for row in rows:
                db.execute(schema.tables[name].insert().values(row))
        db.exec_driver_sql("SELECT setval('events_id_seq', max(id)) FROM events")


@pytest.mark.parametrize("storage", ["sqlite", "postgres"])
def test_its_rows_tokens_owners_and_routes_are_kept(storage, tmp_path, request):
    with serving(SAMPLES / "0.1.0.tar.xz", storage, tmp_path, request) as site:
        files, token = "/packages/word-count/0.1.0", f"{TOKEN}acme"
        assert site.page("word-count")["files"][0]["yanked"] == "a sample"
        assert site.get("/api/v1/search?q=counting").json()["total"] == 1
        package = site.get("/api/v1/packages/word-count").json()
        assert package["owners"] == ["acme"] and package["contents"]["tools"][0]["path"]
        fingerprint = package["files"][0]["signers"][0]["name"].rpartition(":")[2]
        assert site.get(f"{files}/keys/{fingerprint}.pub").text == (tmp_path / "key.pub").read_text()
        assert "workspace:read" in site.get(f"{files}/files/pi_word_count/pi.toml").text
        (
            site.publish("word-count", "0.2.0", by="stranger", status=403),
            site.publish("word-count", "0.2.0", by=token),
        )
        site.change("DELETE", "word-count/releases/0.1.0/yank", by=token)
        assert "Full access" in site.get("/packages/word-count/compare/0.1.0...0.2.0").text
        assert site.operate("verify") == "All 2 files match."


@pytest.mark.long
@pytest.mark.parametrize("storage", ["sqlite", "postgres"])
@pytest.mark.parametrize("sample", sorted(path.name for path in REGISTRY_SAMPLES.iterdir()))
def test_an_organisations_reviews_signatures_and_policy_are_kept(sample, storage, tmp_path, request):
    with serving(REGISTRY_SAMPLES / sample, storage, tmp_path, request) as site:
        reviewer = f"{TOKEN}reviewer"

        def shown(version):
            return site.get(f"/api/v1/packages/acme-branches?version={version}", by=reviewer).json()

        notes = [
            [each["note"] for each in shown(v)["review"]["decisions"]] for v in ("1.0.0", "1.1.0", "1.2.0")
        ]
        assert notes == [["Fine"], ["Why the network?"], []]
        assert shown("1.0.0")["files"][0]["reviewers"] and shown("1.0.0")["versions"][-1]["advisories"] == [
            "PI-1"
        ]
        assert site.page("acme-branches", by=reviewer)["versions"] == ["1.0.0"]
        assert site.get("/api/v1/search?q=branching", by=reviewer).json()["total"] == 1
        assert site.get("/policy.json", by=reviewer).json() == {"serial": 1}
        site.get("/packages/acme-branches", 404)
        digests = [shown("1.2.0")["files"][0]["sha256"]]
        site.change("POST", "acme-branches/releases/1.2.0/approve", by=reviewer, sha256=digests)
        assert "match" in site.operate("verify")


@pytest.mark.long
def test_a_stored_mirror_still_installs_and_advises(tmp_path, request, pi):
    with serving(REGISTRY_SAMPLES / "schema-0004.tar.xz", "sqlite", tmp_path / "stored", request) as site:
        env = {
            "PI_REGISTRY_URL": site.url,
            "PI_REGISTRY_TOKEN": f"{TOKEN}reviewer",
            "PIP_CONFIG_FILE": os.devnull,
        }
        user = User(pi.home, pi.cwd, pi.env | env)
        user.policy(mirror=site.url)
        user.install(*(each["source"] for each in user.json("search") if ":" in each["name"]))
        assert set(user.lock()) == {"@scope/kit", "counter", "words", "plugin"}
        assert "Leaks tokens" in user("audit", "--osv", site.url, code=1).stdout
