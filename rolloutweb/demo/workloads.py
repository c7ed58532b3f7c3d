"""The sample workloads, applied to the sandbox as their owner would."""

from dataclasses import dataclass

from dashboard.kube.resources import Json
from dashboard.kube.workloads import KINDS
from dashboard.services.workloads.inspection import Target
from rolloutweb.sandbox import Sandbox

CLUSTER, NAMESPACE = "sandbox", "shop"
_VARIABLES = {"TIMEOUT": "30s", "API_TOKEN": "sample-1"}


@dataclass(frozen=True)
class Sample:
    kind: str
    name: str
    replicas: int | None
    version: str

    @property
    def target(self) -> Target:
        return Target(cluster=CLUSTER, namespace=NAMESPACE, kind=self.kind, name=self.name)

    def image(self, version: str) -> str:
        return f"sample/{self.name}:{version}"

    def template(self, version: str, **changed: str) -> Json:
        env = [{"name": name, "value": value} for name, value in (_VARIABLES | changed).items()]
        container = {"name": "app", "image": self.image(version), "env": env}
        return {"metadata": {"labels": {"app": self.name}}, "spec": {"containers": [container]}}

    def apply(self, sandbox: Sandbox) -> None:
        labels = {"app": self.name}
        manifest = {
            "apiVersion": "apps/v1",
            "kind": self.kind,
            "metadata": {"name": self.name, "labels": labels},
            "spec": {
                **({} if self.replicas is None else {"replicas": self.replicas}),
                "selector": {"matchLabels": labels},
                "template": self.template(self.version),
            },
        }
        sandbox.api.apply(self._path, manifest)

    def settled(self, sandbox: Sandbox) -> bool:
        return KINDS[self.kind].settled(sandbox.api.get(self._path))

    @property
    def _path(self) -> str:
        return KINDS[self.kind].resource.path(NAMESPACE, self.name)


STOREFRONT = Sample("Deployment", "storefront", 10, "2.3.0")
CHECKOUT = Sample("Deployment", "checkout", 6, "1.8.2")
SEARCH = Sample("Deployment", "search", 4, "4.0.1")
CATALOG = Sample("Deployment", "catalog", 5, "3.1.0")
MAILER = Sample("Deployment", "mailer", 3, "1.2.0")
CACHE = Sample("StatefulSet", "cache", 3, "7.2.4")
LOG_AGENT = Sample("DaemonSet", "log-agent", None, "0.9.0")
ALL = (STOREFRONT, CHECKOUT, SEARCH, CATALOG, MAILER, CACHE, LOG_AGENT)


def apply_all(sandbox: Sandbox) -> None:
    sandbox.api.request("POST", "/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
    for sample in ALL:
        sample.apply(sandbox)
