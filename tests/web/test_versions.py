from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone

from dashboard.models import Cluster
from dashboard.web.views import versions
from tests.support.apps import a_pipeline, an_environment, releasing, run, running
from tests.support.pages import signed_in, text
from tests.support.routes import IN
from tests.support.version_routes import MATRIX

DIGEST = "sha256:" + "0123456789abcdef" * 4


@pytest.fixture
def staging(shop):
    environment = an_environment("staging")
    a_pipeline([environment], [shop])
    return environment


def test_it_shows_what_runs_what_comes_and_what_is_behind_in_pipeline_order(staging, shop):
    running(staging, "web:v1", "registry.example.com/web:v2")
    release = releasing(shop, running(shop, "web:v1"), "web:v2")
    run(running(shop, "api:v1", f"api@{DIGEST}", name="api"), "api:v1", f"api@{DIGEST}")
    run(running(staging, {"app": "idle:v1", "proxy": "envoy:v9"}, name="idle", ready=0))
    response = signed_in("viewer").get("/versions/")
    page = text(response)
    assert "App staging prod" in page
    assert "api Deployment Not here prod v1 5 pods sha256:0123456789ab… 5 pods" in page
    assert "idle Deployment staging v1 envoy :v9 No pods Not here" in page
    assert (
        "web Deployment staging v2 10 pods prod v1 10 pods Behind staging "
        f"Awaiting approval #{release.pk} v2 {release.reason}"
    ) in page
    assert f'href="/releases/{release.pk}/"' in response.text
    assert 'title="registry.example.com/web:v2"' in response.text


def test_it_says_which_environment_is_stale(staging, shop):
    running(staging, "web:v1")
    client = signed_in("viewer")
    assert "App staging prod web" in text(client.get("/versions/"))
    Cluster.objects.filter(name="staging").update(contacted_at=timezone.now() - timedelta(hours=2))
    page = text(client.get("/versions/"))
    assert "Cluster staging was last reached 2 hours ago" in page
    assert "App staging May be out of date prod web" in page


def test_filters_and_pages(staging, shop, monkeypatch):
    monkeypatch.setattr(versions, "APPS_PER_PAGE", 1)
    for name in ("first", "second"):
        running(shop, "web:v1", name=name)
    client = signed_in("viewer")
    for query, shown in {
        "": "first Deployment",
        "page=2": "second Deployment",
        "q=sec&team=shop": "second Deployment",
        "q=third%00": "No app matches",
        "differences=1": "Each app runs one version everywhere",
    }.items():
        assert shown in text(client.get(f"/versions/?{query}")), query
    assert client.get("/versions/?team=elsewhere").status_code == 404


def test_more_apps_and_environments_take_no_more_queries(staging, shop):
    client, counts = signed_in("viewer"), []
    for names in (["a"], ["b", "c", "d"]):
        for name in names:
            running(an_environment(name), "web:v1", "web:v2", name=name)
            releasing(shop, running(shop, "web:v1", name=name), "web:v2")
            run(running(staging, "web:v1", name=name))
        with CaptureQueriesContext(connection) as queries:
            assert "Awaiting approval" in text(client.get("/versions/"))
        counts.append(len(queries))
    assert counts[0] == counts[1] <= 12


def test_each_role_gets_the_answers_of_the_matrix_and_only_the_team_sees_its_apps(shop):
    running(shop, "web:v1", name="secret-app")
    people = ("anonymous", "outsider", "viewer", "releaser", "approver", "admin")
    for route, (_, gets, posts) in MATRIX.items():
        for index, person in enumerate(people):
            client = signed_in(person)
            answers = client.get(reverse(route)), client.post(reverse(route))
            seen = [IN if "/login/" in a.get("Location", "") else a.status_code for a in answers]
            assert seen == [(*each, each[-1])[index] for each in (gets, posts)], person
            assert ("secret-app" in answers[0].text) == (person not in people[:2])
