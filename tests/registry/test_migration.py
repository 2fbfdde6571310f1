"""A database that the first release made opens whole, on SQLite and on PostgreSQL."""

import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData

import pi_registry
from pi_registry.accounts.tokens import digest
from pi_registry.storage.database import Database
from tests.compatibility.sample import SAMPLES
from tests.registry import services
from tests.registry.site import Site

TOKEN = "pir_from-the-first-release"


def rows_of(db, schema):
    return {
        table.name: sorted(map(dict, db.execute(table.select()).mappings()), key=repr)
        for table in schema.sorted_tables
    }


@pytest.mark.parametrize("storage", ["sqlite", "postgres"])
def test_its_rows_tokens_owners_and_routes_are_kept(storage, tmp_path, request):
    with tarfile.open(SAMPLES / "0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    env, url, first = (
        {"PI_REGISTRY_DATA": str(tmp_path / "registry")},
        f"sqlite:///{tmp_path}/registry/registry.db",
        MetaData(),
    )
    with closing(Database(url)) as sample, sample.noting() as db:
        first.reflect(db, only=lambda name, _: name != "alembic_version")
        db.execute(first.tables["tokens"].update().values(sha256=digest(TOKEN), expires=2**40 // 10))
        before = rows_of(db, first)
    if storage == "postgres":
        env |= request.getfixturevalue("servers")()
        with closing(Database(url := env["PI_REGISTRY_DATABASE"])) as database, database.noting() as db:
            config = Config(attributes={"connection": db})
            config.set_main_option(
                "script_location", str(Path(pi_registry.__file__).with_name("storage") / "migrations")
            )
            command.upgrade(config, "0001")
            db.execute(first.tables["state"].delete())
            for name, rows in before.items():
                for row in rows:
                    db.execute(first.tables[name].insert().values(row))
            db.exec_driver_sql("SELECT setval('events_id_seq', max(id)) FROM events")
        env["PI_REGISTRY_FILES"] = str(tmp_path / "registry/files")

    with services.replicas(env, 1) as processes, closing(Database(url)) as database:
        with database.reading() as db:
            assert rows_of(db, first) == before
        site, files = Site(env, processes), "/packages/word-count/0.1.0"
        assert site.page("word-count")["files"][0]["yanked"] == "a sample"
        assert site.get("/api/v1/search?q=counting").json()["total"] == 1
        package = site.get("/api/v1/packages/word-count").json()
        assert package["owners"] == ["acme"] and package["contents"]["tools"][0]["path"]
        fingerprint = package["files"][0]["signers"][0]["name"].rpartition(":")[2]
        assert site.get(f"{files}/keys/{fingerprint}.pub").text == (tmp_path / "key.pub").read_text()
        assert "workspace:read" in site.get(f"{files}/files/pi_word_count/pi.toml").text
        (
            site.publish("word-count", "0.2.0", by="stranger", status=403),
            site.publish("word-count", "0.2.0", by=TOKEN),
        )
        site.change("DELETE", "word-count/releases/0.1.0/yank", by=TOKEN)
        assert "Full access" in site.get("/packages/word-count/compare/0.1.0...0.2.0").text
        assert site.operate("verify") == "All 2 files match."
