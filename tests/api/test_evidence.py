from dashboard.services.releases import decisions
from tests.support.rig import V1, V2

OLD, NEW = "old-s3cret-value", "new-s3cret-value"


def with_password(kube, value, image):
    template = kube.manifest("Deployment", image=image)["spec"]["template"]
    template["spec"]["containers"][0]["env"] = [{"name": "DB_PASSWORD", "value": value}]
    return {"replicas": 2, "template": template}


def test_an_approver_sees_the_masked_change_the_pods_and_the_comments(cast, rig, kube):
    kube.workload("Deployment", **with_password(kube, OLD, V1))
    rig.hold(plan="1,100%")
    kube.apply(kube.manifest("Deployment", **with_password(kube, NEW, V2)), "owner")
    release = rig.opened_after()
    rig.approve(release, 1)
    rig.gate(release, 2)
    path, seen = f"releases/{release.pk}/", []

    def get(address):
        seen.append(cast.approver.get(address))
        return seen[-1]

    changes = {change["path"]: change for change in get(f"{path}diff/")["changes"]}
    image = changes["containers[app].image"]
    assert (image["before"], image["after"], image["masked"]) == (V1, V2, False)
    assert changes["containers[app].env[DB_PASSWORD].value"]["masked"]
    last = get(f"{path}samples/")["samples"][-1]
    assert (last["old"], last["new"], last["new_ready"]) == (2, 1, 1)
    [pod] = get(path)["batches"][0]["pods"]
    detail = get(f"{path}pods/{pod['name']}/")
    assert (detail["batch"], [each["image"] for each in detail["containers"]]) == (1, [V2])
    log = get(f"{path}pods/{pod['name']}/log/?lines=1")
    assert (log["container"], len(log["text"].splitlines())) == ("app", 1)
    assert cast.approver.refused("GET", f"{path}pods/another/")[0] == 404
    said = cast.releaser.post(f"{path}comment/", {"comment": "Errors are flat"}, 201)
    assert get(f"audit/?release={release.pk}")["results"][0] == said
    assert (said["actor"], said["comment"]) == ("releaser", "Errors are flat")

    for address in ("releases/", "workloads/", "holds/", "audit/?limit=500"):
        get(address)
    get(f"environments/{rig.environment.pk}/changes/")
    decisions.rollback(rig.releaser, release.pk)
    rig.reach(release, "rolled_back")
    seen.append(cast.releaser.post(f"{path}again/preview/", {"plan": "100%"}))
    assert seen[-1]["diff"] == seen[0]
    seen.append(cast.releaser.post(f"{path}again/", status=201))
    assert get(f"releases/{seen[-1]['id']}/diff/") == seen[0]
    assert "s3cret" not in str(seen)
