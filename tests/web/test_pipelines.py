import pytest

from dashboard.models import Pipeline
from dashboard.services.pipelines import pipelines
from tests.support.pages import a_workload, answer, signed_in, text, value
from tests.support.staged import a_pipeline, add_environments, stages

FORM = {"name": "main", "environments-1": "staging", "environments-3": ["prod", "us"]}


@pytest.fixture
def team(shop):
    add_environments(shop, "staging", "us")
    return shop.team


def test_an_admin_adds_a_pipeline_and_sees_what_is_not_held(shop, team):
    a_workload(shop)
    form = FORM | {"soak-1": "30m", "auto-1": "on"}
    page = signed_in("admin").post(f"/pipelines/teams/{team.pk}/new/", form, follow=True)

    wanted = stages("staging > prod us", soak=1800, auto_forward=True)
    assert pipelines.specs_of(Pipeline.objects.get()) == wanted
    assert "Stage 1 staging Soak 30m · sends on automatically Stage 2 prod, us" in text(page)
    assert "prod web Deployment in shop · It has no hold" in text(page)
    assert "Edit…" not in text(signed_in("viewer").get(page.request["PATH_INFO"]))


def test_a_refused_form_keeps_what_was_typed(team):
    form = FORM | {"soak-3": "a while"}
    page = signed_in("admin").post(f"/pipelines/teams/{team.pk}/new/", form)

    assert page.status_code == 400
    assert "The soak of stage 2: 'a while' is not a duration" in text(page)
    assert value(page, "soak-2") == "a while"
    assert 'name="environments-2" value="us" checked' in page.text


def test_an_edit_from_an_old_page_is_refused_once_and_shows_the_change(team):
    admin, path = signed_in("admin"), f"/pipelines/{a_pipeline(team, 'staging > us').pk}/edit/"
    seen = value(admin.get(path), "expect")
    a_pipeline(team, "us > staging")

    refused = admin.post(path, FORM | {"expect": seen})
    assert refused.status_code == 409
    assert "It is now main: us → staging" in text(refused)

    admin.post(path, FORM | {"expect": value(refused, "expect")})
    assert pipelines.specs_of(Pipeline.objects.get()) == stages("staging > prod us")


def test_a_pipeline_is_listed_until_it_is_deleted(team):
    admin, pipeline = signed_in("admin"), a_pipeline(team, "staging > us")
    assert "main Stage 1 staging No soak Stage 2 us" in text(admin.get("/pipelines/"))
    answer(admin, f"/pipelines/{pipeline.pk}/delete/")
    assert "The team has no pipeline" in text(admin.get("/pipelines/"))
