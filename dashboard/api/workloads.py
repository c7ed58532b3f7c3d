from functools import partial
from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api import inputs
from dashboard.api.base import Endpoint, one
from dashboard.api.operations import Operation
from dashboard.api.release_shapes import ReleaseShape
from dashboard.api.shapes import Derived, Json
from dashboard.services.common import access
from dashboard.services.holds import hold_effects, holds
from dashboard.services.workloads import workload_status
from dashboard.services.workloads.workload_search import matching

_Texts = dict[str, str]


class WorkloadFilters(inputs.ByWorkload):
    lookups = {"cluster": "cluster__name", "search": lambda actor, words: matching(words)}

    settled = serializers.BooleanField(required=False)
    search = inputs.search(
        "Words, each in the name, namespace, kind, cluster, environment or an image."
    )


class Expecting(inputs.Commented):
    expect = serializers.CharField(
        max_length=64,
        required=False,
        help_text="The `expect` of the effects that you saw. If they have changed: 409 `stale`.",
    )


class EffectsShape(serializers.Serializer[Any]):
    sentences = Json(list[str], help_text="What the call would do now.")
    why_not = serializers.CharField(help_text="Why it would be refused; or empty.")
    expect = serializers.CharField()


class RunningShape(serializers.Serializer[Any]):
    images = Json(_Texts)
    pods = serializers.IntegerField()
    ready = serializers.IntegerField()


class WorkloadShape(serializers.Serializer[Any]):
    id = serializers.IntegerField(source="workload.pk")
    cluster = serializers.CharField(source="workload.cluster.name")
    environment = serializers.CharField()
    namespace = serializers.CharField(source="workload.namespace")
    kind = serializers.CharField(source="workload.kind")
    name = serializers.CharField(source="workload.name")
    labels = Json(_Texts, source="workload.labels")
    replicas = serializers.IntegerField(source="workload.replicas")
    ready = serializers.IntegerField(source="workload.ready")
    settled = serializers.BooleanField(
        source="workload.settled", help_text="Every pod runs the spec and is ready."
    )
    images = Json(_Texts, source="workload.images", help_text="The spec's, by container.")
    running = RunningShape(
        source="workload.running",
        many=True,
        help_text="One entry for each pod template that has pods, the commonest first.",
    )
    waiting_images = Json(
        _Texts, allow_null=True, help_text="Those of a change that has reached no pod yet."
    )
    stable_images = Json(
        _Texts,
        allow_null=True,
        help_text="The last version that reached every pod. "
        "Null during a rollout that Rolloutweb does not control.",
    )
    hold = serializers.IntegerField(source="hold.pk", allow_null=True)
    held = serializers.BooleanField(help_text="The hold is in force, and not `unprotected`.")
    unprotected = serializers.CharField(
        help_text="Why the owner's next apply would lift the hold, and the remedies; or empty."
    )
    open_release = serializers.IntegerField(source="release.pk", allow_null=True)
    notice_code = serializers.CharField(
        source="workload.notice_code",
        help_text="`rejected` is a rolled-back template that was applied again.",
    )
    notice = serializers.CharField(source="workload.notice", help_text="About the hold.")
    stale = serializers.BooleanField(
        source="workload.cluster.stale", help_text="The cluster is out of contact."
    )


class WorkloadDetail(WorkloadShape):
    if_restarted = Derived(EffectsShape())
    if_detached = Derived(EffectsShape(), lambda each: hold_effects.of_detach(each.workload))


class Workloads(Endpoint):
    @Operation("listWorkloads", "List workloads", "viewer", WorkloadShape, query=WorkloadFilters)
    def get(self, request: Request) -> Response:
        return self.page(access.workloads(self.actor), partial(workload_status.of, self.actor))


class OneWorkload(Endpoint):
    @Operation("getWorkload", "Show a workload", "viewer", WorkloadDetail)
    def get(self, request: Request, pk: int) -> Response:
        """`GET releases/?workload=ID` is its history."""
        workload = one(access.workloads(self.actor), pk, "workload")
        [stands] = workload_status.of(self.actor, [workload])
        return self.answer(stands, if_restarted=hold_effects.of_restart(self.actor, workload))


class Detach(Endpoint):
    @Operation(
        "detachWorkload",
        "Restore the stable template and let go",
        "approver",
        WorkloadShape,
        body=Expecting,
    )
    def post(self, request: Request, pk: int) -> Response:
        """It ends any release and hold."""
        workload = holds.detach(self.actor, pk, **self.body())
        return self.answer(workload_status.of(self.actor, [workload])[0])


class Restart(Endpoint):
    @Operation(
        "restartWorkload",
        "Replace a held workload's pods with ones of the stable version",
        "releaser",
        ReleaseShape,
        201,
        Expecting,
    )
    def post(self, request: Request, pk: int) -> Response:
        """The hold's gates do not apply. The environment's policy, checks and freezes do."""
        return self.answer(holds.restart(self.actor, pk, **self.body()))
