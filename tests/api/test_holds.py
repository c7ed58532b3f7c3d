from dashboard.models import AuditEvent, Claim, Hold


def test_a_hold_is_placed_comes_into_force_and_is_lifted(cast, rig, kube, web):
    placed = cast.releaser.post("holds/", web | {"plan": "1,100%"}, 201)
    path = f"holds/{placed['id']}/"
    assert (placed["in_force"], placed["summary"]) == (False, "1, 100%")
    rig.until(lambda: cast.viewer.get(path)["in_force"])
    assert kube.get("deployments", "web")["spec"]["paused"]
    assert cast.releaser.refused("POST", "holds/", web | {"plan": "1"})[:2] == (409, "already_held")
    assert cast.viewer.column("holds/?kind=deploy&name=web&cluster=test") == [placed["id"]]
    assert cast.viewer.column("holds/?name=db") == []

    cast.approver.ok("DELETE", path, {"comment": "Done"}, 204)
    assert AuditEvent.objects.get(action="hold_lifted").comment == "Done"
    assert cast.approver.refused("DELETE", path)[0] == 404
    rig.until(lambda: not Claim.objects.filter(ended_at=None).exists())
    assert not kube.get("deployments", "web")["spec"].get("paused")


def test_a_hold_by_selector_warns_of_a_workload_that_it_cannot_hold(cast, kube, web):
    kube.workload("Deployment", "forgetful", replicas=1, revisionHistoryLimit=0)
    kube.workload("Deployment", "unrelated", replicas=1)
    for name in ("web", "forgetful"):
        kube.patch("deployments", name, {"metadata": {"labels": {"tier": "front"}}})
    body = {"cluster": "test", "namespace": kube.namespace, "selector": "tier=front", "plan": "1"}
    placed = cast.releaser.post("holds/", body, 201)

    assert [workload["name"] for workload in placed["workloads"]] == ["web"]
    warnings = {warning["code"]: warning["text"] for warning in placed["warnings"]}
    assert list(warnings) == ["unsupported", "not_in_force"]
    assert "forgetful cannot be held" in warnings["unsupported"]


def test_a_hold_needs_one_valid_target(cast, web):
    for changes, words in [
        ({"selector": "a=b"}, "either"),
        ({"name": None}, "either"),
        ({"kind": None}, "kind"),
        ({"name": None, "selector": "a==b==c"}, "selector is not valid"),
        ({"name": "wob"}, "no Deployment 'wob'"),
    ]:
        status, _, message = cast.releaser.refused("POST", "holds/", web | {"plan": "1"} | changes)
        assert (status, words in message) == (400, True), message
    assert not Hold.objects.exists()


def test_a_malformed_selector_is_refused_also_where_workloads_are_known(cast, rig, kube):
    kube.workload("Deployment", replicas=0)
    rig.discover()
    body = {"cluster": "test", "namespace": kube.namespace, "plan": "100%", "selector": "tier=("}
    assert cast.releaser.refused("POST", "holds/", body)[:2] == (400, "selector")


def test_a_hold_that_the_manifest_would_lift_is_not_in_force(cast, rig, kube, web):
    kube.apply(kube.manifest("Deployment", "chart", replicas=1, paused=False), "helm")
    kube.wait_ready("Deployment", "chart", 1)
    placed = cast.releaser.post("holds/", web | {"name": "chart", "plan": "1,100%"}, 201)
    assert "manifest_lifts_hold" in [warning["code"] for warning in placed["warnings"]]
    rig.until(Claim.objects.filter(phase="held").exists)

    shown = cast.viewer.get(f"holds/{placed['id']}/")
    [workload] = shown["workloads"]
    assert (shown["in_force"], workload["held"]) == (False, False)
    assert "applied by helm sets spec.paused" in workload["unprotected"]
    assert cast.viewer.get("holds/")["results"][0]["unprotected"] == ["Deployment/chart"]
