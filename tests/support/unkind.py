"""The part of `Kube` that makes a namespace behave like a real cluster on a bad day."""

import json
import secrets
from contextlib import contextmanager

from rolloutweb.sandbox.api import ApiError
from rolloutweb.sandbox.metrics import CPU_TOTAL, MEMORY_EACH, NOMINAL
from rolloutweb.sandbox.nodes import DEAD, START, STOP
from rolloutweb.sandbox.status import EVICT, condition
from tests.support.waiting import wait_for

ADMISSION = "admissionregistration.k8s.io/v1beta1"
KINDS = {
    "deployments": "Deployment",
    "replicasets": "ReplicaSet",
    "statefulsets": "StatefulSet",
    "daemonsets": "DaemonSet",
    "clonesets": "CloneSet",
}


class Unkind:
    def make_unkind(self, start="0.2-1.5", stop="0.2-1.5"):
        """Pods take this many seconds to become ready, and to go once they are deleted."""
        self._annotate("namespaces", self.namespace, {START: start, STOP: stop})

    def evict(self, pod_name):
        """Returns once the pod has failed. Its controller may have deleted it by then."""
        uid = self._annotate("pods", pod_name, {EVICT: "true"})["metadata"]["uid"]

        def has_failed():
            pods = [pod for pod in self.list("pods") if pod["metadata"]["uid"] == uid]
            return all(pod["status"]["phase"] == "Failed" for pod in pods)

        wait_for(has_failed)

    def kill_node(self, node_name):
        """Returns once the node is unreachable and none of this test's pods on it is ready."""
        assert node_name in self._nodes, "A test may only kill a node from its own add_node()."
        self._annotate("nodes", node_name, {DEAD: "true"})
        wait_for(lambda: _readiness(self.get("nodes", node_name)) == "Unknown")

        def pods_are_unready():
            pods = [pod for pod in self.list("pods") if pod["spec"].get("nodeName") == node_name]
            return all(_readiness(pod) != "True" for pod in pods)

        wait_for(pods_are_unready)

    def revive_node(self, node_name):
        self._annotate("nodes", node_name, {DEAD: None})
        wait_for(lambda: _readiness(self.get("nodes", node_name)) == "True")

    def quota(self, **hard):
        """Sets the namespace's quota, as in `quota(pods=4)`. A second call replaces the first."""
        hard = {resource: str(limit) for resource, limit in hard.items()}
        quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "quota"}}
        stored = self.apply({**quota, "spec": {"hard": hard}}, "admin", force=True)["spec"]["hard"]

        def is_in_force():
            found = self.get("resourcequotas", "quota")
            assert found["status"].get("hard") == stored
            return found["status"].get("used", {}).keys() == stored.keys() and found

        return wait_for(is_in_force)

    def autoscale(self, kind, name, low, high, resource="memory", utilization=80):
        """Creates an autoscaler named as the workload. It acts once `set_load` gives it figures."""
        self.sandbox.install_metrics()
        workload = self.get(f"{kind.lower()}s", name)
        containers = workload["spec"]["template"]["spec"]["containers"]
        target = {"type": "Utilization", "averageUtilization": utilization}
        if not all(
            resource in each.get("resources", {}).get("requests", {}) for each in containers
        ):
            # Kubernetes computes no utilization without a request.
            thousandths = round(NOMINAL[resource] * len(containers) * utilization * 10)
            target = {"type": "AverageValue", "averageValue": f"{thousandths}m"}
        spec = {
            "scaleTargetRef": {"apiVersion": workload["apiVersion"], "kind": kind, "name": name},
            "minReplicas": low,
            "maxReplicas": high,
            "metrics": [{"type": "Resource", "resource": {"name": resource, "target": target}}],
        }
        scaler = {"kind": "HorizontalPodAutoscaler", "metadata": {"name": name}, "spec": spec}
        return self.create(scaler)

    def set_load(self, name, memory_each=None, cpu_total=None):
        """In percent of one pod's request. A figure that is left out stays as it is."""
        self.sandbox.install_metrics()
        loads = {MEMORY_EACH + name: memory_each, CPU_TOTAL + name: cpu_total}
        given = {key: str(load) for key, load in loads.items() if load is not None}
        self._annotate("namespaces", self.namespace, given)

    @contextmanager
    def admission_default(
        self, resources=("deployments", "replicasets"), annotation=("example.com/default", "on")
    ):
        """Admission adds the annotation to the pod template of these resources, on every write."""
        key, value = annotation
        pointer = "/spec/template/metadata/annotations"
        escaped = key.replace("~", "~0").replace("/", "~1")
        patch = (
            "has(object.spec.template.metadata.annotations)"
            f' ? [JSONPatch{{op: "add", path: "{pointer}/{escaped}", value: {json.dumps(value)}}}]'
            f' : [JSONPatch{{op: "add", path: "{pointer}", value: {json.dumps({key: value})}}}]'
        )
        rule = {
            "apiGroups": ["apps", "apps.kruise.io"],
            "apiVersions": ["*"],
            "operations": ["CREATE", "UPDATE"],
            "resources": list(resources),
        }
        here = {"matchLabels": {"kubernetes.io/metadata.name": self.namespace}}
        name = f"{self.namespace}-{secrets.token_hex(2)}"
        policy = {
            "matchConstraints": {"namespaceSelector": here, "resourceRules": [rule]},
            "reinvocationPolicy": "Never",
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
        }
        head = {"apiVersion": ADMISSION, "metadata": {"name": name}}

        def defaulted():
            return {self._admitted_annotations(each).get(key) == value for each in resources}

        defaulted()  # Installs CloneSets, if they are named, before the policy needs them.
        self.create({**head, "kind": "MutatingAdmissionPolicy", "spec": policy})
        try:
            binding = {"policyName": name}
            self.create({**head, "kind": "MutatingAdmissionPolicyBinding", "spec": binding})
            wait_for(lambda: defaulted() == {True})
            yield
        finally:
            self.sandbox.start_api_server()
            self.delete("mutatingadmissionpolicies", name)
            self.delete("mutatingadmissionpolicybindings", name)
            wait_for(lambda: defaulted() == {False})

    def _admitted_annotations(self, resource):
        probe = self.manifest(KINDS[resource], "admission-probe", replicas=0)
        try:
            stored = self.api.request("POST", f"{self.path(resource)}?dryRun=All", probe)
        except ApiError as error:
            # Admission learns of a new custom resource a moment after the API has it.
            raise AssertionError(str(error)) from error
        return stored["spec"]["template"]["metadata"].get("annotations", {})

    def _annotate(self, resource, name, annotations):
        return self.patch(resource, name, {"metadata": {"annotations": annotations}})


def _readiness(obj):
    return condition(obj, "Ready").get("status")
