import re

from django.contrib.sessions.models import Session

from dashboard.models import AuditEvent, Channel
from dashboard.services.clusters import environments
from dashboard.services.common import vault
from dashboard.services.common.access import CONSOLE
from tests.support.pages import signed_in, text, value

FORM = {"name": "ops", "kind": "webhook", "address": "https://example.com/s3cr3t"}
FORM |= {"events": ["halted"], "remind_minutes": 60}


def test_an_admin_adds_tests_changes_and_deletes_a_channel_and_sees_no_address(shop):
    client = signed_in("admin")
    added = client.post(f"/notifications/teams/{shop.team_id}/new/", FORM)
    channel, secret = Channel.objects.get(), re.search(r"whsec_\S+", text(added))[0]
    assert vault.unseal(channel.sealed) == {"address": FORM["address"], "secret": secret}

    path = f"/notifications/{channel.pk}/"
    tested = client.post(f"{path}test/", follow=True)
    assert re.search("Recent deliveries Test .* Pending", text(tested))
    again = text(client.post(f"{path}test/", follow=True))
    assert "still waiting to be delivered, so no second one was added" in again
    saved = client.post(path, {"events": ["finished"], "remind_minutes": 5}, follow=True)
    assert Channel.objects.get().events == ["finished"]
    pages = [tested, saved, client.get("/notifications/"), client.get("/audit/")]
    shown = "".join(page.text for page in pages) + str(Session.objects.get().get_decoded())
    assert "s3cr3t" not in shown + added.text
    assert secret not in shown

    client.post(f"{path}delete/")
    assert not Channel.objects.exists()
    assert AuditEvent.objects.filter(action__startswith="channel_").count() == 4


def test_a_refused_address_is_explained_and_stays_in_the_form(shop):
    form = FORM | {"address": "http://10.0.0.1/s3cr3t"}
    response = signed_in("admin").post(f"/notifications/teams/{shop.team_id}/new/", form)
    assert response.status_code == 400
    assert "10.0.0.1 is a private or loopback address" in text(response)
    assert value(response, "address") == form["address"]
    assert 'value="ops"' in response.text


def test_saving_the_form_does_not_widen_a_channel_whose_environment_was_removed(shop):
    client = signed_in("admin")
    client.post(f"/notifications/teams/{shop.team_id}/new/", FORM | {"environments": [shop.name]})
    environments.remove(CONSOLE, shop.pk)
    path = f"/notifications/{Channel.objects.get().pk}/"
    page = client.get(path)
    assert f"{shop.name} (removed)" in text(page)
    ticked = re.findall(r'name="environments" value="([^"]+)"[^>]* checked', page.text)
    assert client.post(path, FORM | {"environments": ticked}).status_code == 302
    assert f"Only {shop.name}" in text(client.get("/notifications/"))
