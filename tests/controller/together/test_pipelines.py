"""Later stages wait for earlier ones. `tests/engine/test_upstream.py` has the finer cases."""

from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db.models import F
from django.utils import timezone

from dashboard.kube.workloads import KINDS
from dashboard.models import Claim, Cluster, Group, Release, Workload
from dashboard.services.clusters import environments
from dashboard.services.common.access import CONSOLE
from dashboard.services.common.errors import BadInput, Conflict
from dashboard.services.groups import starting
from dashboard.services.holds import holds
from dashboard.services.pipelines import pipelines
from dashboard.services.pipelines.pipelines import StageSpec
from dashboard.services.policy import emergencies
from dashboard.services.releases import decisions, releases
from dashboard.services.releases.proposals import Request
from dashboard.services.workloads import inventory
from dashboard.services.workloads.inspection import Target
from tests.support.cluster import UNREADY, Kube
from tests.support.groups import change
from tests.support.observer import Observer
from tests.support.rig import CRASH, V1, V2, V3, auto
from tests.support.waiting import wait_for

AT_ONCE = auto("100%")


class Staging(SimpleNamespace):
    """The stage before the rig's own environment."""

    def watch(self, name="web"):
        obj = self.kube.get("deployments", name)
        inventory.mirror(self.rig.environment.cluster, KINDS["Deployment"], obj)

    def target(self, name="web"):
        return Target("test", self.kube.namespace, "Deployment", name)

    def start(self, image, plan=AT_ONCE):
        return releases.start(self.rig.releaser, Request(self.target(), plan, {"app": image}))

    def soak(self, seconds):
        stages = [StageSpec(("staging",), seconds, False), StageSpec(("test",), 0, False)]
        return pipelines.save(CONSOLE, self.rig.environment.team, "main", stages)


@pytest.fixture
def staging(rig, kube, sandbox):
    with Kube(sandbox) as other:
        environments.add(CONSOLE, "shop", "test", "staging", [other.namespace])
        Cluster.objects.update(contacted_at=timezone.now())
        stage = Staging(rig=rig, kube=other)
        for each in (kube, other):
            each.workload("Deployment", replicas=2)
        stage.watch()
        rig.discover()
        stage.soak(0)
        yield stage


def hold_both(rig, staging, plan=AT_ONCE, **options):
    for target in (rig.target(), staging.target()):
        holds.place(rig.releaser, target, plan, **options)
    rig.until(lambda: Claim.objects.filter(phase="held").count() == 2)


def latest(rig, environment, after=None):
    newer = Release.objects.filter(environment__name=environment, pk__gt=after.pk if after else 0)
    return rig.until(newer.first)


def waits(rig, release, words):
    __tracebackhide__ = True

    def says_so():
        release.refresh_from_db()
        assert (release.state, release.reason_code) == ("waiting", "upstream")
        assert words in release.reason
        return True

    rig.until(says_so)


def test_a_release_waits_for_its_own_version_to_succeed_and_soak(rig, kube, staging):
    staging.soak(3600)
    rig.reach(staging.start(V3), "succeeded")
    with Observer(kube, "Deployment"):
        release = rig.start(V2, [{"replicas": "100%", "approvals": 1}])
        waits(rig, release, "to be released in staging")
        with pytest.raises(Conflict, match="No batch is awaiting"):
            decisions.approve(rig.approver, release.pk, 1)
        decisions.promote(rig.approver, release.pk)
        earlier = rig.reach(staging.start("other.example/mirror/app:v2"), "succeeded")
        staging.watch()
        waits(rig, release, "soaks in staging until")
    Release.objects.filter(pk=earlier.pk).update(ended_at=F("ended_at") - timedelta(hours=1))
    rig.reach(release, "succeeded")


def test_a_failure_halts_the_version_downstream_and_only_an_emergency_passes(rig, kube, staging):
    with Observer(kube, "Deployment"):
        release, earlier = rig.start(V2, AT_ONCE), staging.start(V2, "1,100%")
        rig.gate(earlier, 2)
        decisions.reject(rig.approver, earlier.pk, 2, "Checkout is broken")
        rig.reach(release, "halted")
        assert release.reason_code == "upstream_failed"
        assert f"rolled back in staging (release {earlier.pk})" in release.reason
        assert "Checkout is broken" in release.reason
        with pytest.raises(Conflict, match="Only an emergency passes"):
            decisions.resume(rig.releaser, release.pk)
    emergencies.override(rig.admin, release.pk, "The fault is staging's own")
    decisions.resume(rig.releaser, release.pk)
    rig.reach(release, "succeeded")


def test_a_revert_upstream_halts_a_release_that_is_under_way(rig, kube, staging):
    earlier = rig.reach(staging.start(V2), "succeeded")
    staging.watch()
    release = rig.gate(rig.start(V2, "1,100%"), 2)
    emergencies.revert(rig.releaser, earlier.pk, "It leaks memory")
    with pytest.raises(Conflict, match="reverted in staging"):
        decisions.approve(rig.approver, release.pk, 2)
    rig.reach(release, "halted")
    decisions.rollback(rig.releaser, release.pk)
    rig.reach(release, "rolled_back")
    assert kube.images() == {V1: 2}


def test_a_stage_without_holds_counts_once_kubernetes_has_rolled_the_version_out(
    rig, kube, staging
):
    release = rig.start(V2, AT_ONCE)
    change(staging.kube, "web", V2)
    staging.kube.wait_ready("Deployment", "web", 2)
    waits(rig, release, "to be released in staging")
    staging.watch()
    rig.reach(release, "succeeded")

    change(staging.kube, "web", CRASH)
    staging.watch()
    doomed = rig.start(CRASH, AT_ONCE)
    waits(rig, doomed, "to succeed in staging")
    change(staging.kube, "web", V3)
    staging.watch()
    rig.reach(doomed, "halted")
    assert "can no longer succeed in staging" in doomed.reason


@pytest.mark.parametrize("commit", ["abc123", ""])
def test_a_change_of_configuration_that_fails_upstream_gets_no_pod(rig, kube, staging, commit):
    hold_both(
        rig, staging, auto(1, "100%") | {"batches": [{"replicas": 1, "gate": "auto"}, "100%"]}
    )
    for each in (kube, staging.kube):
        change(each, "web", V1, commit, env=[{"name": "POOL", "value": "0"}])
    release, earlier = latest(rig, "test"), latest(rig, "staging")
    rig.gate(earlier, 2)
    decisions.rollback(rig.releaser, earlier.pk)
    rig.reach(earlier, "rolled_back")
    rig.reach(release, "halted")
    assert release.opened == 0


def test_a_commit_annotation_that_was_left_behind_is_no_pass(rig, kube, staging):
    hold_both(rig, staging)
    for each in (kube, staging.kube):
        change(each, "web", V2, "abc123")
    first = latest(rig, "test")
    rig.until(lambda: staging.watch() or not Release.objects.filter(ended_at=None).exists())
    change(kube, "web", V3, "abc123")
    waits(rig, latest(rig, "test", after=first), "to be released in staging")


def test_scaling_restarts_and_a_revert_in_git_do_not_wait(rig, kube, staging):
    hold_both(rig, staging)
    for each in (kube, staging.kube):
        change(each, "web", V2)
    last = latest(rig, "test")
    rig.until(lambda: staging.watch() or not Release.objects.filter(ended_at=None).exists())
    staging.soak(3600)
    rig.reach(rig.scale(3, AT_ONCE), "succeeded")
    last = rig.reach(releases.restart(rig.releaser, rig.target()), "succeeded")
    change(kube, "web", V1)
    last = rig.reach(latest(rig, "test", after=last), "succeeded")
    change(kube, "web", V2)  # undoing a revert is a release like any other
    waits(rig, latest(rig, "test", after=last), "soaks in staging")


def test_an_app_that_no_earlier_stage_runs_does_not_wait(rig, kube, staging):
    kube.workload("Deployment", "billing", replicas=1)
    rig.reach(rig.start(V2, AT_ONCE, name="billing"), "succeeded")


def test_holds_of_one_group_name_form_a_group_for_each_stage(rig, kube, staging):
    hold_both(rig, staging, group="shop")
    for each in (kube, staging.kube):
        change(each, "web", V2)
    release = latest(rig, "test")
    rig.until(lambda: staging.watch() or not Release.objects.filter(ended_at=None).exists())
    release.refresh_from_db()
    assert release.state == "succeeded"
    assert sorted(Group.objects.values_list("name", flat=True)) == ["shop", "shop"]


def test_a_group_that_would_wait_for_itself_is_refused(rig, staging):
    targets = (staging.target(), rig.target())
    wanted = [starting.Wanted(Request(each, AT_ONCE, {"app": V2})) for each in targets]
    with pytest.raises(BadInput, match="would wait for its success in staging"):
        starting.start(rig.releaser, "shop", wanted)
    assert not Release.objects.exists()
    assert not Group.objects.exists()


def test_a_version_that_broke_in_its_soak_is_not_released_by_what_comes_next(rig, kube, staging):
    rig.reach(staging.start(V2), "succeeded")
    staging.kube.wait_ready("Deployment", "web", 2)
    staging.watch()
    for pod in staging.kube.pods():
        notes = {"metadata": {"annotations": {UNREADY: "true"}}}
        staging.kube.patch("pods", pod["metadata"]["name"], notes)
    wait_for(lambda: not staging.kube.get("deployments", "web")["status"].get("readyReplicas"))
    staging.watch()
    release = rig.start(V2, AT_ONCE)
    waits(rig, release, "0 of 2 pods are ready")

    staging.kube.patch("deployments", "web", {"spec": {"replicas": 0}})
    staging.watch()
    waits(rig, release, "had lost most of its ready pods")

    change(staging.kube, "web", V3)
    staging.kube.wait_ready("Deployment", "web", 2)
    staging.watch()
    rig.reach(release, "halted")
    assert (release.opened, release.reason_code) == (0, "upstream_failed")


def test_deleting_the_workload_does_not_end_its_soak(rig, kube, staging):
    staging.soak(3600)
    earlier = rig.reach(staging.start(V2), "succeeded")
    staging.kube.delete("deployments", "web")
    inventory.forget(Workload.objects.filter(pk=earlier.workload_id))
    waits(rig, rig.start(V2, AT_ONCE), "had stopped running there")


def test_the_previous_image_with_a_new_setting_is_no_revert(rig, kube, staging):
    hold_both(rig, staging)
    for each in (kube, staging.kube):
        change(each, "web", V2, "aaa")
    first = latest(rig, "test")
    rig.until(lambda: staging.watch() or not Release.objects.filter(ended_at=None).exists())
    staging.soak(3600)
    change(kube, "web", V1, "bbb", env=[{"name": "POOL", "value": "0"}])
    release = latest(rig, "test", after=first)
    rig.until(lambda: release.refresh_from_db() or "a moment" not in release.reason)
    assert (release.opened, release.reason_code.startswith("upstream")) == (0, True)


def test_a_revert_in_git_does_not_join_a_group_that_waits_for_another_stage(rig, kube, staging):
    for each in (kube, staging.kube):
        each.workload("Deployment", "worker", replicas=2)
    staging.watch("worker")
    for name in ("web", "worker"):
        holds.place(rig.releaser, rig.target(name=name), AT_ONCE, group="shop")
    rig.until(lambda: Claim.objects.filter(phase="held").count() == 2)
    rig.reach(staging.start(V2), "succeeded")
    staging.watch()
    change(kube, "web", V2)
    rig.reach(latest(rig, "test"), "succeeded")
    change(kube, "worker", V2)
    waiting = rig.until(Release.objects.filter(workload__name="worker").first)
    change(kube, "web", V1)
    rig.reach(latest(rig, "test", after=waiting), "succeeded")
    waits(rig, waiting, "to be released in staging")


def test_an_environment_outside_the_pipeline_does_not_share_a_stages_group(rig, staging, sandbox):
    with Kube(sandbox) as dev:
        environments.add(CONSOLE, "shop", "test", "dev", [dev.namespace])
        dev.workload("Deployment", replicas=2)
        for target in (staging.target(), Target("test", dev.namespace, "Deployment", "web")):
            holds.place(rig.releaser, target, "1,100%", group="shop")
        rig.until(lambda: Claim.objects.filter(phase="held").count() == 2)
        for each in (staging.kube, dev):
            change(each, "web", V2)
        assert latest(rig, "staging").group != latest(rig, "dev").group
