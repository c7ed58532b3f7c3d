"""Ask the API what workloads have yet to release, as a CI job does."""

import json

from tests.support.rig import AT_ONCE, V1
from tests.support.waiting import wait_for

PATH = "workloads/rollout-status/"


class Waiting:
    """One wait. It has asked once, and each call asks again."""

    def __init__(self, caller, **question):
        self._caller, self._question, self.answer = caller, question, {}
        self.first = self()

    def __call__(self):
        body = self._question | {"cursor": self.answer.get("cursor")}
        self.answer = self._caller.post(PATH, body)
        return self.answer["result"], self.answer["reason_code"]

    @property
    def reason(self):
        return self.answer["reason"]

    @property
    def codes(self):
        return {row["name"]: row["reason_code"] for row in self.answer["workloads"]}

    def until_over(self):
        wait_for(lambda: self()[0] != "waiting")
        return self.answer["result"], self.answer["reason_code"]


def deploy(kube, name="web", image=V1, *, level="", commit="", kubectl=False, **spec):
    """Applies a Deployment of two pods. `level` is for a change that keeps the image."""
    manifest = kube.manifest("Deployment", name, 2, image, strategy=AT_ONCE, **spec)
    manifest["metadata"]["labels"] = {"app": name}
    if level:
        container = manifest["spec"]["template"]["spec"]["containers"][0]
        container["env"] = [{"name": "LOG_LEVEL", "value": level}]
    if commit:
        manifest["metadata"]["annotations"] = {"rolloutweb.io/commit": commit}
    if kubectl:
        kube.kubectl("apply", "-f", "-", input=json.dumps(manifest))
    else:
        kube.apply(manifest, "owner")


def hold_new(rig, name="web", **options):
    deploy(rig.kube, name, **options)
    rig.kube.wait_ready("Deployment", name, 2)
    rig.hold("100%", name=name)
