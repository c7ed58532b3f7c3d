from dashboard.models import AuditEvent, Claim, Hold, Workload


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
    assert "applied by Helm sets spec.paused" in workload["unprotected"]
    assert cast.viewer.get("holds/")["results"][0]["unprotected"] == ["Deployment/chart"]


def label(kube, *names):
    for name in names:
        kube.patch("deployments", name, {"metadata": {"labels": {"a": "b", "c": "d"}}})
    return {"cluster": "test", "namespace": kube.namespace, "plan": "1,100%"}


def test_what_a_selector_covers_is_told_before_and_after_it_is_placed(cast, rig, kube, web):
    kube.workload("Deployment", "forgetful", replicas=1, revisionHistoryLimit=0)
    body = label(kube, "web", "forgetful")
    empty = cast.releaser.post("holds/", body | {"selector": "app=web", "dry_run": True})
    assert (empty["matches"], empty["warnings"][0]["code"]) == ([], "holds_nothing")
    refused, taken = cast.releaser.post("holds/", body | {"selector": "a", "dry_run": True})[
        "matches"
    ]
    assert ("revisionHistoryLimit" in refused["refusal"], refused["batches"]) == (True, [])
    assert [batch["approvals_needed"] for batch in taken["batches"]] == [1, 1]
    assert (Hold.objects.count(), Workload.objects.count()) == (0, 0)

    rig.discover(name="forgetful")
    path = f"holds/{cast.releaser.post('holds/', body | {'selector': 'a'}, 201)['id']}/"
    rig.until(Claim.objects.filter(phase="held").exists)
    shown = cast.viewer.get(path)
    assert shown["covers"] == ["Deployment/forgetful", "Deployment/web"]
    assert shown["not_held"] == ["Deployment/forgetful"]
    assert "revisionHistoryLimit" in shown["warnings"][0]["text"]

    second = cast.releaser.post("holds/", body | {"selector": "c"}, 201)
    for answer in (second, cast.viewer.get(f"holds/{second['id']}/")):
        assert {"other_hold", "holds_nothing"} <= {each["code"] for each in answer["warnings"]}


def test_every_spelling_of_a_selector_is_one_hold_even_if_stored_as_typed(cast, rig, kube):
    body = label(kube)
    assert (
        cast.releaser.post("holds/", body | {"selector": "c == d, a = b"}, 201)["selector"]
        == "a=b,c=d"
    )
    for stored in ("a=b,c=d", "c = d,a==b"):
        Hold.objects.update(selector=stored)
        for typed in ("a=b,c=d", "c=d , a in (b)"):
            refusal = cast.releaser.refused("POST", "holds/", body | {"selector": typed})
            assert refusal[:2] == (409, "already_held")


def test_an_approver_previews_and_changes_the_plan_that_they_saw(cast, rig, kube, web):
    path = f"holds/{rig.hold('1,100%').hold.pk}/"
    seen = cast.viewer.get(path)["expect"]
    tried = cast.approver.ok("PATCH", path, {"plan": "100%", "dry_run": True})
    assert (tried["summary"], len(tried["matches"][0]["batches"])) == ("1, 100%", 1)

    body = {"plan": "2,100%", "expect": seen, "comment": "Faster"}
    assert cast.approver.ok("PATCH", path, body)["summary"] == "2, 100%"
    assert AuditEvent.objects.get(action="hold_changed").comment == "Faster"
    status, code, message = cast.admin.refused("PATCH", path, body | {"plan": "100%"})
    assert (status, code, "2, 100%" in message) == (409, "stale", True)
    kube.kubectl("set", "image", "deploy/web", "app=app:v2")
    assert rig.opened_after().plan["batches"][0]["replicas"] == 2


def test_a_selector_gets_no_plan_that_one_of_its_held_workloads_cannot_follow(cast, rig, kube, web):
    placed = cast.releaser.post("holds/", label(kube, "web") | {"selector": "a"}, 201)
    rig.until(Claim.objects.filter(phase="held").exists)
    body = {"plan": {"batches": ["100%"], "maxUnavailable": "100%"}}
    assert cast.approver.refused("PATCH", f"holds/{placed['id']}/", body)[:2] == (
        400,
        "unsupported",
    )


def test_a_releaser_cannot_put_a_weaker_hold_in_the_place_of_one(cast, rig, kube, web):
    strict = label(kube) | {"selector": "a=b"}
    first = cast.approver.post("holds/", strict, 201)["id"]
    label(kube, "web")  # which the mirror has not seen
    weak = {"plan": {"batches": [{"replicas": "100%", "gate": "auto"}]}}
    assert cast.releaser.refused("POST", "holds/", web | weak)[0] == 403
    assert cast.releaser.refused("PATCH", f"holds/{first}/", weak)[0] == 403
    for other in ({"kind": "deploy"}, {"selector": "c=d"}):
        placed = cast.releaser.post("holds/", strict | weak | other, 201)
        assert placed["workloads"][0]["hold"] == first
    replaced = cast.approver.post("holds/", web | weak, 201)
    assert "replaces_hold" in [warning["code"] for warning in replaced["warnings"]]
