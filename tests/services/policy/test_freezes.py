"""Until when overlapping freezes hold."""

from datetime import UTC, datetime, timedelta

import pytest

from dashboard.engine.windows import parse_minute
from dashboard.services.policy import freezes

NOW = datetime(2031, 1, 3, 12, tzinfo=UTC)  # a Friday


def once(reason, start, end):
    starts_at, ends_at = (NOW + timedelta(hours=hours) for hours in (start, end))
    return {"kind": "once", "reason": reason, "starts_at": starts_at, "ends_at": ends_at}


def weekly(reason, start, end):
    minutes = {"start_minute": parse_minute(start), "end_minute": parse_minute(end)}
    return {"kind": "weekly", "reason": reason, **minutes}


@pytest.mark.parametrize(
    ("windows", "words"),
    [
        ([once("Long", -1, 8), once("Short", -1, 1)], "Fri 03 Jan 20:00 UTC: Long; Short"),
        ([once("Now", -1, 2), once("Next", 2, 3)], "Fri 03 Jan 15:00 UTC: Now; Next"),
        ([once("Now", -1, 2), once("After a gap", 3, 4)], "Fri 03 Jan 14:00 UTC: Now"),
        (
            [once("Sale", -1, 5), weekly("Weekend", "Fri 16:00", "Mon 08:00")],
            "Mon 06 Jan 08:00 UTC: Sale; Weekend",
        ),
        ([once("Years", -1, 24 * 730)], "Sun 02 Jan 2033 12:00 UTC: Years"),
        (
            [weekly("A", "Mon 00:00", "Sat 00:00"), weekly("B", "Sat 00:00", "Mon 00:00")],
            "an admin lifts a freeze: A; B",
        ),
    ],
)
def test_a_release_is_frozen_until_no_freeze_is_in_force(shop, windows, words):
    for window in windows:
        shop.team.freezes.create(**window)
    assert freezes.of_environment(shop, NOW).text == f"Frozen until {words}"
