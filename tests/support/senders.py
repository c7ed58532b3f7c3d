"""Each way in which Rolloutweb sends a request to another service."""

import pytest

from dashboard.outbound import chat, webhook

MESSAGE = {"event": "test", "team": "shop", "text": "Hello", "release": None, "url": None}
MESSAGE |= dict.fromkeys(("workload", "actor", "comment"), "") | {"releases": []}
SENDERS = {
    "webhook": lambda address: webhook.send(f"http://{address}/", "whsec_AAAA", "1", MESSAGE),
    "apprise": lambda address: chat.send(f"json://{address}/", MESSAGE),
}
each_sender = pytest.mark.parametrize("send", SENDERS.values(), ids=SENDERS)
