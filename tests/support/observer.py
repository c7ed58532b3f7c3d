"""Checks promises 1 and 2 on every event of one workload's pods.

It shares no logic with the controller it judges. A limit is broken by the event that moves a count
further past it: after `allow(image, 0)` the pods of that image may stay or go, but none may come.
"""

import threading
import time
from collections import Counter

import urllib3

from rolloutweb.sandbox.api import ApiError
from tests.support.cluster import controller_of, image_of, is_active, is_ready, plural
from tests.support.waiting import wait_for

PODS = "/api/v1/pods"
# A pod that is never scheduled. Its event arrives after all earlier ones, which `sync` relies on.
BARRIER = "/api/v1/namespaces/kube-public/pods/observer-barrier"


class Observer:
    """`image` is the starting image; by default the commonest one, or else the template's.

    `gaps` counts the times the watch had to list again, as after an API server restart. What
    happened during a gap is judged by its outcome only.
    """

    def __init__(self, kube, kind, name="web", floor=0, ceiling=None, image=None):
        self._kube, self._kind, self._name = kube, kind, name
        self._floor, self._ceiling, self.image = floor, ceiling, image
        self._allowed, self._pods, self._owned = {}, {}, {}
        self._trail, self._crash, self._closed = [], None, False
        self.violations, self.created, self.deleted = [], [], []
        self.gaps = 0

    def __enter__(self):
        workload = self._kube.get(plural(self._kind), self._name)
        self._uid = workload["metadata"]["uid"]
        self._version, self._pods = self._list()
        self.peak, self.min_ready = self._counts()
        self.max_active = self.peak.total()
        commonest = max(self.peak, key=self.peak.get, default=None)
        self.image = self.image or commonest or image_of(workload["spec"]["template"])
        self._began = time.monotonic()
        self._note("start")
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, kind, error, traceback):
        __tracebackhide__ = True
        try:
            if error is None:
                self.sync()
        finally:
            # The thread ends at its next event.
            self._closed = True
        if self.violations:
            raise AssertionError("\n".join([*self.violations, "", "Pod events:", *self._trail]))

    def allow(self, image, count):
        self.sync()
        self._allowed[image] = count
        self._note(f"allow {count} of {image}")

    @property
    def floor(self):
        return self._floor

    @floor.setter
    def floor(self, count):
        self.sync()
        self._floor = count
        self._note(f"floor {count}")

    @property
    def ceiling(self):
        return self._ceiling

    @ceiling.setter
    def ceiling(self, count):
        self.sync()
        self._ceiling = count
        self._note(f"ceiling {count}")

    def sync(self):
        """Returns once every pod event so far has been judged."""
        barrier = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "observer-barrier", "annotations": {"at": str(time.time_ns())}},
            "spec": {"schedulerName": "none", "containers": [{"name": "none", "image": "none"}]},
        }
        version = int(self._kube.api.apply(BARRIER, barrier)["metadata"]["resourceVersion"])
        wait_for(lambda: self._crash or self._version >= version)
        if self._crash:
            raise self._crash

    def excuses(self, before, after):
        """Whether this event may lower the ready count. Both map UIDs to (name, image, ready)."""
        return False

    def _run(self):
        expired = False
        while not self._closed:
            try:
                if expired:
                    version, pods = self._list()
                    self.gaps += 1
                    self._judge(pods, "listed again")
                    self._version, expired = version, False
                self._watch()
            except (ApiError, urllib3.exceptions.HTTPError, ValueError) as error:
                expired = expired or getattr(error, "status", None) == 410
                time.sleep(0.1)
            except Exception as error:
                self._crash = error
                return

    def _list(self):
        listing = self._kube.api.get(self._kube.path("pods"))
        pods = [pod for pod in listing["items"] if self._counts_as_ours(pod)]
        version = int(listing["metadata"]["resourceVersion"])
        return version, {pod["metadata"]["uid"]: _summary(pod) for pod in pods}

    def _watch(self):
        for event, pod in self._kube.api.watch(PODS, str(self._version)):
            if self._closed:
                return
            metadata = pod["metadata"]
            if metadata.get("namespace") == self._kube.namespace:
                pods = dict(self._pods)
                if event != "DELETED" and self._counts_as_ours(pod):
                    pods[metadata["uid"]] = _summary(pod)
                    what = f"{image_of(pod)} {'ready' if is_ready(pod) else 'unready'}"
                else:
                    pods.pop(metadata["uid"], None)
                    what = "gone"
                if pods != self._pods:
                    self._judge(pods, f"{metadata['name']} {what}")
            self._version = int(metadata["resourceVersion"])

    def _counts_as_ours(self, pod):
        owner = controller_of(pod)
        if not is_active(pod) or owner.get("kind") != "ReplicaSet" or self._kind != "Deployment":
            return is_active(pod) and owner.get("uid") == self._uid
        if owner["uid"] not in self._owned:
            try:
                parent = controller_of(self._kube.get("replicasets", owner["name"]))
                self._owned[owner["uid"]] = parent.get("uid") == self._uid
            except ApiError as error:
                if error.status != 404:
                    raise
                # A ReplicaSet deleted before we could ask is known by its name alone.
                self._owned[owner["uid"]] = owner["name"].rpartition("-")[0] == self._name
        return self._owned[owner["uid"]]

    def _counts(self):
        pods = self._pods.values()
        return Counter(image for _, image, _ in pods), sum(ready for _, _, ready in pods)

    def _judge(self, pods, what):
        had, was_ready = self._counts()
        self.created += [pod[0] for uid, pod in pods.items() if uid not in self._pods]
        self.deleted += [pod[0] for uid, pod in self._pods.items() if uid not in pods]
        excused = self.excuses(self._pods, pods)
        self._pods = pods
        images, ready = self._counts()
        active = images.total()
        self.peak |= images
        self.min_ready, self.max_active = min(self.min_ready, ready), max(self.max_active, active)

        broken = []
        for image, count in images.items():
            allowed = self._allowed.get(image, count if image == self.image else 0)
            if count > max(allowed, had[image]):
                broken.append(f"Promise 1 broken: {count} pods of {image}, {allowed} allowed")
        if ready < min(self._floor, was_ready) and not excused:
            broken.append(f"Promise 2 broken: {ready} pods ready, the floor is {self._floor}")
        if self._ceiling is not None and active > max(self._ceiling, had.total()):
            broken.append(f"Ceiling broken: {active} pods active, the ceiling is {self._ceiling}")
        self.violations += [f"{message} ({what})" for message in broken]
        self._note(f"{what} <-- BROKEN" if broken else what)

    def _note(self, what):
        images, ready = self._counts()
        elapsed = time.monotonic() - self._began
        self._trail.append(f"{elapsed:7.2f}s ready={ready} {dict(images)} {what}")


def _summary(pod):
    return pod["metadata"]["name"], image_of(pod), is_ready(pod)
