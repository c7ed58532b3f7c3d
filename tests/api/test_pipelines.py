import pytest

from dashboard.models import Claim, Cluster, Hold, Pipeline
from dashboard.plans.dump import dump_plan
from dashboard.plans.parse import parse_plan
from dashboard.services.accounts import users
from dashboard.services.clusters import clusters
from dashboard.services.common.access import CONSOLE
from tests.support.pages import a_workload, template
from tests.support.staged import a_pipeline, add_environments

STAGES = [{"environments": ["staging"], "soak": "30m"}, {"environments": ["us", "eu"]}]


@pytest.fixture
def places(cast):
    cluster, team = Cluster.objects.create(name="main"), users.ensure_team(CONSOLE, "shop")
    staging = clusters.give_namespaces(CONSOLE, cluster, team, "staging", ["staging"])
    return {each.name: each for each in [staging, *add_environments(staging, "eu", "us")]}


def test_a_pipeline_is_added_read_changed_and_deleted(cast, places):
    made = cast.admin.post("pipelines/", {"team": "shop", "name": "main", "stages": STAGES}, 201)
    path = f"pipelines/{made['id']}/"
    assert cast.viewer.get(path) == made
    assert made["stages"] == [
        {"environments": ["staging"], "soak": "30m", "auto_forward": False},
        {"environments": ["eu", "us"], "soak": "0s", "auto_forward": False},
    ]
    assert cast.viewer.column("pipelines/?team=shop", "summary") == ["staging (soak 30m) → eu + us"]

    stages = [made["stages"][0] | {"auto_forward": True}, made["stages"][1]]
    changed = cast.admin.ok("PUT", path, {"stages": stages, "expect": made["expect"]})
    assert (changed["name"], changed["stages"]) == ("main", stages)

    assert cast.admin.refused("DELETE", f"{path}?expect={made['expect']}")[:2] == (409, "stale")
    cast.admin.ok("DELETE", f"{path}?expect={changed['expect']}", status=204)
    assert cast.viewer.column("pipelines/") == []


@pytest.mark.parametrize(
    ("first", "code", "cause"),
    [
        ({"environments": ["staging"], "soak": "30"}, "soak", "needs a unit, as in 30m"),
        ({"environments": ["staging"], "soak": "soon"}, "soak", "stage 1: 'soon' is not a"),
        ({"environments": ["staging"], "soak": -1}, "soak", "The soak of stage 1"),
        ({"environments": ["staging"], "soak": True}, "soak", "The soak of stage 1"),
        ({"environments": ["staging"], "sook": "1m"}, "unknown_field", "soak"),
        ({"environments": []}, "empty_stage", "Stage 1 has no environment"),
        ({"environments": "staging"}, "bad_input", "environments: Expected a list"),
        (None, "bad_input", "may not be null"),
        ({"environments": ["staging"], "soak": ["1m"]}, "soak", "The soak of stage 1"),
        ({"environments": ["staging"], "soak": 10**30}, "soak", "The soak of stage 1"),
        ("staging", "stages", "A stage looks like"),
        ({"environments": ["eu"]}, "cycle", "eu is in stages 1 and 2"),
    ],
)
def test_a_bad_stage_is_refused_with_its_cause(cast, places, first, code, cause):
    body = {"name": "main", "stages": [first, STAGES[1]]}
    status, found, message = cast.admin.refused("POST", "pipelines/", body)
    assert (status, found) == (400, code)
    assert cause in message
    assert not Pipeline.objects.exists()


def test_it_lists_the_workloads_of_later_stages_that_an_outside_change_would_reach(cast, places):
    eu = places["eu"]
    a_workload(places["staging"], "first", namespace="staging")
    a_workload(places["us"], "free", namespace="us")
    a_workload(eu, "nobodys", namespace="elsewhere")
    held, _ = (a_workload(eu, name, namespace="eu") for name in ("held", "soon"))
    plan = dump_plan(parse_plan("100%"))
    for name in ("held", "soon"):
        Hold.objects.create(environment=eu, namespace="eu", kind="Deployment", name=name, plan=plan)
    Claim.objects.create(workload=held, workload_uid=held.uid, phase="held", stable=template("a"))

    shown = cast.viewer.get(f"pipelines/{a_pipeline(eu.team, 'staging > eu us').pk}/")

    assert [(row["environment"], row["name"], row["why"]) for row in shown["unheld"]] == [
        ("eu", "soon", "Its hold is not in force yet"),
        ("us", "free", "It has no hold"),
    ]
    assert [warning["code"] for warning in shown["warnings"]] == ["unheld"]


def test_a_soak_on_the_last_stage_gets_a_warning(cast, places):
    made = cast.admin.post("pipelines/", {"name": "main", "stages": STAGES[::-1]}, 201)
    assert [warning["code"] for warning in made["warnings"]] == ["last_stage"]
