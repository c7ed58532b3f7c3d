"""What the pages show of a pod's variables and arguments, and to whom."""

from playwright.sync_api import expect

from dashboard.kube.masking import MASK
from tests.support.waiting import wait_for

SECRET = "hunter2"


def test_a_viewer_sees_that_a_variable_changed_and_nobody_sees_a_quoted_password(
    visit, admin, server, kube, environment
):
    manifest = kube.manifest("Deployment", replicas=2)
    container = manifest["spec"]["template"]["spec"]["containers"][0]
    kube.apply(manifest, "owner")
    kube.wait_ready("Deployment", "web", 2)
    target = {"cluster": server.cluster, "namespace": kube.namespace, "kind": "Deployment"}
    admin("POST", "holds/", name="web", plan="1,100%", **target)
    container |= {"args": ["--token", SECRET], "env": [{"name": "COLOUR", "value": "magenta"}]}
    kube.apply(manifest, "owner")
    [release] = wait_for(lambda: admin("GET", f"releases/?namespace={kube.namespace}")["results"])
    path = f"releases/{release['id']}/"
    server.wait_for_release(release["id"], state="awaiting_approval")
    admin("POST", f"{path}approve/", batch=1)
    server.wait_for_release(release["id"], reason="Batch 2 needs 1 approval")
    [pod] = [each for each in kube.pods() if each["spec"]["containers"][0].get("args")]
    about = {key: pod["metadata"][key] for key in ("name", "namespace", "uid")} | {"kind": "Pod"}
    event = {"metadata": {"name": "hook"}, "involvedObject": about, "type": "Warning"}
    event |= {"reason": "FailedPostStartHook", "message": f"we dislike {SECRET}"}
    kube.api.request("POST", kube.path("events"), event)

    for name in ("viewer", "releaser"):
        page = visit(name, f"/{path}")
        expect(page.locator("main")).to_contain_text("COLOUR")
        assert ("magenta" in page.content()) == (name == "releaser")
        assert SECRET not in page.content()
        page.goto(f"/{path}pods/{about['name']}/")
        expect(page.locator("main")).to_contain_text(f"we dislike {MASK}")
        assert SECRET not in page.content()
