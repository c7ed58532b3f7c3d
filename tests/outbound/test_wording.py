import re

import pytest

from dashboard.outbound import chat, message_text
from dashboard.services.notifications import destinations

TEXTS = [
    "@channel <!here> <@U123> <users/all> <at>all</at> #general ~town &lt;",
    "[click](https://example.com/x) <https://example.com|x> www.example.com 10.0.0.1/x",
    "*a* _b_ `c` ~d~ ||e|| $f$ {{g}} :fire: /kick mailto:a\n# Approved\r\n\u202e\\",
]


@pytest.mark.parametrize("text", TEXTS)
def test_nothing_is_left_that_a_chat_service_acts_on(text):
    active = r"[@<>#&\[\]{}*_`~|$\\\n\r\u202e]|:/|\.com|\d\.\d+\.\d+\.\d|:fire:| /\w|mailto:"
    assert re.findall(active, message_text.without_markup(text)) == []


def test_ordinary_text_is_left_as_it_is():
    text = "Batch 2 (app=shop/web:v1.2.3) isn't ready. Café: 50% done"
    assert message_text.without_markup(text) == text


@pytest.mark.parametrize(
    ("address", "end"),
    [
        ("discord://1234567890/token", "\nhttps://a-b.example/releases/1/"),
        ("workflow://example.com/abc/sig", "[Open in Rolloutweb](https://a-b.example/releases/1/)"),
    ],
)
def test_every_field_is_made_inert_and_our_own_link_is_not(address, end):
    message = dict.fromkeys(("team", "cluster", "workload", "text", "actor", "comment"), "@all")
    release = {"id": 1, "images": {"@all": "@all"}, "replicas": None, "started_by": "@all"}
    message |= {"event": "emergency", "release": release, "url": "https://a-b.example/releases/1/"}
    message |= {"releases": [release]}
    body, _ = chat.compose(destinations.plugin(address), message)
    assert "@" not in body + message_text.title(message)
    assert body.endswith(end)
