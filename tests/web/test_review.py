import re

import pytest

from dashboard.models import Approval, Release
from dashboard.services.releases import follow_ups
from tests.support.apps import an_environment
from tests.support.pages import MOVING, a_group, a_release, ended, pod, signed_in, text

COMMIT = "4f2a9c1e7b"


@pytest.fixture
def client(shop):
    return signed_in("approver")


def boxes(page, only=""):
    """What each release's box sends, by its workload's name."""
    found = re.findall(r'name="shown" value="(.+?)".*? data-name="(\S+) (.*?)>', page.text)
    return {name: sent for sent, name, rest in found if only in rest}


def decide(client, decision, shown, path="/review/", **form):
    return client.post(path, {"decision": decision, "shown": list(shown)} | form, follow=True)


def test_twelve_services_of_one_commit_take_one_review(shop, client):
    for number in range(12):
        a_release(shop, f"app-{number}", commit=COMMIT)
    a_release(shop, "unrelated")
    path = f"/review/?commit={COMMIT[:7]}"
    page = client.get(path)
    assert boxes(page, "checked") == {}

    after = decide(client, "approve", boxes(page).values(), path, comment="All read")

    assert "Approved 12 releases." in text(after)
    assert Approval.objects.filter(comment="All read", release__commit=COMMIT).count() == 12
    assert list(boxes(client.get("/review/"))) == ["unrelated"]


def test_each_release_comes_with_its_evidence(shop, client):
    warning = {"code": "hpa", "text": "An autoscaler may add pods"}
    pods = {1: [pod("web-a", restarts=3), pod("web-b")]}
    a_release(shop, opened=1, covered=1, pods=pods, warnings=[warning])
    words = text(client.get("/review/"))
    for part in ("Batch 2: 8 more pods", "app:v1 → app:v2", "2 ready · 3 restarts", "autoscaler"):
        assert part in words


@pytest.mark.parametrize("query", ["", f"?commit={COMMIT}"])
def test_it_says_which_releases_of_the_commit_are_not_at_their_gate_yet(shop, client, query):
    ready = a_release(shop, "ready", commit=COMMIT)
    a_release(shop, "slow", commit=COMMIT, **MOVING)
    a_release(shop, "ungated", plan="100%", commit=COMMIT, **MOVING)
    a_release(shop, "stuck", commit=COMMIT, halt_code="deadline", halt="Late", **MOVING)
    a_release(shop, "other-commit", commit="0000000", **MOVING)
    a_release(an_environment("far", "elsewhere"), "theirs", commit=COMMIT, **MOVING)
    words = text(client.get(f"/review/{query}"))
    assert "1 release is not at its gate yet: slow." in words
    assert "1 related release has stopped or rolled back: stuck." in words
    assert "other-commit" not in words
    assert "theirs" not in words
    assert "This commit has 3 other open releases" in text(client.get(f"/releases/{ready.pk}/"))


def test_nothing_is_decided_if_one_has_changed_and_only_the_unchanged_stay_ticked(shop, client):
    changed, warned, _ = (a_release(shop, name) for name in ("changed", "warned", "same"))
    seen = boxes(client.get("/review/"))
    Release.objects.filter(pk=changed.pk).update(opening=2)
    Release.objects.filter(pk=warned.pk).update(warnings=[{"code": "hpa", "text": "New"}])

    page = decide(client, "approve", seen.values(), comment="My words")

    assert page.status_code == 409
    assert "because of Deployment shop/changed in prod" in text(page)
    assert list(boxes(page, "checked")) == ["same"]
    assert "My words</textarea>" in page.text
    assert not Approval.objects.exists()


def test_a_rejection_needs_a_reason_and_says_that_it_takes_a_group_back(shop, client):
    group = a_group(shop, web={}, worker={})
    a_release(shop, "spared")
    page = client.get("/review/")
    assert "rolls back the whole group, also the members that you have not ticked" in text(page)
    web = [boxes(page)["web"]]
    assert "Give a reason" in text(decide(client, "reject", web))

    decide(client, "reject", web, comment="Wrong tag")
    follow_ups.run(group.releases.first())
    still_open = Release.objects.filter(ended_at=None)
    assert [release.workload.name for release in still_open] == ["spared"]


def test_the_address_can_name_releases(shop, client):
    first, done, _ = a_release(shop, "a"), a_release(shop, "b", **ended()), a_release(shop, "c")
    theirs = a_release(an_environment("far", "elsewhere"))
    page = client.get("/review/", {"release": [first.pk, done.pk]})
    assert list(boxes(page)) == ["a"]
    assert "Nothing for you to decide here 1 b #" in text(page)
    assert client.get("/review/", {"release": theirs.pk}).status_code == 404
    assert "as in release=7" in text(client.get("/review/?release=web"))
    assert "no such release yet" in text(client.get("/review/", {"commit": "\0%"}))


@pytest.mark.parametrize(
    ("shown", "cause"), [([], "No release is ticked"), (["1:1"], "does not say what it showed")]
)
def test_a_form_without_proper_ticks_decides_nothing(shop, client, shown, cause):
    a_release(shop)
    page = decide(client, "approve", shown)
    assert (page.status_code, cause in text(page)) == (400, True)
