"""Stages on the real control plane. The rig's environment, `test`, is the first."""

from contextlib import ExitStack
from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.kube.workloads import KINDS
from dashboard.models import Claim, Cluster, Forwarding, Release
from dashboard.services.clusters import clusters
from dashboard.services.common.access import CONSOLE
from dashboard.services.groups import starting
from dashboard.services.holds import holds
from dashboard.services.pipelines import auto_forwarding
from dashboard.services.releases import releases
from dashboard.services.releases.proposals import Request
from dashboard.services.workloads import inventory
from dashboard.services.workloads.inspection import Target
from tests.support.cluster import Kube
from tests.support.rig import AT_ONCE, V1, V2
from tests.support.staged import a_pipeline

GATED = [{"replicas": "100%", "approvals": 1}]


class Line:
    def __init__(self, rig, stack):
        self.rig, self.team, self._stack = rig, rig.environment.team, stack
        self.kubes, self.environments = {"test": rig.kube}, {"test": rig.environment}
        # No watcher runs here, and a stage passes nothing on without contact with its cluster.
        Cluster.objects.update(contacted_at=timezone.now() + timedelta(hours=1))

    def build(self, text="test > prod", names=("web",), **options):
        """The pipeline, with these Deployments on V1 in each of its environments."""
        cluster = self.rig.environment.cluster
        for place in text.replace(">", " ").split():
            if place not in self.kubes:
                kube = self.kubes[place] = self._stack.enter_context(Kube(self.rig.kube.sandbox))
                given = clusters.give_namespaces(
                    CONSOLE, cluster, self.team, place, [kube.namespace]
                )
                self.environments[place] = given
            for name in names:
                self.apply(place, V1, name)
        return a_pipeline(self.team, text, **options)

    def apply(self, place, image, name="web"):
        """As the workload's owner would, for a workload without a hold."""
        obj = self.kubes[place].workload("Deployment", name, 1, image, strategy=AT_ONCE)
        return inventory.mirror(self.rig.environment.cluster, KINDS["Deployment"], obj)

    def target(self, place, name="web"):
        return Target("test", self.kubes[place].namespace, "Deployment", name)

    def hold(self, place, plan):
        holds.place(self.rig.releaser, self.target(place), plan)
        self.rig.until(Claim.objects.filter(phase="held").exists)

    def start(self, image=V2, place="test", plan="100%", actor=None):
        request = Request(self.target(place), plan, {"app": image})
        return releases.start(actor or self.rig.releaser, request)

    def succeed(self, image=V2, **options):
        return self.rig.reach(self.start(image, **options), "succeeded")

    def start_group(self, image=V2, place="test", **orders):
        wanted = [
            starting.Wanted(Request(self.target(place, name), "100%", {"app": image}), order)
            for name, order in orders.items()
        ]
        return starting.start(self.rig.releaser, "checkout", wanted)

    def finish(self, group):
        for release in group.releases.all():
            self.rig.reach(release, "succeeded")
        return group

    def one_of_each(self):
        """The ids of a pipeline, and of a release and a group that can be sent on."""
        pipeline = self.build(names=["web", "worker"], name="secret-line")
        release, group = self.start(), self.start_group(worker=0)
        self.rig.reach(release, "succeeded")
        self.finish(group)
        return {"pipeline": pipeline.pk, "release": release.pk, "group": group.pk}

    def releases_in(self, *places):
        return list(Release.objects.filter(environment__name__in=places).order_by("pk"))

    def send_automatically(self):
        """One attempt for each row that is not closed, the oldest first, without its pause."""
        waiting = Forwarding.objects.exclude(due_at=None).order_by("pk")
        waiting.update(due_at=timezone.now())
        for row in waiting:
            auto_forwarding.run(row.pk)


@pytest.fixture
def line(rig, transactional_db):
    with ExitStack() as stack:
        yield Line(rig, stack)
