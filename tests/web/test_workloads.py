from dashboard.models import Release
from dashboard.services.clusters import clusters
from dashboard.services.common.access import CONSOLE
from tests.support.confirming import confirmed, previewed
from tests.support.pages import a_release, a_workload, buttons, ended, signed_in, text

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


def test_the_search_finds_tags_and_environments_and_nothing_of_how_they_are_stored(shop):
    clusters.give_namespaces(CONSOLE, shop.cluster, shop.team, "staging", ["*"])
    a_workload(shop, "cart", running=[{"images": {"main": "reg/x:7.1"}, "pods": 4, "ready": 4}])
    a_workload(shop, "ledger", namespace="other")
    a_release(shop, "till")
    client = signed_in("viewer")
    for query, names in {
        "7.1": ["cart"],
        "X:7.1 shop": ["cart"],
        "app:v2": ["till"],
        "v1": ["cart", "ledger", "till"],
        "STAGING": ["ledger"],
        **{word: [] for word in ("ready", "version", "main", "7x1", '"', "(")},
    }.items():
        page = client.get("/workloads/", {"q": query})
        assert [each.workload.name for each, _ in page.context["rows"]] == [
            name for name in ("ledger", "cart", "till") if name in names
        ], query
    assert "ledger Deployment · other · staging · prod" in text(client.get("/workloads/"))


def test_only_the_oldest_template_release_offers_the_version_before_it(shop):
    scale = a_release(shop, change="scale", from_replicas=1, to_replicas=2, **ended())
    first, _ = (a_release(shop, **ended()) for _ in range(2))
    Release.objects.update(workload=scale.workload)
    path = f"/workloads/{scale.workload_id}/"
    page = signed_in("releaser").get(path).text
    assert page.count("?before=1") == 1
    assert f'/releases/{first.pk}/again/?before=1">Release the version before it again…' in page
    assert "?before=1" not in signed_in("viewer").get(path).text


def test_a_label_named_items_is_shown_like_any_other(shop):
    workload = a_workload(shop, labels={"items": "many"})
    assert "items=many" in text(signed_in("viewer").get(f"/workloads/{workload.pk}/"))


def test_a_workload_whose_manifest_would_lift_its_hold_shows_as_not_protected(rig, kube):
    kube.workload("Deployment", replicas=1, paused=False)
    client, path = signed_in("approver"), f"/workloads/{rig.discover().pk}/"
    assert "<code>rolloutweb gitops keep-holds" in client.get(f"{path}hold/").text
    previewed(client, f"{path}hold/", PLAN)
    rig.settle()
    for page in (path, "/workloads/", "/holds/"):
        assert '<span class="state not_protected">' in client.get(page).text
        assert "`" not in text(client.get(page))
    assert text(client.get(path)).count("gitops keep-holds") == 1

    kube.apply(kube.manifest("Deployment", replicas=1, image="app:v2"), "owner")
    rig.opened_after()
    assert "Held Outside changes wait" in text(client.get(path))


def test_a_workload_is_held_restarted_and_detached(rig, web):
    client, path = signed_in("approver"), f"/workloads/{web.pk}/"
    refused = confirmed(client, f"{path}restart/", comment="my reason")
    assert (refused.status_code, "is not held" in text(refused)) == (409, True)
    assert "my reason</textarea>" in refused.text

    assert "not in force yet" in text(previewed(client, f"{path}hold/", PLAN))
    rig.until(lambda: "Held Outside changes wait" in text(client.get(path)))

    confirmed(client, f"{path}restart/")
    assert Release.objects.get().origin == "restart"
    assert not buttons(client.get(f"{path}restart/"))["Restart every pod"]

    confirmed(client, f"{path}detach/")
    rig.reach(Release.objects.get(), "abandoned")
    assert "Not held" in text(client.get(path))
