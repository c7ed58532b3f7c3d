"""The watcher on the real control plane. No worker runs, so a wake-up stays as a due time."""

import json
import secrets
import socket
from functools import partial

import pytest
import redis
import urllib3

from dashboard.controller import watcher
from dashboard.controller.watcher import Watcher, announcer
from dashboard.kube import client, kubeconfig
from dashboard.models import Cluster, Environment, Workload
from dashboard.services.clusters import clusters
from dashboard.services.common import bus
from dashboard.services.common.access import CONSOLE
from rolloutweb.sandbox.identity import free_port
from rolloutweb.serving.private_redis import private_redis
from tests.support.cluster import Kube
from tests.support.waiting import wait_for

pytestmark = pytest.mark.django_db(transaction=True)
APPS = ["deployments", "replicasets", "statefulsets", "daemonsets"]


@pytest.fixture(autouse=True)
def broker(settings, tmp_path):
    with private_redis(tmp_path) as settings.REDIS_URL, redis.from_url(settings.REDIS_URL) as own:
        yield own


@pytest.fixture(autouse=True)
def running(broker, transactional_db):
    with Watcher():
        yield


def connect(path, *namespaces, name="main", **cluster):
    config = kubeconfig.from_file(path)
    config["clusters"][0]["cluster"] |= cluster
    added = clusters.add_cluster(CONSOLE, name, config, team="shop", namespaces=namespaces)
    return Cluster.objects.filter(pk=added.cluster_id)


def reading(*resources, verbs=("list", "watch")):
    return [{"apiGroups": ["*"], "resources": list(resources), "verbs": list(verbs)}]


def mirrored(kube, name="web", **fields):
    rows = Workload.objects.filter(namespace=kube.namespace, name=name, gone_at=None, **fields)
    return wait_for(rows.first)


def woken(workload):
    """Takes the wake-up, as a pass would."""
    return Workload.objects.filter(pk=workload.pk).exclude(due_at=None).update(due_at=None)


def watch(workload):
    Workload.objects.filter(pk=workload.pk).update(watched=True)
    bus.alert_watcher()
    wait_for(lambda: woken(workload))
    return workload


def touch_a_pod(kube, name):
    note = {"metadata": {"annotations": {"touched": secrets.token_hex(4)}}}
    kube.patch("pods", kube.pods(name)[0]["metadata"]["name"], note)


def healthy(cluster):
    return wait_for(cluster.filter(error="", contacted_at__isnull=False).first)


def test_every_kind_is_mirrored_as_it_comes_changes_and_goes(kube):
    kube.workload("Deployment", replicas=2)
    cluster = connect(kube.kubeconfig)
    web = mirrored(kube, ready=2, settled=True)
    assert web.images == {"app": "app:v1"}
    for kind in ("StatefulSet", "DaemonSet", "CloneSet"):
        kube.apply(kube.manifest(kind, kind.lower(), replicas=1), "owner")
        mirrored(kube, kind.lower(), kind=kind, ready=1)
    kube.patch("deployments", "web", {"spec": {"replicas": 3}})
    mirrored(kube, replicas=3, ready=3)
    kube.delete("deployments", "web")
    wait_for(Workload.objects.filter(pk=web.pk).exclude(gone_at=None).exists)
    assert not healthy(cluster).stale


def test_a_pod_or_replica_set_wakes_only_the_watched_workloads_that_select_it(kube):
    by_expression = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["api"]}]}
    kube.workload("Deployment", "api", replicas=1, selector=by_expression)
    for name in ("web", "idle"):
        kube.workload("Deployment", name, replicas=1)
    with Kube(kube.sandbox) as elsewhere:
        elsewhere.workload("Deployment", "web", replicas=1)
        healthy(connect(kube.kubeconfig))
        web, api, twin = (watch(mirrored(*w)) for w in ([kube], [kube, "api"], [elsewhere]))

        def wakes_web_alone():
            touch_a_pod(kube, "idle")
            touch_a_pod(kube, "web")
            wait_for(lambda: woken(web))
            return not sum(woken(other) for other in (api, twin, mirrored(kube, "idle")))

        # A stream that is only now starting wakes them all, once.
        wait_for(wakes_web_alone)

    (replica_set,) = kube.list("replicasets", "app=api")
    kube.patch("replicasets", replica_set["metadata"]["name"], {"metadata": {"labels": {"a": "b"}}})
    wait_for(lambda: woken(api))


def test_a_change_that_the_mirror_does_not_show_still_wakes_a_watched_workload(kube):
    kube.workload("Deployment", replicas=1)
    healthy(connect(kube.kubeconfig, kube.namespace))
    web = watch(mirrored(kube))
    kube.patch("deployments", "web", {"metadata": {"finalizers": ["example.com/wait"]}})
    wait_for(lambda: woken(web))
    kube.patch("deployments", "web", {"metadata": {"finalizers": None}})


def test_the_message_alone_and_the_poll_alone_each_bring_the_watchlist_up_to_date(
    kube, monkeypatch
):
    for name in ("told", "polled"):
        kube.workload("Deployment", name, replicas=0)
    healthy(connect(kube.kubeconfig, kube.namespace))
    with monkeypatch.context() as slow:
        slow.setattr(watcher, "POLL_SECONDS", 3600)
        watch(mirrored(kube, "told"))
    polled = mirrored(kube, "polled")
    Workload.objects.filter(pk=polled.pk).update(watched=True)
    wait_for(lambda: woken(polled))


def test_credentials_for_one_namespace_are_enough_and_need_no_optional_kind(kube):
    kube.workload("Deployment", replicas=1)
    limited = kube.sandbox.limited_kubeconfig(reading("pods", *APPS), kube.namespace)
    healthy(connect(limited, kube.namespace))
    web = watch(mirrored(kube))
    touch_a_pod(kube, "web")
    wait_for(lambda: woken(web))


def test_named_namespaces_are_followed_when_the_whole_cluster_is_refused(kube):
    kube.workload("Deployment", replicas=0)
    limited = kube.sandbox.limited_kubeconfig(reading("pods", *APPS), kube.namespace)
    connect(limited)
    cluster = connect(limited, kube.namespace)
    mirrored(kube)
    wait_for(cluster.filter(error__contains="at the cluster scope").exists)


def test_a_refused_kind_is_named_stops_no_other_and_is_noticed_once_allowed(kube):
    for kind in ("Deployment", "StatefulSet", "CloneSet"):
        kube.workload(kind, kind.lower(), replicas=0)
    rules = reading("pods", "deployments", "replicasets", "daemonsets")
    limited = kube.sandbox.limited_kubeconfig(rules, kube.namespace)
    cluster = connect(limited, kube.namespace)
    mirrored(kube, "deployment")
    assert not wait_for(cluster.filter(error__contains="statefulsets").first).stale

    kube.patch("roles", limited.stem, {"rules": reading("*")})
    mirrored(kube, "statefulset")
    mirrored(kube, "cloneset")
    healthy(cluster)


def test_without_leave_to_watch_it_polls_and_says_so(kube):
    kube.workload("Deployment", replicas=0)
    limited = kube.sandbox.limited_kubeconfig(reading("*", verbs=["list"]), kube.namespace)
    cluster = connect(limited, kube.namespace)
    web = watch(mirrored(kube))
    wait_for(lambda: woken(web))
    assert not wait_for(cluster.filter(error__contains="cannot watch").first).stale


def test_a_dead_cluster_is_announced_stops_no_other_and_recovers_when_renewed(kube, broker):
    kube.workload("Deployment", replicas=0)
    with broker.pubsub(ignore_subscribe_messages=True) as live:
        live.subscribe(bus.LIVE)
        nobody = f"https://127.0.0.1:{free_port()}"
        dead = connect(kube.kubeconfig, kube.namespace, name="dead", server=nobody)
        assert json.loads(wait_for(live.get_message)["data"]) == {
            "team": Environment.objects.get().team_id,
            "release": None,
        }
    assert "Cluster dead is unreachable" in dead.get().error
    assert dead.get().stale

    with Kube(kube.sandbox) as other:
        other.workload("Deployment", replicas=0)
        mirrored(other, cluster=healthy(connect(kube.kubeconfig, other.namespace)))
    mirrored(kube, cluster=healthy(connect(kube.kubeconfig, kube.namespace, name="dead")))


def test_a_namespace_that_is_taken_away_is_no_longer_followed(kube):
    kube.workload("Deployment", replicas=0)
    with Kube(kube.sandbox) as other:
        other.workload("Deployment", replicas=0)
        cluster = healthy(connect(kube.kubeconfig, kube.namespace))
        cluster.namespaces.update(name=other.namespace)
        bus.alert_watcher()
        mirrored(other)
        for each in (kube, other):
            each.patch("deployments", "web", {"spec": {"replicas": 1}})
        mirrored(other, ready=1)
    assert mirrored(kube).replicas == 0


def test_a_watch_that_has_fallen_behind_lists_again_and_wakes_the_watched(kube, monkeypatch):
    for name in ("web", "gone"):
        kube.workload("CloneSet", name, replicas=0)
    real = client.Client.watch

    # The API server's history of CloneSets begins with their CRD, so version 1 gets a real 410.
    def always_behind(self, resource, namespace, version, **options):
        version = "1" if resource.plural == "clonesets" else version
        return real(self, resource, namespace, version, **options)

    monkeypatch.setattr(client.Client, "watch", always_behind)
    cluster = connect(kube.kubeconfig, kube.namespace)
    web, gone = watch(mirrored(kube)), mirrored(kube, "gone")
    kube.delete("clonesets", "gone")
    wait_for(Workload.objects.filter(pk=gone.pk).exclude(gone_at=None).exists)
    woken(web)
    wait_for(lambda: woken(web))
    healthy(cluster)


def test_a_watch_that_falls_silent_is_replaced(kube, monkeypatch):
    monkeypatch.setattr(client, "WATCH_SECONDS", 1)
    kube.workload("Deployment", replicas=0)
    real, muted = urllib3.PoolManager.request, []
    with socket.create_server(("127.0.0.1", 0)) as mute:

        def first_watch_gets_no_answer(self, method, url, **options):
            if "/deployments?watch" in url and not muted:
                muted.append(url)
                url = f"http://127.0.0.1:{mute.getsockname()[1]}/"
                options["headers"] = {}
            return real(self, method, url, **options)

        monkeypatch.setattr(urllib3.PoolManager, "request", first_watch_gets_no_answer)
        cluster = connect(kube.kubeconfig, kube.namespace)
        with mute.accept()[0] as watcher_side:
            watcher_side.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
            kube.patch("deployments", "web", {"spec": {"replicas": 1}})
            mirrored(kube, ready=1)
    healthy(cluster)


def test_an_outage_is_recorded_and_the_watches_come_back(kube):
    kube.workload("Deployment", replicas=0)
    cluster = connect(kube.kubeconfig, kube.namespace)
    healthy(cluster)
    web = watch(mirrored(kube))
    kube.sandbox.stop_api_server()
    wait_for(cluster.filter(error__contains="unreachable").exists)
    kube.sandbox.start_api_server()
    wait_for(lambda: woken(web))
    healthy(cluster)
    kube.patch("deployments", "web", {"spec": {"replicas": 1}})
    mirrored(kube, ready=1)


def test_live_pages_are_told_when_a_workload_without_a_hold_changes_or_goes(kube, broker):
    kube.workload("Deployment", replicas=0)
    healthy(connect(kube.kubeconfig, kube.namespace))
    web = mirrored(kube)
    hint = {"team": Environment.objects.get().team_id, "release": announcer.NO_RELEASE}

    def told_of(change, shown):
        """Like a page: it reads the mirror only when it gets a hint."""
        with broker.pubsub(ignore_subscribe_messages=True) as live:
            live.subscribe(bus.LIVE)
            change()

            def read():
                message = live.get_message()
                return message and json.loads(message["data"]) == hint and shown.exists()

            wait_for(read)

    row = Workload.objects.filter(pk=web.pk)
    for size in (1, 2):
        scale = partial(kube.patch, "deployments", "web", {"spec": {"replicas": size}})
        told_of(scale, row.filter(ready=size))
    told_of(partial(kube.delete, "deployments", "web"), row.exclude(gone_at=None))
