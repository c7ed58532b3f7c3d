"""Which workloads each hold covers, and which of them are really held. Reads only the database."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from django.db.models import F, FilteredRelation, Q

from dashboard.engine.values import Reason
from dashboard.kube.protection import UNPROTECTED
from dashboard.models import Claim, Hold, Workload
from dashboard.services.workloads import inventory

HOLDS_NOTHING, OTHER_HOLD, NOT_IN_FORCE = "holds_nothing", "other_hold", "not_in_force"


class State(StrEnum):
    HELD = "held"
    NOT_PROTECTED = "not_protected"
    NOT_HELD = "not_held"
    OTHER_HOLD = "other_hold"


@dataclass(frozen=True)
class Covered:
    workload: Workload
    state: State
    why: str = ""


@dataclass(frozen=True)
class Coverage:
    hold: Hold
    covered: list[Covered]

    @property
    def by_state(self) -> dict[str, list[Workload]]:
        return {state: [c.workload for c in self.covered if c.state is state] for state in State}

    @property
    def gap(self) -> Reason | None:
        if any(each.state in (State.HELD, State.NOT_PROTECTED) for each in self.covered):
            return None
        return holds_nothing(self.hold, matches=bool(self.covered))

    @property
    def warnings(self) -> list[Reason]:
        codes = {State.NOT_PROTECTED: UNPROTECTED, State.OTHER_HOLD: OTHER_HOLD}
        found = [
            Reason(codes.get(each.state, NOT_IN_FORCE), f"{each.workload}: {each.why}")
            for each in self.covered
            if each.why
        ]
        return [*found, self.gap] if self.gap else found


def holds_nothing(hold: Hold, *, matches: bool) -> Reason:
    if matches:
        text = "This hold holds nothing at present"
    elif hold.name:
        text = f"There is no {hold} at present. It is held once it is created"
    elif hold.whole_namespace:
        text = (
            f"There is no {hold.kind or 'workload'} in {hold.namespace} at present. "
            "Each one is held once it is created"
        )
    else:
        text = (
            "This hold covers no workload at present. "
            "A selector matches the labels of a workload itself, not those of its pods"
        )
    return Reason(HOLDS_NOTHING, text)


def of(holds: Sequence[Hold]) -> list[Coverage]:
    """The coverage of each hold, in one query for all of them."""
    places = Q(pk__in=[])
    for hold in holds:
        named = {"name": hold.name} if hold.name else {}
        places |= Q(cluster=hold.environment.cluster_id, namespace=hold.namespace, **named)
    nearby = (
        Workload.objects.filter(places, gone_at=None)
        .annotate(live=FilteredRelation("claims", condition=Q(claims__ended_at=None)))
        .annotate(phase=F("live__phase"), under=F("live__hold"), weakness=F("live__unprotected"))
    )
    return [
        Coverage(hold, [_covered(hold, each) for each in nearby if inventory.covers(hold, each)])
        for hold in holds
    ]


def _covered(hold: Hold, workload: Workload) -> Covered:
    phase, under, weakness = (vars(workload)[name] for name in ("phase", "under", "weakness"))
    if phase != Claim.Phase.HELD or under is None:
        return Covered(workload, State.NOT_HELD, workload.notice or "The hold is not in force yet")
    if under != hold.pk:
        return Covered(workload, State.OTHER_HOLD, f"It follows the plan of hold {under}")
    return Covered(workload, State.NOT_PROTECTED if weakness else State.HELD, weakness)
