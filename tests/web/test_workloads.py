from dashboard.models import Hold, Release
from tests.support.pages import a_workload, buttons, signed_in, text

PLAN = {"source": "short", "short": "1, 100%"}


def test_the_list_is_searchable_and_shows_only_the_teams_namespaces(shop):
    a_workload(shop, "cart")
    a_workload(shop, "ledger", kind="StatefulSet")
    a_workload(shop, "payroll", namespace="finance")
    client = signed_in("viewer")

    def listed(query):
        page = text(client.get("/workloads/", {"q": query}))
        return [name for name in ("cart", "ledger", "payroll") if name in page]

    assert listed("") == ["cart", "ledger"]
    assert listed("stateful shop") == ["ledger"]


def test_a_label_named_items_is_shown_like_any_other(shop):
    workload = a_workload(shop, labels={"items": "many"})
    assert "items=many" in text(signed_in("viewer").get(f"/workloads/{workload.pk}/"))


def test_a_workload_whose_manifest_would_lift_its_hold_shows_as_not_protected(rig, kube):
    kube.workload("Deployment", replicas=1, paused=False)
    client, path = signed_in("approver"), f"/workloads/{rig.discover().pk}/"
    assert "Not protected" in text(client.post(f"{path}hold/", PLAN, follow=True))
    rig.settle()
    for page in (path, "/workloads/", "/holds/"):
        assert '<span class="state not_protected">' in client.get(page).text
    assert text(client.get(path)).count("gitops keep-holds") == 1

    kube.apply(kube.manifest("Deployment", replicas=1, image="app:v2"), "owner")
    rig.opened_after()
    assert "Held Outside changes wait" in text(client.get(path))


def test_a_workload_is_held_restarted_and_detached(rig, web):
    client, path = signed_in("approver"), f"/workloads/{web.pk}/"
    refused = client.post(f"{path}restart/", {"comment": "my reason"})
    assert (refused.status_code, "is not held" in text(refused)) == (409, True)
    assert "my reason</textarea>" in refused.text

    assert "not in force yet" in text(client.post(f"{path}hold/", PLAN, follow=True))
    rig.until(lambda: "Held Outside changes wait" in text(client.get(path)))

    client.post(f"{path}restart/")
    assert Release.objects.get().origin == "restart"
    assert not buttons(client.get(path))["Restart…"]

    client.post(f"{path}detach/")
    rig.reach(Release.objects.get(), "abandoned")
    assert "Not held" in text(client.get(path))


def test_a_hold_by_selector_shows_its_warnings_and_is_lifted(rig, kube):
    manifest = kube.manifest("Deployment", replicas=1, strategy={"type": "Recreate"})
    manifest["metadata"]["labels"] = {"tier": "web"}
    kube.apply(manifest, "owner")
    kube.wait_ready("Deployment", "web", 1)
    client, form = signed_in("approver"), PLAN | {"cluster": "test", "namespace": kube.namespace}

    refused = client.post("/holds/new/", form | {"selector": "tier in (web"})
    assert (refused.status_code, "selector is not valid" in text(refused)) == (400, True)
    assert 'value="tier in (web"' in refused.text

    page = client.post("/holds/new/", form | {"selector": "tier=web"}, follow=True)
    assert f"Deployment {kube.namespace}/web cannot be held" in text(page)

    page = client.post(f"/holds/{Hold.objects.get().pk}/lift/", follow=True)
    assert "Nothing is held" in text(page)
