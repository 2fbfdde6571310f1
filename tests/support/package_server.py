"""One loopback server that is a Python index, an npm registry, a git host and an OSV service."""

import base64
import hashlib
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from tests.support.packages import GIT_ENV, Repository, tarred, wheel

LONG_AGO = "2020-01-01T00:00:00Z"


class PackageServer:
    def __init__(self, folder):
        self.folder = folder
        self.documents = {}  # path -> bytes, or what is sent as JSON
        self.requests = []
        self.authorization = None  # the header that it demands
        self.uploads = None  # takes a form's content type and body, and gives a status
        self.logins = []  # the header of each request
        self.cuts = 0  # how many of the next downloads are cut short
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.host}"
        self.index = f"{self.url}/simple"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def demand_login(self, user, password):
        self.authorization = f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"

    def page(self, name):
        empty = {"meta": {"api-version": "1.1"}, "name": name, "files": []}
        return self.documents.setdefault(f"/simple/{name}/", empty)

    def wheel(self, name, *args, **options):
        return self.upload(name, *wheel(name, *args, **options))

    def upload(self, name, file, data):
        """Returns the file's entry on the page, which may be changed."""
        self.documents[f"/files/{file}"] = data
        hashes = {"sha256": hashlib.sha256(data).hexdigest()}
        link = {"filename": file, "url": f"/files/{file}", "hashes": hashes, "upload-time": LONG_AGO}
        page = self.page(name)
        page["files"] = [other for other in page["files"] if other["filename"] != file] + [link]
        return link

    def sign(self, link, signer):
        """Publish the bundle that `signer` makes of a file's bytes."""
        self.documents[f"{link['url']}.sigstore.json"] = signer(self.documents[link["url"]])

    def npm(self, name, version, files, *, tag="latest", published=LONG_AGO, **about):
        """Returns the version's entry in the packument, which may be changed."""
        files = {"package.json": json.dumps({"name": name, "version": version, **about}), **files}
        data = tarred({f"package/{path}": text for path, text in files.items()})
        path = f"/npm/{name}/-/{version}.tgz"
        self.documents[path] = data
        page = self.documents.setdefault(f"/npm/{name}", {"versions": {}, "dist-tags": {}, "time": {}})
        integrity = f"sha512-{base64.b64encode(hashlib.sha512(data).digest()).decode()}"
        page["versions"][version] = {"dist": {"tarball": self.url + path, "integrity": integrity}}
        page["dist-tags"][tag], page["time"][version] = version, published
        return page["versions"][version]

    def git(self, name, files, tag="v1"):
        return Repository(self.folder / "git" / name, f"{self.url}/git/{name}").commit(files, tag)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        owner, (path, _, query) = self.server.owner, self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        owner.requests.append(self.path)
        owner.logins.append(self.headers.get("authorization"))
        document = owner.documents.get(unquote(path))
        if owner.authorization not in (None, self.headers.get("authorization")):
            self._send(401, b"", {"www-authenticate": 'Basic realm="test"'})
        elif path == "/" and body and owner.uploads:
            self._send(owner.uploads(self.headers["content-type"], body), b"")
        elif path.startswith("/git/"):
            self._git(path, query, body)
        elif isinstance(document, bytes):
            is_cut, owner.cuts = owner.cuts > 0, owner.cuts - 1
            self._send(200, document, cut=is_cut)
        elif document is not None:
            answer = document(json.loads(body)) if callable(document) else document
            kind = "vnd.pypi.simple.v1+json" if path.startswith("/simple/") else "json"
            self._send(200, json.dumps(answer).encode(), {"content-type": f"application/{kind}"})
        else:
            self._send(404, b"")

    do_POST = do_HEAD = do_GET

    def _git(self, path, query, body):
        env = GIT_ENV | {
            "GIT_PROJECT_ROOT": str(self.server.owner.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("git-protocol", ""),
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("content-type", ""),
        }
        output = subprocess.run(["git", "http-backend"], env=env, input=body, capture_output=True).stdout
        head, _, data = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self._send(int(headers.pop("Status", "200")[:3]), data, headers)

    def _send(self, status, data, headers=None, cut=False):
        self.send_response(status)
        for name, value in ({"content-length": len(data)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data[: len(data) // 2] if cut else data)
