"""The application: every route behind the common checks, and the endpoints that operators watch."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, ProcessCollector, generate_latest
from sqlalchemy import func, select

from pi_registry.accounts import access
from pi_registry.accounts.names import canonical
from pi_registry.packages.catalog import IS_OUT
from pi_registry.settings import RegistrySettings
from pi_registry.storage.blobs import Blobs
from pi_registry.storage.database import Database
from pi_registry.storage.tables import files, projects, releases
from pi_registry.web.cache import AnswerCache
from pi_registry.web.errors import FAILURES, explain
from pi_registry.web.middleware import RequestChecks
from pi_registry.web.replica import Replica, Visitor
from pi_registry.web.routes import gallery, index, mirror, organisations, packages, sign_in, upload

_THREADS = 4  # in each of a replica's pools


def create_app(settings: RegistrySettings, database: Database, blobs: Blobs) -> FastAPI:
    """Build the ASGI application of one replica."""
    # The interactive API pages would load their scripts from another site.
    app = FastAPI(title="pi-registry", version="1", docs_url=None, redoc_url=None)
    app.state.replica = Replica(
        settings,
        database,
        blobs,
        AnswerCache(database),
        ThreadPoolExecutor(_THREADS),
        ThreadPoolExecutor(_THREADS),
        [threading.Lock() for _ in range(_THREADS)],
    )
    metrics = CollectorRegistry()
    ProcessCollector(registry=metrics)
    app.add_middleware(RequestChecks, app.state.replica, metrics)
    for failure in FAILURES:
        app.add_exception_handler(failure, explain)
    app.router.routes.append(index.FAST_ROUTE)
    for router in (
        index.router,
        upload.router,
        mirror.installing,
        mirror.filling,
        packages.router,
        packages.osv,
        organisations.router,
        organisations.documents,
        sign_in.router,
        sign_in.pages,
        gallery.router,
    ):
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))

    @app.get("/healthz", tags=["operation"])
    async def alive() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/readyz", tags=["operation"])
    def ready() -> dict[str, str]:
        """503 unless the database and the file store both answer."""
        database.generation()
        blobs.ping()
        return {"status": "ok"}

    @app.get("/metrics", tags=["operation"])
    def measure(caller: Visitor) -> Response:
        """The totals are of what the caller may read."""
        totals = CollectorRegistry()  # of this request alone, or callers at one time would see each other's
        with database.reading() as db:
            seen = access.listed(db, caller)
            every_file = files.join(releases).join(projects)
            for table, counted, wanted in ((projects, projects, seen), (files, every_file, seen & IS_OUT)):
                total = Gauge(f"pi_registry_{table}", f"Published {table}", registry=totals)
                total.set(db.scalar(select(func.count()).select_from(counted).where(wanted)) or 0)
        return Response(generate_latest(metrics) + generate_latest(totals), media_type=CONTENT_TYPE_LATEST)

    @app.get("/{name}/", include_in_schema=False)
    async def as_index(name: str) -> Response:
        """So that the registry's own address will do wherever an index's is asked for."""
        return RedirectResponse(f"/simple/{canonical(name)}/")

    return app
