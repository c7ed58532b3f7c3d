from dataclasses import replace

import pytest

from dashboard.engine.policy import Policy
from dashboard.models import AuditEvent
from dashboard.services.common.errors import Refusal
from dashboard.services.pipelines import forwarding
from dashboard.services.policy import emergencies, policies
from dashboard.services.releases import decisions, progress, proposals, releases
from dashboard.services.releases.proposals import Request
from tests.support.rig import V1, V2, V3
from tests.support.sending import GATED


def refusal(rig, sent):
    with pytest.raises(Refusal) as refused:
        forwarding.send(rig.releaser, sent)
    return refused.value.code, refused.value.message


def test_a_wave_gets_the_version_from_each_targets_own_repository(line, rig):
    line.build("test > eu us asia", names=[])
    for place, image in {"test": V1, "eu": V1, "us": f"us.example/shop/{V1}"}.items():
        line.apply(place, image)
    source = line.succeed()
    assert forwarding.next_environments(source) == ["asia", "eu", "us"]

    sent = forwarding.send(rig.releaser, source, comment="Ship it")

    assert (sent.group, sent.wave.skipped) == (None, ["asia does not run Deployment/web"])
    for release in sent.releases:
        rig.reach(release, "succeeded")
    assert line.kubes["eu"].images() == {V2: 1}
    assert line.kubes["us"].images() == {f"us.example/shop/{V2}": 1}
    row = AuditEvent.objects.get(action="forward")
    assert (row.release, row.comment) == (source.pk, "Ship it")
    assert row.data["releases"] == [release.pk for release in sent.releases]
    assert refusal(rig, source)[0] == "nothing_to_send"
    assert refusal(rig, sent.releases[0]) == ("last_stage", "No pipeline has a stage after eu")


def test_one_workload_that_cannot_start_keeps_the_whole_wave_back(line, rig, monkeypatch):
    line.build("test > eu us")
    source, propose = line.succeed(), proposals.propose

    def overtaken(environment, request):
        """Someone starts another release just after the last workload was read."""
        found = propose(environment, request)
        if environment.name == "us" and request.source:
            line.start(V3, "us", GATED)
        return found

    monkeypatch.setattr(proposals, "propose", overtaken)
    for _ in ("found on writing", "found on reading"):
        code, message = refusal(rig, source)
        assert code == "release_open"
        assert "/web in us cannot get this version, so no release was started" in message
        assert line.releases_in("eu") == []


def test_a_workload_that_is_already_getting_the_version_is_skipped(line, rig):
    line.build("test > eu us")
    source, other = line.succeed(), line.start(V2, "us", GATED)

    sent = forwarding.send(rig.releaser, source, GATED)
    assert [release.environment.name for release in sent.releases] == ["eu"]
    assert sent.wave.skipped[0].endswith(f"already getting these images (release {other.pk})")

    decisions.rollback(rig.releaser, other.pk)
    (leg,) = forwarding.preview(rig.releaser, source).legs
    assert f"tried there before (release {other.pk}), and was taken back" in leg.notes[0]


def test_only_a_success_with_a_version_is_sent(line, rig):
    line.build()
    scaled = rig.reach(rig.scale(2, "100%"), "succeeded")
    waiting = line.start(plan=GATED)
    assert refusal(rig, scaled)[0] == "no_version"
    assert refusal(rig, waiting)[0] == "not_succeeded"
    assert forwarding.next_environments(scaled) == forwarding.next_environments(waiting) == []


def test_a_reverted_version_is_refused_and_so_is_sending_its_revert_back_down(line, rig):
    line.build()
    source = line.succeed()
    rig.reach(forwarding.send(rig.releaser, source).releases[0], "succeeded")
    revert = rig.reach(emergencies.revert(rig.releaser, source.pk, "Outage"), "succeeded")

    assert refusal(rig, source) == (
        "upstream_failed",
        f"This version was reverted in test (release {revert.pk})",
    )
    assert refusal(rig, revert)[0] == "downgrade"


def test_a_replaced_version_can_be_sent_until_the_target_has_the_newer_one(line, rig):
    line.build()
    older, newer = line.succeed(), line.succeed(V3)
    (leg,) = forwarding.preview(rig.releaser, older).legs
    assert leg.notes == [f"test has moved on to a newer version since release {older.pk}"]

    rig.reach(forwarding.send(rig.releaser, newer).releases[0], "succeeded")
    code, message = refusal(rig, older)
    assert code == "downgrade"
    assert f"It has {V3}, which came after {V2} in test" in message


@pytest.mark.parametrize("seen", [True, False])
def test_a_hotfix_in_the_next_stage_is_not_undone(line, rig, seen):
    line.build()
    source = line.succeed()
    if seen:
        line.apply("prod", "app:fix")
    else:
        line.kubes["prod"].kubectl("set", "image", "deploy/web", "app=app:fix")
    assert refusal(rig, source)[0] == "downgrade"


def test_the_plan_is_the_given_one_or_the_holds_or_the_sources(line, rig):
    line.build("test > eu us")
    line.hold("us", {"name": "held", "batches": GATED})
    source = line.succeed(plan={"name": "own", "batches": ["100%"]})

    def plans(given):
        found = [leg.proposal for leg in forwarding.preview(rig.releaser, source, given).legs]
        return [(each.plan.name, each.steps[0].gate.approvals) for each in found]

    assert plans(None) == [("own", 0), ("held", 1)]
    assert plans({"name": "given", "batches": ["100%"]}) == [("given", 0), ("given", 1)]


def test_the_authors_stay_authors_and_an_emergency_stays_behind(line, rig):
    line.build()
    policies.set_policy(rig.admin, line.environments["prod"], Policy(1, no_self_approval=True))
    source = line.start(plan=GATED, actor=rig.approver)
    emergencies.override(rig.admin, source.pk, "Outage")
    rig.reach(source, "succeeded")

    (sent,) = forwarding.send(rig.releaser, source).releases

    assert (sent.authors, sent.emergency) == (["approver", "releaser"], "")
    rig.gate(sent, 1)
    with pytest.raises(Refusal, match="nobody approve their own release"):
        decisions.approve(rig.approver, sent.pk, 1)
    decisions.approve(rig.admin, sent.pk, 1)
    rig.reach(sent, "succeeded")


def test_the_author_of_an_image_that_a_later_release_takes_along_is_an_author(line, rig):
    line.build()
    first = line.succeed(actor=rig.approver)
    labelled = first.template | {"metadata": {"labels": {"app": "web", "tier": "front"}}}
    second = releases.start(rig.admin, Request(line.target("test"), "100%", template=labelled))
    rig.reach(second, "succeeded")

    sent = forwarding.send(rig.releaser, second)

    assert sent.releases[0].images == {"app": V2}
    assert sent.releases[0].authors == ["admin", "approver", "releaser"]
    assert "other parts of the template, which are not sent" in sent.wave.legs[0].notes[0]


def test_an_unknown_author_stays_unknown_so_two_people_must_approve(line, rig):
    line.build()
    policies.set_policy(rig.admin, line.environments["prod"], Policy(1, no_self_approval=True))
    source = line.succeed(actor=replace(rig.releaser, machine=True))

    assert forwarding.preview(rig.admin, source).legs[0].proposal.steps[0].gate.approvals == 2
    (sent,) = forwarding.send(rig.admin, source).releases
    assert progress.offer_of(rig.gate(sent, 1)).approvals_needed == 2


def test_a_group_becomes_one_group_in_each_later_stage(line, rig):
    line.build("test > eu us > asia", names=["web", "worker"])
    first = line.finish(line.start_group(web=2, worker=1))
    assert refusal(rig, first.releases.first())[0] == "in_group"

    def members(group):
        return sorted((r.environment.name, r.workload.name, r.order) for r in group.releases.all())

    second = forwarding.send(rig.releaser, first).group
    assert second.name == "checkout"
    assert members(second) == [
        *(("eu", "web", 2), ("eu", "worker", 1), ("us", "web", 2), ("us", "worker", 1))
    ]
    assert refusal(rig, second)[0] == "not_succeeded"

    third = forwarding.send(rig.releaser, line.finish(second)).group
    assert members(third) == [("asia", "web", 2), ("asia", "worker", 1)]
