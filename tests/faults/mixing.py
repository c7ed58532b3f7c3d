"""One workload's bad day: releases among failing pods, outside applies, scaling and kills.

Passes run only between events. So what an event does to the pods is told apart from what
Rolloutweb does: the observer's limits are lifted for the event alone, and put back before the next
pass. Limits come from the approvals given here, never from Rolloutweb's own arithmetic.
"""

import math
import random
import time
from contextlib import ExitStack, contextmanager, suppress

from dashboard.kube import marks
from dashboard.kube.workloads.statefulset import HOLD
from dashboard.models import Claim, Release
from dashboard.services import decisions
from dashboard.services.errors import Conflict
from dashboard.services.verification import verify
from rolloutweb.sandbox.api import ApiError
from rolloutweb.sandbox.status import UNREADY
from tests.support.cluster import POOL, controller_of, image_of, is_active, is_ready, plural
from tests.support.crashes import CrashingRig, Killed
from tests.support.kinds import set_unready
from tests.support.observer import Observer
from tests.support.rig import V1, rolling
from tests.support.waiting import wait_for

PLAN = {"batches": [{"replicas": size, "approvals": 1} for size in (1, "50%", "100%")]}
SIZES = range(4, 8)  # at which the three batches differ
BAD = ["crash", "neverready", "refused", "flap2of4"]
# maxSurge and maxUnavailable.
LIMITS = {
    "Deployment": [("25%", "25%"), (1, 0), (0, 1), ("100%", 0), (2, 2)],
    "StatefulSet": [(0, 1)],
    "DaemonSet": [(0, 1), (0, 2)],
    "CloneSet": [(0, 1), (1, 0), (0, 2)],
}


class UnluckyRig(CrashingRig):
    """Dies at random, before or after a cluster write or a commit."""

    def __init__(self, kube, seed):
        super().__init__(kube)
        self._random = random.Random(seed)

    def _point(self, moment, what):
        if not self._dead and self._random.random() < (0.06 if "write" in moment else 0.01):
            self.crashes[moment] += 1
            self._dead = True
        if self._dead:
            raise Killed

    def until(self, condition, timeout=120):
        return super().until(condition, timeout)


class FairObserver(Observer):
    """Blames nobody for a pod that flaps, or that gets ready while its deletion is on the way."""

    def __enter__(self):
        self._unready_until = {}
        return super().__enter__()

    def excuses(self, before, after):
        now = time.monotonic()
        self._unready_until |= {uid: now for uid, (*_, ready) in before.items() if not ready}
        return all(now - self._unready_until.get(uid, 0) < 0.5 for uid in {*before} - {*after})


class Mix:
    def __init__(self, kube, kind, seed):
        self.kube, self.kind, self.rig = kube, kind, UnluckyRig(kube, seed)
        self.random = draw = random.Random(seed)
        self.replicas, self.limits = draw.choice(SIZES), draw.choice(LIMITS[kind])
        self.held, self.admission = draw.random() < 0.6, draw.random() < 0.3
        self.quota = kind == "Deployment" and draw.random() < 0.3
        self.parallel, self.empty_field = draw.random() < 0.5, draw.random() < 0.5
        self.versions = [V1]
        self.approved = {V1: 3}  # the last batch approved, by image
        self.slack = {}  # pods that Kubernetes may yet start because of an event, by image
        self.ended, self.dead, self.cures = 0, 0, []

    def run(self, events):
        with ExitStack() as stack:
            self._set_up(stack)
            self.observer = stack.enter_context(FairObserver(self.kube, self.kind, image="none"))
            names = [name for name, weight in EVENTS.items() for _ in range(weight)]
            for _ in range(events):
                self._set_limits()
                name = self.random.choice(names) if self.release else "change"
                self.say(name)
                getattr(self, name)()
                self._run_for(self.random.choice([0, 0, 0.3, 1]))
            self._finish()
        self._check_the_end()

    def say(self, text):
        release = self.release
        state = release and f"{release.pk} {release.state} {release.opened}: {release.reason}"
        print(time.strftime("%X"), text, dict(self.kube.images()), state)

    @property
    def release(self):
        return Release.objects.filter(ended_at=None).first()

    # What people do.

    def change(self):
        """A new version: from outside where that is gated, or else started here."""
        release = self.release
        bad = self.random.choice(BAD) if self.random.random() < 0.25 else ""
        image = f"app:v{len(self.versions) + 1}{bad and '-'}{bad}"
        if self._is_guarded():
            self._apply(image)
        elif not release:
            with suppress(Conflict):
                self.rig.start(image, PLAN, self.kind)
        self.versions.append(image)

    def approve(self):
        def offered():
            return not self.release or self.release.state not in ("progressing", "rolling_back")

        self._run_for(4, offered)
        if (release := self.release) and release.state == "awaiting_approval":
            image, batch = image_of(release.template), release.opened + 1
            if batch < 3 or not _is_bad(image):
                self.approved[image] = max(batch, self.approved.get(image, 0))
                self._set_limits()
                self._decide(decisions.approve, self.rig.approver, batch)

    def roll_back(self):
        self._decide(decisions.rollback, self.rig.releaser)

    def pause(self):
        self._decide(decisions.pause, self.rig.releaser)
        self._run_for(0.5)
        if self.random.random() < 0.5:
            self.scale()
            self._run_for(0.5)
        self._decide(decisions.resume, self.rig.releaser)

    def apply_again(self):
        if self._is_guarded():
            self._apply(image_of(self.release.template))

    def revert(self):
        if self._is_guarded():
            self._apply(image_of(self.release.previous))

    def change_strategy(self):
        if self.kind == "Deployment" and self._is_guarded():
            self._apply(image_of(self.release.template), self.random.choice(LIMITS[self.kind]))

    # What the cluster does.

    def scale(self):
        before, after = self.replicas, self.random.choice(SIZES)
        if self.kind == "DaemonSet":
            after = min(before + 1, SIZES[-1])
        if self._would_loop():
            return
        # A pod that a quota has kept waiting may start once the workload has shrunk.
        with self._outside(slack=abs(after - before) if self.quota else max(0, after - before)):
            self.replicas = after
            self._resize(before)

    def scale_through_zero(self):
        """Not with a dead node, from which a StatefulSet's pod could not go."""
        if self.kind != "DaemonSet" and not self.cures and not self._would_loop():
            self._until(self._can_scale)
            # A paused Deployment may fill the set of any earlier version.
            with self._outside(self.replicas, self.versions if self.kind == "Deployment" else ()):
                self.kube.patch(plural(self.kind), "web/scale", {"spec": {"replicas": 0}})
                wait_for(lambda: not self.kube.pods())
                self._resize(self.replicas)

    def evict(self):
        if pod := self._some_pod():
            with self._outside(slack=1), suppress(ApiError):
                self.kube.evict(pod["metadata"]["name"])

    def lose_readiness(self):
        if pod := self._some_pod():
            name = pod["metadata"]["name"]
            healthy = {"metadata": {"annotations": {UNREADY: None}}}
            with self._outside(), suppress(ApiError):
                set_unready(self.kube, name)
            self.cures.append(lambda: self.kube.patch("pods", name, healthy))

    def lose_node(self):
        if not self.cures and (pod := self._some_pod()):
            node = pod["spec"]["nodeName"]
            with self._outside(slack=1):
                self.kube.kill_node(node)
                self.dead = 1
            self.cures.append(lambda: self._revive(node))

    def _revive(self, node):
        """A DaemonSet's pod that was deleted there meanwhile gets its successor now."""
        with self._outside(slack=1):
            self.kube.revive_node(node)
            if self.kind == "DaemonSet":
                template = self.kube.get("daemonsets", "web")["spec"]["template"]
                refused = image_of(template).endswith("refused")
                wait_for(lambda: refused or len(self.kube.pods()) == self.replicas)

    def recover(self):
        """Once all is well again, pods beyond the approved ones are taken back."""
        while self.cures:
            with suppress(ApiError):
                self.cures.pop()()

        def within_approvals():
            pods = self.kube.images()
            assert all(count <= self._allowed(image) for image, count in pods.items()), pods
            self.slack = {} if pods.total() >= self.replicas else self.slack
            self.dead *= sum(map(is_ready, self.kube.pods())) < self.replicas
            return True

        self._until(within_approvals)

    # The machinery.

    def _set_up(self, stack):
        kube = self.kube
        print({key: value for key, value in vars(self).items() if isinstance(value, int | tuple)})
        for _ in range(self.replicas if self.kind == "DaemonSet" else 3):
            kube.add_node()
        kube.apply(self._manifest(V1, self.limits), "owner")
        self._resize(self.replicas)
        kube.wait_ready(self.kind, "web", self.replicas)
        if self.held:
            self.rig.hold(PLAN, self.kind)
        kube.make_unkind(start="0.1-0.8", stop="0.1-0.8")
        if self.admission:
            sets = ["replicasets"] * (self.kind == "Deployment")
            stack.enter_context(kube.admission_default([plural(self.kind), *sets]))

    def _manifest(self, image, limits):
        """With no replica count, as for an autoscaler, and on nodes that this test may kill."""
        surge, unavailable = limits
        spec = {
            "Deployment": {"strategy": rolling(surge, unavailable)},
            "StatefulSet": {"podManagementPolicy": "Parallel" if self.parallel else "OrderedReady"},
            "DaemonSet": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": unavailable}}},
            "CloneSet": {"updateStrategy": {"maxSurge": surge, "maxUnavailable": unavailable}},
        }[self.kind]
        replicas = 0 if self.kind == "DaemonSet" else None
        manifest = self.kube.manifest(self.kind, replicas=replicas, image=image, **spec)
        pod = manifest["spec"]["template"]["spec"]
        pod["nodeSelector"] = {POOL: f"{self.kube.namespace}-web"}
        pod |= {"securityContext": {}} if self.empty_field else {}
        return manifest

    def _resize(self, before):
        if self.quota:
            self.kube.quota(pods=self.replicas + 1)
        if self.kind != "DaemonSet":
            self.kube.patch(plural(self.kind), "web/scale", {"spec": {"replicas": self.replicas}})
        elif self.replicas > before:
            self.kube.add_node()

    def _is_guarded(self):
        """Whether a template from outside meets a gate. With no hold it does during a release."""
        release = self.release
        return self.held or bool(release and release.applied and not release.outcome)

    def _can_scale(self):
        """A Deployment cannot inside a Recreate step."""
        strategy = self.kube.get(plural(self.kind), "web")["spec"].get("strategy", {})
        return strategy.get("type") != "Recreate"

    def _would_loop(self):
        """Kubernetes alone creates sets for ever if admission changes one but not its template."""
        spec = self.kube.get(plural(self.kind), "web")["spec"]
        admitted = "annotations" in spec["template"]["metadata"]
        return self.kind == "Deployment" and self.admission and not (admitted or spec.get("paused"))

    def _apply(self, image, limits=None):
        """Unforced. It may conflict with a write of ours only until the next passes have run."""

        def applied():
            if not self._is_guarded():
                return True
            # A Deployment starts pods only for another surge. The other kinds may, in mid-batch.
            moves = limits or self.quota or self.kind != "Deployment"
            with self._outside(self.replicas, [image]) if moves else ExitStack():
                try:
                    self.kube.apply(self._manifest(image, limits or self.limits), "owner")
                except ApiError as error:
                    if error.status != 409:
                        raise
                    print(error)
                    return False
                self.limits = limits or self.limits
            if self.kind == "StatefulSet" and self.parallel:
                self._run_until_parked()
            return True

        applied() or self._until(applied)

    def _run_until_parked(self):
        """Above a lowered partition, Kubernetes rolls the new template whatever is down below."""

        def is_parked():
            strategy = self.kube.get("statefulsets", "web")["spec"]["updateStrategy"]
            return strategy.get("rollingUpdate", {}).get("partition", HOLD) >= HOLD

        if not is_parked():
            self.observer.floor = 0
            self._run_for(3, is_parked)
            self._wait_for_kubernetes()
            self._set_limits()

    def _decide(self, decision, person, *args):
        if release := self.release:
            with suppress(Conflict):
                decision(person, release.pk, *args)

    def _some_pod(self):
        ready = [pod for pod in self.kube.pods() if is_ready(pod) and not _is_bad(image_of(pod))]
        return self.random.choice(ready) if ready and len(self.cures) < 2 else None

    @contextmanager
    def _outside(self, slack=0, images=()):
        """Kubernetes answers this event by itself, and breaks no promise of ours in doing so."""
        self._wait_for_kubernetes()
        template = self.kube.get(plural(self.kind), "web")["spec"]["template"]
        images = images or {image_of(template), *self.kube.images()}
        self.observer.floor = 0
        for each in {*images, *self.kube.images()}:
            self.observer.allow(each, math.inf)
        yield
        self._wait_for_kubernetes()
        # These kinds create a pod only once another has gone or is ready, and so does a quota.
        # A refused pod is created again and again.
        for each in images:
            if self.kind != "Deployment" or self.quota or each.endswith("refused"):
                self.slack[each] = self.slack.get(each, 0) + slack
        self._set_limits()

    def _wait_for_kubernetes(self):
        def is_still():
            obj = self.kube.get(plural(self.kind), "web")
            assert obj["status"]["observedGeneration"] == obj["metadata"]["generation"]
            sets = self.kube.list("replicasets")
            pods = [pod for pod in self.kube.list("pods") if is_active(pod)]
            # A CloneSet removes no ready pod while too many others are down, even to shrink.
            shrinks = {"StatefulSet": self.parallel, "CloneSet": self.parallel and not self.cures}
            if shrinks.get(self.kind):
                assert len(pods) <= self.replicas + self._count(self.limits[0], math.ceil)
            for each in sets:
                have = sum(controller_of(pod)["uid"] == each["metadata"]["uid"] for pod in pods)
                refused = self.quota or image_of(each["spec"]["template"]).endswith("refused")
                assert have == each["spec"]["replicas"] or (
                    refused and have < each["spec"]["replicas"]
                )
            sizes = [each["spec"]["replicas"] for each in sets if each["spec"]["replicas"]]
            if sets and obj["spec"]["strategy"]["type"] != "Recreate":
                surge = self._count(obj["spec"]["strategy"]["rollingUpdate"]["maxSurge"], math.ceil)
                assert sum(sizes) == obj["spec"]["replicas"] + surge * (len(sizes) > 1), sizes
            return True

        wait_for(is_still)

    def _count(self, size, rounded):
        return size if isinstance(size, int) else rounded(int(size[:-1]) * self.replicas / 100)

    def _allowed(self, image):
        return [0, 1, math.ceil(self.replicas / 2), math.inf][self.approved.get(image, 0)]

    def _set_limits(self):
        done = Release.objects.filter(pk__gt=self.ended, state__in=["succeeded", "rolled_back"])
        if last := done.order_by("pk").last():
            stable = image_of(last.template if last.state == "succeeded" else last.previous)
            assert self.approved.get(stable) == 3, f"{stable} is stable, unapproved"
            self.approved, self.ended = {stable: 3}, last.pk
        for image in self.versions:
            self.observer.allow(image, self._allowed(image) + self.slack.get(image, 0))
        flapping = [image for image in self.versions if "flap" in image]
        unsure = sum(self._allowed(image) + self.slack.get(image, 0) for image in flapping)
        unavailable = self._count(self.limits[1], math.floor)
        if self.kind == "DaemonSet":  # its live nodes go on, one at a time
            unavailable = max(unavailable, self.dead + 1)
        self.observer.floor = self.replicas - unavailable - unsure

    def _run_for(self, seconds, enough=lambda: False):
        end = time.monotonic() + seconds
        self.rig.until(lambda: time.monotonic() >= end or enough())

    def _until(self, condition):
        def resumed():
            if (release := self.release) and release.halt_code:
                self._decide(decisions.resume, self.rig.releaser)
            return condition()

        self.rig.until(resumed)

    def _finish(self):
        self.say("finish")
        self.recover()
        forward = self.random.random() < 0.6

        def has_ended():
            if (release := self.release) and not (release.back or release.outcome):
                good = forward and not _is_bad(image_of(release.template))
                self.approve() if good else self.roll_back()
            if not release and self.held:
                health = self.kube.get(plural(self.kind), "web")["metadata"]["annotations"]
                return health[marks.STATUS] != "progressing"
            return not release and not Claim.objects.filter(ended_at=None).exists()

        self._until(has_ended)
        self._set_limits()
        (stable,) = self.approved

        def runs_the_stable_version():
            assert self.kube.images() == {stable: self.replicas}
            return True

        self.rig.until(runs_the_stable_version)
        self._run_for(1)

    def _check_the_end(self):
        obj = self.kube.get(plural(self.kind), "web")
        assert verify().faults == []
        assert not Release.objects.filter(state="abandoned").exists()
        assert len(self.kube.list("replicasets")) <= 2 * len(self.versions)
        assert bool(marks.read(obj)) == self.held
        assert obj["spec"].get("strategy") in (None, rolling(*self.limits))
        self.kube.apply(self._manifest("app:last", self.limits), "owner")  # with no conflict
        print(Release.objects.count(), "releases and", self.rig.crashes.total(), "kills")


def _is_bad(image):
    return image.endswith(tuple(BAD))


# How often each event is drawn.
EVENTS = {
    "approve": 10,
    "change": 2,
    "roll_back": 1,
    "pause": 1,
    "apply_again": 2,
    "revert": 1,
    "change_strategy": 1,
    "scale": 3,
    "scale_through_zero": 1,
    "evict": 1,
    "lose_readiness": 1,
    "lose_node": 1,
    "recover": 3,
}
