"""What the watcher does with workloads, and with the pods and ReplicaSets that they own."""

import json
import logging

from django.db import InterfaceError, OperationalError

from dashboard.controller.watcher.announcer import Announcer
from dashboard.controller.watcher.database import Database
from dashboard.controller.watcher.pod_counts import PodCounter
from dashboard.controller.watcher.watchlist import Watchlist
from dashboard.kube import errors
from dashboard.kube.client import Client
from dashboard.kube.pods import controller_of
from dashboard.kube.resources import Json, Resource
from dashboard.kube.traffic.overrides import MARK
from dashboard.kube.workloads.base import Kind
from dashboard.models import Cluster, Workload
from dashboard.services.audit import template_changes
from dashboard.services.workloads import inventory

log = logging.getLogger(__name__)


class Dependents:
    """Pods or ReplicaSets. An event only says which workloads to look at again."""

    metadata_only = True
    optional = False

    def __init__(
        self,
        cluster: Cluster,
        resource: Resource,
        namespace: str,
        watchlist: Watchlist,
        pod_counter: PodCounter,
    ) -> None:
        self.resource, self.namespace = resource, namespace
        self._cluster, self._watchlist, self._pod_counter = cluster.pk, watchlist, pod_counter

    def relist(self, client: Client) -> str:
        # A pass reads the pods itself, so only the resource version is needed here.
        page = client.get(self.resource.path(self.namespace), limit=1)
        self._watchlist.wake_all(self._cluster, self.namespace)
        return str(page["metadata"]["resourceVersion"])

    def handle(self, event: str, obj: Json) -> None:
        metadata = obj["metadata"]
        labels = metadata.get("labels") or {}
        self._watchlist.wake_selecting(self._cluster, metadata["namespace"], labels)
        if owner := labels.get(MARK):  # a second set, which its workload does not select
            self._watchlist.wake_workload(self._cluster, owner)
        self._pod_counter.dependent_changed(owner or controller_of(obj))

    def refused(self, error: errors.ClusterError) -> None:
        """Without events, each attempt serves as a poll."""
        self._watchlist.wake_all(self._cluster, self.namespace)


class Workloads:
    """One kind of workload, mirrored into the database."""

    metadata_only = False

    def __init__(
        self,
        cluster: Cluster,
        kind: Kind,
        namespace: str,
        watchlist: Watchlist,
        pod_counter: PodCounter,
        database: Database,
        announcer: Announcer,
    ) -> None:
        self.resource, self.namespace, self.optional = kind.resource, namespace, kind.optional
        self._cluster, self._kind = cluster, kind
        self._watchlist, self._pod_counter, self._database = watchlist, pod_counter, database
        self._announcer = announcer
        self._mirrored: dict[str, int] = {}  # by UID, a hash of what was last written

    def relist(self, client: Client) -> str:
        self._mirrored.clear()
        uids = set()
        for page in client.pages(self.resource, self.namespace):
            for obj in page["items"] or ():
                uids.add(obj["metadata"]["uid"])
                self._mirror(obj)
        self._keep_only(uids)
        self._announcer.changed(self.namespace)
        return str(page["metadata"]["resourceVersion"])

    def handle(self, event: str, obj: Json) -> None:
        if event != "DELETED":
            self._mirror(obj)
            return
        uid = obj["metadata"]["uid"]
        self._mirrored.pop(uid, None)
        self._pod_counter.workload_changed(uid, [])
        self._database.run(
            lambda: inventory.forget(Workload.objects.filter(cluster=self._cluster, uid=uid))
        )
        self._announcer.changed(obj["metadata"]["namespace"])

    def refused(self, error: errors.ClusterError) -> None:
        if self.optional and isinstance(error, errors.Missing):
            self._keep_only(set())

    def _keep_only(self, uids: set[str]) -> None:
        self._database.run(
            lambda: inventory.forget_missing(self._cluster, self._kind, self.namespace, uids)
        )

    def _mirror(self, obj: Json) -> None:
        uid = obj["metadata"]["uid"]
        try:
            values = inventory.describe(self._kind, obj)
            seen = hash(json.dumps([values, template_changes.digest_of(obj)]))
            if self._mirrored.get(uid) == seen:
                self._watchlist.wake_workload(self._cluster.pk, uid)
            else:
                self._database.run(lambda: inventory.mirror(self._cluster, self._kind, obj))
                self._mirrored[uid] = seen
                self._announcer.changed(values["namespace"])
            self._pod_counter.workload_changed(uid, values.get("running"))
        except (OperationalError, InterfaceError):
            raise
        except Exception:
            # A custom resource can hold anything, and one must not hide all the others.
            log.exception("Cannot mirror %s", self.resource.path_of(obj))
