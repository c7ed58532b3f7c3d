"""The samples that ship together as a group, and those that pass a pipeline."""

from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from threading import Event

from django.db import connection
from django.urls import reverse

from dashboard.engine.values import State
from dashboard.models import Release, Team, Workload
from dashboard.services.clusters import environments
from dashboard.services.common.access import CONSOLE
from dashboard.services.groups import starting
from dashboard.services.holds import holds
from dashboard.services.pipelines import pipelines
from dashboard.services.pipelines.pipelines import StageSpec
from dashboard.services.releases import releases
from rolloutweb.demo import background, people, workloads
from rolloutweb.demo.workloads import Sample
from rolloutweb.sandbox import Sandbox

STAGING, PRODUCTION = "staging", "production"  # each is an environment and its namespace
SOAK_SECONDS = 10
WORKER = Sample("Deployment", "orders-worker", 2, "8.0.0")
WEB = Sample("Deployment", "orders-web", 3, "8.0.0")
ACCOUNTS = Sample("Deployment", "accounts", 2, "3.0.4", STAGING)
INVOICES = Sample("Deployment", "invoices", 2, "1.6.1", STAGING)
WISHLIST = Sample("Deployment", "wishlist", 2, "0.7.0", STAGING)
STAGED = (ACCOUNTS, INVOICES, WISHLIST)
GATED = "canary-then-all"
UNATTENDED = {
    "batches": [1, {"replicas": "100%", "gate": "auto"}],
    "checks": [{"maxRestarts": 0}],
    "onFailure": "rollback",
}
_BANNER = """
A group and a pipeline are waiting for you. One approval ships {worker.name} and {web.name}:

  {url}{group}

{passed.name} has passed staging, and {failed.name} has failed there.
{unsent.name} is yours to send to production:

  {url}{versions}"""


def in_background(sandbox: Sandbox, url: str) -> AbstractContextManager[None]:
    return background.in_background("a group or a pipeline", partial(_play, sandbox, url))


def _play(sandbox: Sandbox, url: str, stopped: Event) -> None:
    _set_up(sandbox, stopped)
    releaser = people.actor(people.RELEASER)
    members = [
        starting.Wanted(sample.request("8.1.0", GATED), order)
        for order, sample in enumerate([WORKER, WEB])
    ]
    group = starting.start(releaser, "orders", members, "Sample: the worker goes first")
    unsent = releases.start(
        releaser, WISHLIST.request("0.8.0", UNATTENDED), "Sample: yours to send to production"
    )
    passed = _start_everywhere(ACCOUNTS, "3.1.0", "Sample: it soaks in staging first")
    failed = _start_everywhere(INVOICES, "1.7.0-crash", "Sample: it fails in staging")

    at_rest = (State.AWAITING_APPROVAL, State.HALTED)
    started = [unsent, *passed, *failed, *group.releases.all()]
    unfinished = Release.objects.filter(pk__in=[each.pk for each in started], ended_at=None)
    background.wait_for(lambda: not unfinished.exclude(state__in=at_rest).exists(), stopped)
    connection.close()
    samples = {"passed": ACCOUNTS, "failed": INVOICES, "unsent": WISHLIST}
    paths = {"group": reverse("group", args=[group.pk]), "versions": reverse("versions")}
    print(_BANNER.format(url=url, worker=WORKER, web=WEB, **samples, **paths), flush=True)


def _set_up(sandbox: Sandbox, stopped: Event) -> None:
    for name in (STAGING, PRODUCTION):
        workloads.add_namespace(sandbox, name)
        environments.create(CONSOLE, people.TEAM, workloads.CLUSTER, name, [name])
    stages = [StageSpec((STAGING,), SOAK_SECONDS, False), StageSpec((PRODUCTION,), 0, False)]
    pipelines.save(CONSOLE, Team.objects.get(name=people.TEAM), "to-production", stages)
    samples = [WORKER, WEB, *STAGED, *map(_in_production, STAGED)]
    for sample in samples:
        sample.apply(sandbox)
    # A stage is waited for only once the watcher has found the app there.
    found = Workload.objects.filter(name__in=[sample.name for sample in samples], settled=True)
    background.wait_for(lambda: found.count() == len(samples), stopped)
    comment = "Sample: a change with kubectl waits for staging too"
    for sample in map(_in_production, STAGED):
        holds.place(people.actor(people.RELEASER), sample.target, GATED, comment=comment)


def _in_production(sample: Sample) -> Sample:
    return replace(sample, namespace=PRODUCTION, replicas=3)


def _start_everywhere(sample: Sample, version: str, comment: str) -> list[Release]:
    requests = [sample.request(version, UNATTENDED), _in_production(sample).request(version, GATED)]
    return [releases.start(people.actor(people.RELEASER), each, comment) for each in requests]
