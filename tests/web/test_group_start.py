import html
import re

import pytest

from dashboard.models import Group, Release
from tests.support.pages import a_workload, signed_in, text, value


@pytest.fixture
def ids(rig, kube):
    for name in ("web", "worker"):
        kube.workload("Deployment", name, replicas=2)
    return [rig.discover(name=name).pk for name in ("web", "worker")]


def send(form, **changes):
    return signed_in("releaser").post("/groups/new/", form | changes)


def form_of(page):
    """The text and hidden inputs, and the ticked ones, as a browser would send them."""
    form = {}
    for tag in re.findall(r"<input [^>]*>", page.text):
        if not re.search('type="(radio|checkbox)"', tag) or "checked" in tag:
            name, sent = (re.search(f' {key}="(.*?)"', tag) for key in ("name", "value"))
            form.setdefault(name[1], []).append(html.unescape(sent[1]) if sent else "")
    return form


def test_a_group_starts_only_as_it_was_previewed_and_each_refusal_keeps_what_was_typed(ids):
    web, worker = ids
    form = form_of(send({"workload": ids, "step": "describe"})) | {"step": "preview"}
    assert form[f"image-{web}-app"] == ["app:v1"]
    form |= {"name": "checkout", "short": "1, 100%", f"order-{web}": "1", "comment": "My reason"}

    both = text(send(form, **{f"image-{worker}-app": "two words"}))
    assert "web test · order 1 The image is unchanged" in both
    assert "worker test · order 0 'two words' is not an image reference" in both

    form |= {f"image-{web}-app": "app:v2", f"image-{worker}-app": "app:v3"}
    for mistake, cause in [
        ({"name": ""}, "Give the group a name"),
        ({"name": "two words"}, "not a valid group name"),
        ({f"order-{web}": "first"}, "Order of web: Enter a whole number"),
        ({f"order-{web}": "5000"}, "The order must be from 0 to 1000"),
        ({"short": "130%"}, "130%"),
    ]:
        page = send(form, **mistake, confirm="")
        assert (page.status_code, cause in text(page)) == (400, True), text(page)
        typed = mistake | {f"image-{worker}-app": "app:v3"}
        assert {name: form_of(page)[name][0] for name in typed} == typed
        assert "My reason</textarea>" in page.text

    shown = value(send(form), "confirm")
    assert send(form, confirm=shown, **{f"order-{web}": "0"}).status_code == 409
    assert not Release.objects.exists()

    started, group = send(form, confirm=shown), Group.objects.get()
    assert (started["Location"], group.name) == (f"/groups/{group.pk}/", "checkout")
    members = group.releases.order_by("order").values_list("workload", "order", "images")
    assert list(members) == [(worker, 0, {"app": "app:v3"}), (web, 1, {"app": "app:v2"})]


def test_ticks_survive_a_search_and_typed_text_survives_a_change_of_workloads(shop):
    web, worker = (a_workload(shop, name).pk for name in ("web", "worker"))
    form = form_of(send({"workload": web, "step": "describe"}))
    picking = send(form, step="pick", name="checkout", **{f"image-{web}-app": "app:v2"})
    found = send(form_of(picking), step="pick", q="work")
    assert form_of(found)["workload"] == [str(web)]

    form = form_of(send(form_of(found), step="describe", workload=[web, worker]))
    assert form["name"] == ["checkout"]
    assert [
        form[f"{prefix}image-{pk}-app"] for pk in (web, worker) for prefix in ("initial-", "")
    ] == [["app:v1"], ["app:v2"], ["app:v1"], ["app:v1"]]


def test_no_workload_or_an_unknown_one_leads_back_to_the_list(shop):
    web = a_workload(shop).pk
    assert "Tick from 1 to 100 workloads" in text(send({"step": "describe"}))
    page = send({"step": "preview", "workload": [web, web + 1], "name": "kept"})
    assert "is not in your teams, or was deleted" in text(page)
    assert (form_of(page)["workload"], form_of(page)["name"]) == ([str(web)], ["kept"])
