"""Find a workload's HorizontalPodAutoscaler, and predict how it reacts to spare pods."""

from dashboard.kube.client import Client
from dashboard.kube.errors import Denied
from dashboard.kube.resources import AUTOSCALERS, Json, dig
from dashboard.kube.workloads.base import Kind


def driven_by_spares(client: Client, obj: Json, kind: str) -> bool:
    """Whether spare pods would make the workload's autoscaler scale up.

    An autoscaler asks for usage / target * ready pods. If the load spreads over the pods, as CPU
    does, spare pods do not change the result. If each pod has its own usage, as with memory, the
    autoscaler adds a replica for each spare pod. Those replicas then get spare pods too.
    """
    try:
        scalers = client.list(AUTOSCALERS, obj["metadata"]["namespace"])
    except Denied:
        return False
    return any(
        not _spreads(metric)
        for spec in (scaler["spec"] for scaler in scalers)
        if spec["scaleTargetRef"]["kind"] == kind
        and spec["scaleTargetRef"]["name"] == obj["metadata"]["name"]
        for metric in dig(spec, "metrics", [])
    )


def _spreads(metric: Json) -> bool:
    source = dig(metric, metric["type"][0].lower() + metric["type"][1:], {})
    if metric["type"] in ("Object", "External"):
        return bool(dig(source, "target.type") == "AverageValue")
    return bool(source.get("name") == "cpu")


def name_for(client: Client, kind: Kind, obj: Json) -> str | None:
    """The name of the HorizontalPodAutoscaler that owns the workload's size."""
    for scaler in client.list(AUTOSCALERS, obj["metadata"]["namespace"]):
        target = scaler["spec"]["scaleTargetRef"]
        if (target["kind"], target["name"]) == (kind.name, obj["metadata"]["name"]):
            return str(scaler["metadata"]["name"])
    return None
