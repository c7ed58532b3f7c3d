import pytest

from dashboard.services.common import commits

SHA = "3f9c2ab" + "0" * 33


@pytest.mark.parametrize(
    ("wanted", "annotated", "same"),
    [
        ("3f9c", SHA, True),
        (SHA, "3F9C2AB", True),
        ("3f9", SHA, False),
        ("3f9c2ac", SHA, False),
        ("1234", "12345", False),
        ("v1.2", "v1.2", True),
        ("v1.2", "v1.2.1", False),
        (SHA, "", False),
    ],
)
def test_only_a_sha_can_be_abbreviated(wanted, annotated, same):
    assert commits.matches(wanted, annotated) is same
