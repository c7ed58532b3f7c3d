"""Giving fields back, judged by whether the real API server then lets their owner apply."""

import pytest

from dashboard.kube import control, ownership
from dashboard.kube.workloads import KINDS
from rolloutweb.sandbox.api import ApiError
from tests.support.cluster import MERGE
from tests.support.rig import V2, rolling

TAKEN = {"spec": {"paused": True, "strategy": {"type": "Recreate", "rollingUpdate": None}}}


def ours(kube, body):
    """Patches as Rolloutweb does, and returns the workload as it was."""
    before = kube.get("deployments", "web")
    path = kube.path("deployments", "web") + "?fieldManager=rolloutweb"
    kube.api.request("PATCH", path, body, MERGE)
    return before


def give_back(kube, owners, keep=()):
    obj = kube.get("deployments", "web")
    for write in control.return_fields(KINDS["Deployment"], obj, owners, {}, keep):
        ours(kube, {"metadata": {"managedFields": write.body["metadata"]["managedFields"]}})
    return kube.get("deployments", "web")


def apply(kube, **spec):
    return kube.apply(kube.manifest("Deployment", replicas=0, **spec), "owner")


def test_fields_that_we_changed_or_removed_return_to_their_owner(kube):
    apply(kube, strategy=rolling(1, 0))
    owners = ownership.without_us(ours(kube, TAKEN), [])
    with pytest.raises(ApiError, match="conflict"):
        apply(kube, strategy=rolling(2, 1))
    restore = {"spec": {"strategy": rolling(1, 0)}}
    owners = ownership.without_us(ours(kube, restore), owners)

    obj = give_back(kube, owners, ["spec.paused"])
    assert ownership.managers_of(obj, "spec.strategy.rollingUpdate.maxSurge") == ["owner"]
    assert (ownership.owns(obj, "spec.paused"), ownership.owns(obj, "spec.strategy")) == (
        True,
        False,
    )
    assert ownership.given_back(obj, owners, ["spec.paused"]) is None
    apply(kube, strategy=rolling(2, 1))
    with pytest.raises(ApiError, match="conflict"):
        apply(kube, paused=False)


def test_what_others_took_in_the_meantime_stays_theirs(kube):
    apply(kube)
    owners = ownership.without_us(ours(kube, {"spec": {"paused": True}}), [])
    kube.apply(kube.manifest("Deployment", replicas=0, image=V2), "pipeline", force=True)
    obj = give_back(kube, owners)
    assert not ownership.owns(obj, "spec")
    with pytest.raises(ApiError, match='conflict with "pipeline"'):
        apply(kube)
