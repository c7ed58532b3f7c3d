from playwright.sync_api import expect

from tests.support.browser import without_reloading


def test_the_page_follows_a_workload_without_a_hold_and_keeps_its_filter(visit, kube):
    kube.workload("Deployment", "followed", replicas=1)
    kube.workload("Deployment", "filtered-out", replicas=0)
    page = visit("viewer", "/versions/")
    # The page's own poll must not be what brings the changes.
    page.clock.install()
    page.reload()
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 1"))
    rows = page.locator("tbody tr")
    with without_reloading(page):
        expect(rows.filter(has_text="filtered-out")).to_have_count(1)
        page.get_by_label("Search apps").fill("followed")
        page.get_by_label("Search apps").press("Enter")
        expect(rows).to_have_count(1)
        for tag in ("v2", "v3"):
            kube.apply(kube.manifest("Deployment", "followed", 1, image=f"app:{tag}"), "owner")
            expect(rows.locator("code")).to_have_text([tag])
    expect(page.get_by_label("Search apps")).to_be_focused()
