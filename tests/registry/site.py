"""A running registry, as its operator and its clients see it."""

import itertools
import os
from unittest import mock

import httpx
from click.testing import CliRunner

from pi_registry.commands.registry import registry
from tests.support.packages import wheel

JSON = {"accept": "application/vnd.pypi.simple.v1+json"}


class Site:
    """Requests go to each replica in turn, so every test also shows that they agree at once."""

    def __init__(self, env, processes):
        self.env, self.urls = env, [process.url for process in processes]
        self._turns, self.tokens = itertools.cycle(self.urls), {}
        self._client = httpx.Client(timeout=60, limits=httpx.Limits(max_keepalive_connections=0))

    @property
    def url(self):
        return next(self._turns)

    def operate(self, *args, code=0):
        with mock.patch.dict(os.environ, self.env):
            done = CliRunner().invoke(registry, args, catch_exceptions=False)
        assert done.exit_code == code, done.output
        return done.stdout.strip()

    def token(self, user):
        if user not in self.tokens:
            self.tokens[user] = self.operate("token", "create", user)
        return self.tokens[user]

    def ask(self, method, path, status=200, by=None, **options):
        """`by` is a user or a token."""
        auth = by and ("__token__", by if by.startswith("pir_") else self.token(by))
        response = self._client.request(method, self.url + path, auth=auth, **options)
        self._client.cookies.clear()
        assert status in (None, response.status_code), f"{response.status_code} {response.text}"
        return response

    def get(self, path, status=200, **options):
        return self.ask("GET", path, status, **options)

    def change(self, method, path, status=204, by="owner", **body):
        return self.ask(method, f"/api/v1/packages/{path}", status, by, json=body)

    def upload(self, file, status=200, by="owner", **fields):
        data = {":action": "file_upload", **fields}
        return self.ask("POST", "/legacy/", status, by, data=data, files={"content": file})

    def publish(self, *args, status=200, by="owner", **options):
        return self.upload(wheel(*args, **options), status, by)

    def page(self, name, **options):
        return self.get(f"/simple/{name}/", headers=JSON, **options).json()


def look(page, label):
    """The page fits a phone. With PI_SCREENSHOTS set to a folder, it is saved there, wide and narrow."""
    for scheme, width in (("dark", 360), ("light", 1200)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert all(
            height < 30 for height in page.locator(".tag").evaluate_all("all => all.map(t => t.offsetHeight)")
        )
        if shots := os.environ.get("PI_SCREENSHOTS"):
            page.screenshot(path=f"{shots}/{scheme}-{label}.png", full_page=True)
