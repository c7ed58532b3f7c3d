"""A Deployment's strategy: its limits, and the few cases in which a release needs another surge."""

from dataclasses import dataclass

from dashboard.engine.sizing import Limits
from dashboard.engine.surge import Cause
from dashboard.kube import ownership
from dashboard.kube.resources import Json, dig
from dashboard.kube.workloads.base import size_of
from dashboard.plans.plan import Plan, Size

RECREATE = {"type": "Recreate"}
_DEFAULT = Size(25, percent=True)


@dataclass(frozen=True)
class Strategy:
    """The RollingUpdate strategy that pods move under."""

    value: Json
    limits: Limits
    cause: Cause | None = None  # why it is not the workload's own


def own_limits(replicas: int, own: Json) -> Limits:
    return Limits.of(replicas, *_sizes(own))


def for_release(
    replicas: int, own: Json, plan: Plan | None, cause: Cause | None, *, yielded: bool = False
) -> Strategy:
    """The strategy to use during a release.

    `yielded` means that the owner has applied their own maxSurge over ours, so we keep theirs.

    Only maxSurge is ever changed. We enforce maxUnavailable ourselves, and the owner's value for it
    must stay valid with our maxSurge.
    """
    own_surge, own_unavailable = _sizes(own)
    limits = own_limits(replicas, own)
    unavailable = limits.unavailable
    if plan and plan.max_unavailable:
        unavailable = min(unavailable, plan.max_unavailable.down(replicas))
    if yielded and own != RECREATE:
        return Strategy(
            own, Limits(limits.surge, unavailable if limits.surge else limits.unavailable)
        )

    surge, planned = own_surge, plan.max_surge if plan else None
    if planned and cause is not Cause.NO_ROOM:
        surge, cause = planned, Cause.PLAN
    elif cause in (Cause.NO_ROOM, Cause.AUTOSCALER):
        surge = Size(0)
    if not surge.up(replicas) and not unavailable:
        surge = Size(1)
    limits = Limits(surge.up(replicas), unavailable)
    if own != RECREATE and limits.surge == own_surge.up(replicas):
        # Keep the cause NO_ROOM, or the next pass would go back to the plan's maxSurge.
        return Strategy(own, limits, cause if cause is Cause.NO_ROOM and planned else None)
    rolling = {"maxSurge": _written(surge), "maxUnavailable": _written(own_unavailable)}
    value = {"type": "RollingUpdate", "rollingUpdate": rolling}
    return Strategy(value, limits, Cause.OVERLAP if own == RECREATE else cause or Cause.PLAN)


def adopted(obj: Json, own: Json, wrote: Json) -> Json:
    """The workload's own strategy, after its owner has changed the one that we wrote."""
    live: Json = obj["spec"]["strategy"]
    if RECREATE in (own, wrote, live):
        return live
    rolling = {
        key: own["rollingUpdate"][key] if value == wrote["rollingUpdate"][key] else value
        for key, value in live["rollingUpdate"].items()
    }
    return live if _is_applied_whole(obj) else live | {"rollingUpdate": rolling}


def _is_applied_whole(obj: Json) -> bool:
    """Whether one manifest sets both limits. Then neither is ours, even if it has our value."""
    path = "spec.strategy.rollingUpdate"
    surge, unavailable = (
        ownership.managers_of(obj, f"{path}.{key}", "Apply")
        for key in ("maxSurge", "maxUnavailable")
    )
    client_side = dig(obj, path) == dig(ownership.last_applied(obj), path)
    return client_side or bool({*surge} & {*unavailable})


def _sizes(own: Json) -> tuple[Size, Size]:
    if own == RECREATE:
        return Size(0), Size(1)  # one pod at a time
    surge, unavailable = (
        dig(own, f"rollingUpdate.{key}") for key in ("maxSurge", "maxUnavailable")
    )
    return size_of(surge, _DEFAULT), size_of(unavailable, _DEFAULT)


def _written(size: Size) -> int | str:
    return str(size) if size.percent else size.value
