"""What the list, the release's page and its record say, from start to revert."""

from playwright.sync_api import expect

from tests.support.browser import button

LONG = "registry.example.com/" + "a-long-path/" * 5 + "web"
PHONE = {"width": 375, "height": 700}


def test_a_promoted_release_is_found_by_its_tag_and_its_predecessor_can_return(
    visit, start, server, kube
):
    release = start("1,100%", f"{LONG}:2.41.7")
    page = visit("approver", viewport=PHONE)
    page.get_by_label("Search releases").fill(f"2.41.7 {kube.namespace}")
    row = page.locator(f"#release-{release}")
    expect(row).to_contain_text("Awaiting approval")
    tag = row.get_by_text(":2.41.7")
    expect(tag).to_be_in_viewport(ratio=1)
    assert tag.evaluate("tag => tag.scrollWidth <= tag.clientWidth")

    page.goto(f"/releases/{release}/")
    button(page, "Promote…").click()
    button(page, "Skip the last gate").click()
    skipped = "Gate: 1 approval. Skipped by a promotion by approver"
    expect(page.locator("#batch-2")).to_contain_text(skipped)
    server.wait_for_release(release, state="succeeded")
    page.get_by_role("link", name="Printable record").click()
    expect(page.locator("main")).to_contain_text(skipped)

    page.go_back()
    page.get_by_role("link", name=f"Deployment {kube.namespace}/web").click()
    page.get_by_role("link", name="Release the version before it again…").click()
    page.get_by_label("Short form").check()
    page.get_by_label("Batch sizes").fill("100%")
    expect(page.locator("#preview td.number")).to_have_text(["4"])
    expect(page.locator("#preview code.new")).to_have_text("app:v1")
    button(page, "Start the release: batch 1 begins now").click()
    expect(page.locator("#status")).to_contain_text("Succeeded")
    assert kube.images() == {"app:v1": 4}
