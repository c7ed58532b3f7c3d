"""Approve or reject several releases in one call."""

from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import BaseAPIView
from dashboard.api.fields import IdField, StrictChoiceField
from dashboard.api.operations import Operation
from dashboard.api.release_serializers import ReleaseRowSerializer
from dashboard.api.request_serializers import CommentSerializer, StrictSerializer
from dashboard.services.common import access
from dashboard.services.releases import reviews


class ShownGateSerializer(StrictSerializer):
    release = IdField()
    batch = IdField(help_text="The batch that awaits approval.")
    expect = serializers.CharField(max_length=100, help_text="The gate's `expect`.")


class NewReviewSerializer(CommentSerializer):
    decision = StrictChoiceField(["approve", "reject"])
    releases = ShownGateSerializer(many=True)


class ReviewedSerializer(serializers.Serializer[Any]):
    releases = ReleaseRowSerializer(many=True)


class ReviewView(BaseAPIView):
    @Operation(
        "reviewReleases",
        "Approve or reject several releases at once",
        role="approver",
        body=NewReviewSerializer,
        response=ReviewedSerializer,
    )
    def post(self, request: Request) -> Response:
        """If one decision is refused, the call fails with that cause and none is made."""
        body = self.validated_body()
        shown = [reviews.Shown(**each) for each in body["releases"]]
        decide = reviews.approve_all if body["decision"] == "approve" else reviews.reject_all
        decide(self.actor, shown, body["comment"])
        found = access.releases(self.actor).filter(pk__in=[each.release for each in shown])
        return self.respond({"releases": found.prefetch_related("batches")})
