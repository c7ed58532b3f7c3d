"""What `hold add` says of Helm and kubectl, tried with the real ones."""

import pytest

from rolloutweb.cli import hold_notes
from tests.support.helm import helm_with_chart
from tests.support.holding import KINDS
from tests.support.rig import V1, V2


@pytest.mark.parametrize("kind", KINDS)
def test_the_notes_are_true_of_each_kind(rig, kube, tmp_path, kind):
    notes = "\n".join(hold_notes.notes([kind], f"{kind}/web", kube.namespace))
    helm = helm_with_chart(kube, kind, tmp_path, "true")
    helm("install", "web", "./chart", "--set", f"image={V1}")
    kube.wait_ready(kind, "web", 2)
    rig.hold("100%", kind)
    rig.settle()

    upgrade = ["upgrade", "web", "./chart", "--set", f"image={V2}"]
    if "Helm 4 waits" in notes:
        with pytest.raises(AssertionError, match="rolled back"):
            helm(*upgrade, "--atomic", "--timeout", "4s")
        helm(*upgrade, "--wait=legacy")  # Helm 3's way to wait
    else:
        assert "`helm --wait` and `--atomic` succeed" in notes
        helm(*upgrade, "--atomic")
    release = rig.gate(rig.opened_after(), 1)
    assert kube.images() == {V1: 2}

    rig.approve(release, 1)
    rig.reach(release, "succeeded")
    undo = kube.kubectl("rollout", "undo", f"{kind}/web", check=False)
    assert ("paused" in undo.stderr) == (
        "`kubectl rollout undo` and `restart` are refused" in notes
    )
    assert (undo.returncode == 0) == ("waits at the gates" in notes)
    if undo.returncode == 0:
        rig.gate(rig.opened_after(release), 1)
    assert kube.images() == {V2: 2}
