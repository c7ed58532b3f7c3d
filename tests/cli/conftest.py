"""The command in the test's own process. Each run returns click's result."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from rolloutweb.cli import main, release_wait
from rolloutweb.serving import startup


def invoke(args, input=None, env=None):
    return CliRunner().invoke(main, [*map(str, args)], input, env, catch_exceptions=False)


@pytest.fixture
def cli(server, monkeypatch):
    """A client command against the real server."""
    monkeypatch.setattr(release_wait, "POLL", 0.2)

    def run(*args, user="releaser", input=None, **env):
        return invoke(args, input, server.client_env(user) | env)

    return run


@pytest.fixture
def command(db, monkeypatch):
    """A server command on the test's database, which is already up to date."""
    monkeypatch.setattr(startup, "prepare", lambda check_keys: None)
    return lambda *args, input=None: invoke(args, input)


@pytest.fixture
def script(monkeypatch):
    """A server that gives the next of `answers`, or hangs up on None, and keeps the `requests`."""
    script = SimpleNamespace(answers=[], requests=[], headers=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            script.requests.append((self.path, json.loads(body or "null")))
            script.headers.append(self.headers)
            answer = script.answers.pop(0)
            if answer := answer() if callable(answer) else answer:
                status, content = answer
                self.send_response(status)
                self.send_header("Location", f"{script.url}/elsewhere")
                self.end_headers()
                self.wfile.write(json.dumps(content).encode())

        do_POST = do_CONNECT = do_GET

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        script.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("ROLLOUTWEB_URL", script.url)
        monkeypatch.setenv("ROLLOUTWEB_TOKEN", "rw_secret")
        monkeypatch.setattr(release_wait, "POLL", 0.01)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield script
        server.shutdown()
