"""A hold's group and order: changes that arrive together under one group name ship together."""

from dashboard.models import Hold
from dashboard.services.common.errors import BadInput
from dashboard.services.common.names import check_group_name
from dashboard.services.groups.starting import HIGHEST_ORDER


def assign(hold: Hold, group: str | None, order: int | None) -> None:
    """Set the group and the order, without saving. None keeps a value, and "" leaves the group."""
    group = hold.group if group is None else group
    if order is None:
        order = hold.order if group else 0
    if group:
        check_group_name(group)
    if not 0 <= order <= HIGHEST_ORDER:
        raise BadInput("order", f"The order must be a whole number from 0 to {HIGHEST_ORDER}")
    if order and not group:
        raise BadInput("order", "An order applies only within a group. Give a group too")
    hold.group, hold.order = group, order


def holds_with(hold: Hold) -> list[Hold]:
    """The team's holds that have this hold's group, itself included, in their order."""
    if not hold.group:
        return []
    rows = Hold.objects.filter(
        environment__team=hold.environment.team_id, group=hold.group, lifted_at=None
    )
    return list(rows.select_related("environment").order_by("environment__name", "order", "pk"))


def in_words(hold: Hold) -> str:
    order = f" with order {hold.order}" if hold.order else ""
    return f"group {hold.group}{order}" if hold.group else "no group"


def with_group(hold: Hold) -> str:
    """What the hold is on, and its group if it has one."""
    return f"{hold}, in {in_words(hold)}" if hold.group else str(hold)
