"""KubeVela rollout plans. Batches are incremental, and only a partition stops them."""

from collections.abc import Iterator

from dashboard.plans import scalars
from dashboard.plans.field import Field
from dashboard.plans.importers.draft import (
    APPROVAL,
    STATE,
    Draft,
    Imported,
    Workload,
    past_partition,
    required,
)
from dashboard.plans.parse import MAX_BATCHES
from dashboard.plans.plan import Plan, Size, Sizing

_METRICS = "metrics are not carried over; no metric will stop a release"
_PLAN_READ = ("rolloutBatches", "numBatches", "batchPartition", "targetSize")
_PLAN_LOST = {
    "rolloutStrategy": "not carried over; maxSurge and maxUnavailable decide which pods go first",
    "rolloutWebhooks": "webhooks are not carried over",
    "canaryMetric": _METRICS,
    "paused": STATE,
    "targetRevision": STATE,
}
_BATCH_LOST = {
    "canaryMetric": _METRICS,
    "instanceInterval": "a wait between the pods of one batch is not carried over",
    "podList": "a batch cannot name its pods; only the number of listed pods is used",
}
_SPEC_READ = ("rolloutPlan", "componentName", "componentList")
_REVISIONS = (
    "sourceRevisionName",
    "targetRevisionName",
    "sourceAppRevisionName",
    "targetAppRevisionName",
)
_SPEC_LOST = {"revertOnDelete": "this setting is not carried over"}
_DEPLOYMENTS = {"webservice", "worker"}  # the built-in component types that make a Deployment


def rollout(document: Field) -> Imported:
    """A Rollout, an AppRollout, or an Application with a plan of its own."""
    draft = Draft()
    spec, kind = document["spec"], scalars.text(document["kind"])
    if kind != "Application":
        draft.review(spec, (*_SPEC_READ, *_REVISIONS), _SPEC_LOST)
    plan = required(spec["rolloutPlan"]).named("rolloutPlan")
    name = document["metadata"]["name"]
    return draft.finish(f"KubeVela {kind}", name, _read(draft, plan), None, plan["targetSize"])


def rollout_traits(application: Field) -> Iterator[tuple[Field, Field]]:
    """Each rollout trait, with the component that has it."""
    for component in application["spec"]["components"].named("components").items("component"):
        for item in component["traits"].items("trait"):
            if item["type"].value == "rollout":
                yield component, item


def trait(component: Field, item: Field) -> Imported:
    draft = Draft()
    item.only(("type", "properties"))
    plan = required(item["properties"]).named("rollout trait")
    name = scalars.text(component["name"])
    deployment = name and scalars.text(component["type"]) in _DEPLOYMENTS
    return draft.finish(
        "KubeVela rollout trait",
        component["name"],
        _read(draft, plan),
        Workload("Deployment", name) if deployment else None,
        plan["targetSize"],
    )


def _read(draft: Draft, plan: Field) -> Plan:
    """Add the batches to the draft, and return the plan's other settings."""
    draft.review(plan, _PLAN_READ, _PLAN_LOST)
    batches = plan["rolloutBatches"].named("rolloutBatches").items("batch")
    wanted = plan["numBatches"]
    count = scalars.count(wanted, MAX_BATCHES, least=1) if wanted.given else len(batches) or 1
    if batches and len(batches) != count:
        wanted.refuse(f"it is {count}, but rolloutBatches lists {len(batches)}")
    held = past_partition(plan)
    for index in range(count):
        if index >= held:
            draft.pause(plan["batchPartition"], APPROVAL)
        if batches:
            _add(draft, batches[index], last=index == count - 1)
        else:
            draft.add(wanted, None)
    return Plan(
        batches=(),
        sizing=Sizing.INCREMENTAL if batches else Sizing.EVEN,
        failure_threshold=_threshold(draft, batches),
    )


def _add(draft: Draft, batch: Field, last: bool) -> None:
    draft.review(batch, ("replicas", "maxUnavailable", "batchRolloutWebhooks"), _BATCH_LOST)
    size = scalars.optional_size(batch["replicas"])
    if size is None and (pods := batch["podList"].items("pod")):
        size = Size(len(pods))
    if size is None and not last:
        batch.refuse("`replicas` is missing; only the last batch may leave it out")
    webhooks = batch["batchRolloutWebhooks"].items("webhook")
    for webhook in webhooks:
        if webhook["type"].value == "pre-batch-rollout":
            draft.check(webhook, "the webhook")
    draft.add(batch, size)
    for webhook in webhooks:
        if webhook["type"].value != "pre-batch-rollout":
            draft.check(webhook, "the webhook")


def _threshold(draft: Draft, batches: list[Field]) -> Size:
    """A batch's `maxUnavailable` is the number of unready pods with which it counts as ready."""
    fields = [batch["maxUnavailable"] for batch in batches]
    limits = {scalars.optional_size(field) or Size(0) for field in fields}
    if len(limits) == 1 and not (limit := limits.pop()).percent:
        return limit
    for field in fields:
        if field.given:
            draft.note(field, "not carried over; a plan has one failureThreshold for all batches")
    return Size(0)
