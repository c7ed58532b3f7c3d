from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api import inputs
from dashboard.api.base import Endpoint
from dashboard.api.operations import Operation
from dashboard.services.clusters import environments

_ALL = "`*` is every namespace that no one has by name."


class Namespaces(inputs.Input):
    namespaces = serializers.ListField(child=serializers.CharField(), help_text=_ALL)


class NewEnvironment(Namespaces):
    team = serializers.CharField(max_length=63)
    cluster = serializers.CharField(max_length=63)
    name = serializers.CharField(max_length=150)


class EnvironmentFilters(inputs.ByTeamAndName):
    lookups = {"team": "team__name", "cluster": "cluster__name"}

    cluster = inputs.optional()


class EnvironmentShape(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    name = serializers.CharField()
    team = serializers.CharField(source="team.name")
    cluster = serializers.CharField(source="cluster.name")
    namespaces = serializers.ListField(
        source="namespaces.all", child=serializers.CharField(), help_text=_ALL
    )


class Environments(Endpoint):
    @Operation(
        "listEnvironments",
        "List environments",
        "viewer",
        EnvironmentShape,
        query=EnvironmentFilters,
    )
    def get(self, request: Request) -> Response:
        return self.page(environments.visible(self.actor).prefetch_related("namespaces"))

    @Operation(
        "addEnvironment",
        "Give namespaces of a cluster to a team",
        "operator",
        EnvironmentShape,
        201,
        NewEnvironment,
    )
    def post(self, request: Request) -> Response:
        return self.answer(environments.create(self.actor, **self.body()))


class OneEnvironment(Endpoint):
    @Operation("getEnvironment", "Show an environment", "viewer", EnvironmentShape)
    def get(self, request: Request, pk: int) -> Response:
        return self.answer(environments.find(self.actor, pk))

    @Operation(
        "changeEnvironment",
        "Replace an environment's namespaces",
        "operator",
        EnvironmentShape,
        body=Namespaces,
    )
    def patch(self, request: Request, pk: int) -> Response:
        return self.answer(environments.set_namespaces(self.actor, pk, **self.body()))

    @Operation("removeEnvironment", "Remove an environment", "operator", status=204)
    def delete(self, request: Request, pk: int) -> Response:
        environments.remove(self.actor, pk)
        return self.answer()
