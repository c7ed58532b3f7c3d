from datetime import timedelta

from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from dashboard.models import AuditEvent, Cluster, Membership, Release, Workload
from tests.support.pages import (
    MOVING,
    a_release,
    buttons,
    ended,
    expect_of,
    pod,
    signed_in,
    text,
    value,
)


def page_of(release, person="approver"):
    return signed_in(person).get(f"/releases/{release.pk}/")


def post(release, action, person="approver", **form):
    return signed_in(person).post(f"/releases/{release.pk}/{action}/", form)


def test_the_evidence_stands_beside_a_button_that_names_its_effect(shop):
    warnings = [{"code": "autoscaler", "text": "An autoscaler owns the size"}]
    release = a_release(shop, commit="4f2a9c1", author="a-committer", warnings=warnings)
    Workload.objects.update(notice="Revert it in Git")
    Cluster.objects.update(
        simulated=True, error="Connection refused", contacted_at=timezone.now() - timedelta(hours=2)
    )
    page = page_of(release)

    assert buttons(page)["Approve batch 1: 2 new pods"]
    for words in (
        "app:v1 → app:v2",
        "Commit 4f2a9c1 by a-committer",
        "An autoscaler owns the size",
        "Revert it in Git",
        "last reached 2 hours ago, so its data may be out of date. Connection refused",
        "nodes are simulated",
    ):
        assert words in text(page)
    assert Workload.objects.get().due_at, "looking has the warnings checked again"


def test_a_disabled_button_says_why(shop):
    page = page_of(a_release(shop), "releaser")
    assert not buttons(page)["Approve batch 1: 2 new pods"]
    assert buttons(page)["Pause"]
    assert "Needs the approver role in team shop. Your role is releaser" in text(page)

    page = page_of(a_release(shop, "moving", **MOVING))
    assert not buttons(page)["Approve batch 2"]
    assert "Batch 1 must be ready first" in text(page)


def test_an_ended_release_offers_no_decision(shop):
    page = page_of(a_release(shop, **ended()))
    assert "formaction" not in page.text


def test_a_halted_rollback_offers_force_and_a_release_in_its_place(shop):
    halt = {"halt_code": "not_ready", "halt": "pod web-3 is not ready"}
    release = a_release(shop, rolling_back=True, applied=True, **MOVING, **halt)
    client, path = signed_in("releaser"), f"/releases/{release.pk}/"
    page = client.get(path)
    assert "pod web-3 is not ready" in text(page)
    assert "Release another version in its place" in text(page)
    assert buttons(page)["Force the rollback"]
    assert not buttons(signed_in("viewer").get(path))["Force the rollback"]

    form = {"expect": expect_of(page, "force-rollback")}
    client.post(f"{path}force-rollback/", form | {"comment": "The stable version is down too"})
    release.refresh_from_db()
    assert (release.forced, release.state) == (True, "rolling_back")
    assert "Force the rollback…" not in buttons(client.get(path))
    assert AuditEvent.objects.get(action="rollback").comment == "The stable version is down too"


def test_a_stale_approval_is_refused_on_the_page_and_keeps_its_comment(shop):
    release = a_release(shop)
    expect = value(page_of(release), "expect")
    Release.objects.update(opening=2)

    page = post(release, "approve", batch=1, expect=expect, comment="looks <fine>")

    assert page.status_code == 409
    assert "Batch 1 has changed since you saw it" in text(page)
    assert "looks &lt;fine&gt;</textarea>" in page.text
    assert post(release, "approve", batch=1).status_code == 400
    assert not release.approvals.exists()


def test_a_repeated_approval_counts_once(shop):
    release = a_release(shop, plan={"batches": [{"replicas": "100%", "approvals": 2}]})
    form = {"batch": 1, "expect": value(page_of(release), "expect")}

    assert post(release, "approve", **form).status_code == 302
    assert post(release, "approve", **form).status_code == 302, "a double click is no error"
    assert not AuditEvent.objects.filter(action="refused").exists()
    post(release, "pause", "releaser")
    post(release, "resume", "releaser", expect=expect_of(page_of(release), "resume"))
    page = post(release, "approve", **form)

    assert page.status_code == 409
    assert "Approved by approver (1 of 2)" in text(page)
    assert not buttons(page)["Approve batch 1: 10 new pods"]
    assert buttons(page)["Ask to skip the last gate: it takes 2 people"]
    assert release.approvals.count() == 1

    Membership.objects.filter(user__username="approver").update(role="viewer")
    assert "Approved by" not in text(page_of(release, "admin"))


def test_each_decision_is_recorded_with_its_comment_as_text(shop):
    release = a_release(shop, **MOVING)
    for action in ("pause", "resume", "promote", "rollback"):
        form = {"comment": f"<b>{action}</b>", "expect": expect_of(page_of(release), action)}
        assert post(release, action, **form).status_code == 302
    rows = AuditEvent.objects.filter(release=release.pk).order_by("id")

    assert [row.comment for row in rows] == [f"<b>{row.action}</b>" for row in rows]
    assert {(row.actor, row.source) for row in rows} == {("approver", "browser from 127.0.0.1")}
    for page in (page_of(release), signed_in("viewer").get("/audit/")):
        assert "Rolled the release back <b>rollback</b>" in text(page)
        assert "<b>" not in page.text


def test_two_thousand_pods_stay_readable_with_problems_first(shop):
    pods = [pod(f"web-{n}") for n in range(1995)]
    pods += [pod(f"web-z{n}", ready=False, reason="ImagePullBackOff") for n in range(5)]
    page = page_of(a_release(shop, plan="100%", pods={1: pods}, total=2000, **MOVING))

    assert "5 failing, 1,995 ready" in text(page)
    assert "cannot be pulled (ImagePullBackOff): web-z0, web-z1, web-z2 and 2 more" in text(page)
    assert (page.text.count("pod failing"), page.text.count("pod ready")) == (5, 0)
    assert '<rect class="ready" x="0.99%" width="99.01%"' in page.text
    assert len(page.content) < 25_000


def test_a_timed_gate_shows_what_is_left_and_asks_for_no_approval(shop):
    page = page_of(a_release(shop, plan={"batches": [{"replicas": "100%", "wait": "2h"}]}))
    assert "Wait ends in" in text(page)
    assert not any(label.startswith("Approve") for label in buttons(page))
    assert buttons(page)["Skip the last gate"]


def test_scaling_down_says_that_pods_are_removed(shop):
    page = page_of(a_release(shop, change="scale", from_replicas=10, to_replicas=4, total=6))
    assert buttons(page)["Approve batch 1: remove 2 pods"]
    assert "-2 pods, to 8 replicas" in text(page)


def test_only_a_workload_with_hooks_of_its_own_has_hook_buttons(shop):
    hooked = [{"name": "web-a", "state": "PreparingDelete", "new": False, "waits_for": "a drain"}]
    native = page_of(a_release(shop, hooked_pods=hooked))
    cloneset = a_release(shop, "clone", kind="CloneSet", hooked_pods=hooked)

    assert "Old pod · PreparingDelete · a drain" in text(native)
    assert "Release hook" not in buttons(native)
    assert buttons(page_of(cloneset))["Release hook"]
    assert not buttons(page_of(cloneset, "releaser"))["Release hook"]


def test_a_comment_is_an_audit_row_and_a_refused_one_stays_in_its_box(shop):
    release = a_release(shop, **ended())
    assert post(release, "comment", words=" Held <up>\r\nby DNS ").status_code == 302
    row = AuditEvent.objects.get(release=release.pk)
    assert (row.action, row.actor, row.comment) == ("comment", "approver", "Held <up>\nby DNS")
    assert "Commented Held <up> by DNS" in text(page_of(release, "viewer"))

    for person, words, cause in [
        ("approver", "  ", "The comment is empty"),
        ("approver", "x" * 2001, "this one has 2001"),
        ("viewer", "Me too", "you need the releaser role"),
    ]:
        page = post(release, "comment", person, words=words)
        assert cause in text(page)
        assert f"{words}</textarea>" in page.text
    assert AuditEvent.objects.filter(action="comment").count() == 1


def test_the_page_and_its_refresh_take_few_queries_however_much_there_is_to_show(shop):
    small = a_release(shop, "small", pods={1: [pod("web-0")]}, **MOVING)
    many = {number: [pod(f"web-{number}-{n}") for n in range(200)] for number in (1, 2)}
    large = a_release(shop, "large", "1,2,3,4,5,100%", many, **MOVING)
    for _ in range(40):
        post(large, "comment", words="More")
    client = signed_in("approver")

    def queries(release, headers):
        with CaptureQueriesContext(connection) as made:
            assert client.get(f"/releases/{release.pk}/", headers=headers).status_code == 200
        return len(made)

    for headers in ({}, {"HX-Request": "true"}):
        assert queries(small, headers) == queries(large, headers) <= 15
    assert text(page_of(large)).count("Commented") == 30


def test_a_batch_says_what_its_gate_asks_for_and_how_long_it_has_moved(shop):
    plan = {"batches": [1, {"replicas": "100%", "gate": "auto"}], "checks": [{"maxRestarts": 0}]}
    release = a_release(shop, plan=plan, **MOVING)
    release.batches.filter(number=1).update(opened_at=timezone.now() - timedelta(hours=2))
    assert "In progress for 2h" in text(page_of(release))
    assert "Gate: 1 check" in text(page_of(release))
