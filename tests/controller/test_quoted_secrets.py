"""Messages that quote a pod, from the cluster to everywhere that they are shown or kept."""

import pytest

from dashboard.kube.masking import MASK
from dashboard.models import Delivery
from dashboard.services.accounts import users
from dashboard.services.common.access import CONSOLE
from dashboard.services.common.errors import Refusal
from dashboard.services.notifications import channels
from dashboard.services.releases import decisions
from rolloutweb.sandbox.api import ApiError
from tests.support.cluster import image_of, plural
from tests.support.pages import signed_in, text
from tests.support.rig import SLOW, V2
from tests.support.stored import everything_stored
from tests.support.waiting import wait_for

# No message names it as a password, so only the pod's own spec can tell that it is one.
SECRET = "hunter2"
POLICIES, BINDINGS = "validatingadmissionpolicies", "validatingadmissionpolicybindings"


@pytest.fixture(autouse=True)
def audience(rig):
    users.add_user(CONSOLE, "viewer", team=rig.environment.team.name)
    channels.add(rig.admin, rig.environment.team, "ops", "apprise", "json://example.com/")


def workload(kube, kind):
    manifest = kube.manifest(kind, replicas=2)
    manifest["spec"]["template"]["spec"]["containers"][0]["args"] = ["--token", SECRET]
    kube.apply(manifest, "owner")
    kube.wait_ready(kind, "web", 2)


@pytest.fixture
def refuse_v2(kube):
    """Has admission refuse the image in pods or Deployments, and quote an argument."""
    name = kube.namespace

    def install(resource):
        pod = "object.spec" if resource == "pods" else "object.spec.template.spec"
        rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"]}
        check = {
            "expression": f"{pod}.containers[0].image != '{V2}'",
            "messageExpression": f"'we dislike ' + {pod}.containers[0].args[1]",
        }
        match = {
            "resourceRules": [rule | {"resources": [resource]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
        }
        for kind, spec in {
            POLICIES: {"matchConstraints": match, "validations": [check]},
            BINDINGS: {"policyName": name, "validationActions": ["Deny"]},
        }.items():
            kube.api.request("POST", kube.path(kind), {"metadata": {"name": name}, "spec": spec})
        probe = kube.manifest("Deployment", "probe", 0, V2)
        probe["spec"]["template"]["spec"]["containers"][0]["args"] = ["a", "b"]
        if resource == "pods":
            probe = probe["spec"]["template"] | {"metadata": {"name": "probe"}}

        def is_enforced():
            try:
                kube.api.request("POST", f"{kube.path(resource)}?dryRun=All", probe)
            except ApiError as error:
                return "we dislike" in str(error)

        wait_for(is_enforced)

    yield install
    for kind in (BINDINGS, POLICIES):
        kube.delete(kind, name)


def assert_hidden(kube, release, kind):
    assert f"we dislike {MASK}" in release.halt
    annotations = kube.get(plural(kind), "web")["metadata"]["annotations"]
    pages = [signed_in(who).get(f"/releases/{release.pk}/") for who in ("viewer", "releaser")]
    message = Delivery.objects.get(event="halted").message
    for shown in (*map(text, pages), repr(message), repr(annotations)):
        assert f"we dislike {MASK}" in shown
        assert SECRET not in shown
    assert SECRET not in everything_stored()


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_refusal_to_create_a_pod(rig, kube, refuse_v2, kind):
    workload(kube, kind)
    refuse_v2("pods")
    release = rig.miss_deadline(rig.start(V2, "1,100%", kind), "FailedCreate")
    rig.step()
    assert_hidden(kube, release, kind)


def test_a_refusal_of_a_patch_that_does_not_contain_the_secret(rig, kube, refuse_v2):
    workload(kube, "Deployment")
    refuse_v2("deployments")
    with pytest.raises(Refusal, match=f"we dislike {MASK}"):
        rig.start(V2)


def test_an_event_of_a_pod_that_is_there_and_of_one_that_has_gone(rig, kube):
    workload(kube, "Deployment")
    release = rig.start(SLOW, "1,100%")
    [pod] = rig.until(lambda: [each for each in kube.pods() if image_of(each) == SLOW])
    about = {key: pod["metadata"][key] for key in ("name", "namespace", "uid")} | {"kind": "Pod"}
    event = {"metadata": {"name": "hook"}, "involvedObject": about, "type": "Warning"}
    event |= {"reason": "FailedPostStartHook", "message": f"we dislike {SECRET}"}
    kube.api.request("POST", kube.path("events"), event)
    rig.until(lambda: release.batches.first().pods)
    rig.miss_deadline(release, "")
    assert_hidden(kube, release, "Deployment")

    path = f"/releases/{release.pk}/pods/{about['name']}/"
    assert f"we dislike {MASK}" in text(signed_in("releaser").get(path))
    decisions.rollback(rig.releaser, release.pk)
    rig.reach(release, "rolled_back")
    page = text(signed_in("releaser").get(path))
    assert ("no longer in the cluster" in page, f"we dislike {MASK}" in page) == (True, True)
