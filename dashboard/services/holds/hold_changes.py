"""Change a hold's plan, group or order.

The workloads stay held throughout. An open release keeps the plan and group that it started with.
"""

from copy import copy
from dataclasses import dataclass, replace

from django.db import transaction

from dashboard.models import Hold, Role
from dashboard.plans.dump import dump_plan, summary
from dashboard.plans.parse import parse_plan
from dashboard.services.audit import audit_log
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput
from dashboard.services.common.fingerprints import fingerprint, require_same
from dashboard.services.holds import hold_groups, hold_previews, hold_targets, holds
from dashboard.services.holds.hold_previews import Preview
from dashboard.services.releases import saved_plans

DOING = "change a hold"


@dataclass(frozen=True)
class Change:
    """None keeps the present value. A blank group takes the hold out of its group."""

    plan: object = None
    group: str | None = None
    order: int | None = None


def preview(actor: Actor, hold_id: int, wanted: Change) -> Preview:
    """What `change` would do. The cluster is asked only about a plan."""
    hold = holds.find(actor, hold_id)
    team = hold.environment.team
    access.require(actor, team, Role.APPROVER, DOING)
    if wanted == Change():
        raise BadInput("no_change", "Give a plan, a group or an order")
    hold_groups.assign(hold, wanted.group, wanted.order)
    if wanted.plan is None:
        found = Preview(hold, parse_plan(hold.plan), [], [])
    else:
        found = hold_previews.examine(hold, saved_plans.resolve(team, wanted.plan).for_hold())
    found.warnings.extend(hold_targets.group_warnings(hold))
    return found


def change(
    actor: Actor,
    hold_id: int,
    wanted: Change,
    comment: str = "",
    expect: str | None = None,
    shown: str | None = None,
) -> Preview:
    """`expect` is the fingerprint of the old settings, and `shown` that of the preview."""
    team = holds.find(actor, hold_id).environment.team
    with audit_log.refusals_recorded(actor, DOING, team=team):
        found = preview(actor, hold_id, wanted)
        found.require(shown)
        with transaction.atomic():
            hold = holds.locked(found.hold)
            now = f"batches of {summary(parse_plan(hold.plan))}, and {hold_groups.in_words(hold)}"
            changed = f"Someone has changed this hold meanwhile. It now has {now}"
            require_same(expect, fingerprint_of(hold), changed)
            # From the locked row, so that a value that was not sent cannot undo another's change.
            new = copy(hold)
            new.plan = hold.plan if wanted.plan is None else dump_plan(found.plan)
            hold_groups.assign(new, wanted.group, wanted.order)
            store(actor, hold, new, comment)
    return replace(found, hold=new)


def fingerprint_of(hold: Hold) -> str:
    return fingerprint(hold.pk, hold.plan, hold.group, hold.order)


@transaction.atomic
def store(actor: Actor, old: Hold, new: Hold, comment: str) -> None:
    """Save and record what differs between two copies of one hold."""
    replanned, regrouped = new.plan != old.plan, (new.group, new.order) != (old.group, old.order)
    if replanned or regrouped:
        holds.wake_covered(old)
    if replanned:
        new.save(update_fields=["plan"])
        text = f"Changed the plan of the hold on {new}"
        holds.record(actor, "hold_changed", text, new, comment, before=old.plan)
    if regrouped:
        new.save(update_fields=["group", "order"])
        before = {"group_before": old.group, "order_before": old.order}
        holds.record(actor, "hold_changed", f"Moved {move(old, new)}", new, comment, **before)


def move(old: Hold, new: Hold) -> str:
    return f"the hold on {new} from {hold_groups.in_words(old)} to {hold_groups.in_words(new)}"
