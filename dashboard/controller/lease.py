"""The lease on a workload. One worker may act, until the lease expires or a person decides."""

from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta

from django.db.models import DateTimeField, Value
from django.db.models.functions import Coalesce, Least
from django.db.models.lookups import IsNull
from django.utils import timezone

from dashboard.kube.resources import Write
from dashboard.models import Workload
from dashboard.services.scheduling.wakeups import PASSES

# Longer than any one cluster request can take. A killed worker delays its workloads this long.
TERM = timedelta(seconds=20)


class Interrupted(Exception):
    """The lease has expired, or someone has decided something, since this pass began."""


@dataclass
class Lease:
    workload: Workload  # as it was when the lease was taken
    fence: list[Write] = field(default_factory=list)  # for the last write, until that is answered

    @staticmethod
    def take(workload_id: int) -> "Lease | None":
        now, workload = timezone.now(), Workload.objects.filter(pk=workload_id)
        key = PASSES.take(
            workload,
            now,
            TERM,
            behind_since=Least(Coalesce("behind_since", "due_at", now), now),
            # With the due time cleared, a wake-up during the pass shows as a new one.
            due_at=None,
        )
        if key is None:
            return None
        row = workload.filter(lease=key).select_related("cluster").first()
        return Lease(row, [Write(**each) for each in row.fence]) if row else None

    def check(self, observed_at: datetime | None = None) -> None:
        """Renew the lease. In a transaction, this also locks out decisions until it commits."""
        self._renew(**({"observed_at": observed_at, "behind_since": None} if observed_at else {}))

    def check_before_write(self, fence: list[Write]) -> None:
        """Renew the lease and store the fence. If this worker hangs, the next one sends it."""
        self._renew(fence=[*map(asdict, fence)])
        self.fence = fence

    def give_up(self, due: datetime | None) -> None:
        """End the lease. A `due` of None means that there is nothing left to watch."""
        wanted = Value(due, output_field=DateTimeField())
        # The earlier of the two, where either may be NULL: SQLite and PostgreSQL differ on that.
        soonest = Coalesce(Least("due_at", wanted), "due_at", wanted)
        PASSES.give_back(
            self.workload,
            due_at=soonest,
            watched=IsNull(soonest, False),
            fence=[*map(asdict, self.fence)],
        )

    def _renew(self, **values: object) -> None:
        now, workload = timezone.now(), self.workload
        # A pass that hung past its lease has read data that is too old, even if nobody took over.
        current = PASSES.leased(workload).filter(intent=workload.intent, leased_until__gt=now)
        if not current.update(leased_until=now + TERM, **values):
            raise Interrupted
