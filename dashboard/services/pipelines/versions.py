"""Apps by environment: what runs, what is on its way, and what is behind.

The number of queries does not depend on how many apps or environments there are.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, product

from dashboard.engine.versions import Images
from dashboard.models import Environment, Namespace, Release, Team, Workload
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import NotFound
from dashboard.services.common.names import words_of
from dashboard.services.pipelines import ages, history
from dashboard.services.pipelines.columns import Column, columns_of

_WORKLOAD_COLUMNS = (
    *("cluster", "uid", "kind", "namespace", "name", "app"),
    *("images", "running", "ready", "gone_at"),
)
_RELEASE_COLUMNS = (
    *("workload", "group", "ended_at", "state", "reason", "reason_code"),
    *("images", "previous_images", "rolling_back"),
)


@dataclass(frozen=True)
class Instance:
    """One workload of an app."""

    workload: Workload
    environment: Environment
    release: Release | None  # the open one, if it brings a new pod template
    behind: tuple[str, ...] = ()  # the environments that run a newer version

    @property
    def versions(self) -> list[Images]:
        return [version["images"] for version in self.workload.running]

    @property
    def unused_images(self) -> Images | None:
        """The spec's images, if no pod is known to run them and no release brings them."""
        images = self.workload.images
        return None if self.release or images in self.versions else images


@dataclass(frozen=True)
class App:
    team: Team
    name: str
    instances: list[Instance]  # in the order of the columns

    def counterparts(self, one: Instance) -> list[Instance]:
        """Those to compare it with, as a pipeline would. It is among them itself."""
        found = []
        for _, together in groupby(self.instances, key=lambda each: each.environment):
            there = {each.workload: each for each in together}
            found += [there[workload] for workload in history.closest(one.workload, list(there))]
        return found

    @cached_property
    def mixed(self) -> bool:
        """Whether its pods, in all environments, run more than one version."""
        return not all(
            ages.same(*pair)
            for one in self.instances
            for other in self.counterparts(one)
            for pair in product(one.versions, other.versions)
        )

    @property
    def differs(self) -> bool:
        """Whether it runs several versions, or another one is on its way."""
        return self.mixed or any(
            each.release or (each.versions and each.unused_images) for each in self.instances
        )


@dataclass(frozen=True)
class Overview:
    columns: list[Column]  # by team, and then in pipeline order
    apps: list[App]  # by team and name


def overview(actor: Actor, team: str = "", search: str = "", differences: bool = False) -> Overview:
    environments = access.environments(actor)
    if team:
        if not access.teams(actor).filter(name=team).exists():
            raise NotFound("team", f"You are in no team '{team}'")
        environments = environments.filter(team__name=team)
    columns = columns_of(list(environments))
    words = [word.lower() for word in words_of(search)]
    apps = [app for app in _apps(actor, columns) if _matches(app, words)]
    apps = [app for app in apps if app.differs or not differences]
    earlier = {column.environment.pk: column.earlier for column in columns}
    uids = [each.workload.uid for app in apps if app.mixed for each in app.instances]
    histories = ages.histories(uids, earlier)
    return Overview(columns, [_with_lag(app, earlier, histories) for app in apps])


def _apps(actor: Actor, columns: list[Column]) -> list[App]:
    workloads, releases = _workloads_by_environment(actor), _open_releases(actor)
    found: dict[tuple[Team, str], list[Instance]] = defaultdict(list)
    for environment in (column.environment for column in columns):
        for workload in workloads[environment.pk]:
            instance = Instance(workload, environment, releases.get(workload.pk))
            found[environment.team, workload.app].append(instance)
    apps = (App(team, name, instances) for (team, name), instances in found.items())
    return sorted(apps, key=lambda app: (app.team.name, app.name.rpartition("/")[2], app.name))


def _workloads_by_environment(actor: Actor) -> dict[int | None, list[Workload]]:
    namespaces = Namespace.objects.filter(environment__in=access.environments(actor))
    owners = {(row.cluster_id, row.name): row.environment_id for row in namespaces}
    found = defaultdict(list)
    for workload in access.workloads(actor).select_related(None).only(*_WORKLOAD_COLUMNS):
        fallback = owners.get((workload.cluster_id, Namespace.ALL))
        found[owners.get((workload.cluster_id, workload.namespace), fallback)].append(workload)
    return found


def _open_releases(actor: Actor) -> dict[int, Release]:
    """By workload. A new size or a restart is not a version."""
    releases = access.releases(actor).filter(ended_at=None, change=Release.Change.TEMPLATE)
    releases = releases.exclude(origin=Release.Origin.RESTART).select_related(None)
    return {release.workload_id: release for release in releases.only(*_RELEASE_COLUMNS)}


def _matches(app: App, words: Iterable[str]) -> bool:
    """Each word is in the app's name, or in a name, namespace or image of its workloads."""
    texts = [app.name]
    for each in app.instances:
        texts += [each.workload.name, each.workload.namespace]
        coming = each.release.images if each.release else {}
        for images in (*each.versions, each.workload.images, coming):
            texts += images.values()
    text = " ".join(texts).lower()
    return all(word in text for word in words)


def _with_lag(
    app: App,
    earlier: Mapping[int, frozenset[int] | None],
    histories: Mapping[str, ages.History],
) -> App:
    if not app.mixed:
        return app
    known = [histories.get(each.workload.uid, []) for each in app.instances]

    def is_behind(one: Instance, other: Instance) -> bool:
        """A version that has reached only some pods of `other` does not count yet."""
        stages = earlier[one.environment.pk]
        compared = stages is None or other.environment.pk in stages
        if one.environment == other.environment or not compared:
            return False
        pairs = list(product(one.versions, other.versions))
        return bool(pairs) and all(ages.is_older(*pair, known) for pair in pairs)

    def behind(one: Instance) -> tuple[str, ...]:
        names = (other.environment.name for other in app.counterparts(one) if is_behind(one, other))
        return tuple(dict.fromkeys(names))

    return replace(app, instances=[replace(each, behind=behind(each)) for each in app.instances])
