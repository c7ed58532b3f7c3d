import pytest

from dashboard.models import AuditEvent

NEW = {"name": "ops", "kind": "webhook", "address": "https://example.com/s3cr3t"}


def test_a_channels_secret_is_shown_once_and_its_address_never(cast):
    made = cast.admin.post("channels/", NEW, 201)
    path = f"channels/{made['id']}/"
    assert made["secret"].startswith("whsec_")
    changed = cast.admin.ok("PATCH", path, {"remind_minutes": 5})
    assert (changed["events"], changed["remind_minutes"]) == (made["events"], 5)
    test = cast.admin.post(f"{path}test/", status=202)
    assert cast.admin.refused("POST", f"{path}test/")[:2] == (409, "testing")
    assert cast.admin.column(f"{path}deliveries/") == [test["id"]]

    later = str([cast.admin.get(each) for each in (path, "channels/", "audit/")])
    assert "s3cr3t" not in later + str(made)
    assert made["secret"] not in later
    assert cast.approver.column("channels/") == cast.outsider.column("channels/") == []


@pytest.mark.parametrize(
    ("change", "status", "code"),
    [
        ({"name": "a b"}, 400, "channel"),
        ({"kind": "pigeon"}, 400, "kind"),
        ({"events": []}, 400, "events"),
        ({"events": ["halt"]}, 400, "events"),
        ({"remind_minutes": 10**30}, 400, "remind_minutes"),
        ({"kind": "apprise"}, 400, "address"),
        ({}, 409, "exists"),
    ],
)
def test_a_bad_channel_is_refused_with_the_cause(cast, change, status, code):
    cast.admin.post("channels/", NEW, 201)
    refusal = cast.admin.refused("POST", "channels/", NEW | change)
    assert refusal[:2] == (status, code)
    assert "s3cr3t" not in refusal[2]
    assert cast.admin.column("channels/", "name") == ["ops"]


def test_a_channel_is_limited_to_environments_until_the_list_is_emptied(cast, shop):
    name = shop.name
    made = cast.admin.post("channels/", NEW | {"environments": [name, name]}, 201)
    path = f"channels/{made['id']}/"
    assert cast.admin.ok("PATCH", path, {"remind_minutes": 5})["environments"] == [name]
    status, code, message = cast.admin.refused("PATCH", path, {"environments": ["mars"]})
    assert (status, code) == (400, "environments")
    assert "has no environment 'mars'" in message
    assert cast.admin.ok("PATCH", path, {"environments": []})["environments"] == []
    data = AuditEvent.objects.filter(action="channel_changed").latest("id").data
    assert (data["before"]["environments"], data["after"]["environments"]) == ([name], [])
