"""The printed admission policy, installed in the real API server."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from dashboard.kube import marks
from dashboard.models import Claim
from dashboard.services.holds import holds
from rolloutweb.cli import main
from tests.support.cluster import plural
from tests.support.gitops import URL, refusal
from tests.support.holding import KINDS, SCALABLE, UNHOLD, deploy
from tests.support.rig import V2, auto
from tests.support.waiting import wait_for


@pytest.mark.parametrize("kind", KINDS)
def test_the_policy_refuses_bypasses_and_nothing_else(rig, kube, guarded, kind):
    kube.workload(kind, replicas=1)
    unhold = {"spec": UNHOLD[kind]}
    hold = rig.hold(auto("100%"), kind).hold
    message = wait_for(lambda: refusal(kube, kind, unhold))
    assert URL in message
    assert f"annotate -n {kube.namespace} {plural(kind)}/web rolloutweb.io/bypass=" in message
    manifest = json.dumps(kube.manifest(kind, replicas=1))
    replaced = kube.kubectl("replace", "-f", "-", input=manifest, check=False)
    assert "Rolloutweb holds this workload" in replaced.stderr
    assert refusal(kube, kind, {"metadata": {"annotations": {marks.CLAIM: None}}})

    deploy(kube, kind, V2, 2 if kind in SCALABLE else 1)
    rig.reach(rig.opened_after(), "succeeded")
    if kind in SCALABLE:
        kube.patch(plural(kind), "web/scale", {"spec": {"replicas": 1}})
    holds.lift(rig.approver, hold.pk)
    rig.until(lambda: Claim.objects.get().ended_at)
    assert refusal(kube, kind, unhold) is None


def test_the_way_out_works_once_and_its_reason_is_recorded(rig, kube, guarded):
    kube.workload("Deployment", replicas=1)
    rig.hold()
    unhold = {"spec": UNHOLD["Deployment"]}
    wait_for(lambda: refusal(kube, "Deployment", unhold))
    kube.kubectl("annotate", "deploy/web", "rolloutweb.io/bypass=checkout is down")
    recovery = kube.get("deployments", "web")["metadata"]["annotations"][marks.ORIGINAL]
    assert refusal(kube, "Deployment", json.loads(recovery)) is None
    kube.kubectl("rollout", "resume", "deploy/web")
    rig.until(lambda: Claim.objects.filter(phase="held").exists() and Claim.objects.count() == 2)
    assert any("bypassed" in row and "checkout is down" in row for row in rig.history())
    assert refusal(kube, "Deployment", unhold)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([], "--user"),
        (["--user", " "], "blank"),
        (["--user", "me", "-n", "Shop!"], "not a namespace"),
        (["--user", "me", "--url", "a\nb"], "span lines"),
    ],
)
def test_bad_input_prints_no_policy(args, cause):
    result = CliRunner().invoke(main, ["gitops", "policy", *args])
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_the_command_imports_no_django():
    script = "import sys, rolloutweb.cli.gitops; sys.exit('django' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
