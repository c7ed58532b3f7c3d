"""A hold's group and order: changes that arrive together under one group name ship together."""

from dashboard.models import Hold
from dashboard.services.common.errors import BadInput
from dashboard.services.common.names import check_slug

MAX_ORDER = 1000


def assign(hold: Hold, group: str | None, order: int | None) -> None:
    """Set the group and the order, without saving. None keeps a value, and "" leaves the group."""
    group = hold.group if group is None else group
    if order is None:
        order = hold.order if group else 0
    if group:
        check_slug(group, "group")
    if not 0 <= order <= MAX_ORDER:
        raise BadInput("order", f"The order must be a whole number from 0 to {MAX_ORDER}")
    if order and not group:
        raise BadInput("order", "An order applies only within a group. Give a group too")
    hold.group, hold.order = group, order


def in_words(hold: Hold) -> str:
    order = f" with order {hold.order}" if hold.order else ""
    return f"group {hold.group}{order}" if hold.group else "no group"


def with_group(hold: Hold) -> str:
    """What the hold is on, and its group if it has one."""
    return f"{hold}, in {in_words(hold)}" if hold.group else str(hold)
