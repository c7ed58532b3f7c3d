"""The samples that Prometheus judges."""

from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from threading import Event

import urllib3
from django.db import connection

from dashboard.models import Environment
from dashboard.services.checks import endpoints
from dashboard.services.common.access import CONSOLE
from dashboard.services.releases import releases, saved_plans
from dashboard.services.releases.proposals import Request
from rolloutweb.demo import background, metrics, people, workloads
from rolloutweb.demo.workloads import Sample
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


def in_background(sandbox: Sandbox, directory: Path) -> AbstractContextManager[None]:
    play = partial(_play, sandbox, directory)
    return background.in_background("Prometheus", play, metrics.fetch)


def _play(sandbox: Sandbox, directory: Path, stopped: Event) -> None:
    with metrics.prometheus(sandbox, workloads.NAMESPACE, directory) as url:
        samples = [sample for sample, _, _ in STORIES]
        for sample in samples:
            sample.apply(sandbox)
        background.wait_for(
            lambda: _scrapes(url) and all(sample.settled(sandbox) for sample in samples), stopped
        )
        _start(url)
        connection.close()
        stopped.wait()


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
