from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api import inputs
from dashboard.api.base import Endpoint
from dashboard.api.operations import Operation
from dashboard.api.shapes import Mirror
from dashboard.models import Cluster
from dashboard.services.clusters import clusters, connections, environments


class Credentials(inputs.Input):
    kubeconfig = serializers.CharField(
        trim_whitespace=False, help_text="As text, with inline fields only: no files or plugins."
    )
    context = serializers.CharField(default="")  # type: ignore[assignment]


class NewCluster(Credentials):
    name = serializers.CharField(max_length=150)
    team = serializers.CharField(
        max_length=63, default="", help_text="It gets an environment named after the cluster."
    )
    namespaces = serializers.ListField(child=serializers.CharField(), default=list)


class ClusterShape(serializers.ModelSerializer[Cluster]):
    class Meta:
        model = Cluster
        fields = ["id", "name", "server", "simulated", "contacted_at", "stale", "error"]


class ConnectionCheck(Mirror):
    of = connections.ConnectionReport

    ok = serializers.BooleanField()


class Clusters(Endpoint):
    @Operation("listClusters", "List clusters", "operator", ClusterShape, query=inputs.ByName)
    def get(self, request: Request) -> Response:
        return self.page(clusters.visible(self.actor))

    @Operation("addCluster", "Connect a cluster", "operator", ClusterShape, 201, NewCluster)
    def post(self, request: Request) -> Response:
        body = self.body()
        return self.answer(connections.connect(self.actor, text=body.pop("kubeconfig"), **body))


class OneCluster(Endpoint):
    @Operation("getCluster", "Show a cluster", "operator", ClusterShape)
    def get(self, request: Request, pk: int) -> Response:
        return self.answer(clusters.find(self.actor, pk))

    @Operation(
        "renewCluster", "Renew a cluster's credentials", "operator", ClusterShape, body=Credentials
    )
    def patch(self, request: Request, pk: int) -> Response:
        """The old credentials stay unless the cluster accepts the new."""
        body = self.body()
        return self.answer(connections.renew(self.actor, pk, body["kubeconfig"], body["context"]))

    @Operation("removeCluster", "Remove a cluster", "operator", status=204)
    def delete(self, request: Request, pk: int) -> Response:
        environments.remove_cluster(self.actor, pk)
        return self.answer()


class ClusterCheck(Endpoint):
    @Operation("checkCluster", "Try a cluster's credentials", "operator", ConnectionCheck)
    def get(self, request: Request, pk: int) -> Response:
        """`namespaces` has the permissions that are lacking in each, `problems` any other."""
        return self.answer(connections.check(self.actor, pk))
