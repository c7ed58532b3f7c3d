from playwright.sync_api import expect

from tests.support.browser import button, without_reloading
from tests.support.cluster import image_of, is_ready
from tests.support.observer import Observer
from tests.support.waiting import wait_for

NEW = "app:v2"
# Pods stay unready until the test passes this gate, so that it cannot miss seeing them start.
GATE = "example.com/let-in"


def let_pods_in(kube, image, count):
    def are_ready():
        pods = [pod for pod in kube.pods() if image_of(pod) == image]
        for pod in pods:
            if not is_ready(pod):
                path = kube.path("pods", f"{pod['metadata']['name']}/status")
                body = {"status": {"conditions": [{"type": GATE, "status": "True"}]}}
                kube.api.request("PATCH", path, body, "application/strategic-merge-patch+json")
        return sum(map(is_ready, pods)) == count

    wait_for(are_ready)


def open_workload(page, kube, path):
    def is_discovered():
        page.goto(path)
        page.get_by_label("Search workloads").fill(kube.namespace)
        page.wait_for_url(f"**q={kube.namespace}")
        return page.locator("#found li").count() == 1

    wait_for(is_discovered)
    page.get_by_role("link", name="web", exact=True).click()


def test_ten_pods_go_through_three_batches_by_clicking(visit, kube):
    manifest = kube.manifest("Deployment", replicas=10)
    manifest["spec"]["template"]["spec"]["readinessGates"] = [{"conditionType": GATE}]
    kube.apply(manifest, "owner")
    let_pods_in(kube, "app:v1", 10)
    kube.wait_ready("Deployment", "web", 10)
    with Observer(kube, "Deployment", floor=8) as observer:
        page = visit("releaser")
        open_workload(page, kube, "/releases/new/")
        page.get_by_label("Image of app").fill(NEW)
        page.get_by_label("Short form").check()
        page.get_by_label("Batch sizes").fill("1, 30%, 100%")
        expect(page.locator("#preview td.number")).to_have_text(["1", "3", "10"])
        observer.allow(NEW, 1)
        button(page, "Start the release: batch 1 begins now").click()
        let_pods_in(kube, NEW, 1)
        expect(page.locator("#batch-1 .pod.ready")).to_have_count(1)
        expect(button(page, "Approve batch 2: 2 more pods")).to_be_disabled()

        for person, batch, adds, total in [("approver", 2, 2, 3), ("second-approver", 3, 7, 10)]:
            page = visit(person)
            with page.expect_navigation():
                page.locator("#waiting li", has_text=kube.namespace).get_by_role("link").click()
            assert (kube.images()[NEW], len(kube.pods())) == (total - adds, 13)
            expect(page.locator("#surge")).to_contain_text("the peak is 13 pods")
            page.get_by_label("Comment").fill(f"Go on with {batch}")
            observer.allow(NEW, total)
            with page.expect_navigation():
                button(page, f"Approve batch {batch}: {adds} more pods").click()
            with without_reloading(page):
                expect(page.locator(f"#batch-{batch} .pod.starting").first).to_be_visible()
                let_pods_in(kube, NEW, total)
                expect(page.locator(f"#batch-{batch} .pod.ready")).to_have_count(adds)
                state = "Succeeded" if total == 10 else "Awaiting approval"
                expect(page.locator("#status")).to_contain_text(state)

    assert kube.images() == {NEW: 10}
    expect(page.locator("#batch-2")).to_contain_text("Approved by approver")
    page.get_by_role("link", name="In the team's history").click()
    approvals = page.locator(".events li", has_text="Approved batch")
    expect(approvals.locator("strong")).to_have_text(["second-approver", "approver"])
    expect(approvals.locator("blockquote")).to_have_text(["Go on with 3", "Go on with 2"])


def test_a_crashing_image_is_explained_and_rolled_back_without_scripts(visit, start, server, kube):
    release = start("1,100%", "app:crash")
    page = visit("releaser", f"/releases/{release}/", java_script_enabled=False)
    wait_for(lambda: "The container keeps crashing" in page.reload().text())

    page.get_by_label("Comment").fill("It crashes")
    button(page, "Roll back…").click()
    button(page, "Roll back").click()

    expect(page.locator("#history")).to_contain_text("It crashes")
    server.wait_for_release(release, state="rolled_back")
    assert kube.images() == {"app:v1": 4}


def test_a_batch_is_approved_by_keyboard_on_a_phone(visit, start, server):
    release = start(image=f"app:{'long' * 30}")
    server.wait_for_release(release, state="awaiting_approval")
    page = visit("approver", f"/releases/{release}/", viewport={"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375

    for _ in range(30):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.id") == "do-approve":
            break
    page.keyboard.press("Enter")
    expect(page.locator("#batch-2")).to_contain_text("Approved by approver")
