"""Argo Rollouts: the steps of a canary strategy."""

from dashboard.plans import scalars
from dashboard.plans.field import Field
from dashboard.plans.importers.draft import (
    NO_BLUE_GREEN,
    STATE,
    TRAFFIC,
    Draft,
    Imported,
    referenced,
    required,
)
from dashboard.plans.parse import check_options
from dashboard.plans.plan import OnFailure, Plan, Size

_SPEC_READ = (
    "strategy",
    "replicas",
    "workloadRef",
    "minReadySeconds",
    "progressDeadlineSeconds",
    "progressDeadlineAbort",
    # These describe the workload and its history, not the release.
    "selector",
    "template",
    "revisionHistoryLimit",
    "analysis",
)
_SPEC_LOST = {
    "paused": STATE,
    "restartAt": STATE,
    "rollbackWindow": "the rollback window is not carried over",
}
_CANARY_LOST = {
    "analysis": (
        "background analysis is not carried over; no metric will stop a release until you add its "
        "queries under `checks`"
    ),
    **dict.fromkeys(("trafficRouting", "canaryService", "stableService", "pingPong"), TRAFFIC),
    **dict.fromkeys(
        ("canaryMetadata", "stableMetadata"), "temporary pod labels are not carried over"
    ),
    **dict.fromkeys(
        (
            "antiAffinity",
            "dynamicStableScale",
            "minPodsPerReplicaSet",
            "replicaProgressThreshold",
            "scaleDownDelaySeconds",
            "scaleDownDelayRevisionLimit",
            "abortScaleDownDelaySeconds",
        ),
        "this setting is not carried over",
    ),
}
_CHECKS = {"analysis": "the analysis", "experiment": "the experiment", "plugin": "the plugin step"}
_STEP_LOST = {"setHeaderRoute": TRAFFIC, "setMirrorRoute": TRAFFIC}


def rollout(document: Field) -> Imported:
    draft = Draft()
    spec = document["spec"]
    draft.review(spec, _SPEC_READ, _SPEC_LOST)
    strategy = required(spec["strategy"])
    strategy.only(("canary", "blueGreen"))
    if "blueGreen" in strategy.mapping() and not strategy["canary"].given:
        strategy["blueGreen"].refuse(NO_BLUE_GREEN)
    canary = required(strategy["canary"]).named("canary")
    draft.review(canary, ("steps", "maxSurge", "maxUnavailable"), _CANARY_LOST)
    _read_steps(draft, canary)
    if canary["trafficRouting"].given:
        draft.note(
            canary["trafficRouting"],
            "Argo runs canary pods beside the stable ones; here they replace them",
        )
    elif any(batch.size and batch.size.value < 100 for batch in draft.batches):
        draft.note(
            canary["steps"],
            "Argo picks the pod count nearest to a weight; here it is rounded up, "
            "which can be one pod more",
        )
    return draft.finish(
        "Argo Rollout",
        document["metadata"]["name"],
        _options(spec, canary),
        referenced(spec["workloadRef"]),
        spec["replicas"],
    )


def _read_steps(draft: Draft, canary: Field) -> None:
    routing = canary["trafficRouting"]
    limit = routing["maxTrafficWeight"]
    full = scalars.count(limit, 2**31 - 1, least=1) if limit.given else 100
    weight = Size(0, percent=True)
    pinned = False  # setCanaryScale decides the pods, and setWeight moves only traffic
    for step in canary["steps"].named("steps").items("step"):
        keys = step.mapping()
        draft.review(step, ("setWeight", "setCanaryScale", "pause", *_CHECKS), _STEP_LOST)
        if "setWeight" in keys:
            weight = _share(step["setWeight"], full)
            if pinned:
                draft.note(step["setWeight"], "under setCanaryScale this moves no pods; " + TRAFFIC)
            else:
                draft.reach(step, weight)
        if "setCanaryScale" in keys and not routing.given:
            draft.note(step["setCanaryScale"], "left out, as it needs trafficRouting in Argo too")
        elif "setCanaryScale" in keys:
            size = _scale(step["setCanaryScale"], full)
            pinned = size is not None
            draft.reach(step, size or weight)
        for key, what in _CHECKS.items():
            if key in keys:
                draft.check(step[key], what)
        if "pause" in keys:
            draft.pause_step(step["pause"])
    draft.close(canary["steps"])


def _share(field: Field, full: int) -> Size:
    weight = scalars.weight(field, full)
    return Size(100 if weight == full else min(99, -(-weight * 100 // full)), percent=True)


def _scale(scale: Field, full: int) -> Size | None:
    """The size that the step pins the canary to, or None when it follows the weight again."""
    scale.only(("replicas", "weight", "matchTrafficWeight"))
    if scalars.flag(scale["matchTrafficWeight"]):
        return None
    if scale["replicas"].given:
        return Size(scalars.count(scale["replicas"], scalars.MAX_PODS))
    if not scale["weight"].given:
        scale.refuse("setCanaryScale needs replicas, weight or matchTrafficWeight")
    return _share(scale["weight"], full)


def _options(spec: Field, canary: Field) -> Plan:
    deadline, min_ready = spec["progressDeadlineSeconds"], spec["minReadySeconds"]
    surge = scalars.optional_size(canary["maxSurge"], most_percent=scalars.MAX_PODS)
    aborts = scalars.flag(spec["progressDeadlineAbort"])
    options = Plan(
        batches=(),
        deadline=scalars.duration(deadline) if deadline.given else Plan.deadline,
        on_failure=OnFailure.ROLLBACK if aborts else OnFailure.HALT,
        # A surge of 100% already starts every new pod at once.
        max_surge=Size(min(surge.value, 100), percent=True) if surge and surge.percent else surge,
        max_unavailable=scalars.optional_size(canary["maxUnavailable"]),
        min_ready_seconds=scalars.duration(min_ready) if min_ready.given else None,
    )
    check_options(options, deadline, canary["maxUnavailable"])
    return options
