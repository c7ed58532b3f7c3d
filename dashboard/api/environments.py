from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import BaseAPIView
from dashboard.api.filters import TeamAndNameFilterSerializer
from dashboard.api.operations import Operation
from dashboard.api.request_serializers import StrictSerializer
from dashboard.services.clusters import environments

_NAMESPACES_HELP = "`*` means every namespace that no other environment lists by name."


class NamespacesSerializer(StrictSerializer):
    namespaces = serializers.ListField(child=serializers.CharField(), help_text=_NAMESPACES_HELP)


class NewEnvironmentSerializer(NamespacesSerializer):
    team = serializers.CharField(max_length=63)
    cluster = serializers.CharField(max_length=63)
    name = serializers.CharField(max_length=150)


class EnvironmentFilterSerializer(TeamAndNameFilterSerializer):
    lookups = {"team": "team__name", "cluster": "cluster__name"}

    cluster = serializers.CharField(required=False)


class EnvironmentSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    name = serializers.CharField()
    team = serializers.CharField(source="team.name")
    cluster = serializers.CharField(source="cluster.name")
    namespaces = serializers.ListField(
        source="namespaces.all", child=serializers.CharField(), help_text=_NAMESPACES_HELP
    )


class EnvironmentListView(BaseAPIView):
    @Operation(
        "listEnvironments",
        "List environments",
        role="viewer",
        query=EnvironmentFilterSerializer,
        response=EnvironmentSerializer,
    )
    def get(self, request: Request) -> Response:
        return self.paginate(environments.visible(self.actor).prefetch_related("namespaces"))

    @Operation(
        "addEnvironment",
        "Give namespaces of a cluster to a team",
        role="operator",
        body=NewEnvironmentSerializer,
        response=EnvironmentSerializer,
        status=201,
    )
    def post(self, request: Request) -> Response:
        return self.respond(environments.create(self.actor, **self.validated_body()))


class EnvironmentDetailView(BaseAPIView):
    @Operation(
        "getEnvironment", "Show an environment", role="viewer", response=EnvironmentSerializer
    )
    def get(self, request: Request, pk: int) -> Response:
        return self.respond(environments.find(self.actor, pk))

    @Operation(
        "changeEnvironment",
        "Replace an environment's namespaces",
        role="operator",
        body=NamespacesSerializer,
        response=EnvironmentSerializer,
    )
    def patch(self, request: Request, pk: int) -> Response:
        return self.respond(environments.set_namespaces(self.actor, pk, **self.validated_body()))

    @Operation("removeEnvironment", "Remove an environment", role="operator", status=204)
    def delete(self, request: Request, pk: int) -> Response:
        environments.remove(self.actor, pk)
        return self.respond()
