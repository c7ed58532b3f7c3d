"""The real `rolloutweb` command as a process, and the `server` fixture that serves the sandbox.

    release = server.api("releaser").post("releases/", {...}).json()
    server.wait_for_release(release["id"], state="awaiting_approval")
    done = server.cli("release", "approve", release["id"], user="approver")

Team `shop` has all namespaces of the cluster `sandbox`. See CAST for the users.
When the suite runs on PostgreSQL, so does the server, with three workers.
"""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
import urllib3

from rolloutweb.sandbox.identity import free_port
from tests.support import schema
from tests.support.postgres import new_database
from tests.support.waiting import wait_for

TEAM, CLUSTER, PASSWORD = "shop", "sandbox", "a password for tests"
CAST = {
    "viewer": (TEAM, "viewer"),
    "releaser": (TEAM, "releaser"),
    "approver": (TEAM, "approver"),
    "second-approver": (TEAM, "approver"),
    "admin": (TEAM, "admin"),  # also the operator
    "outsider": ("elsewhere", "admin"),
}
COMMAND = [sys.executable, "-m", "rolloutweb"]
_FOREIGN = ("ROLLOUTWEB_", "DATABASE_URL", "REDIS_URL", "DJANGO_SETTINGS_MODULE")


class Installation:
    """A data directory of its own, and commands run on it."""

    def __init__(self, directory, **env):
        self.directory = Path(directory)
        self.env = {
            key: value
            for key, value in os.environ.items()
            if key == "ROLLOUTWEB_CACHE_DIR" or not key.startswith(_FOREIGN)
        }
        self.env |= {"ROLLOUTWEB_DATA_DIR": str(directory), **env}

    def migrated(self):
        """Spares its first command the migrations, if it is on SQLite."""
        if "DATABASE_URL" not in self.env:
            schema.copy_to(self.directory)
        return self

    def run(self, *args, input="", **env):
        """Returns the finished process."""
        return self._run([*COMMAND, *map(str, args)], input, env)

    def python(self, code):
        """Runs code that uses the models and services, and returns what it prints."""
        start = "from rolloutweb.serving.startup import prepare; prepare()"
        done = self._run([sys.executable, "-c", f"{start}\n{code}"], "", {})
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def start(self, log, *args):
        return Running([*COMMAND, *map(str, args)], self.env, log)

    def _run(self, command, input, env):
        return subprocess.run(
            command, env=self.env | env, input=input, capture_output=True, text=True, timeout=240
        )


class Running:
    """A long-running command, stopped at the end of a `with` block."""

    def __init__(self, command, env, log):
        self.log = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(30)
        self.process.kill()
        self.process.wait()

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def wait_for_output(self, pattern):
        def has_printed_it():
            if self.process.poll() is not None:
                pytest.fail(f"It ended with status {self.process.returncode}:\n{self.output}")
            found = re.search(pattern, self.output)
            assert found, f"{pattern} is not in:\n{self.output}"
            return found

        return wait_for(has_printed_it, timeout=200)

    @property
    def url(self):
        return self.wait_for_output(r"serving at (\S+)\n")[1]


class Api:
    """Answers are urllib3 responses, with `.status` and `.json()`."""

    def __init__(self, url, token):
        self._root = f"{url}/api/v1/"
        # A kept connection may be one that the server is just closing, or a killed server's.
        self._headers = {"Authorization": f"Bearer {token}", "Connection": "close"}

    def request(self, method, path, body=None):
        return urllib3.request(
            method, self._root + path, json=body, headers=self._headers, retries=False, timeout=60
        )

    def get(self, path):
        return self.request("GET", path)

    def post(self, path, body=None):
        return self.request("POST", path, body or {})

    def wait_for_release(self, release_id, **fields):
        """Returns the release once its fields have these values."""

        def has_the_fields():
            release = self.get(f"releases/{release_id}/").json()
            assert {name: release.get(name) for name in fields} == fields, release
            return release

        return wait_for(has_the_fields)


class Server:
    team, cluster = TEAM, CLUSTER

    def __init__(self, installation, tokens):
        self.installation, self._port, self._processes = installation, free_port(), None
        self.users = {
            name: SimpleNamespace(name=name, password=PASSWORD, token=token)
            for name, token in tokens.items()
        }

    def start(self):
        if self._processes:
            return
        installation, logs = self.installation, self.installation.directory.parent
        with ExitStack() as stack:
            self.running = installation.start(logs / "serve.log", "serve", "--port", self._port)
            self.url = stack.enter_context(self.running).url
            for number in (2, 3) if "DATABASE_URL" in installation.env else ():
                # `serve` tells only its own children where links lead.
                env = installation.env | {"ROLLOUTWEB_PUBLIC_URL": self.url}
                worker = [*COMMAND, "run", "worker"]
                stack.enter_context(Running(worker, env, logs / f"{number}.log"))
            self._processes = stack.pop_all()

    def stop(self):
        if self._processes:
            self._processes.close()
            self._processes = None

    def api(self, user):
        return Api(self.url, self.users[user].token)

    def client_env(self, user):
        return {"ROLLOUTWEB_URL": self.url, "ROLLOUTWEB_TOKEN": self.users[user].token}

    def cli(self, *args, user="releaser", input=""):
        """Runs a client command as this user, or a server command. Returns the process."""
        return self.installation.run(*args, input=input, **self.client_env(user))

    def wait_for_release(self, release_id, **fields):
        return self.api("viewer").wait_for_release(release_id, **fields)


class Lifetime:
    """Runs the server only for tests that use it: its watcher would follow all the others too.

    What it logged during a test is added to the report of that test's failure.
    """

    def __init__(self, server):
        self._server, self._shown = server, 0

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item):
        if "server" in item.fixturenames:
            self._server.start()
            self._shown = len(self._server.running.output)
        else:
            self._server.stop()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item):
        report = yield
        if report.failed and "server" in item.fixturenames:
            logged = self._server.running.output[self._shown :]
            report.sections.append(("rolloutweb serve", logged))
        return report


SERVICES = """
from dashboard.services.accounts import users
from dashboard.services.clusters import clusters
from dashboard.services.common.access import CONSOLE
"""


def populate(installation, kubeconfig, imports=SERVICES):
    """In one process and with one password hash, since each command and each hash is slow."""
    code = f"""
import json, pathlib
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from dashboard.kube import kubeconfig
{imports}
cast = {CAST!r}
for name, (team, role) in cast.items():
    users.add_user(CONSOLE, name, operator=name == "admin", team=team, role=role)
User.objects.update(password=make_password({PASSWORD!r}))
config = kubeconfig.from_file(pathlib.Path({str(kubeconfig)!r}))
clusters.add_cluster(CONSOLE, {CLUSTER!r}, config, team={TEAM!r}, simulated=True)
print(json.dumps({{name: users.create_token(CONSOLE, name) for name in cast}}))
"""
    return json.loads(installation.python(code))


@pytest.fixture(scope="session")
def server(sandbox, tmp_path_factory, pytestconfig):
    directory = tmp_path_factory.mktemp("server")
    url = os.environ.get("DATABASE_URL", "")
    database = {"DATABASE_URL": new_database(url)} if url.startswith("postgres") else {}
    installation = Installation(
        directory / "data", ROLLOUTWEB_OUTBOUND_ALLOW="127.0.0.1", **database
    )
    served = Server(installation.migrated(), populate(installation, sandbox.kubeconfig))
    served.start()
    pytestconfig.pluginmanager.register(Lifetime(served))
    yield served
    served.stop()
