import pytest

from dashboard.models import Cluster
from tests.support.apps import a_pipeline, an_environment, releasing, running
from tests.support.version_calls import MATRIX


@pytest.fixture
def waiting(cast):
    """Version 2 runs in staging, and awaits approval in prod."""
    staging, prod = an_environment("staging"), an_environment("prod")
    a_pipeline([staging], [prod])
    running(staging, "web:v1", "web:v2")
    running(prod, "api:v1", name="api")
    return releasing(prod, running(prod, "web:v1"), "web:v2")


def test_each_call_lets_in_the_team_and_shows_nothing_to_others(cast, waiting):
    for route, (_, allowed, outsider) in MATRIX.items():
        method, path = route.replace("ID", str(waiting.pk)).split()
        for name, caller in vars(cast).items():
            response = caller.send(method, path)
            expected = {"anonymous": 401, "outsider": outsider}.get(name, allowed)
            assert response.status_code == expected, (route, name)
            assert ("staging" in response.text) == (name not in ("anonymous", "outsider"))


def test_versions_lists_apps_by_environment(cast, waiting):
    Cluster.objects.filter(name="prod").update(contacted_at=None)
    found = cast.viewer.get("versions/")
    columns = [(each["name"], each["stale"]) for each in found["environments"]]
    assert columns == [("staging", False), ("prod", True)]
    api, web = found["apps"]
    assert (api["name"], api["differs"], web["differs"]) == ("Deployment/api", False, True)
    staging, prod = web["workloads"]
    assert (staging["release"], staging["behind"], prod["behind"]) == (None, [], ["staging"])
    assert prod["running"] == [{"images": {"app": "web:v1"}, "pods": 10, "ready": 10}]
    assert prod["release"] == {
        "id": waiting.pk,
        "group": None,
        "state": "awaiting_approval",
        "reason_code": waiting.reason_code,
        "reason": waiting.reason,
        "images": {"app": "web:v2"},
    }


def test_versions_takes_filters_and_refuses_wrong_ones(cast, waiting):
    for query, name in {"differences=true": "web", "search=api&team=shop": "api"}.items():
        [app] = cast.viewer.get(f"versions/?{query}")["apps"]
        assert app["name"] == f"Deployment/{name}"
    refusal = cast.viewer.refused("GET", "versions/?team=other")
    assert refusal == (404, "team", "You are in no team 'other'")
    assert cast.viewer.refused("GET", "versions/?differences=perhaps")[0] == 400


def test_elsewhere_says_how_the_version_has_fared(cast, waiting):
    [staging] = cast.viewer.get(f"releases/{waiting.pk}/elsewhere/")["environments"]
    assert staging.pop("at")
    assert cast.viewer.get(f"workloads/{staging.pop('workload')}/")["environment"] == "staging"
    assert staging == {
        "environment": "staging",
        "namespace": "shop",
        "kind": "Deployment",
        "name": "web",
        "outcome": "succeeded",
        "failed": False,
        "release": None,
        "reason": "",
        "had_pods": True,
        "instead": [],
        "stale": False,
    }
