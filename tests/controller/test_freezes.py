"""Freezes, "stop everything", and the emergencies that get past them."""

from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.engine.policy import Policy
from dashboard.models import Emergency, Namespace, Release, Workload
from dashboard.services.accounts import users
from dashboard.services.common.access import CONSOLE, Actor
from dashboard.services.common.errors import BadInput, Conflict, Forbidden, NotFound
from dashboard.services.policy import emergencies, freezing, policies
from dashboard.services.releases import decisions, releases
from tests.support.observer import Observer
from tests.support.rig import AT_ONCE, V1, V2, V3, auto, rolling


@pytest.fixture(autouse=True)
def web(kube):
    return kube.workload("Deployment", replicas=2, strategy=AT_ONCE)


def freeze(rig, start=-3600, end=3600):
    start, end = ((timezone.now() + timedelta(seconds=s)).isoformat() for s in (start, end))
    team = rig.environment.team
    return freezing.add_freeze(rig.admin, team, start=start, end=end, zone="UTC", reason="Sale")


def test_a_freeze_keeps_a_release_waiting_and_it_goes_on_when_the_freeze_ends(rig, kube, web):
    window = freeze(rig)
    release = rig.start(plan=auto("100%"))
    rig.settle()
    assert (release.state, release.reason_code) == ("waiting", "freeze")
    assert kube.get("deployments", "web")["spec"] == web["spec"]
    window.ends_at = timezone.now() + timedelta(minutes=1)
    window.save()
    rig.step()
    assert Workload.objects.get().due_at == window.ends_at
    freezing.lift_freeze(rig.admin, window.pk)
    rig.reach(release, "succeeded")


def test_in_a_freeze_nothing_is_approved_but_pause_and_rollback_work(rig, kube):
    release = rig.gate(rig.start(plan="1,100%"), 2)
    freeze(rig)
    with pytest.raises(Conflict, match="Frozen until"):
        decisions.approve(rig.approver, release.pk, 2)
    decisions.pause(rig.releaser, release.pk)
    decisions.rollback(rig.releaser, release.pk)
    rig.reach(release, "rolled_back")
    assert kube.images() == {V1: 2}


def test_stopping_everything_stops_the_batch_in_flight_and_its_deadline(rig, kube):
    kube.workload("Deployment", replicas=2, strategy=rolling(1, 0))
    with Observer(kube, "Deployment", floor=2) as observer:
        observer.allow("app:slow1", 1)
        release = rig.start("app:slow1", auto("100%"))
        rig.until(lambda: len(kube.list("replicasets")) == 2)
        stop = freezing.stop_everything(rig.releaser, rig.environment.team, "Incident")
        rig.until(lambda: Release.objects.get().counts["new_ready"] == 1)
        Release.objects.update(advanced_at=timezone.now() - timedelta(days=1))
        rig.settle()
        assert rig.reach(release, "waiting").reason == "releaser stopped all releases: Incident"
        with pytest.raises(Forbidden):
            freezing.lift_freeze(rig.approver, stop.pk)
        observer.allow("app:slow1", 2)
        freezing.lift_freeze(rig.admin, stop.pk)
        rig.reach(release, "succeeded")
    assert "halted" not in rig.actions(release)


def test_an_admin_overrides_a_freeze_but_not_the_gates_or_a_later_stop(rig):
    freeze(rig)
    release = rig.start(plan="1,100%")
    with pytest.raises(Forbidden):
        emergencies.override_freeze(rig.approver, release.pk, "Hotfix")
    with pytest.raises(BadInput, match="reason"):
        emergencies.override_freeze(rig.admin, release.pk, "")
    emergencies.override_freeze(rig.admin, release.pk, "Hotfix")
    rig.gate(release, 2)
    freezing.stop_everything(rig.releaser, rig.environment.team, "Incident")
    assert Release.objects.get().reason_code == "stopped"


def test_an_admin_ships_past_the_policy_and_it_stays_flagged_until_another_reviews_it(rig):
    policies.set_policy(rig.admin, rig.environment, Policy(approvers=3, every_batch=True))
    freeze(rig)
    release = rig.start()
    emergencies.override(rig.admin, release.pk, "Security fix")
    rig.reach(release, "succeeded")
    flagged = Emergency.objects.get(reviewed_at=None)
    with pytest.raises(Forbidden, match="Someone else"):
        emergencies.review(rig.admin, flagged.pk)
    assert emergencies.review(rig.approver, flagged.pk, "Justified").reviewed_by == "approver"


def test_one_releaser_reverts_a_recent_release_in_a_freeze_but_not_the_revert(rig, kube, web):
    release = rig.reach(rig.start(plan=auto("100%")), "succeeded")
    policies.set_policy(rig.admin, rig.environment, Policy(approvers=2))
    freeze(rig)
    with Observer(kube, "Deployment", floor=2) as observer:
        observer.allow(V1, 2)
        revert = rig.reach(emergencies.revert(rig.releaser, release.pk, "Outage"), "succeeded")
    rig.assert_no_trace(web, V1)
    for done in (release, revert):
        with pytest.raises(Conflict, match="latest release"):
            emergencies.revert(rig.releaser, done.pk, "Again")


def test_a_revert_is_refused_when_old_or_when_the_workload_has_moved_on(rig, kube):
    release = rig.reach(rig.start(plan=auto("100%")), "succeeded")
    kube.workload("Deployment", replicas=2, image=V3, strategy=AT_ONCE)
    with pytest.raises(Conflict, match="has changed since"):
        emergencies.revert(rig.releaser, release.pk, "Outage")
    Release.objects.update(ended_at=timezone.now() - timedelta(hours=25))
    with pytest.raises(Conflict, match="24 hours"):
        emergencies.revert(rig.releaser, release.pk, "Outage")


def test_a_revert_that_arrives_through_git_can_skip_its_gates_and_no_other_change_can(rig, kube):
    def push(image):
        kube.apply(kube.manifest("Deployment", replicas=2, image=image, strategy=AT_ONCE), "owner")

    rig.hold("100%")
    push(V2)
    shipped = rig.opened_after()
    rig.approve(shipped, 1)
    rig.reach(shipped, "succeeded")
    push(V3)
    other = rig.gate(rig.opened_after(shipped), 1)
    with pytest.raises(Conflict):
        emergencies.revert(rig.releaser, other.pk, "Outage")
    push(V1)
    back = rig.gate(rig.opened_after(other), 1)
    freeze(rig)
    assert emergencies.revert(rig.releaser, back.pk, "Outage").pk == back.pk
    rig.reach(back, "succeeded")
    assert kube.images() == {V1: 2}


def test_a_scale_release_is_reverted_to_its_earlier_size(rig, kube):
    release = rig.reach(rig.scale(1, auto("100%")), "succeeded")
    rig.reach(emergencies.revert(rig.releaser, release.pk, "Too few"), "succeeded")
    assert kube.images() == {V1: 2}


def test_a_restart_keeps_the_holds_options_and_does_not_stand_in_the_way_of_a_revert(rig, kube):
    rig.hold({"batches": ["100%"], "deadline": "7m"})
    rig.approve(release := rig.start(plan=auto("100%")), 1)
    rig.reach(release, "succeeded")
    restart = rig.reach(releases.restart(rig.releaser, rig.target()), "succeeded")
    assert restart.plan["deadline"] == "7m"
    rig.reach(emergencies.revert(rig.releaser, release.pk, "Outage"), "succeeded")
    assert kube.images() == {V1: 2}


def test_a_team_cannot_revert_in_a_namespace_that_has_passed_to_another(rig):
    release = rig.reach(rig.start(plan=auto("100%")), "succeeded")
    other = users.ensure_team(CONSOLE, "other").environments
    Namespace.objects.update(environment=other.create(cluster=rig.environment.cluster, name="x"))
    with pytest.raises(NotFound):
        emergencies.revert(rig.releaser, release.pk, "Outage")


def test_a_stop_that_comes_after_an_override_stops_it(rig):
    release = emergencies.override(rig.admin, rig.start().pk, "Security fix")
    freezing.stop_everything(rig.releaser, rig.environment.team, "It makes things worse")
    rig.settle()
    assert rig.reach(release, "waiting").opened == 0


def test_nobody_reviews_an_emergency_that_a_ci_account_declared_for_them(rig):
    user = users.add_user(CONSOLE, "pipeline", team="shop", role="admin")
    pipeline = Actor("pipeline", "test", user, machine=True, acts_for="approver", sponsor="admin")
    flagged = emergencies.override(pipeline, rig.start().pk, "Fix").emergencies.get()
    for person in (rig.approver, rig.admin):
        with pytest.raises(Forbidden):
            emergencies.review(person, flagged.pk)
