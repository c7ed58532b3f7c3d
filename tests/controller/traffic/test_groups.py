"""A blue-green member of a group, under continuous requests of which none may fail."""

import pytest

from dashboard.services.groups import decisions, starting
from dashboard.services.groups.starting import Wanted
from dashboard.services.releases import decisions as release_decisions
from dashboard.services.releases.proposals import Request
from tests.support.groups import approve, change, members, reach, start_group
from tests.support.rig import V1, V2, V3
from tests.support.routing import assert_restored, blue_green, keeping_old


@pytest.mark.parametrize(("ending", "image"), [("succeeded", V2), ("rolled_back", V1)])
def test_the_others_stay_open_for_as_long_as_it_keeps_its_old_pods(rig, kube, ending, image):
    before = [kube.workload("Deployment", name, replicas=2) for name in ("web", "worker")]
    service, route = kube.expose()
    plans = {"web": blue_green(), "worker": "1,100%"}
    wanted = [Wanted(Request(rig.target(name=n), plan, {"app": V2})) for n, plan in plans.items()]
    with kube.load():
        group = starting.start(rig.releaser, "shop", wanted)
        approve(rig, group, 2)
        web = keeping_old(rig, members(group)["web"])
        assert (members(group)["worker"].open, kube.images("worker")) == (True, {V2: 2})
        if ending == "succeeded":
            release_decisions.finish(rig.releaser, web.pk)
        else:
            decisions.rollback(rig.releaser, group.pk)
        reach(rig, group, ending)
    assert_restored(kube, service, route)
    for workload in before:
        rig.assert_no_trace(workload, image)


def test_a_newer_template_does_not_let_it_succeed_alone(rig, kube):
    for name in ("web", "worker"):
        kube.workload("Deployment", name, replicas=2)
        kube.expose(name)
    group = start_group(rig, blue_green(), web=V2, worker=V2)
    approve(rig, group, 2)
    web, _ = (keeping_old(rig, each) for each in members(group).values())
    change(kube, "web", V3)
    rig.reach(web, "superseded")
