"""Where workloads stand with Rolloutweb: hold, claim and open release, in three queries in all."""

from collections.abc import Sequence
from dataclasses import dataclass

from dashboard.kube import templates
from dashboard.models import Claim, Hold, Workload
from dashboard.services import access, inventory
from dashboard.services.access import Actor


@dataclass(frozen=True)
class Standing:
    workload: Workload
    hold: Hold | None
    claim: Claim | None
    open_release: int | None

    @property
    def held(self) -> bool:
        """Whether an outside change would wait for a release, now."""
        claimed = self.claim is not None and self.claim.phase == Claim.Phase.HELD
        return self.hold is not None and claimed and not self.unprotected

    @property
    def unprotected(self) -> str:
        """Why the owner's next apply would lift the hold, and what to do about it."""
        return self.claim.unprotected if self.hold and self.claim else ""

    @property
    def stable_images(self) -> dict[str, str] | None:
        """The last version that reached every pod; None while that is not known."""
        if self.claim and self.claim.phase != Claim.Phase.RETURNING:
            return templates.images(self.claim.stable)
        return dict(self.workload.images) if self.workload.settled and not self.claim else None


def of(actor: Actor, workloads: Sequence[Workload]) -> list[Standing]:
    live = Claim.objects.filter(workload__in=workloads, ended_at=None)
    claims = {claim.workload_id: claim for claim in live}
    releases = access.releases(actor).filter(workload__in=workloads, ended_at=None)
    opened = dict(releases.values_list("workload", "pk"))
    nearby = access.holds(actor).filter(
        namespace__in={workload.namespace for workload in workloads},
        name__in={"", *(workload.name for workload in workloads)},
    )
    candidates = list(nearby.order_by("-name", "id"))  # the order of `inventory.holds_on`
    return [
        Standing(each, _first(candidates, each), claims.get(each.pk), opened.get(each.pk))
        for each in workloads
    ]


def _first(candidates: list[Hold], workload: Workload) -> Hold | None:
    here = (hold for hold in candidates if hold.environment.cluster_id == workload.cluster_id)
    return next((hold for hold in here if inventory.covers(hold, workload)), None)
