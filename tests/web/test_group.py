"""A group's page, and what a member's own page says about the group."""

import re
from collections import Counter

import pytest
from django.utils import timezone

from dashboard.models import Approval, Cluster, Environment, Release, Workload
from dashboard.services.groups import summaries
from dashboard.services.releases import follow_ups
from tests.support.apps import a_pipeline, an_environment, releasing, running
from tests.support.pages import (
    MOVING,
    a_group,
    a_release,
    answer,
    buttons,
    ended,
    expect_of,
    pod,
    signed_in,
    template,
    text,
)

TWO_PEOPLE = {"batches": [{"replicas": 2, "approvals": 2}, {"replicas": "100%"}]}
AT_SECOND_GATE = {"opened": 1, "covered": 1, "opening": 2}
HALTED = MOVING | {"halt_code": "CrashLoopBackOff", "halt": "A pod keeps crashing"}
FIRST = "Approve batch 1: 4 new pods in 2 workloads"


@pytest.fixture
def group(shop):
    return a_group(shop, web={}, worker={})


def page_of(group, person="approver"):
    return signed_in(person).get(f"/groups/{group.pk}/")


def press(group, action, person="approver", seen=None, **form):
    form["expect"] = expect_of(seen or page_of(group, person), f"group-{action}")
    return signed_in(person).post(f"/groups/{group.pk}/{action}/", form, follow=True)


def member(group, name):
    return group.releases.get(workload__name=name, left_group=False)


def words_on(release, path="", person="admin"):
    return text(signed_in(person).get(f"/releases/{release.pk}/{path}"))


def states(group):
    follow_ups.run(group.releases.first())
    return [release.state for release in summaries.members_of(group)]


def test_the_page_shows_each_members_change_pods_place_and_order(shop):
    checked = {"batches": [2, "100%"], "checks": [{"name": "steady", "maxRestarts": 0}]}
    worker = {"environment": an_environment("us"), "template": template("jobs:v7"), "plan": checked}
    group = a_group(
        shop,
        web=AT_SECOND_GATE | {"order": 1, "pods": {1: [pod("web-a"), pod("web-b")]}},
        worker=MOVING | worker | {"pods": {1: [pod("w-a", ready=False, reason="OOMKilled")]}},
    )
    a_release(shop, "old", group=group, left_group=True, **ended() | {"outcome": "superseded"})
    page = page_of(group)
    first, second, former = re.split("web #|Former members", text(page))[:3]

    for words in ("shop · us · order 0", "app:v1 → jobs:v7", "ran out of memory", "steady"):
        assert words in first
    assert "shop · prod · order 1" in second
    assert "2 ready" in second
    assert "old #" in former
    assert "The group waits for worker: " in former
    assert "Every member must be ready for it first" in former
    assert buttons(page)["Approve batch 2"] is False
    ids = Counter(re.findall(r' id="(.+?)"', page.text))
    assert [name for name, count in ids.items() if count > 1] == []


def test_one_approval_counts_for_every_member_and_a_stricter_one_needs_a_second(shop):
    group = a_group(shop, web={}, worker={"plan": TWO_PEOPLE})
    assert buttons(page_of(group))[FIRST] is True

    page = press(group, "approve", batch=1, comment="Read both")

    assert list(Approval.objects.values_list("name", "comment")) == [("approver", "Read both")] * 2
    assert buttons(page)[FIRST] is False
    assert "You have approved this batch" in text(page)
    assert "The group waits for worker: Batch 1 needs" in text(page)
    assert "Batch 1: approver, admin (only worker)" in text(
        press(group, "approve", "admin", batch=1)
    )


def test_the_button_names_traffic_where_that_is_what_the_batch_changes(shop):
    routed = {"plan": {"batches": [{"traffic": "10%", "approvals": 1}, {"traffic": "100%"}]}}
    alike, mixed = a_group(shop, a=routed, b=routed), a_group(shop, c=routed, d={})
    assert "Approve batch 1: 10% of traffic in each of 2 workloads" in buttons(page_of(alike))
    assert "Approve batch 1 in 2 workloads, as each one shows" in buttons(page_of(mixed))
    assert "Batch 1: 2 new pods" in text(page_of(mixed))


def test_an_approval_from_a_page_that_lacked_a_member_is_refused_and_keeps_the_comment(shop, group):
    seen = page_of(group)
    a_release(shop, "late", group=group)
    page = press(group, "approve", seen=seen, batch=1, comment="Both look fine")
    assert page.status_code == 409
    assert "Batch 1 has changed since you saw it" in text(page)
    assert "Both look fine</textarea>" in page.text
    assert not Approval.objects.exists()


def test_a_disabled_button_says_why(shop):
    group = a_group(shop, web={}, worker={"authors": ["approver"]})
    Environment.objects.update(policy={"no_self_approval": True})

    def why(person):
        return re.search(
            r'id="do-group-approve"[^>]* disabled title="(.+?)"', page_of(group, person).text
        )[1]

    assert why("viewer").startswith("Needs the approver role")
    assert why("approver") == "worker: This is your own release"
    Cluster.objects.update(down_since=timezone.now())
    assert why("admin").startswith("Cluster prod is unreachable")
    assert "Pausing and rolling back: Needs the releaser role" in text(page_of(group, "viewer"))


def test_a_resume_holds_only_for_the_pause_that_was_shown(group):
    first_pause = press(group, "pause", "releaser", comment="Lunch")
    assert "All 2 members: releaser paused the release: Lunch" in text(first_pause)
    press(group, "resume", "admin")
    press(group, "pause", "admin", comment="An incident")

    assert press(group, "resume", "releaser", seen=first_pause).status_code == 409
    assert states(group) == ["paused"] * 2
    press(group, "resume", "releaser")
    assert states(group) == ["awaiting_approval"] * 2


def test_a_halt_names_its_member_its_cause_and_the_way_out(shop):
    group = a_group(shop, web=MOVING, worker=HALTED)
    page = page_of(group, "releaser")
    assert "waits for worker: A pod keeps crashing Resuming tries the same change" in text(page)
    assert buttons(page)["Resume the group"] is True
    words = words_on(member(group, "web"))
    assert "because Deployment shop/worker in prod has halted No pod moves until" in words

    press(group, "rollback", "releaser", seen=page)
    assert states(group) == ["rolling_back"] * 2


def test_a_rejection_needs_a_reason_and_takes_every_member_back(group):
    client, path = signed_in("approver"), f"/groups/{group.pk}/reject/"
    assert "within their limits: web and worker" in text(client.get(path))
    assert answer(client, path, reason="").status_code == 400
    assert client.post(path, {"reason": "Too risky", "expect": "old"}).status_code == 409

    answer(client, path, reason="Too risky")
    assert states(group) == ["rolled_back"] * 2
    assert "approver rejected batch 1: Too risky" in text(page_of(group))
    assert "No batch awaits approval" in text(client.get(path))


def test_a_members_page_leads_to_its_group_and_says_what_each_decision_does_to_it(group):
    web = member(group, "web")
    assert f'href="/groups/{group.pk}/"' in signed_in("viewer").get(f"/releases/{web.pk}/").text
    for words in (
        "A member of group checkout",
        "This approves only web",
        "Pausing stops the whole group",
        "Roll back web and its whole group?",
        "This promotes only web",
    ):
        assert words in words_on(web)
    assert "Every other open member of group checkout rolls back too" in words_on(web, "reject/")
    assert "It leaves the step of group checkout" in words_on(web, "override/")
    assert "pipeline" not in words_on(web, "override/")

    signed_in("releaser").post(f"/releases/{web.pk}/pause/")
    assert "This resumes only web" in words_on(web)


def test_a_release_that_an_earlier_stage_holds_back_names_the_way_out(shop):
    staging = an_environment("staging")
    a_pipeline([staging], [shop])
    tried = releasing(staging, running(staging, "app:v1"), "app:v2", **MOVING)
    release = releasing(shop, running(shop, "app:v1"), "app:v2")
    client, path = signed_in("admin"), f"/releases/{release.pk}/"
    client.post(f"{path}pause/")
    client.post(f"{path}resume/", {"expect": expect_of(client.get(path), "resume")})

    words = words_on(release)
    assert "the wait ends by itself" in words
    assert "This version must pass the earlier stage first" in words
    assert "In other environments Under way in staging" in words
    assert "Emergency override…" in words
    assert "It also passes the pipeline" in words_on(release, "override/")

    Release.objects.filter(pk=tried.pk).update(state="halted", reason="It crashes")
    Release.objects.filter(pk=release.pk).update(halt_code="upstream_failed", state="halted")
    assert "resume once this version has succeeded there" in words_on(release)
    assert buttons(client.get(path))["Resume the release"] is False
    Release.objects.filter(pk=tried.pk).update(state="succeeded", **ended())
    assert buttons(client.get(path))["Resume the release"] is True


def test_a_failure_elsewhere_is_beside_the_button_however_many_members_there_are(shop):
    staging, names = an_environment("staging"), ["a", "b", "c", "d", "e"]
    group = a_group(shop, **{name: {} for name in names})
    for name in names:
        Workload.objects.filter(name=name).update(app=f"Deployment/{name}")
        fields = HALTED if name == "e" else ended()
        releasing(staging, running(staging, "app:v1", name=name), "app:v2", **fields)

    words = text(page_of(group)).partition("In other environments")[2]
    assert words.startswith(" e This version has halted in staging")
    assert "4 more members: 4 succeeded in staging" in words
    assert "e: This version has halted in staging" in text(signed_in("approver").get("/review/"))


def test_what_has_succeeded_can_be_sent_to_the_next_stage_by_a_releaser(shop):
    staging, offer = an_environment("staging"), "Send to the next stage: prod…"
    a_pipeline([staging], [shop])
    done = a_group(staging, web=ended(), worker=ended())
    half = a_group(staging, cart=ended() | {"emergency": "override"}, till={})

    assert f'href="/groups/{done.pk}/forward/">{offer}' in page_of(done, "releaser").text
    assert offer in words_on(a_release(staging, "alone", **ended()))
    assert offer not in text(page_of(done, "viewer")) + text(page_of(half))
    assert offer not in words_on(member(half, "cart")) + words_on(a_release(shop, **ended()))
