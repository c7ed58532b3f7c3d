"""Read and set an environment's policy."""

import difflib
from collections.abc import Mapping
from dataclasses import asdict

from django.db import transaction

from dashboard.engine.policy import Policy
from dashboard.models import Environment
from dashboard.plans.parse import MAX_APPROVALS, parse_duration
from dashboard.plans.plan import PlanError
from dashboard.services.audit import audit_log
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput
from dashboard.services.common.fingerprints import fingerprint, require_same
from dashboard.services.policy import open_releases


def read_policy(given: Mapping[str, object]) -> Policy:
    """A policy from its fields by name. The expiry may be written as a duration, such as 4h."""
    values = asdict(Policy())
    for key, value in given.items():
        if key not in values:
            close = difflib.get_close_matches(str(key), values, n=1, cutoff=0)
            raise BadInput("policy", f"A policy has no setting '{key}'. Did you mean {close[0]}?")
        if key == "approval_expiry":
            value = _expiry(value)
        elif key == "approvers":
            if type(value) is not int or not 0 <= value <= MAX_APPROVALS:
                raise BadInput("policy", f"{key} must be a number from 0 to {MAX_APPROVALS}")
        elif not isinstance(value, bool):
            raise BadInput("policy", f"{key} must be true or false")
        values[key] = value
    return Policy(**values)


def _expiry(given: object) -> int:
    """The expiry in seconds. Text needs a unit, because nobody who types 4 means four seconds."""
    try:
        seconds = parse_duration(given or 0)
    except PlanError as error:
        raise BadInput("policy", f"approval_expiry: {error}") from error
    if seconds and isinstance(given, str) and not any(map(str.isalpha, given)):
        raise BadInput("policy", f"The expiry needs a unit, as in {seconds}h or {seconds}m")
    return seconds


def set_policy(
    actor: Actor,
    environment: Environment,
    policy: Policy,
    comment: str = "",
    expect: str | None = None,
) -> None:
    team = environment.team
    with audit_log.refusals_recorded(actor, "change the policy", team=team), transaction.atomic():
        access.require_admin(actor, team, "change the policy")
        locked = open_releases.lock(team)
        current = Environment.objects.select_for_update(no_key=True).get(pk=environment.pk)
        before = Policy(**current.policy)
        if before == policy:
            return
        rules = "; ".join(before.in_words()) or "no rule"
        changed = f"The policy has changed since you saw it. It is now: {rules}"
        require_same(expect, fingerprint(before), f"{changed}. Saving again replaces that")
        environment.policy = asdict(policy)
        environment.save(update_fields=["policy"])
        open_releases.reconsider(locked)
        data = {"before": asdict(before), "after": environment.policy}
        summary = f"The policy of {environment} was changed"
        audit_log.record(actor, "policy_changed", summary, team=team, comment=comment, data=data)
