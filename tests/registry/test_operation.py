import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st

from pi_common.osv import is_affected
from pi_host.packages.registry_client import Registry
from pi_registry.inspection.theme_colours import palette
from pi_registry.storage import full_text, tables
from pi_registry.storage.database import Database
from pi_sdk import PiError
from tests.registry import services
from tests.registry.site import Site


def test_the_migrations_make_the_schema_that_the_code_expects(site):
    url = site.env.get("PI_REGISTRY_DATABASE") or f"sqlite:///{site.env['PI_REGISTRY_DATA']}/registry.db"
    with closing(Database(url)) as database, database.reading() as db:
        only_tables = {"include_name": lambda name, *_: not (name or "").startswith(full_text.NAME)}
        assert compare_metadata(MigrationContext.configure(db, opts=only_tables), tables.metadata) == []


def test_with_no_configuration_it_serves_and_a_backup_restores(tmp_path):
    env = {"HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}
    with services.replicas(env, 1) as processes:
        site = Site(env, processes)
        site.publish("kept")
        with pytest.raises(httpx.TransportError):
            site.get("/healthz", headers={"padding": "x" * (4 << 20)})
        (database,) = tmp_path.rglob("registry.db")
        assert site.token("owner")[4:].encode() not in database.read_bytes()
        backup = tmp_path / "backup"
        backup.mkdir()
        with (
            closing(sqlite3.connect(database)) as live,
            closing(sqlite3.connect(backup / "registry.db")) as copy,
        ):
            live.backup(copy)
        assert "cannot be read" in site.operate("verify", "--data", backup, code=1)
        (database.parent / "files").rename(moved := tmp_path / "moved")
        site.get("/readyz", 503), site.get("/healthz")
        site.get("/files/kept/kept-1.0.0-py3-none-any.whl", 503)
    shutil.copytree(moved, backup / "files", dirs_exist_ok=True)
    assert site.operate("verify", "--data", backup) == "All 1 files match."
    next((backup / "files").iterdir()).write_text("other")
    assert "has changed" in site.operate("verify", "--data", backup, code=1)
    with closing(sqlite3.connect(database)) as live, live:
        live.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(PiError, match="newer registry"):
        site.operate("log")


def test_a_missing_extra_is_named():
    hidden = "import sys; sys.modules['sqlalchemy'] = None; import pi_registry.__main__"
    done = subprocess.run([sys.executable, "-c", hidden, "serve"], capture_output=True, text=True)
    assert done.returncode == 1 and "[registry]" in done.stderr and "Traceback" not in done.stderr


def test_a_database_that_is_away_is_an_error_without_its_password():
    url = f"postgresql://pi:hunter2@127.0.0.1:{services.free_ports(1)[0]}/pi"
    program = Path(sys.executable).with_name("pi-registry")
    done = subprocess.run([program, "log", "--database", url], capture_output=True, text=True)
    assert done.stderr.startswith("error: the database failed") and "hunter2" not in done.stderr


def test_a_token_is_not_sent_over_plain_http_beyond_this_machine(monkeypatch):
    monkeypatch.setattr("httpx.Client.request", lambda *args, **options: pytest.fail("it was sent"))
    with pytest.raises(PiError, match="unencrypted"):
        Registry("team", "http://registry.example.invalid", "pir_x").api("GET", "whoami")


@given(
    st.lists(st.integers(0, 9), min_size=1, unique=True),
    st.sampled_from(["fixed", "last_affected"]),
    st.integers(0, 9),
)
def test_a_range_holds_the_versions_after_an_odd_number_of_its_events(points, end, version):
    events = [{end if place % 2 else "introduced": str(at)} for place, at in enumerate(sorted(points))]
    edges = [at + (place % 2 and end == "last_affected") for place, at in enumerate(sorted(points))]
    assert is_affected(str(version), [], [events[::-1]], "PyPI") == bool(
        sum(edge <= version for edge in edges) % 2
    )


def test_every_form_of_a_theme_colour_becomes_hex():
    colors = {"a": "#0af", "b": 196, "c": "v", "d": "okhsl(0 0% 100%)", "e": "oklch(0% 0 0)", "text": ""}
    found = palette({"appearance": "light", "vars": {"v": "w", "w": "#123456"}, "colors": colors})
    assert [found[role] for role in colors] == [
        "#00aaff",
        "#ff0000",
        "#123456",
        "#ffffff",
        "#000000",
        "#18181b",
    ]
    with pytest.raises(ValueError):
        palette({"colors": {"text": "url(x)"}})
