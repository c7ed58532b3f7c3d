from dashboard.models import AuditEvent, Hold
from dashboard.services.holds import hold_changes
from tests.support.confirming import confirmed, previewed
from tests.support.holding import notice
from tests.support.pages import signed_in, text, value

PLAN = {"source": "short", "short": "1, 100%"}


def test_a_selector_shows_what_it_cannot_hold_before_and_after_and_is_lifted(rig, kube):
    kube.workload("Deployment", replicas=1, strategy={"type": "Recreate"})
    kube.kubectl("label", "deploy/web", "tier=web")
    rig.discover()
    client, form = signed_in("approver"), PLAN | {"cluster": "test", "namespace": kube.namespace}

    refused = client.post("/holds/new/", form | {"selector": "tier in (web"})
    assert (refused.status_code, "selector is not valid" in text(refused)) == (400, True)
    assert 'value="tier in (web"' in refused.text
    empty = client.post("/holds/new/", form | {"selector": "app=web"})
    assert "covers no workload at present" in text(empty)

    form |= {"selector": "tier = web"}
    other = client.post("/holds/new/", form | {"confirm": value(empty, "confirm")})
    assert (other.status_code, Hold.objects.exists()) == (409, False)
    assert f"Deployment {kube.namespace}/web cannot be held" in text(other)
    previewed(client, "/holds/new/", form)
    rig.until(notice)
    page = text(client.get(f"/holds/{Hold.objects.get(selector='tier=web').pk}/"))
    assert "holds nothing at present" in page
    assert "Its strategy is Recreate" in page
    assert "Not held web" in text(client.get("/holds/"))

    assert "No holds" in text(confirmed(client, f"/holds/{Hold.objects.get().pk}/lift/"))


def test_a_form_does_not_overwrite_a_plan_that_it_never_showed(rig, web):
    hold = rig.hold("1,100%").hold
    client, path = signed_in("approver"), f"/holds/{hold.pk}/plan/"
    form = PLAN | {"short": "3, 100%", "expect": value(client.get(path), "expect")}
    hold_changes.change(rig.admin, hold.pk, hold_changes.Change("2,100%"))

    assert value(client.post(path, form), "expect") == form["expect"]
    refused = previewed(client, path, form)
    assert (refused.status_code, "It now has batches of 2, 100%" in text(refused)) == (409, True)
    assert 'value="3, 100%"' in refused.text
    done = previewed(client, path, form | {"expect": value(refused, "expect")})
    assert "Batches of 3, 100%" in text(done)
    assert AuditEvent.objects.filter(action="hold_changed").count() == 2


def test_a_whole_namespace_is_held_in_a_group_and_taken_out_of_it(rig, kube, web):
    client, form = signed_in("approver"), PLAN | {"cluster": "test", "namespace": kube.namespace}
    for unclear in ({}, {"selector": "a=b", "whole_namespace": "on"}):
        refused = client.post("/holds/new/", form | unclear)
        assert (refused.status_code, "Either give one, or choose" in text(refused)) == (400, True)

    form |= {"whole_namespace": "on", "group": "shop", "order": "2"}
    shown = value(client.post("/holds/new/", form | {"group": "other"}), "confirm")
    assert client.post("/holds/new/", form | {"confirm": shown}).status_code == 409
    page = text(previewed(client, "/holds/new/", form))
    assert f"All workloads in {kube.namespace} (this hold)" in page
    assert "group shop with order 2" in text(client.get("/holds/"))
    assert "ship with group shop" in text(client.get(f"/workloads/{rig.discover().pk}/"))

    path = f"/holds/{Hold.objects.get().pk}/plan/"
    opened = client.get(path)
    assert (value(opened, "group"), value(opened, "order")) == ("shop", "2")
    previewed(client, path, PLAN | {"group": "", "order": "", "expect": value(opened, "expect")})
    assert Hold.objects.values_list("group", "order").get() == ("", 0)
