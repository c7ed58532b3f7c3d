"""Apps by environment, and how a release's version has fared in other environments."""

from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import BaseAPIView
from dashboard.api.fields import SearchField
from dashboard.api.operations import Operation
from dashboard.api.request_serializers import StrictSerializer
from dashboard.api.workloads import RunningSerializer
from dashboard.services.common import access
from dashboard.services.pipelines import elsewhere, versions


class VersionsQuerySerializer(StrictSerializer):
    team = serializers.CharField(required=False)
    search = SearchField(
        help_text="Each word must occur in the app's name, or in a name, a namespace or an image "
        "of its workloads."
    )
    differences = serializers.BooleanField(
        default=False, help_text="Only the apps for which `differs` is true."
    )


class VersionsEnvironmentSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(source="environment.pk")
    team = serializers.CharField(source="environment.team.name")
    name = serializers.CharField(source="environment.name")
    cluster = serializers.CharField(source="environment.cluster.name")
    stale = serializers.BooleanField(
        source="environment.cluster.stale",
        help_text="Rolloutweb has had no recent contact with the cluster.",
    )


class AppReleaseSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    group = serializers.IntegerField(source="group_id", allow_null=True)
    state = serializers.CharField()
    reason_code = serializers.CharField()
    reason = serializers.CharField()
    images = serializers.DictField(child=serializers.CharField())


class AppWorkloadSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(source="workload.pk")
    environment = serializers.CharField(source="environment.name")
    namespace = serializers.CharField(source="workload.namespace")
    kind = serializers.CharField(source="workload.kind")
    name = serializers.CharField(source="workload.name")
    images = serializers.DictField(
        child=serializers.CharField(),
        source="workload.images",
        help_text="The images in the spec, by container.",
    )
    running = RunningSerializer(source="workload.running", many=True)
    release = AppReleaseSerializer(
        allow_null=True, help_text="The open release, unless it only scales or restarts."
    )
    behind = serializers.ListField(
        child=serializers.CharField(),
        help_text="The environments that are known to run a newer version. In a pipeline, only "
        "earlier stages count.",
    )


class AppSerializer(serializers.Serializer[Any]):
    team = serializers.CharField(source="team.name")
    name = serializers.CharField(help_text="The label `rolloutweb.io/app`, or else Kind/name.")
    differs = serializers.BooleanField(
        help_text="It runs several versions, or another one is on its way."
    )
    workloads = AppWorkloadSerializer(source="instances", many=True)


class VersionsSerializer(serializers.Serializer[Any]):
    environments = VersionsEnvironmentSerializer(
        source="columns", many=True, help_text="By team, and then in pipeline order."
    )
    apps = AppSerializer(many=True)


class OtherEnvironmentSerializer(serializers.Serializer[Any]):
    environment = serializers.CharField(source="environment.name")
    workload = serializers.IntegerField(source="workload.pk")
    namespace = serializers.CharField(source="workload.namespace")
    kind = serializers.CharField(source="workload.kind")
    name = serializers.CharField(source="workload.name")
    outcome = serializers.CharField(help_text=f"One of {', '.join(elsewhere.Outcome)}.")
    failed = serializers.BooleanField(help_text="It has halted, rolled back or been reverted.")
    at = serializers.DateTimeField(allow_null=True, help_text="When it ended or was reverted.")
    release = serializers.IntegerField(
        allow_null=True,
        help_text="The release that tried the version, or that reverted it. Null if there was "
        "none, as in a rollout by Kubernetes itself.",
    )
    reason = serializers.CharField(help_text="The release's reason, unless it has succeeded.")
    had_pods = serializers.BooleanField(
        help_text="False for a success on a workload that has had no replicas since."
    )
    instead = serializers.ListField(
        child=serializers.DictField(child=serializers.CharField()),
        help_text="The images of each version that runs there, if no pod has this version's.",
    )
    stale = serializers.BooleanField(
        source="environment.cluster.stale",
        help_text="Rolloutweb has had no recent contact with the cluster.",
    )


class ElsewhereSerializer(serializers.Serializer[Any]):
    environments = OtherEnvironmentSerializer(
        many=True, help_text="One entry for each workload of the same app, in pipeline order."
    )


class VersionsView(BaseAPIView):
    @Operation(
        "getVersions",
        "Show what each app runs in each environment",
        role="viewer",
        query=VersionsQuerySerializer,
        response=VersionsSerializer,
        error_statuses=(404,),
    )
    def get(self, request: Request) -> Response:
        """The answer has all apps, and no pages."""
        return self.respond(versions.overview(self.actor, **self.validated_query()))


class ElsewhereView(BaseAPIView):
    @Operation(
        "getElsewhere",
        "Show how a release's version has fared in other environments",
        role="viewer",
        response=ElsewhereSerializer,
    )
    def get(self, request: Request, pk: int) -> Response:
        """The list is empty for a scale release and for a restart."""
        return self.respond({"environments": elsewhere.of(access.release(self.actor, pk))})
