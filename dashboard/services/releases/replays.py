"""Start a release at most once, however often the request is sent."""

import hashlib
import json
import re

from django.db import IntegrityError, transaction

from dashboard.models import Release, Role
from dashboard.models.replays import Replay
from dashboard.services.audit import audit_log
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput, Conflict, Refusal
from dashboard.services.releases import proposals, releases


def start_once(
    actor: Actor, request: proposals.Request, comment: str, key: str, asked: object
) -> tuple[Release, bool]:
    """As `releases.start`, and whether an earlier request with this key had started it.

    `asked` is the request as JSON. A start that is refused does not use up its key.
    """
    if not re.fullmatch(r"[ -~]{1,255}", key):
        raise BadInput(
            "idempotency_key", "An idempotency key has 1 to 255 printable ASCII characters"
        )
    assert actor.user
    digest = hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()
    replay = Replay(user=actor.user, key=key, digest=digest)
    if earlier := _earlier(actor, replay):
        return earlier, True
    environment = access.environment(actor, request.target.cluster, request.target.namespace)
    with audit_log.refusals_recorded(actor, "start a release", team=environment.team):
        access.require(actor, environment.team, Role.RELEASER, "start a release")
        try:
            return _record(actor, proposals.propose(environment, request), request, comment, replay)
        except (Refusal, IntegrityError):
            # A twin of this request may have committed meanwhile, and be what refused it.
            if earlier := _earlier(actor, replay):
                return earlier, True
            raise


def _record(
    actor: Actor,
    proposal: proposals.Proposal,
    request: proposals.Request,
    comment: str,
    replay: Replay,
) -> tuple[Release, bool]:
    try:
        with transaction.atomic():
            replay.release = releases.create(actor, proposal, request, comment)
            replay.save()
    except IntegrityError:
        proposals.refuse_second(proposal.subject, scaling=proposal.scaled)
        raise
    return replay.release, False


def _earlier(actor: Actor, replay: Replay) -> Release | None:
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
