"""What the earlier stages of its pipelines say about a release, read from the database."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from dashboard.engine import upstream, versions
from dashboard.engine.upstream import Place
from dashboard.engine.values import Upstream
from dashboard.engine.versions import Attempt, Fate
from dashboard.kube import templates
from dashboard.models import Environment, Release, Workload
from dashboard.services.pipelines import history
from dashboard.services.pipelines.stages import Neighbour, Order


def of(release: Release, now: datetime) -> Upstream | None:
    """None if nothing holds it back."""
    if release.change != Release.Change.TEMPLATE:
        return None
    order = Order(release.team_id)
    if not order.earlier(release.environment_id):
        return None
    own = history.attempts_of(release.workload)
    if templates.same_version(release.template, release.previous) or _is_revert(release, own):
        return None
    version = history.version_of(release, own)
    workloads = {
        environment: history.counterparts(release.workload, environment)
        for environment in order.all_earlier(release.environment_id)
    }
    places = {
        workload: _place(environment, workload, several=len(found) > 1)
        for environment, found in workloads.items()
        for workload in found
    }
    failure = next(
        filter(None, (upstream.failure(version, each) for each in places.values())), None
    )
    if failure or release.opened:
        return failure

    found = []
    for workload, place in places.items():
        tried = versions.attempt_of(version, place.attempts)
        # Deleting the workload in which a version hangs must not let that version pass.
        if workload.gone_at and tried and tried.fate is Fate.REPLACED:
            found.append(upstream.obstacle(version, place, now, outside=False))
    outside = release.origin == Release.Origin.OUTSIDE
    for before in _nearest_running(order, release.environment_id, workloads):
        environment = before.environment
        if not workloads[environment]:
            found.append(upstream.waits(f"Waiting for a first contact with {environment}", now))
        for workload in workloads[environment]:
            place = replace(places[workload], soak=before.stage.soak)
            found.append(upstream.obstacle(version, place, now, outside=outside))
    return max(filter(None, found), key=lambda each: each.failed, default=None)


def _nearest_running(
    order: Order, environment_id: int, workloads: dict[Environment, list[Workload]]
) -> Iterator[Neighbour]:
    """The environments of the nearest earlier stage that has any which may run the app."""

    def may_run(environment: Environment) -> bool:
        if found := workloads[environment]:
            return found[0].gone_at is None
        return environment.cluster.contacted_at is None

    earlier = order.earlier(environment_id)
    for stage in dict.fromkeys(each.stage for each in earlier):
        wave = [each for each in earlier if each.stage == stage]
        if running := [each for each in wave if may_run(each.environment)]:
            yield from running
        else:
            for each in wave:
                yield from _nearest_running(order, each.environment.pk, workloads)


def _place(environment: Environment, workload: Workload, *, several: bool) -> Place:
    return Place(
        f"{environment}, {workload}" if several else environment.name,
        history.attempts_of(workload),
        replicas=workload.replicas,
        ready=workload.ready,
        stale=workload.cluster.stale,
        contacted_at=workload.cluster.contacted_at,
    )


def _is_revert(release: Release, own: list[Attempt]) -> bool:
    """Whether it brings back what its workload ran before the last success, as a revert in Git."""
    images, previous = templates.images(release.template), templates.images(release.previous)
    this = Attempt(images, previous, release.digest, release.created_at, Fate.UNDER_WAY)
    return this in versions.reverts([*(each for each in own if not each.open), this])
