from functools import partial

import pytest

from dashboard.kube.workloads import KINDS
from dashboard.services.audit import template_changes
from dashboard.services.clusters import environments
from dashboard.services.common.access import CONSOLE
from dashboard.services.releases import decisions
from dashboard.services.workloads.rollouts import by_commit
from tests.support.asking import PATH, Waiting, deploy, hold_new
from tests.support.cluster import Kube
from tests.support.rig import SLOW, V1, V2, V3

SHA, OTHER = "3f9c2ab" + "0" * 33, "3f9c777" + "1" * 33
NOT_ARRIVED, UNFINISHED = ("waiting", "not_arrived"), ("waiting", "unfinished")
DONE = ("done", "released")


@pytest.fixture
def waiting(cast, rig, monkeypatch):
    monkeypatch.setattr(by_commit, "QUIET_SECONDS", 0)
    return partial(Waiting, cast.viewer, commit=SHA[:7])


def finish(rig, release):
    rig.approve(release, 1)
    return rig.reach(release, "succeeded")


def test_a_commit_is_awaited_before_it_arrives_and_as_it_arrives(rig, kube, waiting, monkeypatch):
    for name in ("web", "worker"):
        hold_new(rig, name, commit=OTHER)
    wait, everywhere, one = waiting(), waiting(all=True), waiting(name="worker")
    assert wait.first == everywhere.first == one.first == NOT_ARRIVED

    deploy(kube, "web", V2, commit=SHA)
    assert (wait(), wait.codes) == (UNFINISHED, {"web": "not_started"})
    web = finish(rig, rig.opened_after())
    assert everywhere() == one() == NOT_ARRIVED
    assert "has not reached Deployment" in everywhere.reason
    late = waiting()
    assert (late.first, f"not reached Deployment {kube.namespace}/worker" in late.reason) == (
        DONE,
        True,
    )
    monkeypatch.setattr(by_commit, "QUIET_SECONDS", 600)
    assert wait() == ("waiting", "gathering")

    deploy(kube, "worker", V2, commit=SHA[:8].upper())
    assert wait() == everywhere() == one() == UNFINISHED
    finish(rig, rig.opened_after(web))
    assert one() == DONE
    monkeypatch.setattr(by_commit, "QUIET_SECONDS", 0)
    assert wait() == everywhere() == waiting(commit=SHA).first == DONE


def test_a_commit_that_was_replaced_or_undone_before_the_wait_has_failed(cast, rig, kube, waiting):
    hold_new(rig)
    deploy(kube, image=V2, commit=SHA)
    first = rig.gate(rig.opened_after(), 1)
    deploy(kube, image=V3, commit=OTHER)
    second = rig.gate(rig.opened_after(first), 1)
    assert waiting().first == ("failed", "superseded")
    assert "Give more digits" in cast.viewer.refused("POST", PATH, {"commit": "3f9c"})[2]

    kube.kubectl("set", "image", "deploy/web", "app=app:v1")
    wait = waiting(commit=OTHER)
    rig.reach(second, "rolled_back")
    assert wait() == waiting(commit=OTHER).first == ("failed", "reverted")


def test_the_failure_of_an_earlier_commit_does_not_count(rig, kube, waiting):
    hold_new(rig)
    deploy(kube, image=V2, commit=OTHER)
    failed = rig.gate(rig.opened_after(), 1)
    decisions.rollback(rig.releaser, failed.pk)
    rig.reach(failed, "rolled_back")
    assert waiting(commit=OTHER).first == ("failed", "undone")
    assert waiting().first == NOT_ARRIVED
    deploy(kube, image=V2, commit=SHA)
    assert waiting().first == ("failed", "rejected")


def test_a_commit_in_several_environments_can_be_narrowed(cast, kube, waiting):
    with Kube(kube.sandbox) as production:
        environments.add(CONSOLE, "shop", "test", "production", [production.namespace])
        deploy(kube, commit=SHA)
        deploy(production, image=SLOW, commit=SHA)
        assert waiting(environment="test").until_over() == DONE
        assert waiting(namespace=kube.namespace).first == DONE
        wait = waiting()
        assert wait.first == UNFINISHED
        assert f"{production.namespace}/web" in wait.reason
        assert cast.viewer.refused("POST", PATH, {"name": "web"})[1] == "ambiguous"


@pytest.mark.parametrize(
    ("image", "then", "expected"),
    [
        (SLOW, {"image": V1, "commit": SHA}, ("failed", "reverted")),
        (SLOW, {"image": V1, "commit": OTHER}, ("failed", "reverted")),
        (SLOW, {"image": V3, "commit": OTHER}, ("failed", "superseded")),
        (V2, {"image": V1, "commit": OTHER}, ("failed", "reverted")),
        (V2, {"image": V3, "commit": OTHER}, DONE),
    ],
)
def test_without_a_hold_a_commit_is_judged_although_another_template_has_followed(
    rig, kube, waiting, image, then, expected
):
    for change in ({"image": V1}, {"image": image, "commit": SHA}, then):
        deploy(kube, **change)
        if change["image"] != SLOW:
            kube.wait_ready("Deployment", "web", 2)
        template_changes.see(rig.discover(), KINDS["Deployment"], kube.get("deployments", "web"))
    assert waiting().first == expected
