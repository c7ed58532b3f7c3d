"""Idempotency keys: a request that is sent twice starts one release."""

import hashlib
import json
import re

from dashboard.models import Release, Replay
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput, Conflict


def replay_for(actor: Actor, key: str, request_json: object) -> Replay:
    """An unsaved row for `releases.start`, which saves it only if this request starts a release."""
    if not re.fullmatch(r"[ -~]{1,255}", key):
        raise BadInput(
            "idempotency_key", "An idempotency key has 1 to 255 printable ASCII characters"
        )
    assert actor.user
    digest = hashlib.sha256(json.dumps(request_json, sort_keys=True).encode()).hexdigest()
    return Replay(user=actor.user, key=key, digest=digest)


def started_by(actor: Actor, replay: Replay | None) -> Release | None:
    """The release that an earlier request with the same key started."""
    if replay is None:
        return None
    found = Replay.objects.filter(user=replay.user, key=replay.key).first()
    if found is None:
        return None
    if found.digest != replay.digest:
        raise Conflict(
            "idempotency_key_reused",
            f"This idempotency key started release {found.release_id}, with a different request. "
            "Send the same request, or use a new key",
        )
    return access.release(actor, found.release_id)
