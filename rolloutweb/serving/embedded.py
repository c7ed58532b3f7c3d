"""Everything from one command: the database, Redis, and the web, worker and watcher processes."""

import gc
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from http.client import HTTPConnection, HTTPException
from importlib import import_module

from filelock import FileLock, Timeout

from rolloutweb.cli import main
from rolloutweb.datadir import data_dir
from rolloutweb.serving import CannotServe, address
from rolloutweb.serving.private_redis import private_redis
from rolloutweb.serving.startup import prepare
from rolloutweb.serving.supervisor import Child, Supervisor

START_SECONDS = 120
# What several of the processes need. Imported before they fork, it is in memory only once.
_SHARED = (
    "celery.apps.worker",
    "celery.bin.celery",
    "dashboard.controller.tasks",
    "kombu.transport.redis",
    "kubernetes.client.rest",
    "rolloutweb.celery",
    "rolloutweb.cli.run",
    "rolloutweb.serving.monitor",
    "rolloutweb.serving.liveness",
)


@contextmanager
def serving(host: str, port: int) -> Iterator[str]:
    """Gives the address once the processes are started and this one can use the services."""
    os.umask(0o077)
    directory = data_dir()
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(directory / "serve.lock", timeout=0))
        except Timeout:
            raise CannotServe(
                f"Rolloutweb is already serving from {directory}. "
                "Stop it, or set ROLLOUTWEB_DATA_DIR to another directory."
            ) from None
        # Held here, so that requests wait, rather than fail, while the web process restarts.
        listener = stack.enter_context(address.listen(host, port))
        if not os.environ.get("REDIS_URL"):
            os.environ["REDIS_URL"] = stack.enter_context(private_redis(directory))
        os.environ.setdefault("ROLLOUTWEB_PUBLIC_URL", address.url_of(listener))
        prepare()
        for module in _SHARED:
            import_module(module)
        gc.collect()
        gc.freeze()  # or each child's collector would write to, and so copy, every shared page
        web = _child("web", listener.fileno())
        stack.enter_context(Supervisor(web, *map(_child, ("worker", "outbound", "watcher"))))
        yield address.url_of(listener)


def _child(name: str, *listeners: int) -> Child:
    args = ["run", name, *(f"--fd={descriptor}" for descriptor in listeners)]
    command = [sys.executable, "-P", "-m", "rolloutweb", *args]
    return Child(name, command, listeners, partial(main, args, prog_name="rolloutweb"))


def wait_until_up(url: str) -> None:
    deadline = time.monotonic() + START_SECONDS
    while (left := deadline - time.monotonic()) > 0:
        web = HTTPConnection(url.removeprefix("http://"), timeout=left)
        with suppress(OSError, HTTPException), closing(web):
            web.request("GET", "/healthz")
            web.getresponse()
            return
        time.sleep(0.1)
    raise CannotServe(f"The web process did not answer within {START_SECONDS} s; see above.")
