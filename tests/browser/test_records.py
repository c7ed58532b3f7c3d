"""What the timeline, the record, the history and the report say of a release."""

from playwright.sync_api import expect

from tests.support.browser import button
from tests.support.waiting import wait_for


def test_a_rejected_release_keeps_its_void_and_its_refused_approval(visit, start, server, kube):
    release = start({"batches": [1, {"replicas": "100%", "approvals": 3}]})
    server.wait_for_release(release, state="awaiting_approval")
    path = f"releases/{release}/"
    for status in (200, 409):
        assert server.api("second-approver").post(f"{path}approve/", {"batch": 2}).status == status
    server.api("approver").post(f"{path}promote/", {})
    server.api("admin").post(f"{path}reject/", {"batch": 2, "comment": "No"})
    server.wait_for_release(release, state="rolled_back")

    page = visit("viewer", f"/{path}record/")
    expect(page.locator(".void")).to_have_count(2)
    expect(page.locator("main")).to_contain_text("Refused to approve: You have approved this")
    expect(page.locator("dd", has_text="after batch 1 had run")).to_contain_text("Rejected")
    page.goto(f"/audit/?release={release}&action=approve")
    expect(page.locator(".events li")).to_contain_text(["Voted to promote", "Approved batch 2"])
    page.goto(f"/?q=second-approver+{kube.namespace}")
    expect(page.locator(f"#release-{release}")).to_be_visible()


def test_a_scale_release_counts_replicas_through_an_emergency_and_its_revert(visit, server, kube):
    kube.workload("Deployment", replicas=1)
    target = {"cluster": server.cluster, "namespace": kube.namespace, "kind": "Deployment"}
    body = target | {"name": "web", "plan": "50%,100%", "replicas": 3}
    release = server.api("releaser").post("releases/", body).json()["id"]
    server.wait_for_release(release, state="awaiting_approval")

    page = visit("admin", f"/releases/{release}/override/")
    page.get_by_label("Reason").fill("Load")
    button(page, "Skip the gates and the policy").click()
    expect(page.locator("#status")).to_contain_text("Succeeded")
    expect(page.locator("#batch-2")).to_contain_text("1 approval. Skipped by an emergency by admin")
    expect(page.locator("#events")).to_contain_text("Batch 2 started: scaling to 3 replicas")
    page.get_by_role("link", name="Printable record").click()
    expect(page.locator("main")).to_contain_text("1 approval. Skipped by an emergency by admin")
    page.go_back()
    page.get_by_role("link", name="Emergency revert…").click()
    expect(page.locator("main")).to_contain_text("That removes 2 of 3 pods")

    page.goto(f"/releases/{release}/")
    page.get_by_role("link", name=f"Deployment {kube.namespace}/web").click()
    page.get_by_role("link", name="Start a release").click()
    for image, cause in [("shop/web:", "tag or digest is missing"), ("https://reg/web:2", "leave")]:
        page.get_by_label("Image of app").fill(image)
        expect(page.locator("#preview")).to_contain_text(cause)
    emergency = server.api("viewer").get(f"emergencies/?release={release}").json()["results"][0]
    server.api("approver").post(f"emergencies/{emergency['id']}/review/", {})


def test_the_report_calls_a_held_change_held_and_then_rejected(
    visit, admin, server, kube, environment
):
    kube.workload("Deployment", replicas=2)
    target = {"cluster": server.cluster, "namespace": kube.namespace, "kind": "Deployment"}
    admin("POST", "holds/", name="web", plan="1,100%", **target)
    kube.kubectl("set", "image", "deploy/web", "app=app:v2")
    [release] = wait_for(lambda: admin("GET", f"releases/?namespace={kube.namespace}")["results"])
    server.wait_for_release(release["id"], state="awaiting_approval")

    page = visit("viewer", f"/audit/changes/?environment={environment.id}")
    mark = page.get_by_role("listitem").filter(has_text="app=app:v2").locator(".state").first
    expect(mark).to_have_text("Held")
    admin("POST", f"releases/{release['id']}/reject/", batch=1, comment="No")
    page.reload()
    expect(mark).to_have_text("Rejected")
