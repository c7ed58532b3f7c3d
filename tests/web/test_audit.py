import html
import re

from dashboard.services.audit import audit_log
from dashboard.services.common.access import CONTROLLER
from tests.support.pages import a_release, signed_in, text


def test_paging_one_releases_history_misses_and_repeats_nothing_as_rows_arrive(shop):
    release, other = a_release(shop), a_release(shop, "other")
    for number in range(60):
        audit_log.record(CONTROLLER, "note", f"Event {number}", release=release)
        audit_log.record(CONTROLLER, "note", "Event 999", release=other)
    client = signed_in("viewer")

    first = client.get("/audit/", {"release": release.pk})
    audit_log.record(CONTROLLER, "note", "Event 60", release=release)
    older = html.unescape(re.search(r'href="([^"]+)" rel="next"', first.text)[1])
    second = client.get(f"/audit/{older}")

    shown = re.findall(r"Event (\d+)", text(first) + text(second))
    assert shown == [str(number) for number in reversed(range(60))]
    assert 'rel="next"' not in second.text
    assert "no history" in text(signed_in("outsider").get("/audit/", {"release": release.pk}))
