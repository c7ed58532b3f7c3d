from dashboard.models import Claim
from tests.support.rig import V1, V2
from tests.support.waiting import wait_for


def test_the_list_is_filtered(cast, rig, kube, web):
    kube.workload("StatefulSet", "db", replicas=1)
    rig.discover()
    rig.discover("StatefulSet", "db")
    for query, names in {
        f"cluster=test&namespace={kube.namespace}": ["db", "web"],
        "kind=sts": ["db"],
        "name=web": ["web"],
        "search=app:v1 stateful": ["db"],
        "search=v2": [],
        "cluster=prod": [],
        "namespace=other": [],
    }.items():
        assert cast.viewer.column(f"workloads/?{query}", "name") == names


def test_an_image_that_only_the_spec_has_is_not_stable(cast, rig, kube, web):
    path = f"workloads/{rig.discover().pk}/"
    shown = cast.viewer.get(path)
    assert (shown["settled"], shown["stable_images"]) == (True, {"app": V1})
    assert (shown["hold"], shown["held"], shown["open_release"]) == (None, False, None)

    kube.patch("deployments", "web", {"spec": {"paused": True}})
    kube.kubectl("set", "image", "deploy/web", f"app={V2}")
    wait_for(lambda: kube.get("deployments", "web")["status"]["observedGeneration"] == 3)
    rig.discover()
    shown = cast.viewer.get(path)
    assert (shown["images"], shown["settled"], shown["stable_images"]) == ({"app": V2}, False, None)


def test_detach_ends_the_hold_and_its_release_and_restores_the_template(cast, rig, kube, web):
    hold = rig.hold().hold
    kube.kubectl("set", "image", "deploy/web", f"app={V2}")
    release = rig.opened_after()
    path = f"workloads/{rig.discover().pk}/"
    shown = cast.viewer.get(path)
    assert (shown["hold"], shown["held"], shown["open_release"]) == (hold.pk, True, release.pk)
    assert (shown["images"], shown["stable_images"]) == ({"app": V2}, {"app": V1})
    [listed] = cast.viewer.get("workloads/")["results"]
    pods = listed["replicas"]
    assert listed["running"] == [{"images": {"app": V1}, "pods": pods, "ready": pods}]
    assert (listed["waiting_images"], listed["environment"]) == ({"app": V2}, rig.environment.name)

    assert cast.approver.refused("POST", f"{path}detach/", {"expect": "old"})[:2] == (409, "stale")
    seen = {"expect": shown["if_detached"]["expect"]}
    assert cast.approver.post(f"{path}detach/", seen)["hold"] is None
    rig.reach(release, "abandoned")
    assert rig.discover().images == {"app": V1}
    assert not Claim.objects.filter(ended_at=None).exists()
    assert cast.approver.refused("POST", f"{path}detach/")[:2] == (409, "not_attached")


def test_only_a_held_workload_is_restarted(cast, rig, web):
    path = f"workloads/{rig.discover().pk}/restart/"
    assert cast.releaser.refused("POST", path)[:2] == (409, "not_held")
    rig.hold()
    made = cast.releaser.post(path, status=201)
    assert (made["origin"], made["images"]) == ("restart", {"app": V1})
