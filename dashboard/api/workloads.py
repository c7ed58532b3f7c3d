from functools import partial
from typing import Any

from django.db.models import Q
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api import inputs
from dashboard.api.base import Endpoint, one
from dashboard.api.operations import Operation
from dashboard.api.release_shapes import ReleaseShape
from dashboard.api.shapes import Json
from dashboard.services import access, holds, releases, standing
from dashboard.services.inspection import Target

_Texts = dict[str, str]


def _matching(words: str) -> Q:
    matches = Q()
    for word in words.split():
        matches &= (
            Q(name__icontains=word)
            | Q(namespace__icontains=word)
            | Q(kind__icontains=word)
            | Q(cluster__name__icontains=word)
        )
    return matches


class WorkloadFilters(inputs.ByWorkload):
    lookups = {"cluster": "cluster__name", "search": lambda actor, words: _matching(words)}

    settled = serializers.BooleanField(required=False)
    search = inputs.search("Words, each in the name, namespace, kind or cluster.")


class WorkloadShape(serializers.Serializer[Any]):
    id = serializers.IntegerField(source="workload.pk")
    cluster = serializers.CharField(source="workload.cluster.name")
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
    open_release = serializers.IntegerField(allow_null=True)
    notice_code = serializers.CharField(
        source="workload.notice_code",
        help_text="`rejected` is a rolled-back template that was applied again.",
    )
    notice = serializers.CharField(source="workload.notice", help_text="About the hold.")
    stale = serializers.BooleanField(
        source="workload.cluster.stale", help_text="The cluster is out of contact."
    )


class Workloads(Endpoint):
    @Operation("listWorkloads", "List workloads", "viewer", WorkloadShape, query=WorkloadFilters)
    def get(self, request: Request) -> Response:
        return self.page(access.workloads(self.actor), partial(standing.of, self.actor))


class OneWorkload(Endpoint):
    @Operation("getWorkload", "Show a workload", "viewer", WorkloadShape)
    def get(self, request: Request, pk: int) -> Response:
        """`GET releases/?workload=ID` is its history."""
        workload = one(access.workloads(self.actor), pk, "workload")
        return self.answer(standing.of(self.actor, [workload])[0])


class Detach(Endpoint):
    @Operation(
        "detachWorkload",
        "Restore the stable template and let go",
        "approver",
        WorkloadShape,
        body=inputs.Commented,
    )
    def post(self, request: Request, pk: int) -> Response:
        """It ends any release and hold."""
        workload = holds.detach(self.actor, pk, **self.body())
        return self.answer(standing.of(self.actor, [workload])[0])


class Restart(Endpoint):
    @Operation(
        "restartWorkload",
        "Replace a held workload's pods with ones of the stable version",
        "releaser",
        ReleaseShape,
        201,
        inputs.Commented,
    )
    def post(self, request: Request, pk: int) -> Response:
        target = Target.of(one(access.workloads(self.actor), pk, "workload"))
        return self.answer(releases.restart(self.actor, target, **self.body()))
