"""What binds a release now: its plan, the policy, freezes, checks, and who has approved."""

import json
from collections.abc import Iterable
from dataclasses import asdict, replace
from datetime import datetime
from email.utils import parseaddr
from functools import lru_cache
from typing import Any

from django.contrib.auth.models import User
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from dashboard.engine.policy import Policy
from dashboard.engine.values import Intent
from dashboard.models import (
    Approval,
    Environment,
    Membership,
    Release,
    Role,
    TemplateChange,
    prepared,
)
from dashboard.models.checks import results_of
from dashboard.plans import floor
from dashboard.plans.check import Check
from dashboard.plans.checks import dump_checks, read_checks
from dashboard.plans.field import Field
from dashboard.plans.parse import parse_plan
from dashboard.plans.plan import Gate, Plan
from dashboard.services.accounts import usernames
from dashboard.services.policy import freezes
from dashboard.services.workloads import inventory

PROMOTION = 0  # the `opening` of an approval that is for all the remaining gates


def bind(release: Release) -> None:
    """Give a new release the policy of the moment and, if it came from outside, its author."""
    policy, required = _floor(release)
    release.policy = asdict(policy) | ({"checks": dump_checks(required)} if required else {})
    if release.change == Release.Change.TEMPLATE and (hold := inventory.hold_on(release.workload)):
        kept = floor.checks_from(parse_plan(hold.plan), plan_of(release))
        release.policy["hold_checks"] = dump_checks(kept)
    if release.origin == Release.Origin.OUTSIDE and release.author:
        # An annotation says "name", "address" or "Name <address>".
        address = parseaddr(release.author)[1] or release.author
        people = User.objects.filter(
            Q(username__in=[usernames.stored(release.author), usernames.stored(address)])
            | Q(email__iexact=address)
        )
        release.authors = sorted(people.values_list("username", flat=True))
        # Left over from the change before, it says nothing about who made this one.
        seen = TemplateChange.objects.filter(workload_uid=release.workload_uid)
        earlier = seen.exclude(digest=release.digest).order_by("generation", "id").last()
        stale = earlier and (earlier.author, earlier.commit) == (release.author, release.commit)
        release.author_known = bool(release.authors) and not stale


def plan_of(release: Release) -> Plan:
    return _parsed(json.dumps(release.plan))


@lru_cache(maxsize=256)
def _parsed(text: str) -> Plan:
    return parse_plan(json.loads(text))


def intent_of(release: Release) -> Intent:
    plan, now = plan_of(release), timezone.now()
    frozen = freezes.of_release(release, now)
    can_force = release.change == Release.Change.TEMPLATE and not release.forced
    if release.emergency:
        return Intent(
            plan,
            release.paused,
            release.back,
            promoted=True,
            emergency=True,
            can_force=can_force,
            freeze=frozen.reason,
        )
    policy, required = _floor(release)
    approvals = counting(release, policy, now)
    votes = sum(approval.opening == PROMOTION for approval in approvals)
    changes = [frozen.changes_at, *(policy.expires(approval.at) for approval in approvals)]
    results = results_of(release) if release.pk and (required or plan.every_check) else ()
    changes += [result.look_at for result in results]
    return Intent(
        policy.over(plan),
        release.paused,
        release.back,
        promoted=not policy.every_batch and votes >= votes_to_promote(release, plan, policy),
        can_force=can_force,
        approvals=len(approvals) - votes,
        policy=policy,
        author_known=release.author_known,
        freeze=frozen.reason,
        changes_at=min(filter(None, changes), default=None),
        required=required,
        of_hold=_hold_checks(release),
        results=results,
    )


def policy_of(release: Release) -> Policy:
    return _floor(release)[0]


def policy_at_start(release: Release) -> Policy:
    return Policy(**{k: v for k, v in release.policy.items() if k not in ("checks", "hold_checks")})


def began_held(release: Release) -> bool:
    return "hold_checks" in release.policy


def _hold_checks(release: Release) -> tuple[Check, ...]:
    """Those of its plan that are its hold's. A promotion does not skip them."""
    # One by one, since checks of different batches may share a name.
    return tuple(read_checks(Field([each]))[0] for each in release.policy.get("hold_checks", ()))


def with_every_gate(release: Release, intent: Intent) -> Intent:
    """The intent as it would be without a promotion or an emergency."""
    if not intent.emergency:
        return replace(intent, promoted=False)
    policy, required = _floor(release)
    return Intent(
        policy.over(intent.plan),
        policy=policy,
        author_known=release.author_known,
        required=required,
    )


def required_in(environment: Environment) -> tuple[Check, ...]:
    return read_checks(Field(environment.checks))


def _floor(release: Release) -> tuple[Policy, tuple[Check, ...]]:
    """The stricter of the policy at the release's start and now, and the checks of both."""
    [(now, checks)] = _rules_in(release.environment_id)
    required = (*read_checks(Field(release.policy.get("checks"))), *read_checks(Field(checks)))
    return policy_at_start(release).stricter(Policy(**now)), tuple(dict.fromkeys(required))


@prepared.select
def _rules_in(environment_id: int) -> Iterable[tuple[Any, Any]]:
    return Environment.objects.filter(pk=environment_id).order_by().values_list("policy", "checks")


def votes_to_promote(release: Release, plan: Plan, policy: Policy) -> int:
    """As many people as the strictest gate that they would skip asks for."""
    remaining = Gate.strictest(batch.gate for batch in plan.batches[release.opened :])
    return policy.quorum(max(remaining.approvals, 1), author_known=release.author_known)


def counting(release: Release, policy: Policy, now: datetime) -> list[Approval]:
    """The approvals of the gate on offer, and the votes to promote, that hold good now."""
    if release.pk is None:
        return []
    opening = release.opening if release.offered_at else PROMOTION
    given = _given(release.pk, release.team_id, opening)
    return [approval for approval in given if _holds_good(approval, release, policy, now)]


def void_lapsed(release: Release, policy: Policy, now: datetime) -> None:
    """While a gate is on offer and as it opens, so that its record names only who opened it."""
    for approval in _given(release.pk, release.team_id, release.opening):
        if approval.opening == release.opening and not _holds_good(approval, release, policy, now):
            release.approvals.filter(pk=approval.pk).update(void=True)


@prepared.select
def _given(release_id: int, team_id: int, opening: int) -> Iterable[Approval]:
    approvers = Membership.objects.filter(
        team=team_id, role__in=[Role.APPROVER, Role.ADMIN], user__is_active=True
    )
    given = Approval.objects.filter(release=release_id, opening__in=[PROMOTION, opening])
    return given.filter(void=False).annotate(
        entitled=Exists(approvers.filter(user=OuterRef("user")))
    )


def _holds_good(approval: Approval, release: Release, policy: Policy, now: datetime) -> bool:
    return (
        vars(approval)["entitled"]
        and not policy.objection(approval.comment, by_author=approval.name in release.authors)
        and ((expiry := policy.expires(approval.at)) is None or now < expiry)
    )
