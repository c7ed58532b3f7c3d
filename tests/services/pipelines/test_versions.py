import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from dashboard.models import TemplateChange
from dashboard.services.accounts import users
from dashboard.services.clusters import clusters
from dashboard.services.common.access import CONSOLE, Actor
from dashboard.services.common.errors import NotFound
from dashboard.services.pipelines import ages, versions
from tests.support.apps import a_pipeline, an_environment, releasing, run, running
from tests.support.pages import ended

V1, V2, V3 = "web:zulu", "web:alpha", "web:mike"  # in no order that the tags would give


@pytest.fixture
def viewer(db):
    users.add_user(CONSOLE, "viewer", team="shop", role="viewer")
    return Actor.of(User.objects.get(username="viewer"), "test")


@pytest.fixture
def staging(viewer):
    return an_environment("staging")


@pytest.fixture
def prod(viewer):
    return an_environment("prod")


def behind(viewer):
    [app] = versions.overview(viewer).apps
    return {each.environment.name: list(each.behind) for each in app.instances if each.behind}


def names(viewer, **filters):
    return [
        app.name.removeprefix("Deployment/") for app in versions.overview(viewer, **filters).apps
    ]


@pytest.mark.parametrize(
    ("in_staging", "in_prod", "expected"),
    [
        pytest.param([V1, V2], [V1], {"prod": ["staging"]}, id="staging has moved on"),
        pytest.param([V1], [V1, V2], {"staging": ["prod"]}, id="prod has moved on"),
        pytest.param([V2], [V1, V2, V1], {"prod": ["staging"]}, id="prod went back"),
        pytest.param([V1, V2, V1], [V2], {"staging": ["prod"]}, id="going back is not newer"),
        pytest.param([V2], [V1], {}, id="no workload has had both"),
        pytest.param([V1, V2], [V1, V3], {}, id="each went its own way"),
        pytest.param([V1, V2], [V2, V1], {}, id="the histories disagree"),
        pytest.param(
            [f"test.example.com/{V1}", f"test.example.com/{V2}"],
            [f"mirror.example.com:5000/{V1}"],
            {"prod": ["staging"]},
            id="other registries",
        ),
        pytest.param(
            [V1, V2], [{"app": V1, "proxy": "envoy:1"}], {"prod": ["staging"]}, id="a sidecar"
        ),
        pytest.param([V1, V2], [{"main": V1}], {"prod": ["staging"]}, id="other container names"),
        pytest.param(
            [{"app": V1, "proxy": "envoy:1"}, {"app": V2, "proxy": "envoy:1"}],
            [{"app": V1, "proxy": "envoy:1"}, {"app": V1, "proxy": "envoy:2"}],
            {},
            id="each has one newer image",
        ),
    ],
)
def test_the_history_says_what_is_behind(viewer, staging, prod, in_staging, in_prod, expected):
    running(staging, *in_staging)
    running(prod, *in_prod)
    assert behind(viewer) == expected


def test_in_a_pipeline_only_earlier_stages_count(viewer, staging, prod):
    dev, us, lab = map(an_environment, ["dev", "us", "lab"])
    a_pipeline([dev], [staging], name="first")
    a_pipeline([staging], [prod, us], name="second")
    for environment, last in ((dev, 2), (staging, 1), (prod, 1), (us, 3), (lab, 2)):
        running(environment, *[V1, V2, V3][:last])
    assert behind(viewer) == {"staging": ["dev"], "prod": ["dev"], "lab": ["us"]}
    columns = versions.overview(viewer).columns
    assert [each.environment.name for each in columns] == ["dev", "staging", "prod", "us", "lab"]


def test_a_version_counts_once_it_has_all_pods_there_and_none_here(viewer, staging, prod):
    there, here = running(staging, V1, V2), running(prod, V1)
    for pods_there, pods_here in ([V1, V2], [V1]), ([V2], [V1, V2]), ([V2], []), ([], [V1]):
        run(there, *pods_there)
        run(here, *pods_here)
        assert behind(viewer) == {}


def test_only_the_latest_templates_and_only_the_teams_own_are_read(
    viewer, staging, prod, monkeypatch
):
    running(staging, V1, V2, V3)
    running(prod, V1)
    assert behind(viewer)
    with monkeypatch.context() as shallow:
        shallow.setattr(ages, "DEPTH", 1)
        assert not behind(viewer)
    TemplateChange.objects.update(environment=an_environment("theirs", team="other").pk)
    assert not behind(viewer)


def test_workloads_are_one_app_by_label_and_never_across_teams(viewer, staging, prod):
    running(staging, V1, name="web-staging", app="web")
    running(prod, V1, name="web-prod", app="web")
    running(prod, V1, name="deleted", app="web", gone_at=timezone.now())
    running(an_environment("theirs", team="other"), V2, app="web")
    [app] = versions.overview(viewer).apps
    assert [each.workload.name for each in app.instances] == ["web-prod", "web-staging"]
    with pytest.raises(NotFound, match="no team 'other'"):
        versions.overview(viewer, team="other")

    User.objects.get(username="viewer").memberships.create(
        team=users.ensure_team(CONSOLE, "other"), role="viewer", given_role="viewer"
    )
    both = versions.overview(viewer).apps
    assert [(app.team.name, app.differs) for app in both] == [("other", False), ("shop", False)]
    assert [app.team.name for app in versions.overview(viewer, team="other").apps] == ["other"]


def test_a_named_namespace_belongs_to_its_environment_and_not_to_the_one_with_all(viewer):
    rest = an_environment("rest", namespace="*")
    named = clusters.give_namespaces(CONSOLE, rest.cluster, rest.team, "named", ["shop"])
    running(named, V1)
    running(rest, V1, namespace="lab")
    [app] = versions.overview(viewer).apps
    places = [(each.environment.name, each.workload.namespace) for each in app.instances]
    assert places == [("named", "shop"), ("rest", "lab")]


def test_the_filters(viewer, staging, prod):
    for name in ("mirrored", "coming", "scaling", "restarting", "done", "moved", "paused"):
        running(staging, f"mirror.example.com/{V2 if name == 'moved' else V1}", name=name)
        workload = running(prod, V1, name=name)
        if name == "paused":
            workload.images = {"app": V2}
            workload.save()
        releases = {
            "coming": {},
            "scaling": {"change": "scale", "from_replicas": 10, "to_replicas": 20},
            "restarting": {"origin": "restart"},
            "done": ended(),
        }
        if name in releases:
            releasing(prod, workload, V3, **releases[name])
    assert names(viewer, differences=True) == ["coming", "moved", "paused"]
    assert names(viewer, search="ALPHA") == ["moved", "paused"]
    assert names(viewer, search="mike") == ["coming"]
    assert names(viewer, search="shop scal") == ["scaling"]
    assert names(viewer, search="scal", differences=True) == []


def test_a_web_and_a_worker_with_one_label_are_each_compared_with_their_own(viewer, staging, prod):
    for environment in (staging, prod):
        running(environment, V1, V2, name="web", app="shop")
        running(environment, V1, name="worker", app="shop")
    assert (behind(viewer), names(viewer, differences=True)) == ({}, [])
