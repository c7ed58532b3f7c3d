from tests.support.pages import buttons, signed_in, text, value
from tests.support.rig import V1, V2


def test_the_page_previews_and_starts_only_what_it_showed(line):
    line.build("test > eu us")
    client, path = signed_in("releaser"), f"/releases/{line.succeed().pk}/forward/"
    page = client.get(path)
    assert "Start 2 releases in eu, us" in buttons(page)
    assert f"web in eu · 1 pod app {V1} → {V2}" in text(page)

    line.apply("us", V2)
    form = {"source": "own", "comment": "Ship it"}
    changed = client.post(path, form | {"confirm": value(page, "confirm")})
    assert changed.status_code == 409
    assert "differs from the preview you saw" in text(changed)
    assert "in us already runs these images" in text(changed)
    assert "Ship it" in text(changed)

    done = client.post(path, form | {"confirm": value(changed, "confirm")})
    (started,) = line.releases_in("eu", "us")
    assert done["Location"] == f"/releases/{started.pk}/"
    assert "There is nothing to send" in text(client.get(path))


def test_a_member_leads_to_the_page_of_its_group(line):
    line.build()
    group = line.start_group(web=0)
    page = signed_in("releaser").get(f"/releases/{group.releases.get().pk}/forward/", follow=True)
    assert page.request["PATH_INFO"] == f"/groups/{group.pk}/forward/"
    assert "Only a success can be sent on" in text(page)
