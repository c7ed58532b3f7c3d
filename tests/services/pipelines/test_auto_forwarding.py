from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import timedelta
from functools import partial
from threading import Barrier

import pytest
from django.db import connections
from django.utils import timezone

from dashboard.models import AuditEvent, Forwarding, Release
from dashboard.services.accounts import users
from dashboard.services.clusters import clusters
from dashboard.services.common import bus
from dashboard.services.common.access import CONSOLE
from dashboard.services.common.errors import Conflict
from dashboard.services.pipelines import auto_forwarding, forwarding, waves
from dashboard.services.releases import decisions
from tests.support.crashes import Killed
from tests.support.pages import a_release, ended, signed_in, text
from tests.support.rig import V1, V2, V3
from tests.support.staged import a_pipeline


def recorded():
    rows = AuditEvent.objects.filter(action__startswith="forward").order_by("id")
    return [(row.action, row.data.get("code")) for row in rows]


def test_a_success_passes_the_stages_that_ask_for_it_with_its_author(line, rig):
    line.build("test > eu > us", auto_forward=True)
    line.succeed()
    line.send_automatically()

    (sent,) = line.releases_in("eu")
    assert (sent.started_by, sent.authors, sent.author_known) == ("rolloutweb", ["releaser"], True)
    rig.reach(sent, "succeeded")
    line.send_automatically()
    assert line.releases_in("us") == []
    assert recorded() == [("forward", None)]


@pytest.mark.parametrize("committed", [False, True])
def test_a_worker_that_dies_at_its_commit_sends_it_once(line, monkeypatch, committed):
    line.build(auto_forward=True)
    line.succeed()
    database = connections["default"]
    commit = database.commit

    def dying_commit():
        if Release.objects.count() == 1:
            return commit()
        (commit if committed else database.rollback)()
        raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(database, "commit", dying_commit)
        with pytest.raises(Killed):
            line.send_automatically()
    assert len(line.releases_in("prod")) == committed

    Forwarding.objects.exclude(lease=None).update(leased_until=timezone.now())
    line.send_automatically()
    assert len(line.releases_in("prod")) == 1
    assert recorded() == [("forward", None)]


def test_a_worker_that_hung_past_its_lease_does_not_send_it_again(line, rig, monkeypatch):
    line.build(auto_forward=True)
    line.succeed()
    plan = waves.plan

    def hanging(*args, **options):
        wave = plan(*args, **options)
        monkeypatch.undo()
        Forwarding.objects.update(leased_until=timezone.now())
        line.send_automatically()
        decisions.rollback(rig.releaser, line.releases_in("prod")[0].pk)
        return wave

    monkeypatch.setattr(waves, "plan", hanging)
    line.send_automatically()
    assert [release.state for release in line.releases_in("prod")] == ["rolled_back"]


def test_it_tries_again_less_and_less_often_while_the_cluster_is_down(line, sandbox):
    pipeline = line.build(auto_forward=True)
    line.succeed()
    sandbox.stop_api_server()
    pauses = []
    for _ in range(3):
        line.send_automatically()
        pauses.append(round((Forwarding.objects.get().due_at - timezone.now()).total_seconds()))
    assert pauses == [2, 4, 8]
    page = text(signed_in("releaser").get(f"/pipelines/{pipeline.pk}/"))
    assert "trying again" in page
    assert "Cluster test is unreachable" in page

    sandbox.start_api_server()
    line.send_automatically()
    assert len(line.releases_in("prod")) == 1
    assert recorded() == [("forward_delayed", "cluster_unreachable"), ("forward", None)]
    assert auto_forwarding.troubled(pipeline) == []


def test_it_gives_up_with_the_cause_when_a_release_stays_in_the_way(line, rig):
    pipeline = line.build(auto_forward=True)
    other, source = line.start("app:other", "prod"), line.succeed()
    line.send_automatically()
    Release.objects.filter(pk=source.pk).update(ended_at=timezone.now() - timedelta(days=7))
    line.send_automatically()

    assert recorded() == [("forward_delayed", "release_open"), ("forward_failed", "release_open")]
    assert f"Release {other.pk} of" in AuditEvent.objects.get(action="forward_failed").summary
    assert [row.due_at for row in auto_forwarding.troubled(pipeline)] == [None]

    decisions.rollback(rig.releaser, other.pk)
    forwarding.send(rig.releaser, source)
    assert auto_forwarding.troubled(pipeline) == []


def test_an_older_version_that_had_to_wait_does_not_overtake_a_newer_one(line, rig):
    line.build(auto_forward=True)
    other = line.start("app:other", "prod")
    line.succeed()
    line.send_automatically()
    line.succeed(V3)
    decisions.rollback(rig.releaser, other.pk)
    line.send_automatically()

    assert [release.images["app"] for release in line.releases_in("prod")] == ["app:other", V3]
    assert recorded()[1:] == [("forward_skipped", "replaced"), ("forward", None)]


def test_a_version_that_is_replaced_while_the_clusters_are_read_is_not_sent(line, monkeypatch):
    line.build(auto_forward=True)
    line.succeed()
    plan = waves.plan

    def slow(*args, **options):
        wave = plan(*args, **options)
        line.succeed(V3)
        return wave

    monkeypatch.setattr(waves, "plan", slow)
    auto_forwarding.run(Forwarding.objects.get().pk)
    assert (line.releases_in("prod"), recorded()) == ([], [("forward_skipped", "replaced")])


@pytest.mark.parametrize("names", [["web"], ["web", "worker"]])
def test_a_version_that_was_replaced_during_its_soak_makes_way(line, rig, names):
    line.build(names=names, auto_forward=True, soak=3600)

    def ship(image):
        if len(names) == 1:
            line.succeed(image)
        else:
            line.finish(line.start_group(image, web=0, worker=0))

    ship(V2)
    line.send_automatically()
    ship(V3)
    rig.until(Release.objects.filter(halt_code="upstream_failed").exists)
    line.send_automatically()

    found = [(r.images["app"], r.state, r.reason_code) for r in line.releases_in("prod")]
    assert sorted(set(found)) == [(V2, "rolled_back", "withdrawn"), (V3, "waiting", "upstream")]
    assert len(found) == 2 * len(names)
    assert line.kubes["prod"].images() == {V1: 1}


def test_the_second_success_of_a_wave_does_not_undo_a_rejection(line, rig):
    line.build("test eu > prod", auto_forward=True)
    line.succeed()
    line.send_automatically()
    decisions.rollback(rig.releaser, line.releases_in("prod")[0].pk)
    line.succeed(place="eu")
    line.send_automatically()

    assert len(line.releases_in("prod")) == 1
    assert recorded()[-1] == ("forward_failed", "taken_back")


def test_a_group_is_sent_as_one_when_its_last_member_has_ended(line):
    line.build(names=["web", "worker"], auto_forward=True)
    group = line.finish(line.start_group(web=1, worker=0))
    last = Release.objects.filter(pk=group.releases.first().pk)
    last.update(ended_at=None, state="progressing")
    line.send_automatically()
    assert (line.releases_in("prod"), recorded()) == ([], [])

    last.update(ended_at=timezone.now(), state="succeeded")
    line.send_automatically()
    sent = line.releases_in("prod")
    assert {(r.group_id, r.workload.name, r.order) for r in sent} == {
        (sent[0].group.pk, "web", 1),
        (sent[0].group.pk, "worker", 0),
    }
    assert recorded() == [("forward", None)] * 2
    assert not Forwarding.objects.exclude(due_at=None).exists()


def test_a_group_that_has_to_wait_is_tried_and_given_up_as_one(line):
    pipeline = line.build(names=["web", "worker"], auto_forward=True)
    line.start("app:other", "prod")
    line.finish(line.start_group(web=0, worker=0))
    line.send_automatically()

    assert len(line.releases_in("prod")) == 1
    assert recorded() == [("forward_delayed", "release_open")] * 2
    assert set(Forwarding.objects.values_list("attempts", flat=True)) == {1}
    page = text(signed_in("releaser").get(f"/pipelines/{pipeline.pk}/"))
    assert page.count("Group checkout succeeded in test") == 1

    line.succeed(V3)
    line.send_automatically()
    assert recorded()[2:4] == [("forward_failed", "member_replaced")] * 2
    left = {row.release.workload.name: row.due_at for row in auto_forwarding.troubled(pipeline)}
    assert left["worker"] is None


def test_two_workers_and_a_person_at_once_start_one_wave(line, rig, monkeypatch):
    line.build("test > eu us", names=["web", "worker"], auto_forward=True)
    group = line.finish(line.start_group(web=0, worker=0))
    plan, together = waves.plan, Barrier(3)

    def in_step(*args, **options):
        wave = plan(*args, **options)
        together.wait(60)
        return wave

    def act(work):
        with closing(connections["default"]), suppress(Conflict):
            work()

    monkeypatch.setattr(waves, "plan", in_step)
    workers = [partial(auto_forwarding.run, row.pk) for row in Forwarding.objects.all()]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(act, [*workers, partial(forwarding.send, rig.releaser, group)]))

    assert len(line.releases_in("eu", "us")) == 4
    assert recorded().count(("forward", None)) == 2
    assert not Forwarding.objects.filter(error__contains="worker failed").exists()


def test_nothing_is_sent_once_the_stage_no_longer_asks_for_it(line):
    line.build(auto_forward=True)
    line.succeed()
    a_pipeline(line.team, "test > prod")
    line.send_automatically()
    assert (line.releases_in("prod"), recorded()) == ([], [("forward_skipped", "not_automatic")])


def test_one_is_queued_for_each_team_and_two_in_all(shop, monkeypatch):
    def due(environment):
        release = a_release(environment, **ended())
        return Forwarding.objects.create(release=release, due_at=timezone.now()).pk

    bank, post = (
        clusters.give_namespaces(CONSOLE, shop.cluster, users.ensure_team(CONSOLE, n), n, [n])
        for n in ("bank", "post")
    )
    first, second, of_bank, _ = due(shop), due(shop), due(bank), due(post)
    queued = []
    monkeypatch.setattr(bus, "send_forwarding", lambda pk: not queued.append(pk))
    auto_forwarding.dispatch()
    auto_forwarding.dispatch()
    assert queued == [first, of_bank]

    auto_forwarding.run(first)
    auto_forwarding.dispatch()
    assert queued == [first, of_bank, second]
