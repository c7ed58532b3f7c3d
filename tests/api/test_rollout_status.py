"""No watcher runs here, and passes run only inside the rig's waits. So the records are behind."""

from datetime import timedelta
from functools import partial

import pytest
from django.utils import timezone

from dashboard.engine import groups
from dashboard.models import Claim, Release
from dashboard.services.groups import decisions as group_decisions
from dashboard.services.holds import holds
from dashboard.services.policy import emergencies
from dashboard.services.releases import decisions
from rolloutweb.sandbox.status import UNREADY
from tests.support.asking import PATH, Waiting, deploy, hold_new
from tests.support.groups import start_group
from tests.support.holding import KINDS
from tests.support.rig import CRASH, SLOW, V1, V2, V3, auto
from tests.support.waiting import wait_for

UNFINISHED, DONE = ("waiting", "unfinished"), ("done", "released")


@pytest.fixture
def waiting(cast, rig, kube):
    return partial(Waiting, cast.viewer, namespace=kube.namespace)


def roll_back(rig, release):
    rig.gate(release, 1)
    # The cluster records applies in whole seconds.
    wait_for(lambda: timezone.now() - release.created_at > timedelta(seconds=1))
    decisions.rollback(rig.releaser, release.pk)
    return rig.reach(release, "rolled_back")


def finish(rig, release):
    rig.approve(release, 1)
    return rig.reach(release, "succeeded")


def test_a_change_of_configuration_is_awaited_before_anything_has_seen_it(rig, kube, waiting):
    hold_new(rig)
    assert waiting().first == DONE

    deploy(kube, level="debug")
    wait = waiting(kind="deploy", name="web")
    assert (wait.first, wait.codes) == (UNFINISHED, {"web": "not_started"})
    release = rig.gate(rig.opened_after(), 1)
    assert (wait(), wait.answer["workloads"][0]["release"]) == (UNFINISHED, release.pk)
    finish(rig, release)
    assert wait() == waiting().first == DONE


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_awaited_when_new_and_when_held(rig, kube, waiting, kind):
    kube.apply(kube.manifest(kind, replicas=1, image=SLOW), "owner")
    wait = waiting()
    assert (wait.first, wait.codes) == (UNFINISHED, {"web": "rolling"})
    wait_for(lambda: kube.make_ready(SLOW))
    assert wait.until_over() == DONE

    rig.hold("100%", kind)
    assert waiting().until_over() == DONE
    kube.apply(kube.manifest(kind, replicas=1, image=V2), "owner")
    wait = waiting()
    assert wait.first == UNFINISHED
    finish(rig, rig.opened_after())
    assert wait() == DONE


def test_a_newer_template_cannot_pass_for_the_awaited_one(rig, kube, waiting):
    hold_new(rig)
    deploy(kube, image=V2)
    never_released = waiting()
    deploy(kube, image=V3)
    third = rig.gate(rig.opened_after(), 1)
    following = waiting()
    deploy(kube, level="debug")
    newest = waiting()
    assert newest.codes == {"web": "not_started"}

    finish(rig, rig.opened_after(third))
    assert never_released() == following() == ("failed", "superseded")
    assert newest() == DONE


def test_a_workload_that_is_done_is_not_followed_into_its_next_change(rig, kube, waiting):
    for name in ("web", "worker"):
        hold_new(rig, name)
    deploy(kube, "worker", V2)
    wait = waiting()
    assert wait.codes == {"web": "released", "worker": "not_started"}
    assert waiting(selector="app=web").first == DONE
    release = rig.opened_after()
    deploy(kube, "web", CRASH)
    finish(rig, release)
    assert (wait(), wait.codes) == (DONE, {"worker": "succeeded"})


def test_a_halt_fails_the_wait_but_not_the_wait_for_its_fix(rig, kube, waiting):
    hold_new(rig)
    deploy(kube, image=CRASH)
    wait, release = waiting(), rig.opened_after()
    rig.approve(release, 1)
    rig.reach(rig.miss_deadline(release, "CrashLoopBackOff"), "halted")
    assert wait()[0] == waiting().first[0] == "failed"
    assert f"Release {release.pk} is halted" in wait.reason

    deploy(kube, image=V2)
    fix = waiting()
    assert fix.first == UNFINISHED
    finish(rig, rig.opened_after(release))
    assert fix() == DONE


def test_a_rollback_before_the_wait_fails_it_and_so_does_the_same_template(rig, kube, waiting):
    hold_new(rig)
    began = timezone.now().isoformat()
    deploy(kube, image=V2)
    early = waiting()
    roll_back(rig, rig.opened_after())
    assert early()[0] == "failed"
    assert waiting().first == waiting(since=began).first == ("failed", "undone")

    # Applying the stable template changes nothing in the cluster, so only the job knows of it.
    began = timezone.now().isoformat()
    deploy(kube)
    assert waiting(since=began).until_over() == DONE

    deploy(kube, image=V2)
    assert waiting().first == waiting(since=began).first == ("failed", "rejected")


def test_an_old_rollback_does_not_count_once_kubectl_has_applied_again(rig, kube, waiting):
    hold_new(rig, kubectl=True)
    deploy(kube, image=V2, kubectl=True)
    roll_back(rig, rig.opened_after())
    assert waiting().first == ("failed", "undone")
    deploy(kube, kubectl=True)
    assert waiting().until_over() == DONE


def test_applying_the_stable_template_fails_only_the_wait_for_the_other_one(rig, kube, waiting):
    hold_new(rig)
    deploy(kube, image=V2)
    release = rig.gate(rig.opened_after(), 1)
    change = waiting()
    deploy(kube)
    revert = waiting()
    assert revert.first == UNFINISHED
    rig.reach(release, "rolled_back")
    assert (change(), revert.until_over()) == (("failed", "reverted"), DONE)


def test_an_emergency_revert_or_a_detach_undoes_the_applied_change(rig, kube, waiting):
    hold_new(rig)
    deploy(kube, image=V2)
    released = finish(rig, rig.opened_after())
    revert = rig.reach(emergencies.revert(rig.releaser, released.pk, "Outage"), "succeeded")
    wait = waiting()
    assert wait.first == ("failed", "undone")
    assert f"was reverted by release {revert.pk}" in wait.reason

    deploy(kube, image=V3)
    release = rig.gate(rig.opened_after(revert), 1)
    holds.detach(rig.approver, release.workload_id)
    rig.reach(release, "abandoned")
    assert waiting().first == ("failed", "undone")


def test_a_person_s_release_is_awaited_while_it_is_open_and_not_after(rig, web, waiting):
    release = rig.start()
    wait = waiting()
    rig.gate(release, 2)
    assert wait() == UNFINISHED
    decisions.rollback(rig.releaser, release.pk)
    rig.reach(release, "rolled_back")
    assert wait()[0] == "failed"
    assert waiting().until_over() == DONE

    scaling = rig.scale(6, auto(5, 6))
    wait = waiting()
    assert wait.answer["workloads"][0]["release"] == scaling.pk
    rig.reach(scaling, "succeeded")
    assert wait() == DONE


def test_without_a_hold_the_pods_decide(kube, waiting):
    deploy(kube, image=CRASH, progressDeadlineSeconds=1)
    assert waiting().until_over() == ("failed", "deadline")
    deploy(kube, image=SLOW)
    wait = waiting()
    assert wait.first == UNFINISHED
    wait_for(lambda: kube.make_ready(SLOW) == 2)
    assert wait.until_over() == DONE
    assert not Release.objects.exists()

    deploy(kube, image=CRASH)
    wait = waiting()
    kube.delete("deployments", "web")
    assert wait() == ("failed", "deleted")


def test_a_pod_that_fails_long_after_its_rollout_is_not_awaited(
    rig, kube, web, waiting, django_capture_on_commit_callbacks
):
    with django_capture_on_commit_callbacks(execute=True):
        rig.discover()
    unready = {"metadata": {"annotations": {UNREADY: "true"}}}
    kube.patch("pods", kube.pods()[0]["metadata"]["name"], unready)
    wait_for(lambda: kube.get("deployments", "web")["status"]["readyReplicas"] == 3)
    assert waiting().first == DONE


def test_a_halted_group_fails_each_member_s_wait_until_the_fix_is_applied(
    cast, rig, kube, waiting, monkeypatch
):
    monkeypatch.setattr(groups, "GATHER", timedelta(0))
    for name in ("web", "worker"):
        deploy(kube, name)
        kube.wait_ready("Deployment", name, 2)
        holds.place(rig.releaser, rig.target(name=name), auto(1, "100%"), group="shop")
    rig.until(lambda: Claim.objects.filter(phase="held").count() == 2)
    assert Waiting(cast.viewer, group="shop").first == DONE

    deploy(kube, "web", V2)
    deploy(kube, "worker", CRASH)
    by_group = Waiting(cast.viewer, group="shop")
    assert by_group.codes == {"web": "not_started", "worker": "not_started"}
    worker = rig.until(Release.objects.filter(workload__name="worker").first)
    rig.miss_deadline(worker, "CrashLoopBackOff")
    rig.until(Release.objects.filter(reason_code="group_halted").exists)
    assert by_group()[0] == "failed"
    assert waiting(name="web").first == ("failed", "group_halted")

    deploy(kube, "worker", V2)
    web, everything = waiting(name="web"), waiting()
    assert web.first == everything.first == UNFINISHED
    rig.until(lambda: everything()[0] != "waiting")
    assert everything() == web() == DONE


def test_a_cluster_that_is_down_is_never_taken_for_done(rig, kube, waiting):
    hold_new(rig)
    deploy(kube, image=V2)
    kube.sandbox.stop_api_server()
    wait = waiting()
    assert wait.first == ("waiting", "cluster_unreachable")
    kube.sandbox.start_api_server()
    wait_for(lambda: wait() == UNFINISHED)
    assert kube.images() == {V1: 2}


def test_a_selection_that_is_wrong_or_empty_is_refused(cast, web, waiting):
    here = {"namespace": web["namespace"]}
    cases = [
        ({}, 400, "Give a name, a namespace"),
        ({"cluster": "test"}, 400, "Give a name, a namespace"),
        ({"namespace": "shpo"}, 404, "no workload in namespace shpo"),
        (here | {"name": "wbe"}, 400, "no workload named wbe"),
        (here | {"kind": "sts", "name": "web"}, 400, "no StatefulSet named web"),
        (here | {"selector": "tier=none"}, 400, "no workload with tier=none"),
        (here | {"selector": "tier web"}, 400, "not a label requirement"),
        (here | {"selector": ""}, 400, "selector: This field may not be blank"),
        (here | {"commit": " "}, 400, "commit: This field may not be blank"),
        (here | {"cluster": "prod"}, 404, "no cluster 'prod'. They have: test"),
        (here | {"environment": "prod"}, 404, "no environment 'prod'. They have: test"),
        (here | {"all": True}, 400, "only to a commit"),
        (here | {"since": "2090-01-01T00:00Z"}, 400, "in the future"),
        (here | {"group": "shop"}, 400, "only by cluster or environment"),
        ({"group": "shop"}, 404, "with the group name 'shop'"),
        (here | {"cursor": waiting(name="web").answer["cursor"]}, 400, "same other fields"),
    ]
    for question, status, words in cases:
        refusal = cast.viewer.refused("POST", PATH, question)
        assert (refusal[0], words in refusal[2]) == (status, True), (question, refusal)


def test_a_failed_group_that_a_person_started_counts_although_holds_have_its_name(cast, rig, kube):
    kube.workload("Deployment", replicas=2)
    holds.place(rig.releaser, rig.target(), "100%", group="shop")
    rig.until(Claim.objects.filter(phase="held").exists)
    group_decisions.rollback(rig.releaser, start_group(rig, web=V2).pk)
    assert Waiting(cast.viewer, group="shop").first == ("failed", "requested")
    assert Waiting(cast.viewer, group="shop", since=timezone.now().isoformat()).first == DONE
