"""As much of the Hub as publishing and loading use, in memory, on loopback."""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePosixPath
from urllib.parse import parse_qs, unquote, urlparse

TOKEN = "hf_stand_in_token"
LARGE = (".safetensors", ".onnx", ".parquet")
LICENCES = ["apache-2.0", "mit", "cc-by-4.0", "other"]
REVISION = r"(?P<revision>[\w.]+)"
REPO = r"(?P<name>[\w.-]+/[\w.-]+?)"


@dataclass
class Repository:
    private: bool
    files: dict = field(default_factory=dict)
    commits: int = 0
    history: dict = field(default_factory=dict)  # the files of each commit, by its hash
    tags: dict = field(default_factory=dict)

    @property
    def sha(self):
        return hashlib.sha1(
            repr(sorted((name, oid(name, data)) for name, data in self.files.items())).encode()
        ).hexdigest()


def oid(name, data):
    if name.endswith(LARGE):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class Hub(ThreadingHTTPServer):
    """`faults` maps an action's name to an HTTP status, or to "drop" to cut the connection."""

    reason = "Not now."

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories, self.blobs, self.faults, self.actions = {}, {}, {}, []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    ROUTES = (
        (r"POST /api/repos/create", "create"),
        (r"POST /api/validate-yaml", "validate"),
        (rf"POST /api/\w+/{REPO}/preupload/main", "preupload"),
        (rf"POST /api/\w+/{REPO}/commit/main", "commit"),
        (rf"POST /(?:datasets/)?{REPO}\.git/info/lfs/objects/batch", "batch"),
        (r"PUT /blobs/(?P<digest>\w+)", "store"),
        (rf"GET /api/\w+/{REPO}/tree/{REVISION}(?:/(?P<folder>.*))?", "tree"),
        (rf"POST /api/\w+/{REPO}/paths-info/\w+", "paths"),
        (rf"GET /api/\w+/{REPO}(?:/revision/(?P<revision>.+))?", "info"),
        (rf"(?:GET|HEAD) /(?:datasets/)?{REPO}/resolve/{REVISION}/(?P<file>.+)", "resolve"),
    )

    def route(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = f"{self.command} {unquote(urlparse(self.path).path)}"
        for pattern, action in self.ROUTES:
            if match := re.fullmatch(pattern, request):
                return self.act(action, match.groupdict())
        self.reply({}, 404)

    do_GET = do_HEAD = do_POST = do_PUT = route

    def act(self, action, arguments):
        self.server.actions.append(action)
        if fault := self.server.faults.get(action):
            return None if fault == "drop" else self.reply({"error": self.server.reason}, fault)
        if action not in ("store", "validate") and self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return self.reply({}, 401, {"X-Error-Message": "Invalid credentials in Authorization header"})
        if "name" in arguments:
            self.name = arguments.pop("name")
            if self.name not in self.server.repositories:
                return self.reply({}, 404, {"X-Error-Code": "RepoNotFound"})
            self.repository = self.server.repositories[self.name]
        if (revision := arguments.pop("revision", None)) and revision not in ("main", self.repository.sha):
            files = self.repository.history.get(self.repository.tags.get(revision, revision))
            if files is None:
                return self.reply({}, 404, {"X-Error-Code": "RevisionNotFound"})
            self.repository = Repository(self.repository.private, files)
        getattr(self, action)(**arguments)

    def reply(self, content, status=200, headers=None):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def log_message(self, *_):
        pass

    def create(self):
        request = json.loads(self.body)
        name = f"{request['organization']}/{request['name']}"
        status = 409 if name in self.server.repositories else 200
        private = request.get("private") or request.get("visibility") == "private"
        self.server.repositories.setdefault(name, Repository(private))
        prefix = "datasets/" if request.get("type") == "dataset" else ""
        self.reply({"url": f"{self.server.url}/{prefix}{name}"}, status)

    def validate(self):
        named = re.search(r"^license: (.*)", json.loads(self.body)["content"], re.MULTILINE)
        if named and named[1] not in LICENCES:
            return self.reply({"errors": [{"message": f'"license" must be one of {LICENCES}'}]}, 400)
        self.reply({})

    def preupload(self):
        held = {name: oid(name, data) for name, data in self.repository.files.items()}
        names = [file["path"] for file in json.loads(self.body)["files"]]
        modes = {name: "lfs" if name.endswith(LARGE) else "regular" for name in names}
        files = [
            {"path": n, "uploadMode": modes[n], "shouldIgnore": False, "oid": held.get(n)} for n in names
        ]
        self.reply({"files": files})

    def batch(self):
        objects = json.loads(self.body)["objects"]
        for each in objects:
            if each["oid"] not in self.server.blobs:
                each["actions"] = {"upload": {"href": f"{self.server.url}/blobs/{each['oid']}"}}
        self.reply({"objects": objects})

    def store(self, digest):
        assert hashlib.sha256(self.body).hexdigest() == digest
        self.server.blobs[digest] = self.body
        self.reply({})

    def commit(self):
        for line in map(json.loads, self.body.splitlines()):
            change = line["value"]
            if line["key"] == "file":
                self.repository.files[change["path"]] = base64.b64decode(change["content"])
            elif line["key"] == "lfsFile":
                self.repository.files[change["path"]] = self.server.blobs[change["oid"]]
            elif line["key"] == "deletedFile":
                del self.repository.files[change["path"]]
        self.repository.commits += 1
        sha = self.repository.sha
        self.repository.history[sha] = dict(self.repository.files)
        self.reply({"commitOid": sha, "commitUrl": f"{self.server.url}/{self.name}/commit/{sha}"})

    def info(self):
        siblings = [{"rfilename": name} for name in self.repository.files]
        self.reply(
            {
                "id": self.name,
                "sha": self.repository.sha,
                "private": self.repository.private,
                "siblings": siblings,
            }
        )

    def entries(self):
        files = self.repository.files
        folders = {str(parent) for name in files for parent in PurePosixPath(name).parents} - {"."}
        listed = [
            {"type": "file", "path": n, "size": len(data), "oid": oid(n, data)} for n, data in files.items()
        ]
        return listed + [
            {"type": "directory", "path": name, "size": 0, "oid": oid(name, b"")} for name in folders
        ]

    def tree(self, folder):
        prefix = f"{folder}/" if folder else ""
        inside = [entry for entry in self.entries() if entry["path"].startswith(prefix)]
        if "recursive=true" not in self.path.lower():
            inside = [entry for entry in inside if "/" not in entry["path"].removeprefix(prefix)]
        self.reply(inside)

    def paths(self):
        wanted = parse_qs(self.body.decode())["paths"]
        self.reply([entry for entry in self.entries() if entry["path"] in wanted])

    def resolve(self, file):
        headers = {"X-Repo-Commit": self.repository.sha}
        if (data := self.repository.files.get(file)) is None:
            return self.reply({}, 404, headers | {"X-Error-Code": "EntryNotFound"})
        self.reply(data, 200, headers | {"ETag": f'"{oid(file, data)}"'})
