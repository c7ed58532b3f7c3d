"""The workloads that a group's name stands for.

Right after an apply, holds have not formed their group yet, and the newest group of that name is
an earlier one. So a name that holds use means their workloads.
"""

from collections.abc import Collection
from datetime import datetime

from dashboard.engine.values import State
from dashboard.kube.resources import Json, dig
from dashboard.models import Environment, Hold, Release, Workload
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput, NotFound
from dashboard.services.workloads import inventory
from dashboard.services.workloads.rollouts.search import Place


def with_holds(actor: Actor, name: str, environments: list[Environment]) -> list[Environment]:
    named = set(access.holds(actor).filter(group=name).values_list("environment", flat=True))
    return [each for each in environments if each.pk in named]


def held(actor: Actor, name: str, live: dict[Place, Json]) -> list[Place]:
    holds = list(access.holds(actor))
    return [place for place, obj in live.items() if _group_of(holds, place, obj) == name]


def members(
    actor: Actor, name: str, environments: Collection[Environment], *, has_holds: bool
) -> list[Release]:
    """The releases of the newest group. If holds have the name, only those of an open group."""
    current = access.releases(actor).filter(
        group__name=name, left_group=False, environment__in=environments
    )
    if len(teams := sorted(set(current.values_list("team__name", flat=True)))) > 1:
        text = f"The teams {', '.join(teams)} each have a group {name}. Name the environment"
        raise BadInput("ambiguous", text)
    if has_holds:
        return list(current.filter(group__ended_at=None))
    if newest := current.order_by("-group").first():
        return list(current.filter(group=newest.group_id))
    raise NotFound(
        "group", f"Your teams have no group and no held workload with the group name '{name}'"
    )


def failed_last(
    actor: Actor, name: str, environments: Collection[Environment], since: datetime | None
) -> list[Release]:
    """The failed members of the newest group, if a person started it. No apply shows them."""
    current = access.releases(actor).filter(
        group__name=name, left_group=False, environment__in=environments
    )
    newest = current.order_by("-group").first()
    if not (newest and newest.group and newest.group.started_by):
        return []
    if since and since > newest.group.created_at:
        return []
    return list(
        current.filter(group=newest.group).exclude(state=State.SUCCEEDED).exclude(ended_at=None)
    )


def _group_of(holds: list[Hold], place: Place, obj: Json) -> str:
    workload = Workload(
        cluster=place.environment.cluster,
        namespace=place.namespace,
        kind=place.kind,
        name=place.name,
        labels=dig(obj, "metadata.labels", {}),
    )
    return next((hold.group for hold in inventory.covering(holds, workload)), "")
