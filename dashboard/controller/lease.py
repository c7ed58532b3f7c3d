"""One worker at a time per workload, and never on intent that has since changed."""

from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from uuid import UUID, uuid4

from django.db.models import DateTimeField, Q, Value
from django.db.models.functions import Coalesce, Least
from django.db.models.lookups import IsNull
from django.utils import timezone

from dashboard.kube.resources import Write
from dashboard.models import Workload

# Longer than any one cluster request can take. It is also how long a killed worker holds things up.
TERM = timedelta(seconds=20)


class Interrupted(Exception):
    """The lease has run out, or someone has decided something, since this pass began."""


@dataclass
class Lease:
    workload: Workload  # as it was when the lease was taken
    key: UUID
    fence: list[Write] = field(default_factory=list)  # for the last write, until that is answered

    @staticmethod
    def take(workload_id: int) -> "Lease | None":
        now, key = timezone.now(), uuid4()
        free = Workload.objects.filter(Q(lease=None) | Q(leased_until__lte=now), pk=workload_id)
        taken = free.update(
            lease=key,
            leased_until=now + TERM,
            behind_since=Least(Coalesce("behind_since", "due_at", now), now),
            # With the due time cleared, a wake-up during the pass shows as a new one.
            due_at=None,
            queued_at=None,
        )
        leased = Workload.objects.select_related("cluster").filter(pk=workload_id, lease=key)
        row = leased.first() if taken else None
        return Lease(row, key, [Write(**each) for each in row.fence]) if row else None

    def check(self, observed_at: datetime | None = None) -> None:
        """Renew the lease. In a transaction, this also locks out decisions until it commits."""
        self._renew(**({"observed_at": observed_at, "behind_since": None} if observed_at else {}))

    def check_before_write(self, fence: list[Write]) -> None:
        """We may stand still at any moment after this, so leave our successor the means."""
        self._renew(fence=[*map(asdict, fence)])
        self.fence = fence

    def give_up(self, due: datetime | None) -> None:
        """`due` of None means that there is nothing left to watch."""
        wanted = Value(due, output_field=DateTimeField())
        # The earlier of the two, where either may be NULL: SQLite and PostgreSQL differ on that.
        soonest = Coalesce(Least("due_at", wanted), "due_at", wanted)
        Workload.objects.filter(pk=self.workload.pk, lease=self.key).update(
            due_at=soonest,
            watched=IsNull(soonest, False),
            lease=None,
            leased_until=None,
            queued_at=None,
            fence=[*map(asdict, self.fence)],
        )

    def _renew(self, **values: object) -> None:
        now, workload = timezone.now(), self.workload
        # Even if nobody has taken over, what a pass read before it stood still is too old to use.
        current = Workload.objects.filter(
            pk=workload.pk, lease=self.key, intent=workload.intent, leased_until__gt=now
        )
        if not current.update(leased_until=now + TERM, **values):
            raise Interrupted
