"""A hold by selector from its preview to its lift, and what the pages say runs meanwhile."""

from playwright.sync_api import expect

from tests.support.browser import button, faults_of

LONG = "registry.example.com/platform-engineering/storefront/checkout-frontend-service"


def test_a_selector_hold_is_previewed_placed_changed_and_lifted(visit, kube):
    kube.workload("Deployment", replicas=4, image=f"{LONG}:v1")
    kube.workload("Deployment", "forgetful", replicas=1, revisionHistoryLimit=0)
    kube.kubectl("label", "deploy/web", "deploy/forgetful", "tier=front")
    page = visit("approver", "/holds/new/")
    preview = page.locator("#preview")
    page.get_by_label("Namespace", exact=True).fill(kube.namespace)
    page.get_by_label("Label selector").fill("app=web")
    expect(preview).to_contain_text("covers no workload")
    page.get_by_label("Label selector").fill("tier == front")
    expect(preview).to_contain_text("forgetful cannot be held")
    expect(preview.locator("td.number")).to_have_text(["1", "2", "4"])
    assert faults_of(page) == []
    button(page, "Place the hold: 1 workload at present").click()
    expect(page.locator("#covered .state")).to_have_text(["Not held", "Held"])
    expect(page.locator("#covered")).to_contain_text("revisionHistoryLimit is 0")
    assert faults_of(page) == []

    page.get_by_role("link", name="Change…").click()
    page.get_by_label("Plan file").fill("batches: [3, 100%]")
    expect(preview.locator("td.number")).to_have_text(["3", "4"])
    button(page, "Change the hold").click()
    expect(page.locator("#plan")).to_contain_text("Batches of 3, 100%")
    page.get_by_role("link", name="Lift…").click()
    page.get_by_label("Comment").fill("Moving out")

    kube.kubectl("set", "image", "deploy/web", f"app={LONG}:v2")
    other = visit("viewer", f"/workloads/?q={kube.namespace}+web")
    other.get_by_role("link", name="web", exact=True).click()
    expect(other.get_by_role("link", name="Go to open release")).to_be_visible()
    shown = ["4 pods", f"{LONG}:v1", "Waiting", f"{LONG}:v2"]
    expect(other.locator(".versions :is(dt, code)")).to_have_text(shown)

    button(page, "Lift the hold").click()
    expect(page.locator("#refusal")).to_contain_text("Nothing was done")
    expect(page.locator("#effects")).to_contain_text("stays held until release")
    expect(page.get_by_label("Comment")).to_have_value("Moving out")
    button(page, "Lift the hold").click()
    expect(other.locator("#custody h2")).to_contain_text("Held until release")

    other.set_viewport_size({"width": 375, "height": 700})
    other.goto(f"/workloads/?q={kube.namespace}+service:v2")
    expect(other.locator(".versions dt")).to_have_text(["4 pods", "Waiting"])
    for tag in (":v1", ":v2"):
        expect(other.get_by_text(tag, exact=True)).to_be_in_viewport(ratio=1)
