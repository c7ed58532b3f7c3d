"""The samples that Prometheus judges. They run in the background, as it may need fetching."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread

import urllib3
from django.db import connection

from dashboard.models import Environment
from dashboard.services.checks import endpoints
from dashboard.services.common.access import CONSOLE
from dashboard.services.common.errors import Refusal
from dashboard.services.releases import releases, saved_plans
from dashboard.services.releases.proposals import Request
from rolloutweb.demo import metrics, people, workloads
from rolloutweb.demo.workloads import Sample
from rolloutweb.programs import ProgramUnavailable
from rolloutweb.sandbox import Sandbox

ERRORS = {
    "name": "error-ratio",
    "prometheus": "metrics",
    "query": f'{metrics.METRIC}{{pod=~"$pods"}}',
    "max": 0.02,
    "delay": "3s",
    "interval": "1s",
    "count": 6,
    "failureLimit": 3,
}
PLAN = {
    "batches": [1, "50%", "100%"],
    "checks": [ERRORS, {"maxRestarts": 0}],
    "onFailure": "rollback",
}
STORIES = [
    (Sample("Deployment", "reviews", 3, "2.0.3"), "2.1.0-errors", "Sample: a check rolls it back"),
    (Sample("Deployment", "payments", 10, "5.1.0"), "5.2.0", "Sample: Prometheus checks its pods"),
]


@contextmanager
def in_background(sandbox: Sandbox, directory: Path) -> Iterator[None]:
    fetched, stopped = Event(), Event()
    thread = Thread(target=_run, args=[sandbox, directory, fetched, stopped], daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        if fetched.is_set():  # a download is not worth waiting for
            thread.join()


def _run(sandbox: Sandbox, directory: Path, fetched: Event, stopped: Event) -> None:
    try:
        metrics.fetch()
        fetched.set()
        if stopped.is_set():
            return
        with metrics.prometheus(sandbox, workloads.NAMESPACE, directory) as url:
            for sample, _, _ in STORIES:
                sample.apply(sandbox)
            while not (_scrapes(url) and all(story[0].settled(sandbox) for story in STORIES)):
                if stopped.wait(0.3):
                    return
            _start(url)
            connection.close()
            stopped.wait()
    except (ProgramUnavailable, Refusal) as error:
        print(f"The samples that use Prometheus are left out. {error}", file=sys.stderr)


def _scrapes(url: str) -> bool:
    with suppress(urllib3.exceptions.HTTPError):
        query = f"{url}/api/v1/query?query={metrics.METRIC}"
        return b'"value"' in urllib3.request("GET", query, retries=False, timeout=2).data
    return False


def _start(url: str) -> None:
    environment = Environment.objects.filter(team__name=people.TEAM).earliest("pk")
    releaser = people.actor(people.RELEASER)
    endpoints.save(CONSOLE, environment, "metrics", "prometheus", url)
    saved_plans.save_plan(releaser, environment.team, PLAN, "measured")
    for sample, version, comment in STORIES:
        # More than the image changes, so that there is a diff to read.
        template = sample.template(version, TIMEOUT="10s", API_TOKEN="sample-2")
        releases.start(releaser, Request(sample.target, "measured", template=template), comment)
