URL = "https://metrics.example.com/private-path"  # stored, never called: no worker runs here


def test_an_admin_sets_up_checks_that_then_guard_a_release(cast, rig, kube):
    base = f"environments/{rig.environment.pk}/"
    body = {"kind": "prometheus", "url": URL, "token": "private-token"}
    saved = cast.admin.ok("PUT", f"{base}endpoints/metrics/", body)
    assert cast.viewer.get(f"{base}endpoints/")["results"] == [saved]
    assert (saved["credentials"], "private" in str(saved)) == ("token", False)

    check = {"name": "errors", "prometheus": "metrics", "query": "up", "min": 1}
    unknown = {"checks": [check | {"prometheus": "other"}]}
    assert cast.admin.refused("PUT", f"{base}checks/", unknown)[:2] == (400, "endpoint")
    required = cast.admin.ok("PUT", f"{base}checks/", {"checks": [check]})
    assert cast.viewer.get(f"{base}checks/") == required
    assert required["checks"][0].items() >= check.items()
    assert cast.admin.refused("DELETE", f"{base}endpoints/metrics/")[:2] == (409, "in_use")

    kube.workload("Deployment", replicas=2)
    release = rig.start(plan="1,100%")
    path = f"releases/{release.pk}/"
    detail = cast.viewer.get(path)
    assert (detail["has_checks"], detail["batches"][1]["gate"]) == (True, "1 approval and 1 check")

    def running():
        return [each for each in cast.viewer.get(f"{path}checks/")["checks"] if each["id"]]

    [result] = rig.until(running)
    assert (result["name"], result["state"], result["batch"]) == ("errors", "running", 2)
    assert (result["required"], result["minimum"], result["measuring"]) == (True, 1, True)

    cast.admin.ok("PUT", f"{base}checks/", {"checks": [], "expect": required["expect"]})
    stale = {"checks": [check], "expect": required["expect"]}
    assert cast.admin.refused("PUT", f"{base}checks/", stale)[:2] == (409, "stale")
    endpoint = f"{base}endpoints/metrics/"
    assert cast.approver.refused("POST", f"{endpoint}test/")[0] == 403
    assert cast.admin.ok("POST", f"{endpoint}test/", status=202)["test"]["state"] == "pending"
    assert f"used by the open release {release.pk} " in cast.admin.refused("DELETE", endpoint)[2]
    assert cast.admin.send("DELETE", f"{endpoint}?force=true").status_code == 204
