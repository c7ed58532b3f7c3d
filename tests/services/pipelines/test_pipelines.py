from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.contrib.auth.models import User
from django.db import connection

from dashboard.models import AuditEvent, Cluster, Environment, Pipeline, Workload
from dashboard.services.accounts import users
from dashboard.services.clusters import clusters, environments
from dashboard.services.common.access import CONSOLE, Actor
from dashboard.services.common.errors import Conflict, Refusal
from dashboard.services.pipelines import pipelines
from tests.support.pages import a_release, a_workload
from tests.support.staged import a_pipeline, add_environments, stages


@pytest.fixture
def staging(db):
    users.add_user(CONSOLE, "admin", team="shop", role="admin")
    cluster, team = Cluster.objects.create(name="main"), users.ensure_team(CONSOLE, "shop")
    clusters.give_namespaces(CONSOLE, cluster, users.ensure_team(CONSOLE, "bank"), "vault", ["v"])
    first = clusters.give_namespaces(CONSOLE, cluster, team, "staging", ["staging"])
    add_environments(first, "eu", "us")
    return first


@pytest.fixture
def admin(staging):
    return Actor.of(User.objects.get(username="admin"), "test")


def changes():
    return list(AuditEvent.objects.filter(action__startswith="pipeline").order_by("id"))


def test_each_change_is_recorded_with_before_and_after(staging, admin):
    made = pipelines.create(admin, staging.team, "main", stages("staging > us eu", soak=1800))
    edited = pipelines.edit(admin, made.pk, "ship", stages("staging > eu > us"), "Smaller waves")
    assert pipelines.specs_of(edited) == stages("staging > eu > us")
    pipelines.delete(admin, made.pk)

    added, changed, deleted = changes()
    assert added.summary == "Pipeline main was added: staging (soak 30m) → eu + us"
    assert added.data["before"] is deleted.data["after"] is None
    assert (changed.data["before"], changed.comment) == (added.data["after"], "Smaller waves")
    assert deleted.data["before"] == changed.data["after"]
    assert deleted.data["before"]["name"] == "ship"
    assert not Pipeline.objects.exists()


def test_saving_replaces_the_stages_and_the_same_stages_change_nothing(staging):
    first = a_pipeline(staging.team, "staging > eu")
    assert a_pipeline(staging.team, "staging > eu us").pk == first.pk
    assert pipelines.specs_of(a_pipeline(staging.team, "staging > us eu")) == stages(
        "staging > eu us"
    )
    assert [event.action for event in changes()] == ["pipeline_added", "pipeline_changed"]


@pytest.mark.parametrize(
    ("name", "text", "code", "cause"),
    [
        ("new", "staging", "stages", "at least two stages"),
        ("new", "staging > > eu", "empty_stage", "Stage 2 has no environment"),
        ("new", "staging > asia", "environment", "no environment 'asia', which stage 2 names"),
        ("new", "staging > vault", "environment", "It has: eu, staging, us"),
        ("new", "staging > eu eu", "environment", "Stage 2 names eu more than once"),
        ("new", "staging > eu > staging", "cycle", "staging is in stages 1 and 3"),
        ("new", "eu > us > staging", "cycle", "staging is before eu in main"),
        ("main", "eu > us", "name_taken", "has a pipeline main already"),
        ("a b", "eu > us", "pipeline", "not a valid pipeline name"),
    ],
)
def test_a_pipeline_that_cannot_work_is_refused_with_its_cause(
    staging, admin, name, text, code, cause
):
    a_pipeline(staging.team, "staging > eu")
    with pytest.raises(Refusal, match=cause) as refused:
        pipelines.create(admin, staging.team, name, stages(text))
    assert refused.value.code == code
    assert Pipeline.objects.count() == len(changes()) == 1


def test_a_pipeline_can_be_turned_round(staging):
    a_pipeline(staging.team, "staging > eu")
    assert pipelines.specs_of(a_pipeline(staging.team, "eu > staging")) == stages("eu > staging")


@pytest.mark.django_db(transaction=True)
def test_two_saves_at_once_cannot_each_add_half_of_a_cycle(staging):
    together = Barrier(2)

    def save(name, text):
        together.wait()
        try:
            a_pipeline(staging.team, text, name)
        except Refusal as refusal:
            return refusal.code
        finally:
            connection.close()
        return "saved"

    for _ in range(5):
        with ThreadPoolExecutor(2) as pool:
            assert sorted(pool.map(save, "ab", ["eu > us", "us > eu"])) == ["cycle", "saved"]
        Pipeline.objects.all().delete()


def test_an_old_page_neither_changes_nor_deletes_a_pipeline(staging, admin):
    pipeline = a_pipeline(staging.team, "staging > eu")
    seen = pipelines.shown(pipeline).expect
    a_pipeline(staging.team, "staging > eu", soak=60)

    with pytest.raises(Conflict, match=r"It is now main: staging \(soak 1m\) → eu"):
        pipelines.edit(admin, pipeline.pk, "", stages("staging > us"), expect=seen)
    with pytest.raises(Conflict, match="changed after this page was loaded"):
        pipelines.delete(admin, pipeline.pk, expect=seen)


def test_a_change_reaches_open_releases_at_once_and_interrupts_their_passes(staging, admin):
    release = a_release(staging)
    intent = release.workload.intent
    a_workload(Environment.current.get(name="eu"), namespace="eu", app=release.workload.app)

    pipeline = a_pipeline(staging.team, "eu > staging")
    release.refresh_from_db()
    assert (release.state, release.reason_code) == ("waiting", "upstream")

    pipelines.delete(admin, pipeline.pk)
    release.refresh_from_db()
    assert release.state == "awaiting_approval"
    assert Workload.objects.get(pk=release.workload_id).intent == intent + 2


@pytest.mark.parametrize(
    "remove",
    [
        lambda staging: environments.remove(CONSOLE, staging.pk),
        lambda staging: environments.remove_cluster(CONSOLE, staging.cluster_id),
        lambda staging: environments.forget_cluster(CONSOLE, staging.cluster.name),
    ],
)
def test_an_environment_is_removed_only_once_it_is_in_no_pipeline(staging, admin, remove):
    a_pipeline(staging.team, "staging > eu")
    with pytest.raises(Conflict, match=r"is a stage of pipeline main\. An admin of team shop"):
        remove(staging)
    assert Environment.current.count() == 4

    pipelines.delete(admin, Pipeline.objects.get().pk)
    remove(staging)
    assert not Environment.current.filter(pk=staging.pk).exists()


def test_the_team_is_told_when_a_stage_loses_a_namespace(staging):
    a_pipeline(staging.team, "staging > eu")
    environments.set_namespaces(CONSOLE, staging.pk, ["other"])
    row = AuditEvent.objects.get(action="namespace_taken", chain=staging.team_id)
    assert row.summary.endswith("The workloads there are no longer in a stage of pipeline main")
