"""Kruise Rollouts: a Rollout's canary steps (v1alpha1 and v1beta1), and a BatchRelease."""

from dashboard.plans import scalars
from dashboard.plans.field import Field
from dashboard.plans.importers.draft import (
    APPROVAL,
    NO_BLUE_GREEN,
    STATE,
    TRAFFIC,
    Draft,
    Imported,
    past_partition,
    referenced,
    required,
)
from dashboard.plans.plan import Gate, Plan, Size

_EXTRA = "Kruise runs the canary as a second Deployment; here new pods replace the workload's own"
_ROUNDING = (
    "Kruise can round a percentage below 100 up to every pod; here one pod stays for a later batch"
)
_PODS_LEFT = (
    "these batches may not reach every pod; Kruise updates the rest once batchPartition is unset, "
    "and Rolloutweb adds a last batch that needs one approval"
)
_STYLE_LOST = {
    "enableExtraWorkloadForCanary": _EXTRA,
    "patchPodTemplateMetadata": "temporary pod labels are not carried over",
}
_CANARY_LOST = {
    **_STYLE_LOST,
    **dict.fromkeys(
        ("trafficRoutings", "trafficRoutingRef", "disableGenerateCanaryService"), TRAFFIC
    ),
}
_STEP_LOST = dict.fromkeys(("matches", "requestHeaderModifier"), TRAFFIC)
_RELEASE_LOST = {
    **_STYLE_LOST,
    **dict.fromkeys(("paused", "rolloutID", "finalizingPolicy"), STATE),
}


def rollout(document: Field) -> Imported:
    draft = Draft()
    spec = document["spec"]
    draft.review(
        spec, ("strategy", "workloadRef", "objectRef"), {"disabled": STATE, "rolloutID": STATE}
    )
    strategy = required(spec["strategy"])
    draft.review(strategy, ("canary", "blueGreen"), {"paused": STATE})
    if strategy["blueGreen"].given:
        strategy["blueGreen"].refuse(NO_BLUE_GREEN)
    canary = required(strategy["canary"]).named("canary")
    draft.review(canary, ("steps", "failureThreshold"), _CANARY_LOST)
    steps = canary["steps"].named("steps").items("step")
    if not steps:
        canary["steps"].refuse("the rollout has no steps")
    for step in steps:
        draft.review(step, ("replicas", "weight", "traffic", "pause"), _STEP_LOST)
        draft.reach(step, _step_size(draft, step))
        # Kruise waits for a person after a step without a duration, even one without `pause`.
        if "pause" in step.mapping() or not draft.complete:
            draft.pause_step(step["pause"])
    draft.close(canary["steps"])

    version = scalars.text(document["apiVersion"]).partition("/")[2]
    workload = referenced(spec["workloadRef"]) or referenced(spec["objectRef"]["workloadRef"])
    annotations = document["metadata"]["annotations"]
    style = scalars.text(annotations["rollouts.kruise.io/rolling-style"]).lower()
    if workload and workload.kind != "Deployment":
        _note_rounding(draft, canary["steps"])
    elif version == "v1alpha1" and style != "partition":
        draft.note(canary, _EXTRA)
    for key, words in (
        ("rollouts.kruise.io/rollback-in-batch", "a rollback here has no batches or gates"),
        ("rollouts.kruise.io/trafficrouting", TRAFFIC),
    ):
        if annotations[key].value not in (None, "false"):
            draft.note(annotations[key], words)
    name = document["metadata"]["name"]
    return draft.finish(f"Kruise Rollout ({version})", name, _options(canary), workload)


def batch_release(document: Field) -> Imported:
    draft = Draft()
    spec = document["spec"]
    draft.review(spec, ("releasePlan", "targetReference", "workloadRef"), {"paused": STATE})
    plan = required(spec["releasePlan"]).named("releasePlan")
    draft.review(
        plan, ("batches", "batchPartition", "failureThreshold", "rollingStyle"), _RELEASE_LOST
    )
    style = scalars.text(plan["rollingStyle"]).lower()
    if style == "bluegreen":
        plan["rollingStyle"].refuse(NO_BLUE_GREEN)
    if style == "canary":
        draft.note(plan["rollingStyle"], _EXTRA)
    batches = plan["batches"].named("batches").items("batch")
    if not batches:
        plan["batches"].refuse("the release has no batches")
    held = past_partition(plan)
    for index, batch in enumerate(batches):
        draft.review(batch, ("canaryReplicas", "pauseSeconds"), {})
        if index >= held:
            draft.pause(plan["batchPartition"], APPROVAL)
        draft.reach(batch, scalars.size(required(batch["canaryReplicas"])))
        if (pause := batch["pauseSeconds"]).given:
            draft.pause(pause, Gate(wait=scalars.duration(pause)))
    if not draft.complete:
        # No closing batch is added here: where the last one takes every pod, its gate would move
        # up to that batch. A release adds one if pods are left.
        draft.note(plan["batches"], _PODS_LEFT)
    _note_rounding(draft, plan["batches"])
    workload = referenced(spec["workloadRef"]) or referenced(spec["targetReference"]["workloadRef"])
    return draft.finish(
        "Kruise BatchRelease", document["metadata"]["name"], _options(plan), workload
    )


def _step_size(draft: Draft, step: Field) -> Size:
    traffic = step["traffic"] if step["traffic"].given else step["weight"]
    if step["replicas"].given:
        if traffic.given:
            draft.note(traffic, TRAFFIC)
        return scalars.size(step["replicas"])
    if not traffic.given:
        step.refuse("the step has no size; give it `replicas`")
    if step["traffic"].given:
        draft.note(traffic, "the step has no `replicas`, so this share of the pods is updated")
    return Size(scalars.weight(traffic, 100), percent=True)


def _note_rounding(draft: Draft, field: Field) -> None:
    if any(b.size and b.size.percent and b.size.value < 100 for b in draft.batches):
        draft.note(field, _ROUNDING)


def _options(field: Field) -> Plan:
    threshold = scalars.optional_size(field["failureThreshold"])
    return Plan(batches=(), failure_threshold=threshold or Plan.failure_threshold)
