"""How CPU time and memory grow with the release, the cluster and the work done."""

import threading
from contextlib import contextmanager

from tests.benchmarks.figures import judged, megabytes, seconds
from tests.benchmarks.stand import Stand, cluster, each
from tests.support.cluster import Kube

SMALL, LARGE, UNRELATED, SUCCESSIVE, WARM_UP = 200, 2000, 20_000, 1000, 10
ROLES = ("watcher", "worker")


@contextmanager
def memory_samples(stand):
    samples, done = [], threading.Event()

    def sample():
        while not done.wait(0.05):
            samples.append(stand.memory(*ROLES))

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield samples
    finally:
        done.set()


def large():
    cpu, peak = {}, {}
    for replicas in (SMALL, LARGE):
        with cluster() as kube:
            names = kube.deploy(1, replicas)
            with Stand(kube) as stand, memory_samples(stand) as samples:
                before, idle = stand.cpu(), stand.memory(*ROLES)
                took = stand.release_all(names, "app:v2")
                cpu[replicas], peak[replicas] = stand.cpu() - before, max(samples) - idle
        used = f"CPU time {seconds(cpu[replicas])}, peak memory {megabytes(peak[replicas])}"
        yield f"{replicas} pods: {seconds(took)}, {used} above the idle {megabytes(idle)}"
    yield judged("CPU time", cpu[LARGE] / cpu[SMALL], 12)
    yield judged("peak memory of watcher and worker, above idle", peak[LARGE] / peak[SMALL], 12)


def memory_after(stand, name, releases, label):
    for number in range(releases):
        stand.release_all([name], f"app:{label}{number}", percents=[100])
    stand.settle()
    return {role: stand.memory(role) for role in ROLES}


def growth(before, after):
    for role in ROLES:
        sizes = f"{role}, {megabytes(before[role])} to {megabytes(after[role])}"
        yield judged(sizes, after[role] / before[role], 1.2)


def unrelated():
    with cluster() as kube:
        [name] = kube.deploy(1, 2)
        with Stand(kube) as stand:
            before = memory_after(stand, name, WARM_UP, "alone")
            crowd = Kube(kube.sandbox).__enter__()
            spec = {"schedulerName": "none", "containers": [{"name": "app", "image": "other"}]}
            pod = {"apiVersion": "v1", "kind": "Pod", "spec": spec}
            metadata = {"generateName": "other-", "labels": {"other": "true"}}
            each(crowd.create, [pod | {"metadata": metadata}] * UNRELATED)
            yield "as they arrive:"
            yield from growth(before, memory_after(stand, name, WARM_UP, "crowded"))
        with Stand(kube) as stand:
            yield "started beside them:"
            yield from growth(before, memory_after(stand, name, WARM_UP, "late"))


def successive():
    with cluster() as kube, Stand(kube) as stand:
        [name] = kube.deploy(1, 1)
        before = memory_after(stand, name, WARM_UP, "first")
        yield from growth(before, memory_after(stand, name, SUCCESSIVE, "later"))
