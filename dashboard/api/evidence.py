"""What an approver looks at before deciding, and what people say about it."""

from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api import inputs
from dashboard.api.audit import AuditEventShape
from dashboard.api.base import Endpoint
from dashboard.api.operations import Operation
from dashboard.api.release_shapes import DiffShape
from dashboard.api.shapes import Mirror, field_for
from dashboard.kube.diagnosis import Log
from dashboard.models import samples
from dashboard.services.common import access
from dashboard.services.releases import diffs, pods, timeline


class NewComment(inputs.Input):
    comment = serializers.CharField(max_length=timeline.LONGEST)


class LogQuery(inputs.Input):
    container = inputs.optional("By default one that is in trouble, or else the main one.")
    previous = serializers.BooleanField(default=False, help_text="Its run before this one.")
    lines = serializers.IntegerField(min_value=1, max_value=pods.MOST_LINES, default=pods.LINES)


class SamplesShape(serializers.Serializer[Any]):
    samples = field_for(list[samples.Sample], help_text="Oldest first. Each holds until the next.")


class PodDetailShape(Mirror):
    """`unavailable` says why the fields are as last recorded rather than as they are now."""

    of = pods.PodDetail


class LogShape(Mirror):
    of = Log


class Diff(Endpoint):
    @Operation("getDiff", "Show what a release changes in the pod template", "viewer", DiffShape)
    def get(self, request: Request, pk: int) -> Response:
        """A viewer sees that a variable's value or an argument changed, not its content."""
        release = access.release(self.actor, pk)
        return self.answer(diffs.of_release(release, access.roles(self.actor)[release.team_id]))


class Samples(Endpoint):
    @Operation("getSamples", "Show old, new and ready pods over time", "viewer", SamplesShape)
    def get(self, request: Request, pk: int) -> Response:
        return self.answer({"samples": samples.read(access.release(self.actor, pk).samples)})


class Comment(Endpoint):
    @Operation(
        "commentOnRelease", "Comment on a release", "releaser", AuditEventShape, 201, NewComment
    )
    def post(self, request: Request, pk: int) -> Response:
        return self.answer(timeline.comment(self.actor, pk, **self.body()))


class OnePod(Endpoint):
    @Operation(
        "getPod", "Show a pod's containers and events", "viewer", PodDetailShape, refusals=(409,)
    )
    def get(self, request: Request, pk: int, pod: str) -> Response:
        return self.answer(pods.detail(self.actor, pk, pod))


class PodLog(Endpoint):
    @Operation(
        "getPodLog",
        "Read the end of a container's log",
        "releaser",
        LogShape,
        query=LogQuery,
        refusals=(409,),
    )
    def get(self, request: Request, pk: int, pod: str) -> Response:
        """Secret-looking values are masked."""
        return self.answer(pods.log(self.actor, pk, pod, **self.query()))
