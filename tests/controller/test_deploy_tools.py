"""Real Helm and kubectl drive a held workload through one release after another."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from dashboard.models import Claim, Release
from dashboard.services.holds import holds
from dashboard.services.releases import decisions
from tests.support.cluster import is_ready, plural
from tests.support.helm import helm_with_chart, manifest
from tests.support.holding import finish, held
from tests.support.observer import Observer
from tests.support.rig import V1, V2, V3
from tests.support.waiting import wait_for


def reject(rig, release):
    rig.approve(release, 1)
    decisions.rollback(rig.releaser, rig.gate(release, 2).pk)
    rig.reach(release, "rolled_back")


@pytest.mark.parametrize(
    ("kind", "server_side"),
    [("Deployment", "true"), ("Deployment", "false"), ("StatefulSet", "true")],
)
def test_helm_upgrade_and_rollback_each_open_a_release(rig, kube, tmp_path, kind, server_side):
    helm = helm_with_chart(kube, kind, tmp_path, server_side)
    helm("install", "web", "./chart", "--set", f"image={V1}")
    before = kube.wait_ready(kind, "web", 2)
    assert "gitops" in [warning.code for warning in rig.hold("1,100%", kind).warnings]
    with Observer(kube, kind, floor=2 if kind == "Deployment" else 1) as observer:
        helm("upgrade", "web", "./chart", "--set", f"image={V2}")
        upgrade = rig.opened_after()
        finish(rig, upgrade, observer, V2, 2)

        helm("upgrade", "web", "./chart", "--set", f"image={V3}")
        rejected = rig.opened_after(upgrade)
        observer.allow(V3, 1)
        reject(rig, rejected)

        observer.allow(V1, 0)
        helm("rollback", "web", "1")
        rollback = rig.opened_after(rejected)
        finish(rig, rollback, observer, V1, 2)

        helm("upgrade", "web", "./chart", "--set", f"image={V3}")
        regretted = rig.opened_after(rollback)
        rig.approve(regretted, 1)
        rig.gate(regretted, 2)
        helm("rollback", "web")
        assert rig.reach(regretted, "rolled_back").reason_code == "reverted"
    assert kube.images() == {V1: 2}
    assert kube.get(plural(kind), "web")["spec"].get("strategy") == before["spec"].get("strategy")
    assert held()


@pytest.mark.parametrize(
    ("kind", "options"),
    [("Deployment", ["--server-side"]), ("Deployment", []), ("DaemonSet", []), ("CloneSet", [])],
)
def test_kubectl_apply_opens_one_release_after_another(rig, kube, kind, options):
    def apply(image):
        kube.kubectl("apply", *options, "-f", "-", input=manifest(kube, kind, image))

    apply(V1)
    kube.wait_ready(kind, "web", 2)
    warnings = rig.hold("1,100%", kind).warnings
    assert "manifest_lifts_hold" not in [warning.code for warning in warnings]
    with Observer(kube, kind, floor=2 if kind == "Deployment" else 1) as observer:
        release = None
        for image in (V2, V3):
            apply(image)
            release = rig.opened_after(release)
            finish(rig, release, observer, image, 2)
    assert not any("drift" in rig.actions(each) for each in Release.objects.all())


@pytest.mark.parametrize("options", [["--server-side"], []], ids=["server-side", "client-side"])
@pytest.mark.parametrize("holding", [True, False], ids=["held", "not held"])
def test_the_owners_manifest_applies_at_a_gate_whatever_its_template(rig, kube, options, holding):
    def apply(image):
        strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0}}
        body = json.dumps(kube.manifest("Deployment", replicas=4, image=image, strategy=strategy))
        kube.kubectl("apply", *options, "-f", "-", input=body)

    apply(V1)
    kube.wait_ready("Deployment", "web", 4)
    with Observer(kube, "Deployment", floor=4) as observer:
        observer.allow(V2, 1)
        if holding:
            rig.hold("1,100%")
            apply(V2)
            rig.approve(first := rig.opened_after(), 1)
        else:
            first = rig.start(plan="1,100%")
        for _ in range(3):
            rig.gate(first, 2)
            apply(V2)
            rig.settle()
        assert rig.actions(first)[-1] == "batch_opened"

        apply(V3)
        second = rig.opened_after(first)
        observer.allow(V3, 1)
        rig.approve(second, 1)
        rig.gate(second, 2)
        apply(V1)
        assert rig.reach(second, "rolled_back").reason_code == "reverted"
    assert (rig.reach(first, "superseded").open, kube.images()) == (False, {V1: 4})


def test_helm_upgrades_at_a_gate_with_a_chart_that_sets_a_strategy(rig, kube, tmp_path):
    helm = helm_with_chart(kube, "Deployment", tmp_path, "true")
    helm("install", "web", "./chart", "--set", f"image={V1}")
    kube.wait_ready("Deployment", "web", 2)
    with Observer(kube, "Deployment", floor=2) as observer:
        observer.allow(V2, 1)
        first = rig.gate(rig.start(plan="1,100%"), 2)
        helm("upgrade", "web", "./chart", "--set", f"image={V3}")
        finish(rig, rig.opened_after(first), observer, V3, 2)


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_selector_hold_lets_helm_see_its_first_rollouts_through(rig, kube, tmp_path, kind):
    helm = helm_with_chart(kube, kind, tmp_path, "true")
    # The chart's second workload takes longer, and Helm wants to see both ready at once.
    slower = json.dumps(kube.manifest("Deployment", "slower", 1, "app:slow6"))
    (tmp_path / "chart" / "templates" / "slower.yaml").write_text(slower)
    holds.place(rig.releaser, rig.target("", ""), "100%", "app.kubernetes.io/managed-by=Helm")
    options = ["--set", "image=app:slow2", "--rollback-on-failure", "--timeout", "40s"]
    with ThreadPoolExecutor() as pool:
        install = pool.submit(helm, "install", "web", "./chart", *options)
        wait_for(lambda: kube.pods() and kube.pods("slower"))
        rig.discover(kind)
        rig.discover(name="slower")
        rig.step()
        held = Claim.objects.filter(workload__name="web").exists()
        assert not held or all(map(is_ready, kube.pods()))
        rig.until(install.done)
        install.result()
    rig.until(lambda: Claim.objects.filter(phase="held").count() == 2)
    assert (kube.images(), Release.objects.exists()) == ({"app:slow2": 2}, False)
