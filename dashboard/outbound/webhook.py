"""Webhooks, signed according to the Standard Webhooks specification."""

import base64
import hmac
import json
import time
from collections.abc import Mapping
from typing import Any

from dashboard.outbound import http
from dashboard.outbound.guard import Unreachable


def send(
    url: str,
    secret: str,
    key: str,
    message: dict[str, Any],
    extra: Mapping[str, str] | None = None,
    seconds: float = 15,
) -> None:
    body = json.dumps({"version": 1, "id": key, **message}).encode()
    headers = {**(extra or {}), "Content-Type": "application/json", **signed(secret, key, body)}
    answer = http.request("POST", url, body=body, headers=headers, seconds=seconds)
    if not 200 <= answer.status < 300:
        hint = "; redirects are not followed" if 300 <= answer.status < 400 else ""
        raise Unreachable(f"{answer.source} answered {answer.status}{hint}")


def signed(secret: str, key: str, body: bytes) -> dict[str, str]:
    """The headers that go with this body. Without a secret it goes unsigned."""
    timestamp = int(time.time())
    headers = {"Webhook-Id": key, "Webhook-Timestamp": str(timestamp)}
    if secret:
        text = f"{key}.{timestamp}.".encode() + body
        signature = hmac.digest(base64.b64decode(secret.removeprefix("whsec_")), text, "sha256")
        headers["Webhook-Signature"] = f"v1,{base64.b64encode(signature).decode()}"
    return headers
