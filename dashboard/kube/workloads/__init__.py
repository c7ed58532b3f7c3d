"""The workload kinds. docs/contributing.md says how to add one."""

from dashboard.kube.workloads.base import Kind
from dashboard.kube.workloads.cloneset import CloneSet
from dashboard.kube.workloads.daemonset import DaemonSet
from dashboard.kube.workloads.deployment import Deployment
from dashboard.kube.workloads.statefulset import StatefulSet

KINDS: dict[str, Kind] = {
    kind.name: kind for kind in (Deployment(), StatefulSet(), DaemonSet(), CloneSet())
}


def kind_named(spelling: str) -> Kind | None:
    """The kind for any of kubectl's spellings: Deployment, deploy, deployments.apps."""
    word = spelling.lower().partition(".")[0]
    return next((kind for kind in KINDS.values() if word in kind.aliases), None)
