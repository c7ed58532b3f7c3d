from functools import partial
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import BaseAPIView, get_or_404
from dashboard.api.fields import ExpectField, SearchField
from dashboard.api.filters import TargetFilterSerializer
from dashboard.api.operations import Operation
from dashboard.api.release_serializers import ReleaseSerializer
from dashboard.api.request_serializers import CommentSerializer
from dashboard.services.common import access
from dashboard.services.holds import hold_effects, holds
from dashboard.services.workloads import workload_status
from dashboard.services.workloads.workload_search import matching


class WorkloadFilterSerializer(TargetFilterSerializer):
    lookups = {"cluster": "cluster__name", "search": lambda actor, words: matching(words)}

    settled = serializers.BooleanField(required=False)
    search = SearchField(
        help_text="Each word must occur in the name, namespace, kind, cluster, environment or an "
        "image."
    )


class ConfirmEffectsSerializer(CommentSerializer):
    expect = ExpectField(
        "The `expect` in `if_lifted`, `if_restarted` or `if_detached`", max_length=64
    )


class EffectsSerializer(serializers.Serializer[Any]):
    sentences = serializers.ListField(
        child=serializers.CharField(), help_text="What the call would do now."
    )
    why_not = serializers.CharField(
        help_text="Why the call would be refused. Empty if it would not."
    )
    expect = serializers.CharField()


class RunningSerializer(serializers.Serializer[Any]):
    images = serializers.DictField(child=serializers.CharField())
    pods = serializers.IntegerField()
    ready = serializers.IntegerField()


class WorkloadSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(source="workload.pk")
    cluster = serializers.CharField(source="workload.cluster.name")
    environment = serializers.CharField()
    namespace = serializers.CharField(source="workload.namespace")
    kind = serializers.CharField(source="workload.kind")
    name = serializers.CharField(source="workload.name")
    labels = serializers.DictField(child=serializers.CharField(), source="workload.labels")
    replicas = serializers.IntegerField(source="workload.replicas")
    ready = serializers.IntegerField(source="workload.ready")
    settled = serializers.BooleanField(
        source="workload.settled", help_text="Every pod runs the spec and is ready."
    )
    images = serializers.DictField(
        child=serializers.CharField(),
        source="workload.images",
        help_text="The images in the spec, by container.",
    )
    running = RunningSerializer(
        source="workload.running",
        many=True,
        help_text="One entry for each pod template that has pods, starting with the most pods.",
    )
    waiting_images = serializers.DictField(
        child=serializers.CharField(),
        allow_null=True,
        help_text="The images of a change that has reached no pod yet.",
    )
    stable_images = serializers.DictField(
        child=serializers.CharField(),
        allow_null=True,
        help_text="The images of the last version that reached every pod. Null during a rollout "
        "that Rolloutweb does not control.",
    )
    hold = serializers.IntegerField(source="hold.pk", allow_null=True)
    held = serializers.BooleanField(help_text="The hold is in force, and not `unprotected`.")
    unprotected = serializers.CharField(
        help_text="Why the owner's next apply would lift the hold, and how to prevent that. Empty "
        "if the workload is protected."
    )
    open_release = serializers.IntegerField(source="release.pk", allow_null=True)
    notice_code = serializers.CharField(
        source="workload.notice_code",
        help_text="`rejected` means that a rolled-back template was applied again.",
    )
    notice = serializers.CharField(source="workload.notice", help_text="A message about the hold.")
    stale = serializers.BooleanField(
        source="workload.cluster.stale",
        help_text="Rolloutweb has had no recent contact with the cluster.",
    )


class WorkloadDetailSerializer(WorkloadSerializer):
    if_restarted = serializers.SerializerMethodField()
    if_detached = serializers.SerializerMethodField()

    @extend_schema_field(EffectsSerializer())
    def get_if_restarted(self, status: Any) -> object:
        return EffectsSerializer(self.context["if_restarted"]).data

    @extend_schema_field(EffectsSerializer())
    def get_if_detached(self, status: Any) -> object:
        return EffectsSerializer(hold_effects.of_detach(status.workload)).data


class WorkloadListView(BaseAPIView):
    @Operation(
        "listWorkloads",
        "List workloads",
        role="viewer",
        query=WorkloadFilterSerializer,
        response=WorkloadSerializer,
    )
    def get(self, request: Request) -> Response:
        return self.paginate(access.workloads(self.actor), partial(workload_status.of, self.actor))


class WorkloadDetailView(BaseAPIView):
    @Operation("getWorkload", "Show a workload", role="viewer", response=WorkloadDetailSerializer)
    def get(self, request: Request, pk: int) -> Response:
        """`GET releases/?workload=ID` lists the workload's releases."""
        workload = get_or_404(access.workloads(self.actor), pk, "workload")
        [status] = workload_status.of(self.actor, [workload])
        return self.respond(status, if_restarted=hold_effects.of_restart(self.actor, workload))


class DetachView(BaseAPIView):
    @Operation(
        "detachWorkload",
        "Restore the stable template and hand the workload back",
        role="approver",
        body=ConfirmEffectsSerializer,
        response=WorkloadSerializer,
    )
    def post(self, request: Request, pk: int) -> Response:
        """This ends the workload's open release and its hold."""
        workload = holds.detach(self.actor, pk, **self.validated_body())
        return self.respond(workload_status.of(self.actor, [workload])[0])


class RestartView(BaseAPIView):
    @Operation(
        "restartWorkload",
        "Replace a held workload's pods with fresh stable pods",
        role="releaser",
        body=ConfirmEffectsSerializer,
        response=ReleaseSerializer,
        status=201,
    )
    def post(self, request: Request, pk: int) -> Response:
        """The hold's gates do not apply. The environment's policy, checks and freezes do."""
        return self.respond(holds.restart(self.actor, pk, **self.validated_body()))
