"""An environment's policy binds every way of rolling pods."""

from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.engine.policy import Policy
from dashboard.models import AuditEvent, Role
from dashboard.services.accounts import members, users
from dashboard.services.common.access import CONSOLE, Actor
from dashboard.services.common.errors import BadInput, Conflict, Forbidden
from dashboard.services.holds import holds
from dashboard.services.policy import policies
from dashboard.services.releases import decisions, releases
from dashboard.services.releases.proposals import Request
from tests.support.observer import Observer
from tests.support.rig import AT_ONCE, V1, V2, auto


@pytest.fixture(autouse=True)
def web(kube):
    return kube.workload("Deployment", replicas=3, strategy=AT_ONCE)


def require(rig, **settings):
    policies.set_policy(rig.admin, rig.environment, Policy(**settings))


def needed(release):
    return [batch.approvals_needed for batch in release.batches.all()]


def outside_change(rig, kube, author=None):
    manifest = kube.manifest("Deployment", replicas=3, image=V2, strategy=AT_ONCE)
    if author:
        manifest["metadata"]["annotations"] = {"rolloutweb.io/author": author}
    kube.apply(manifest, "owner")


def test_a_plan_without_gates_still_needs_the_policys_approvers_first(rig, kube):
    require(rig, approvers=2)
    with Observer(kube, "Deployment") as observer:
        release = rig.start(plan=auto(1, "100%"))
        assert needed(release) == [2, 0]
        assert decisions.approve(rig.approver, release.pk, 1).state == "awaiting_approval"
        with pytest.raises(Conflict, match="someone else"):
            decisions.approve(rig.approver, release.pk, 1)
        rig.settle()
        observer.allow(V2, 3)
        decisions.approve(rig.admin, release.pk, 1)
        rig.reach(release, "succeeded")


def test_the_preview_shows_the_gates_that_policy_and_plan_make_together(rig):
    plan = {"batches": [1, {"replicas": 2, "gate": "auto"}, {"replicas": 3, "approvals": 3}]}

    def gates():
        proposal = releases.preview(rig.releaser, Request(rig.target(), plan, {"app": V2}))
        return [step.gate.approvals for step in proposal.steps]

    require(rig, approvers=2)
    assert gates() == [2, 0, 3]
    require(rig, approvers=2, every_batch=True)
    assert gates() == [2, 2, 3]


def test_an_open_release_obeys_the_stricter_of_the_policy_then_and_now(rig):
    require(rig, approvers=1, require_comment=True)
    release = rig.start(plan=auto(1, "100%"))
    require(rig, every_batch=True)
    assert needed(release) == [1, 1]
    require(rig)
    assert needed(release) == [1, 0]
    with pytest.raises(BadInput, match="comment"):
        decisions.approve(rig.approver, release.pk, 1)


def test_a_scale_release_is_bound_too(rig, kube):
    require(rig, approvers=1)
    release = rig.scale(0, auto("100%"))
    rig.settle()
    assert (release.state, kube.images()) == ("awaiting_approval", {V1: 3})


def test_nobody_approves_or_promotes_their_own_release_and_the_refusal_is_recorded(rig):
    require(rig, approvers=1, no_self_approval=True)
    release = releases.start(rig.approver, Request(rig.target(), "1,100%", {"app": V2}))
    with pytest.raises(Forbidden, match="their own"):
        decisions.approve(rig.approver, release.pk, 1)
    with pytest.raises(Forbidden, match="their own"):
        decisions.promote(rig.approver, release.pk)
    assert rig.actions(release) == ["start", "refused", "refused"]


@pytest.mark.parametrize(
    ("author", "people"), [(None, 2), ("nobody@example.com", 2), ("approver", 1)]
)
def test_without_a_known_author_two_people_must_approve(rig, kube, author, people):
    require(rig, no_self_approval=True)
    rig.hold("100%")
    outside_change(rig, kube, author)
    release = rig.gate(rig.opened_after(), 1)
    assert needed(release) == [people]
    assert release.authors == ([author] if people == 1 else [])


def test_a_ci_account_cannot_approve_and_those_behind_it_count_as_authors(rig):
    require(rig, approvers=1, no_self_approval=True)
    user = users.add_user(CONSOLE, "pipeline", team="shop", role=Role.ADMIN)
    pipeline = Actor("pipeline", "test", user, machine=True, acts_for="approver", sponsor="admin")
    release = releases.start(pipeline, Request(rig.target(), "100%", {"app": V2}))
    for actor in (pipeline, rig.approver, rig.admin):
        with pytest.raises(Forbidden):
            decisions.approve(actor, release.pk, 1)


def test_a_ticket_link_is_required_where_the_policy_says_so(rig):
    require(rig, approvers=1, require_ticket=True)
    release = rig.start(plan="100%")
    with pytest.raises(BadInput, match="ticket"):
        decisions.approve(rig.approver, release.pk, 1, "looks fine")
    approved = decisions.approve(rig.approver, release.pk, 1, "https://tickets.example/OPS-1")
    assert approved.state == "pending"


@pytest.mark.parametrize("lapse", ["expiry", "role"])
def test_an_approval_that_lapses_before_the_gate_opens_does_not_count(rig, kube, lapse):
    require(rig, approvers=1, approval_expiry=3600)
    release = rig.start(plan="100%")
    decisions.approve(rig.approver, release.pk, 1)
    if lapse == "expiry":
        release.approvals.update(at=timezone.now() - timedelta(hours=1))
    else:
        members.set_role(CONSOLE, rig.environment.team, "approver", Role.RELEASER)
    rig.settle()
    assert rig.gate(release, 1).opened == 0
    decisions.approve(rig.approver if lapse == "expiry" else rig.admin, release.pk, 1)
    rig.reach(release, "succeeded")


def test_promoting_takes_as_many_people_as_the_gates_it_skips(rig):
    require(rig, approvers=2)
    release = rig.start(plan="1,100%")
    assert not decisions.promote(rig.approver, release.pk).promoted
    rig.settle()
    assert rig.gate(release, 1).opened == 0
    assert decisions.promote(rig.admin, release.pk).promoted
    rig.reach(release, "succeeded")


def test_nothing_is_promoted_where_every_batch_needs_approval(rig):
    require(rig, every_batch=True)
    with pytest.raises(Conflict, match="every batch"):
        decisions.promote(rig.admin, rig.start().pk)


def test_lifting_a_hold_over_a_change_not_yet_seen_leaves_it_gated(rig, kube):
    require(rig, approvers=1)
    hold = rig.hold(auto("100%")).hold
    with Observer(kube, "Deployment"):
        outside_change(rig, kube)
        holds.lift(rig.approver, hold.pk)
        rig.gate(rig.opened_after(), 1)
        rig.settle()


def test_a_rejection_needs_a_reason_and_rolls_the_release_back(rig, kube, web):
    release = rig.gate(rig.start(plan="1,100%"), 2)
    with pytest.raises(BadInput, match="reason"):
        decisions.reject(rig.approver, release.pk, 2, " ")
    decisions.reject(rig.approver, release.pk, 2, "Errors are up")
    assert rig.reach(release, "rolled_back").reason == "approver rejected batch 2: Errors are up"
    rig.assert_no_trace(web, V1)


def test_only_an_admin_changes_the_policy_and_the_change_is_recorded(rig):
    with pytest.raises(Forbidden):
        policies.set_policy(rig.approver, rig.environment, Policy(approvers=1))
    require(rig, approvers=2)
    data = AuditEvent.objects.get(action="policy_changed").data
    assert (data["before"]["approvers"], data["after"]["approvers"]) == (0, 2)


def test_a_change_waiting_behind_a_scale_release_outlives_the_lifting_of_its_hold(rig, kube):
    require(rig, approvers=1)
    hold = rig.hold("100%").hold
    scaling = rig.scale(4, "100%")
    with Observer(kube, "Deployment"):
        outside_change(rig, kube)
        holds.lift(rig.approver, hold.pk)
        rig.settle()
        decisions.rollback(rig.releaser, scaling.pk)
        rig.gate(rig.opened_after(scaling), 1)


def test_a_change_that_also_drops_the_selected_label_is_still_gated(rig, kube):
    kube.patch("deployments", "web", {"metadata": {"labels": {"tier": "web"}}})
    holds.place(rig.releaser, rig.target(name=""), "100%", "tier=web")
    rig.settle()
    with Observer(kube, "Deployment") as observer:
        outside_change(rig, kube)
        kube.patch("deployments", "web", {"metadata": {"labels": {"tier": None}}})
        rig.discover()
        release = rig.gate(rig.opened_after(), 1)
        observer.allow(V2, 3)
        rig.approve(release, 1)
        rig.reach(release, "succeeded")
    assert not kube.get("deployments", "web")["spec"].get("paused")


def test_an_author_annotation_left_from_the_change_before_names_nobody_for_sure(rig, kube):
    require(rig, no_self_approval=True)
    rig.hold("100%")
    outside_change(rig, kube, "releaser")
    first = rig.gate(rig.opened_after(), 1)
    kube.kubectl("set", "image", "deployment/web", "app=app:v3")
    assert (needed(first), needed(rig.gate(rig.opened_after(first), 1))) == ([1], [2])


def test_scaling_down_does_not_skip_a_gate_that_only_the_policy_has(rig, kube):
    require(rig, every_batch=True)
    release = rig.start(plan=auto(2, "100%"))
    rig.approve(release, 1)
    rig.gate(release, 2)
    kube.patch("deployments", "web", {"spec": {"replicas": 2}})
    rig.until(lambda: kube.images() == {V1: 3, V2: 1})  # two are spares
    assert rig.gate(release, 2).open


def test_too_few_votes_to_promote_do_not_come_to_suffice_later(rig):
    release = rig.start(plan=[{"replicas": 1, "approvals": 2}, "100%"])
    decisions.promote(rig.approver, release.pk)
    decisions.approve(rig.approver, release.pk, 1)
    decisions.approve(rig.admin, release.pk, 1)
    assert not rig.gate(release, 2).promoted
    assert decisions.promote(rig.approver, release.pk).promoted


def test_a_releaser_cannot_replace_a_selectors_plan_with_a_hold_by_name(rig, kube):
    kube.patch("deployments", "web", {"metadata": {"labels": {"tier": "web"}}})
    holds.place(rig.releaser, rig.target(name=""), "100%", "tier=web")
    with pytest.raises(Forbidden, match="approver"):
        holds.place(rig.releaser, rig.target(), auto("100%"))
