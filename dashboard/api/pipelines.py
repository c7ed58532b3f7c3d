from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import BaseAPIView
from dashboard.api.fields import ExpectField
from dashboard.api.filters import TeamAndNameFilterSerializer
from dashboard.api.operations import Operation
from dashboard.api.plans import TEAM_HELP, team_named
from dashboard.api.release_serializers import WarningSerializer
from dashboard.api.request_serializers import CommentSerializer, StrictSerializer
from dashboard.models import Pipeline
from dashboard.plans.field import Field
from dashboard.plans.scalars import format_duration
from dashboard.services.common.errors import BadInput
from dashboard.services.pipelines import definitions, gaps, pipelines
from dashboard.services.pipelines.definitions import StageSpec

_SOAK = "How long a version must have run in this stage before the next may have it, such as `30m`."
_AUTO_FORWARD = "A success in this stage starts the same images in the next."


@extend_schema_field({"oneOf": [{"type": "string"}, {"type": "integer", "minimum": 0}]})
class SoakField(serializers.JSONField):
    """Passed on unchanged: `definitions.read_soak` validates it."""


class NewStageSerializer(StrictSerializer):
    environments = serializers.ListField(child=serializers.CharField(max_length=63))
    soak = SoakField(required=False, help_text=f"{_SOAK} A number is seconds.")
    auto_forward = serializers.BooleanField(default=False, help_text=_AUTO_FORWARD)

    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, dict):
            example = '{"environments": ["staging"]}'
            raise BadInput("stages", f"A stage looks like {example}, not {Field(data).shown}")
        return super().to_internal_value(data)


class NewPipelineSerializer(CommentSerializer):
    team = serializers.CharField(max_length=63, default="", help_text=TEAM_HELP)
    name = serializers.CharField(max_length=63)
    stages = NewStageSerializer(many=True, help_text="At least two, the first stage first.")


class PipelineEditSerializer(CommentSerializer):
    name = serializers.CharField(max_length=63, default="", help_text="By default, it stays.")
    stages = NewStageSerializer(many=True, help_text="They replace all the present stages.")
    expect = ExpectField("The pipeline's `expect`")


class DeletePipelineQuerySerializer(StrictSerializer):
    expect = ExpectField("The pipeline's `expect`")


class StageSerializer(serializers.Serializer[StageSpec]):
    environments = serializers.ListField(child=serializers.CharField())
    soak = serializers.SerializerMethodField(help_text=_SOAK)
    auto_forward = serializers.BooleanField(help_text=_AUTO_FORWARD)

    def get_soak(self, stage: StageSpec) -> str:
        return format_duration(stage.soak)


class UnheldWorkloadSerializer(serializers.Serializer[gaps.Unheld]):
    id = serializers.IntegerField(source="workload.pk")
    environment = serializers.CharField()
    cluster = serializers.CharField(source="workload.cluster.name")
    namespace = serializers.CharField(source="workload.namespace")
    kind = serializers.CharField(source="workload.kind")
    name = serializers.CharField(source="workload.name")
    why = serializers.CharField()


class PipelineRowSerializer(serializers.ModelSerializer[Pipeline]):
    team = serializers.CharField(source="team.name")
    stages = serializers.SerializerMethodField()
    summary = serializers.SerializerMethodField(help_text="The stages, in words.")
    expect = serializers.SerializerMethodField(help_text="Send this when you change the pipeline.")

    class Meta:
        model = Pipeline
        fields = ["id", "team", "name", "stages", "summary", "created_at", "expect"]

    @extend_schema_field(StageSerializer(many=True))
    def get_stages(self, pipeline: Pipeline) -> object:
        return StageSerializer(pipelines.specs_of(pipeline), many=True).data  # type: ignore[arg-type]

    def get_summary(self, pipeline: Pipeline) -> str:
        return definitions.in_words(pipelines.specs_of(pipeline))

    def get_expect(self, pipeline: Pipeline) -> str:
        return pipelines.shown(pipeline).expect


class PipelineSerializer(PipelineRowSerializer):
    unheld = serializers.SerializerMethodField(
        help_text="The workloads of later stages that are not held. A change from kubectl, Helm "
        "or GitOps reaches them without waiting for the stage before."
    )
    warnings = serializers.SerializerMethodField()

    class Meta(PipelineRowSerializer.Meta):
        fields = [*PipelineRowSerializer.Meta.fields, "unheld", "warnings"]

    @extend_schema_field(UnheldWorkloadSerializer(many=True))
    def get_unheld(self, pipeline: Pipeline) -> object:
        return UnheldWorkloadSerializer(self.context["gaps"].unheld, many=True).data

    @extend_schema_field(WarningSerializer(many=True))
    def get_warnings(self, pipeline: Pipeline) -> object:
        return WarningSerializer(self.context["gaps"].warnings, many=True).data


def _stages(body: dict[str, Any]) -> list[StageSpec]:
    return [
        StageSpec(
            tuple(stage["environments"]),
            definitions.read_soak(stage.get("soak"), number),
            stage["auto_forward"],
        )
        for number, stage in enumerate(body["stages"], 1)
    ]


class BasePipelineView(BaseAPIView):
    def show(self, pipeline: Pipeline) -> Response:
        return self.respond(pipeline, gaps=gaps.of(self.actor, pipeline))


class PipelineListView(BasePipelineView):
    @Operation(
        "listPipelines",
        "List pipelines",
        role="viewer",
        query=TeamAndNameFilterSerializer,
        response=PipelineRowSerializer,
    )
    def get(self, request: Request) -> Response:
        return self.paginate(pipelines.visible(self.actor))

    @Operation(
        "addPipeline",
        "Add a pipeline",
        role="admin",
        body=NewPipelineSerializer,
        response=PipelineSerializer,
        status=201,
    )
    def post(self, request: Request) -> Response:
        """It applies at once to open releases whose first batch has not begun."""
        body = self.validated_body()
        team = team_named(self.actor, body["team"])
        return self.show(
            pipelines.create(self.actor, team, body["name"], _stages(body), body["comment"])
        )


class PipelineDetailView(BasePipelineView):
    @Operation("getPipeline", "Show a pipeline", role="viewer", response=PipelineSerializer)
    def get(self, request: Request, pk: int) -> Response:
        return self.show(pipelines.find(self.actor, pk))

    @Operation(
        "editPipeline",
        "Change or rename a pipeline",
        role="admin",
        body=PipelineEditSerializer,
        response=PipelineSerializer,
    )
    def put(self, request: Request, pk: int) -> Response:
        body = self.validated_body()
        name, comment, expect = body["name"], body["comment"], body["expect"]
        return self.show(pipelines.edit(self.actor, pk, name, _stages(body), comment, expect))

    @Operation(
        "deletePipeline",
        "Delete a pipeline",
        role="admin",
        query=DeletePipelineQuerySerializer,
        status=204,
    )
    def delete(self, request: Request, pk: int) -> Response:
        """Releases that wait for one of its stages stop waiting."""
        pipelines.delete(self.actor, pk, expect=self.validated_query()["expect"])
        return self.respond()
